/* Joining values, and picking from them at public positions. */
#include <inttypes.h>
#include <string.h>

#include "arith/indexing/arrange.h"
#include "arith/known.h"
#include "arith/ports/kept.h"
#include "arith/ring.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "protocol/linear.h"

static value *join_known(value *x, value *y, const axis_params *sides, const castor_shape *shape) {
    double *out = NULL;
    const double *left = v_data(x), *right = v_data(y);
    value *joined = known_new(&out, x->builder, joint_dtype(x, y), shape);
    for (int64_t row = 0; joined && row < sides->outer; row++) {
        out = mempcpy(out, left + row * sides->length, (size_t)sides->length * sizeof *out);
        out = mempcpy(out, right + row * sides->inner, (size_t)sides->inner * sizeof *out);
    }
    return joined;
}

static value *join(value *x, value *y, int axis) {
    if (!x || !y)
        return NULL;
    castor_shape shape = x->shape;
    shape.dims[axis] = y->shape.dims[axis];
    bool fits = shape_equal(&shape, &y->shape);
    shape.dims[axis] += x->shape.dims[axis];
    if (!fits || castor_shape_count(&shape) < 0)
        return builder_refuse(x->builder, "shapes %s and %s cannot be joined along axis %d",
                              shape_format(&x->shape).text, shape_format(&y->shape).text, axis);
    if (is_cache(x, axis) && value_count(y) > 0)
        return cache_extended(x, y, axis);
    if (value_count(x) == 0 || value_count(y) == 0)
        return v_reshape(value_count(x) ? x : y, &shape);

    axis_params sides = {shape_span(&shape, 0, axis), shape_span(&x->shape, axis, shape.rank),
                         shape_span(&y->shape, axis, shape.rank)};
    if (x->known && y->known)
        return join_known(x, y, &sides, &shape);
    aligned both = align_either(x, y);
    step s = {.kind = STEP_JOIN};
    SET_PARAMS(&s, join, sides.outer, sides.length, sides.inner);
    x = v_dense(ring_at(both.x, both.result.frac));
    y = v_dense(ring_at(both.y, both.result.frac));
    return y ? described(ring_move(&s, x, y, &shape), &both.result) : NULL;
}

value *v_concat(value *const *parts, size_t count, int axis) {
    for (size_t i = 0; i < count; i++)
        if (!parts[i])
            return NULL;
    axis = count ? v_axis(parts[0], axis) : -1;
    value **level = axis >= 0 ? builder_alloc(parts[0]->builder, count, sizeof(value *)) : NULL;
    if (!level)
        return NULL;
    memcpy(level, parts, count * sizeof(value *));
    /* Neighbours join in pairs, so that no element is copied more than log2(count) times. */
    for (size_t span = 1; span < count; span *= 2)
        for (size_t i = 0; i + span < count; i += 2 * span)
            level[i] = join(level[i], level[i + span], axis);
    return level[0];
}

static value *take_known(value *x, const axis_params *along, const int64_t *positions,
                         int64_t count, const castor_shape *shape) {
    double *out = NULL;
    const double *in = v_data(x);
    value *taken = known_new(&out, x->builder, x->dtype, shape);
    for (int64_t row = 0; taken && row < along->outer; row++)
        for (int64_t i = 0; i < count; i++, out += along->inner)
            if (positions[i] >= 0)
                memcpy(out, in + (row * along->length + positions[i]) * along->inner,
                       (size_t)along->inner * sizeof *out);
    return taken;
}

value *v_take(value *x, int axis, const int64_t *positions, int64_t count) {
    axis = v_axis(x, axis);
    if (axis < 0 || !positions)
        return NULL;
    castor_shape shape = x->shape;
    shape.dims[axis] = count;
    if (castor_shape_count(&shape) <= 0)
        return known_zeros(x->builder, x->dtype, &shape);
    for (int64_t i = 0; i < count; i++)
        if (positions[i] < -1 || positions[i] >= x->shape.dims[axis])
            return builder_refuse(x->builder, "position number %" PRId64 " is out of range", i);
    axis_params along = axis_of(&x->shape, axis);
    if (x->known)
        return take_known(x, &along, positions, count, &shape);
    step s = {.kind = STEP_TAKE};
    SET_PARAMS(&s, take, along, count);
    s.in[1] = builder_constant(x->builder, (const uint64_t *)positions, count);
    return ring_move(&s, v_dense(x), NULL, &shape);
}
