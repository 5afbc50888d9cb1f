#include "arith/ports/kept.h"

#include <math.h>

#include "arith/calibration/ranges.h"
#include "arith/indexing/arrange.h"
#include "arith/ports/alarm.h"
#include "arith/ports/ports.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/strides.h"
#include "plan/fixed.h"
#include "plan/sequence.h"
#include "protocol/linear.h"

/* The scale and the range of an input of that size. */
static description kept_description(const builder *b, const kept_value *which) {
    dtype_range ends = dtype_ends(which->dtype);
    description as = {which->dtype, 0, limit_of(b, which->dtype), ends.lowest >= 0, 0};
    as.bound = fmin(as.bound, fmax(-ends.lowest, ends.highest));
    if (dtype_is_float(which->dtype))
        as.frac = which->size > 0 ? frac_for_size(which->size) : b->wide_bits;
    if (dtype_is_float(which->dtype) && which->size > 0)
        as.bound = fixed_largest(as.frac);
    return as;
}

/* x at that scale, and tested now unless it is sure to be within that bound. */
static value *conforming(value *x, const description *as) {
    x = admitted(x, as->bound);
    if (x && x->attention_masks)
        return builder_refuse(x->builder, "it holds a mask's minus infinity");
    if (x && x->known)
        return ring_constant(x, as->frac);
    x = x && x->bound > as->bound ? v_assume(x, as->bound) : x;
    return range_tested(v_at_scale(x, as->frac));
}

value *v_kept(builder *b, const kept_value *which) {
    description as = kept_description(b, which);
    value *x = v_share(b, kept_port(which->number), which->dtype, &which->shape, as.frac);
    return x && !x->known ? with_size(described(x, &as), which->size) : x;
}

void v_keep(value *x, const kept_value *which) {
    if (!x)
        return;
    description as = kept_description(x->builder, which);
    if (!shape_equal(&x->shape, &which->shape))
        builder_refuse(x->builder, "it has shape %s, and so cannot replace an input of shape %s",
                       shape_format(&x->shape).text, shape_format(&which->shape).text);
    else if (value_count(x) > 0)
        v_output(conforming(v_cast(x, which->dtype), &as), kept_port(which->number));
}

/* ---- Caches. Their tensors hold one row after another, so that no stride depends on the length.
 * They start one row early, which gives an empty cache tensors too. ---- */

static castor_shape rows_first(const castor_shape *shape, int axis) {
    castor_shape moved = *shape;
    moved.dims[0] = shape->dims[axis];
    for (int i = 0; i < axis; i++)
        moved.dims[i + 1] = shape->dims[i];
    return moved;
}

/* `whole`, which has the tensors, seen with this shape. */
static struct value cache_view(value *whole, const castor_shape *shape, int axis) {
    castor_shape stored = rows_first(shape, axis);
    stored.dims[0]++;
    int64_t strides[CASTOR_MAX_RANK];
    shape_strides(strides, &stored);
    struct value view = *whole;
    view.shape = *shape;
    view.offset = shape_span(&stored, 1, stored.rank);
    for (int i = 0; i < shape->rank; i++)
        view.strides[i] = strides[i == axis ? 0 : i + (i < axis)];
    return view;
}

value *v_cache(builder *b, const kept_value *which, int axis) {
    castor_shape stored = which->shape;
    stored.dims[axis]++;
    int64_t count = castor_shape_count(&stored);
    if (count <= 0 || !dtype_is_float(which->dtype))
        return builder_refuse(b, "a cache must have rows of floats, and at most 2^32 elements");
    /* It shares a product's bits evenly with the other factor. */
    description as = kept_description(b, which);
    as.frac = which->size > 0 ? SIGNIFICANT_BITS - ilogb(which->size) : b->wide_bits / 2;
    struct value whole = {b, .noise = 1, .size = which->size};
    int64_t first = 2 * (int64_t)which->number;
    whole.tensor = builder_tensor(b, &(plan_tensor){HELD_OPENED, FROM_CACHE, count, first, NULL});
    whole.mask =
        builder_tensor(b, &(plan_tensor){HELD_SIDE_MASK, FROM_CACHE, count, first + 1, NULL});
    struct value view = cache_view(&whole, &which->shape, axis);
    return described(&view, &as);
}

bool is_cache(value *x, int axis) {
    if (x->known || x->builder->draft->tensors[x->tensor].source != FROM_CACHE)
        return false;
    struct value whole = cache_view(x, &x->shape, axis);
    bool same = x->offset == whole.offset &&
                value_count(x) + x->offset == x->builder->draft->tensors[x->tensor].count;
    for (int i = 0; same && i < x->shape.rank; i++)
        same = x->shape.dims[i] <= 1 || x->strides[i] == whole.strides[i];
    return same;
}

value *cache_extended(value *x, value *rows, int axis) {
    castor_shape shape = x->shape;
    shape.dims[axis] += rows->shape.dims[axis];
    description as = description_of(x);
    rows = ring_sided(v_dense(v_move_axis(conforming(rows, &as), axis, 0)));
    if (!rows)
        return NULL;
    step s = {.kind = STEP_JOIN};
    SET_PARAMS(&s, join, 1, value_count(x) + x->offset, value_count(rows));
    value *longer = ring_move(&s, x, rows, &shape);
    if (!longer)
        return NULL;
    struct value view = cache_view(longer, &shape, axis);
    view.size = x->size;
    view.noise = x->noise;
    return value_make(&view);
}

value *v_after_earlier_steps(value *x) {
    static const double one[] = {1};
    if (!x)
        return NULL;
    value *well = v_share(x->builder, PORT_ALARM, CASTOR_BOOL, SHAPE(ALARM_LEVELS), 0);
    opening o = open_value(v_not(v_slice(well, 0, ALARM_FAILURE, 1, 1)), 1);
    masked_bits failed = compare_with(&o, 0, one, 1);
    return doubted_below(failing_from(x, &failed, 0), v_slice(well, 0, ALARM_DOUBT, 1, 1), 1,
                         false);
}

value *v_input_up_to(builder *b, int32_t index, castor_dtype dtype, const castor_shape *shape,
                     double highest) {
    value *x = v_input(b, index, dtype, shape);
    if (!input_narrow(x, 0, highest))
        return x;
    return described(x, &(description){dtype, x->frac, fmin(x->bound, highest), true, 0});
}
