/* What a daemon's device can take: a number of jobs at once, and a budget of memory that they share
 * with the models that stay loaded. Any thread may use it.
 *
 * Jobs are admitted in order, and the next waits until the last has been admitted by every daemon.
 * The others admit only on party 0's word, so at most one job waits there, and only for jobs that
 * will finish. The queues therefore cannot deadlock. */
#ifndef CASTOR_DAEMON_CAPACITY_H
#define CASTOR_DAEMON_CAPACITY_H

#include "net/channel.h"
#include "store/model_file.h"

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

typedef struct {
    uint64_t budget, used;
    int jobs, running;
} capacity_load;
capacity_load capacity_now(capacity *self);

/* Start it zeroed, and give it to capacity_leave even after a failure. */
typedef struct {
    bool valid;
    backend *device; /* the holder's alone */
    uint64_t bytes;
    struct resident *model;
    bool in_line; /* it counts as a job */
    bool holds_line;
} reservation;

/* Waits for a job's turn, and for room for `model` and `bytes` more. Gives up if `group` fails. */
castor_status capacity_admit(reservation *out, capacity *self, channel_group *group,
                             const upload_header *model, uint64_t bytes);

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

/* Accepts a zeroed reservation. */
void capacity_leave(capacity *self, reservation *held);

/* Unloads a model that no reservation holds. */
void capacity_forget(capacity *self, const uint8_t id[UPLOAD_ID_BYTES]);

#endif
