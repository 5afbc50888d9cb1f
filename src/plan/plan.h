/* A plan is a flat list of primitive steps on tensors of ring words. It is public, the same for
 * every role, and all that the dealer is told. src/arith builds plans; runtime/job.h runs them. */
#ifndef CASTOR_PLAN_PLAN_H
#define CASTOR_PLAN_PLAN_H

#include "base/region.h"
#include "kernels/backend.h"
#include "plan/form.h"
#include "protocol/step.h"

enum { PLAN_HASH_BYTES = 32, PLAN_MAX_STEPS = 1 << 20 };

typedef enum {
    FROM_STEP,
    FROM_INPUT,       /* the caller writes it before the run */
    FROM_CONSTANT,    /* `words` */
    FROM_WEIGHT,      /* a stored weight less its mask; with public weights, the weight */
    FROM_WEIGHT_MASK, /* that weight's mask */
    FROM_CACHE,       /* the newest words of a stream's cache: see plan/sequence.h */
    FROM_KINDS
} tensor_source;

typedef struct {
    holding held;
    tensor_source source;
    int64_t count;
    int64_t weight;        /* which stored weight, or which cache */
    const uint64_t *words; /* of a constant */
} plan_tensor;

/* The index of the port that has the range alarm's result: for each of its levels, 1 if all is
 * well. It is the last output, and a plan that tests nothing has none. */
enum { PORT_ALARM = INT32_MIN };

/* A value that enters or leaves as additive shares of round(value * 2^frac). One input may enter
 * several times, at different scales and in different forms. */
typedef struct {
    tensor_id tensor;
    int32_t index; /* the number that v_input, v_share, v_output or v_probe was given */
    int32_t frac;
    castor_dtype dtype;
    castor_shape shape;
    double lowest, highest; /* the values that the plan is right for */
    input_form form;        /* of an input; the other fields describe what that gives */
} plan_port;

typedef struct plan {
    region memory;
    plan_tensor *tensors;
    step *steps;
    plan_port *inputs, *outputs, *probes;
    size_t tensor_count, step_count, input_count, output_count, probe_count;
    bool small; /* see plan_is_small */
} plan;

/* How many of the outputs are not the alarm's. */
static inline size_t plan_value_count(const plan *self) {
    size_t count = self->output_count;
    return count - (count > 0 && self->outputs[count - 1].index == PORT_ALARM);
}

/* An empty plan, for the two calls below to fill. They return 0 or false for want of memory. */
plan *plan_create(size_t memory_limit);
tensor_id plan_add_tensor(plan *self, const plan_tensor *tensor);
bool plan_add_step(plan *self, const step *s);

/* Accepts NULL. */
void plan_free(plan *self);

/* For each tensor, the rounds that must pass before it exists. `rounds` starts as zeros. */
void plan_find_rounds(int32_t *rounds, const plan *draft);

/* Copies what `draft`'s outputs need, with independent openings gathered into rounds. */
castor_status plan_schedule(plan **out, const plan *draft);

/* The same without plan/narrow.h, so that every word is right in all its bits. */
castor_status plan_schedule_whole(plan **out, const plan *draft);

/* The end of the round that starts at steps[first]: neighbouring openings travel together, and
 * any other step stands alone. */
size_t round_end(const plan *self, size_t first);

/* Whether a step's parameters and operands are as its protocol describes them. */
bool step_is_sound(const plan *self, const step *s);

/* Checks every tensor and step, and that each tensor is written once, before it is read. */
castor_status plan_check(const plan *self);

/* Whether a run is so little work that the dealer sends all of it at the end, in one frame to the
 * last party. A message for each step would cost more than the parties gain by starting early. */
bool plan_is_small(const plan *self);

/* The caller frees *bytes. Ports lose all but their tensors, and probes and labels are left out,
 * so the dealer learns no more than it needs. */
castor_status plan_pack(uint8_t **bytes, size_t *size, const plan *self);

/* Checks every step against its tensors, so a plan that it accepts is safe to run. */
castor_status plan_unpack(plan **out, const uint8_t *bytes, size_t size);

/* Covers everything that two parties must agree on, the ports' shapes and scales included. */
castor_status plan_hash(uint8_t hash[PLAN_HASH_BYTES], const plan *self);

#endif
