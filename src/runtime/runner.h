/* The inside of a job, shared by the files that run each family of steps. */
#ifndef CASTOR_RUNTIME_RUNNER_H
#define CASTOR_RUNTIME_RUNNER_H

#include "plan/arena.h"
#include "runtime/staging.h"

struct job {
    job_config config;
    bool failed;
    uint64_t streams_used; /* of the dealer's seeds: one for each step that draws */
    uint64_t exports;      /* likewise, of the pairs' seeds */
    job_totals spent;
    size_t message_bytes[MAX_PARTIES]; /* that the dealer has sent of a message not yet ended */
    bool ahead; /* the dealer started this run early, and so sends each party one message for it */

    uint8_t *arena;
    size_t state_bytes; /* of a stream's state, which lies beside it */
    uint8_t *staging;   /* on the host, for a device whose memory the network cannot reach */
    size_t staging_bytes;
    staging_ring ring; /* in `staging`, after room for the largest round's openings */

    /* These belong to the loaded plan. */
    const plan *plan;
    region memory;
    arena_layout layout;
    uint64_t **tensors; /* NULL for those that this role does not hold */
    segment *sending, *receiving;

    job_event event;
    double lap; /* when time was last charged to a phase */
};

static inline bool adds_public_values(const job *self) {
    return self->config.role == 0 || self->config.role == ROLE_SIMULATION;
}

static inline uint8_t *job_buffer(const job *self, size_t index) {
    return self->arena + index * self->layout.buffer_bytes;
}

/* The two halves of job_load. The second allocates nothing, and leaves caches to runtime/state.c.
 */
castor_status job_lay_out(job *self, const plan *next);
castor_status job_bind(job *self, const plan *next, const weight_set *weights);

/* Charges the time since the last call to `phase`. */
void job_charge(job *self, job_phase phase);

/* Comes before anything is sent. Fails if any operation has, since a mask that was not drawn hides
 * nothing. */
castor_status job_sync(job *self);

/* Arguments for a step's element kernel, with the records in the first buffers. */
element_args job_element_args(const job *self, const step *s);

/* Runs steps [first, end), which round_end has delimited. */
castor_status job_run_round(job *self, size_t first, size_t end);

void run_linear(job *self, const step *s);
void run_product(job *self, const step *s);
castor_status run_openings(job *self, size_t first, size_t end);
castor_status run_dealt(job *self, const step *s);

/* Ends the dealer's messages, after a run's last step. */
castor_status job_end_messages(job *self);

/* A party reads all that the dealer sends it for one run, and does not run. */
castor_status job_drop_dealt(job *self);

/* Calls `kernel` on a step's rows, a buffer's worth at a time. Before each call `fetch` fills the
 * records, and after it `ship`, unless NULL, may send what was made. */
typedef struct stream_pass {
    element_kernel kernel;
    element_args args;
    uint64_t stream;      /* the nonce of this step's randomness */
    size_t offset, bytes; /* the current piece of the step's records */
    bool last;
    bool ends_run; /* no later step of the plan deals */
    castor_status (*fetch)(job *self, struct stream_pass *pass);
    castor_status (*ship)(job *self, struct stream_pass *pass);
} stream_pass;

/* Spends the next stream of randomness on the pass. */
castor_status stream_run(job *self, stream_pass *pass, const step *s);

/* Expands the current piece of `party`'s stream into buffer number `buffer`. */
void stream_draw(job *self, const stream_pass *pass, int party, size_t buffer);

#endif
