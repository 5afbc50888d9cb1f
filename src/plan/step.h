/* The table of steps, and what follows from it. For src/mpc and the builder. */
#ifndef CASTOR_PLAN_STEP_H
#define CASTOR_PLAN_STEP_H

#include "kernels/element/layout.h"
#include "plan/plan.h"

enum { MAX_TERMS = 64 };

typedef enum {
    FAMILY_LINEAR,  /* each role maps its own part */
    FAMILY_PRODUCT, /* the parties multiply in[0..3] in pairs, and the dealer in[4] by in[5] */
    FAMILY_OPEN,    /* the one way that the parties send each other anything */
    FAMILY_DEALT    /* the dealer shares functions of its masks, and the parties combine them */
} step_family;

typedef struct {
    const char *name;
    step_family family;
    element_kernel kernel; /* the parties' half */
    /* For each operand, the set of holdings allowed, with bit HELD_KINDS if it is required. */
    uint8_t out[STEP_OUTPUTS], in[STEP_INPUTS];
} step_type;

extern const step_type step_types[STEP_KINDS];

static inline const step_type *type_of(const step *s) {
    return &step_types[s->kind];
}

/* The size of the stream of records of an opening or a dealt step. */
size_t step_stream_bytes(const step *s);

/* The end of the round that starts at steps[first]: neighbouring openings travel together, and
 * any other step stands alone. */
size_t round_end(const plan *self, size_t first);

/* Whether a step's operands exist, are held as they must be and are large enough. */
bool step_is_sound(const plan *self, const step *s);

/* Checks every tensor and step, and that each tensor is written once, before it is read. */
castor_status plan_check(const plan *self);

/* An empty plan, for the two calls below to fill. They return 0 or false for want of memory. */
plan *plan_create(size_t memory_limit);
tensor_id plan_add_tensor(plan *self, const plan_tensor *tensor);
bool plan_add_step(plan *self, const step *s);

/* Copies what `draft`'s outputs need, with independent openings gathered into rounds. */
castor_status plan_schedule(plan **out, const plan *draft);

#endif
