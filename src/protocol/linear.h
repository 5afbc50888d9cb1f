/* Linear maps with public coefficients. Each role applies the map to its own part of the operands,
 * and a value that several roles hold whole is counted by one of them.
 *
 * Cost: no message and no randomness.
 * Privacy: nothing is sent. */
#ifndef CASTOR_PROTOCOL_LINEAR_H
#define CASTOR_PROTOCOL_LINEAR_H

#include "base/shape.h"
#include "protocol/step.h"

/* Two arrays of `outer` rows, side by side. */
typedef struct AS_WORDS {
    int64_t outer, left, right;
} join_params;

/* The slices of in[0] at the `count` public positions of in[1]. */
typedef struct AS_WORDS {
    axis_params axis;
    int64_t count;
} take_params;

typedef struct AS_WORDS {
    axis_params axis;
} sum_params;

static inline bool describe_combine(step_description *out, const step *s) {
    const walk *w = &s->params.combine.walk;
    castor_shape shape;
    if (!walk_shape(&shape, w))
        return false;
    out->out[0] = exactly(ANY_MOVABLE, castor_shape_count(&shape));
    out->in[0] = strided(ANY_MOVABLE, s->params.a_offset, &shape, w->a);
    if (s->in[1])
        out->in[1] = strided(ANY_MOVABLE, s->params.b_offset, &shape, w->b);
    return true;
}

static inline bool describe_join(step_description *out, const step *s) {
    const join_params *p = PARAMS(join, s->params.words);
    int64_t left = castor_shape_count(SHAPE(p->outer, p->left));
    int64_t right = castor_shape_count(SHAPE(p->outer, p->right));
    out->out[0] = exactly(ANY_MOVABLE, left + right);
    out->in[0] = exactly(ANY_MOVABLE, left);
    out->in[1] = exactly(ANY_MOVABLE, right);
    return left > 0 && right > 0;
}

/* A step that gives the middle axis a new `length`. */
static inline bool describe_along(step_description *out, const axis_params *axis, int64_t length) {
    out->out[0] = exactly(ANY_MOVABLE, castor_shape_count(SHAPE(axis->outer, length, axis->inner)));
    out->in[0] =
        exactly(ANY_MOVABLE, castor_shape_count(SHAPE(axis->outer, axis->length, axis->inner)));
    return out->out[0].words > 0 && out->in[0].words > 0;
}

static inline bool describe_take(step_description *out, const step *s) {
    const take_params *p = PARAMS(take, s->params.words);
    out->in[1] = exactly(AS_PUBLIC, p->count);
    return describe_along(out, &p->axis, p->count);
}

static inline bool describe_sum(step_description *out, const step *s) {
    return describe_along(out, &PARAMS(sum, s->params.words)->axis, 1);
}

#endif
