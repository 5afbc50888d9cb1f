/* The inside of a builder: how values are made and steps are added. For src/arith alone. */
#ifndef CASTOR_ARITH_BUILDER_H
#define CASTOR_ARITH_BUILDER_H

#include "arith/calibration/sizes.h"
#include "base/saved_error.h"

typedef struct alarm_test alarm_test;
typedef struct released_output released_output;

struct builder {
    step_list list; /* first, so that it leads back here */
    region memory;
    plan *draft;
    void *steps, *constants; /* search trees of what the draft already has */
    int frac_bits;           /* of a value that is about to be multiplied by a weight */
    int wide_bits;           /* of that product, and of inputs */
    double limit;
    const inner_sizes *sizes; /* of the node in hand, if it is calibrated */
    inner_sizes *measured;
    int32_t node;
    alarm_test *tests;
    released_output *released;
    size_t test_count, released_count;
    double work, work_limit; /* of known products; a limit of 0 is none */
    bool overworked;
    bool carries_alarm, strict;
    castor_status status;
    saved_error error;
};

/* Records that memory has run out unless `allocated`, which it returns. */
bool builder_allocated(builder *self, bool allocated);

static inline holding held_as(const builder *self, tensor_id id) {
    return self->draft->tensors[id].held;
}

/* These three return tensor 0 once the builder has failed. */
tensor_id builder_tensor(builder *self, const plan_tensor *tensor);
tensor_id builder_constant(builder *self, const uint64_t *words, int64_t count);

/* Adds a step, with the results that its protocol describes, and fills in s->out. A result that
 * may be held in several ways is `held`. If the draft has the same step already, its results serve
 * again. That is how products come to share an opening, and functions a rescale. */
tensor_id builder_step(builder *self, step *s, holding held);

/* A lasting copy of `fields`, or NULL once its builder has failed. */
value *value_make(const struct value *fields);

/* A value with the type, scale and range of `like`, that lies densely in `tensor`. */
value *value_in(value *like, tensor_id tensor, const castor_shape *shape);

static inline int64_t value_count(value *x) {
    return castor_shape_count(&x->shape);
}

#endif
