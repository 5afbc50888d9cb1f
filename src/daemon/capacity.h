/* What a daemon's device can take: a number of jobs at once, and a budget of memory that they share
 * with the models and plans that are kept. Any thread may use it.
 *
 * A job first waits for a place, and only then is its plan made, so a queue holds no plans. It then
 * waits for memory. Jobs get that in order, and the next waits until the last has been admitted by
 * every daemon. The others admit only on party 0's word, so at most one job waits there, and only
 * for jobs that will finish. The queues therefore cannot deadlock. */
#ifndef CASTOR_DAEMON_CAPACITY_H
#define CASTOR_DAEMON_CAPACITY_H

#include "daemon/cache.h"
#include "net/channel.h"

typedef struct capacity capacity;

typedef struct {
    const char *device;
    uint64_t budget; /* 0 for most of the device's memory */
    int jobs;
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
    int jobs, running;
} capacity_load;
capacity_load capacity_now(capacity *self);

/* Start it zeroed, and give it to capacity_leave even after a failure. */
typedef struct {
    bool has_place, has_memory, lowers;
    bool holds_line; /* no later job gets memory */
    backend *device; /* the holder's alone */
    uint64_t bytes;
    struct resident *model;
    cache_entry *plan;
} reservation;

/* Waits until the job is one of those that may run at once. Gives up if `group` fails. */
castor_status capacity_take_place(reservation *held, capacity *self, channel_group *group);

/* Waits until the job is one of those whose plans may be made at once, which are as many as may
 * run. Places do not bound that, since party 0 gives up a cancelled job's place while another party
 * is still at its plan. End it even after a failure, and wait for nothing in between. */
castor_status capacity_begin_lowering(reservation *held, capacity *self, channel_group *group);
void capacity_end_lowering(capacity *self, reservation *held);

/* A new reference to a plan of an earlier job, or NULL. */
cache_entry *capacity_find_plan(capacity *self, const cache_key *key);

typedef struct {
    const upload_header *model; /* may be NULL */
    cache_entry *plan;          /* likewise; the caller's reference outlasts the reservation */
    uint64_t bytes;             /* beside those two */
} job_needs;

/* Waits for the memory that a job with a place needs, and keeps its plan for later jobs. */
castor_status capacity_reserve(reservation *held, capacity *self, channel_group *group,
                               const job_needs *needs);

/* Every daemon has admitted this job, so the next may be. */
void capacity_pass(capacity *self, reservation *held);

/* A device, with room for `model` unless that is NULL, for work that is no job and never waits. */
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
