/* A daemon's device, and the budget of memory that jobs share with the models and plans that are
 * kept. Any thread may use it, and no call waits: the scheduler says who may try next. */
#ifndef CASTOR_DAEMON_CAPACITY_H
#define CASTOR_DAEMON_CAPACITY_H

#include "daemon/cache.h"

typedef struct capacity capacity;

typedef struct {
    const char *device;
    uint64_t budget;  /* 0 for most of the device's memory */
    bool keep_models; /* they could not be loaded again */
} capacity_config;

castor_status capacity_open(capacity **out, const capacity_config *config);

/* Accepts NULL. */
void capacity_close(capacity *self);

/* For its name and properties, not for work. */
const backend *capacity_device(const capacity *self);

/* Fails if the device has, for all who use it. */
castor_status capacity_check_device(capacity *self);

typedef struct {
    uint64_t budget, used;    /* which includes the device's workspace */
    uint64_t idle_plan_bytes; /* of `used` */
} capacity_load;
capacity_load capacity_now(capacity *self);

/* Start it zeroed, and give it to capacity_leave even after a failure. */
typedef struct {
    bool has_memory;
    backend *device; /* the holder's alone */
    uint64_t bytes;
    struct resident *model;
    cache_entry *plan;
} reservation;

/* A new reference to a plan of an earlier job, or NULL. */
cache_entry *capacity_find_plan(capacity *self, const cache_key *key);

typedef struct {
    const upload_header *model; /* may be NULL */
    cache_entry *plan;          /* likewise; the caller's reference outlasts the reservation */
    uint64_t bytes;             /* beside those two */
    uint64_t spare;             /* what other reservations must leave of the budget */
} job_needs;

/* Takes the memory that a job needs, and keeps its plan for later jobs. CASTOR_BUSY if other
 * reservations are in the way. */
castor_status capacity_reserve(reservation *held, capacity *self, const job_needs *needs);

/* A device, with room for `model` unless that is NULL, for work that is no job. */
castor_status capacity_enter(reservation *out, capacity *self, const upload_header *model);

/* Raises a reservation's memory to at least `bytes`, or fails at once. */
castor_status capacity_grow(capacity *self, reservation *held, uint64_t bytes);

/* The weights of the reservation's model, which `load` makes unless they are loaded. */
typedef castor_status weight_loader(weight_set **out, backend *device, void *context);
castor_status capacity_weights(const weight_set **out, const reservation *held, weight_loader *load,
                               void *context);

/* Whether capacity_weights would return at once. */
bool capacity_is_loaded(const reservation *held);

/* Accepts a zeroed reservation. */
void capacity_leave(capacity *self, reservation *held);

/* Unloads a model that no reservation holds, and drops its plans. */
void capacity_forget(capacity *self, const uint8_t id[UPLOAD_ID_BYTES]);

#endif
