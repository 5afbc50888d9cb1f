/* A stream's plans. Each runs for a number of steps that is fixed ahead, so every role knows the
 * next without being told. They pass state on in two ways:
 *
 * - A kept port's output is copied to the input port of the same index at the next step. So is the
 *   alarm's result, which stays an output for the client too.
 * - A cache only grows. A tensor FROM_CACHE is its newest words, with zeros where it has too few.
 *   The plan joins that tensor once with new words, which are then written after it in place. */
#ifndef CASTOR_PLAN_SEQUENCE_H
#define CASTOR_PLAN_SEQUENCE_H

#include "plan/plan.h"

enum { MAX_PHASES = 512, MAX_KEPT = 2048 };

/* The steps of a stream that has no stated end. */
#define ENDLESS_STEPS ((int64_t)1 << 48)

/* The index of kept port `number`, and back. */
static inline int32_t kept_port(int64_t number) {
    return (int32_t)(-1 - number);
}

typedef struct {
    plan *plan;
    int64_t steps;
    /* The same plan with only the ports that a user provides or receives, which come first. */
    plan shown;
    int64_t tokens, past; /* of a decoder: the new rows of each cache, and the old that it reads */
} sequence_phase;

/* A cache has `lead` words of zeros, and then room for all that the steps add. */
typedef struct {
    holding held;
    int64_t lead, words;
} cache_extent;

typedef struct {
    sequence_phase phases[MAX_PHASES];
    size_t phase_count;
    int64_t steps;     /* of all phases */
    size_t host_bytes; /* of all plans */
    cache_extent caches[MAX_KEPT];
    size_t cache_count;
} plan_sequence;

castor_status sequence_create(plan_sequence **out);

/* Accepts NULL. */
void sequence_free(plan_sequence *self);

/* Takes phase.plan, even on failure, and fills in `shown`. The plan may come from anyone. */
castor_status sequence_add(plan_sequence *self, sequence_phase phase);

/* The phase of step `number`, from 0, or NULL past the end. */
const sequence_phase *sequence_phase_at(const plan_sequence *self, int64_t number);

/* A plan of no steps with the shown ports of all phases, by which to size buffers. */
castor_status sequence_all_ports(plan **out, region *memory, const plan_sequence *self);

bool step_extends_cache(const plan *p, const step *s);

/* As plan_pack, plan_unpack and plan_hash. The dealer needs no port, and gets the caches alone. */
castor_status sequence_pack(uint8_t **bytes, size_t *size, const plan_sequence *self);
castor_status sequence_unpack(plan_sequence **out, const uint8_t *bytes, size_t size);
castor_status sequence_hash(uint8_t hash[PLAN_HASH_BYTES], const plan_sequence *self);

#endif
