/* Runs a plan with each role on a thread of this process, and keeps what each saw. Every call
 * asserts that it succeeds. */
#ifndef CASTOR_TESTS_SUPPORT_LOCAL_JOB_H
#define CASTOR_TESTS_SUPPORT_LOCAL_JOB_H

#include "protocol/alarm_state.h"
#include "runtime/state.h"
#include "tests/support/pipes.h"

enum { LOCAL_PORTS = 4 };

/* What the seeds expand to. All but the first are the tests' own stand-ins for the generator. */
typedef enum {
    MASKS_REAL,
    MASKS_EDGES,  /* words at which sums wrap around */
    MASKS_ZERO,   /* a broken generator */
    MASKS_REUSED, /* another: every step gets the same stream */
} mask_source;

typedef struct {
    int parties;
    uint64_t seed; /* of all the job's randomness but the pairs' seeds */
    uint64_t pair_seed;
    mask_source masks;
    /* Every party but `honest` draws only zeros, and has zero shares of the inputs. That is how
     * things look to a coalition once it has taken away all that it knows. */
    bool coalition;
    int honest;
    /* Unless 0, one more than the stream of `honest` in which each byte's top bit is flipped. */
    uint64_t flipped_stream;
    const double *inputs[LOCAL_PORTS]; /* by plan_port.index */
    const castor_array *weights;
    size_t weight_count;
    int weight_frac;
    bool public_weights;
    uint8_t sided[LOCAL_PORTS]; /* by weight */
} local_setup;

/* The words that the parties opened in one step. Only the low `bytes` of each were sent. */
typedef struct {
    uint64_t *words;
    size_t count, bytes;
} opened_words;

typedef struct {
    region memory;
    double *outputs[LOCAL_PORTS];
    alarm_state alarm;
    uint64_t *exported[MAX_PARTIES];   /* each party's share of the first output */
    job_totals spent[MAX_PARTIES + 1]; /* the dealer's is last */
    opened_words *openings;
    size_t opening_count;
    pipes *network;
    int reused_streams;   /* times that a role expanded the same bytes of a seed again */
    int late_allocations; /* of device memory, once the plan was loaded */
    int moves;            /* times that an arena, or a row of a cache, had a new address */
} local_result;

local_result local_run(const plan *p, const local_setup *setup);

/* All its steps, each with the next values of the inputs. The outputs and the alarm are the last's.
 */
local_result local_run_stream(const plan_sequence *plans, const local_setup *setup);

void local_result_free(local_result *self);

/* Advances `state`, and gives a number from `low` to `high`. */
double seeded_between(uint64_t *state, double low, double high);

#endif
