/* One role's side of a joint computation. A job owns its seeds and a step counter that never
 * restarts, so it may run any number of plans and never uses a mask twice. Every role must load
 * and run the same plans in the same order, except that the dealer may skip one that has only
 * linear steps. After a run has failed, every later one fails. */
#ifndef CASTOR_RUNTIME_JOB_H
#define CASTOR_RUNTIME_JOB_H

#include "net/transport.h"
#include "plan/plan.h"
#include "runtime/weights.h"

typedef enum {
    PHASE_COMPUTE,
    PHASE_PRG,
    PHASE_PEERS,  /* inside transport.exchange */
    PHASE_DEALER, /* inside transport.deal or transport.take */
    PHASE_KINDS
} job_phase;

/* A step, or the openings that share a round, once finished. */
typedef struct {
    const char *name;
    int32_t node;
    size_t steps_done, step_count;
    double start; /* by clock_seconds */
    double seconds[PHASE_KINDS];
} job_event;

typedef struct {
    backend *device;    /* outlives the job */
    transport *network; /* likewise */
    int parties, role;
    /* From the dealer, fresh for this job. A party fills in only its own. */
    uint8_t seeds[MAX_PARTIES][SEED_BYTES];
    /* A party's: pair_seeds[j] is known to this party and party j alone. */
    uint8_t pair_seeds[MAX_PARTIES][SEED_BYTES];
    /* Optional. Returning a failure ends the run with it. */
    castor_status (*observe)(void *context, const job_event *event);
    void *context;
    bool profile; /* time each phase for the event, and so wait for the device after it */
} job_config;

typedef struct {
    uint64_t rounds;
    uint64_t sent_bytes;   /* as on the wire: to other parties, or by the dealer */
    uint64_t device_bytes; /* the arena's size, and that of a stream's state */
} job_totals;

typedef struct job job;

/* Copies `config`; the caller wipes its own. */
castor_status job_create(job **out, const job_config *config);

/* Wipes the seeds and the arena. Accepts NULL. */
void job_free(job *self);

/* Lays out `next` in the arena, which grows only if it is too small. The plan and the weights must
 * last until the next load. `weights` may be NULL if the plan names none. */
castor_status job_load(job *self, const plan *next, const weight_set *weights);

/* Gives up the arena and goes on, from the next load, on another device. */
void job_move(job *self, backend *device);

/* Where a party writes its dense share of plan->inputs[port] before each run. Device memory. */
uint64_t *job_input(job *self, size_t port);

/* Runs the loaded plan. Allocates nothing. */
castor_status job_run(job *self);

/* A party's dense share of plan->outputs[port], until the next input is written. Device memory. */
const uint64_t *job_output(job *self, size_t port);

/* Copies that share to the host with a fresh sharing of zero added, as it must be before it is
 * sent to anyone. Every party exports the same ports in the same order. */
castor_status job_export(job *self, uint64_t *host, size_t port);

job_totals job_spent(const job *self);

#endif
