#include "arith/indexing/arrange.h"

#include <inttypes.h>

#include "base/util.h"

int v_axis(value *x, int64_t axis) {
    if (!x)
        return -1;
    if (axis >= -x->shape.rank && axis < x->shape.rank)
        return (int)(axis < 0 ? axis + x->shape.rank : axis);
    builder_refuse(x->builder, "shape %s has no axis %" PRId64, shape_format(&x->shape).text, axis);
    return -1;
}

value *v_filled(builder *b, castor_dtype dtype, const castor_shape *shape, double number) {
    return v_expand(v_scalar(b, dtype, number), shape);
}

value *v_iota(builder *b, int64_t count) {
    double *numbers = builder_alloc(b, (size_t)count, sizeof *numbers);
    if (!numbers)
        return NULL;
    for (int64_t i = 0; i < count; i++)
        numbers[i] = (double)i;
    return v_known(b, CASTOR_INT64, SHAPE(count), numbers);
}

static bool has_axes(value *x, int first, int end) {
    if (x && (first < 0 || first > end || end > x->shape.rank))
        return builder_refuse(x->builder, "shape %s has too few axes",
                              shape_format(&x->shape).text);
    return x;
}

value *v_replace_axes(value *x, int first, int end, const castor_shape *with) {
    if (!has_axes(x, first, end))
        return NULL;
    if (x->shape.rank - (end - first) + with->rank > CASTOR_MAX_RANK)
        return builder_refuse(x->builder, "this takes more than %d axes", CASTOR_MAX_RANK);
    castor_shape shape = x->shape;
    shape.rank = first;
    for (int i = 0; i < with->rank; i++)
        shape.dims[shape.rank++] = with->dims[i];
    for (int i = end; i < x->shape.rank; i++)
        shape.dims[shape.rank++] = x->shape.dims[i];
    return v_reshape(x, &shape);
}

value *v_merge_axes(value *x, int first, int end) {
    if (!has_axes(x, first, end))
        return NULL;
    return v_replace_axes(x, first, end, SHAPE(shape_span(&x->shape, first, end)));
}

value *v_unsqueeze(value *x, int axis) {
    if (x && axis < 0)
        axis += x->shape.rank + 1;
    return v_merge_axes(x, axis, axis);
}

value *v_squeeze(value *x, int axis) {
    axis = v_axis(x, axis);
    return axis < 0 ? NULL : v_replace_axes(x, axis, axis + 1, SCALAR_SHAPE);
}

value *v_along(value *x, int axis, int rank) {
    while (x && x->shape.rank < rank - axis)
        x = v_unsqueeze(x, -1);
    return x;
}

value *v_append(value *x, value *y, int axis) {
    return x && y ? v_concat((value *[]){x, y}, 2, axis) : NULL;
}

value *v_stack(value *const *parts, size_t count, int axis) {
    value **slices = parts[0] ? builder_alloc(parts[0]->builder, count, sizeof(value *)) : NULL;
    if (!slices)
        return NULL;
    for (size_t i = 0; i < count; i++)
        slices[i] = v_unsqueeze(parts[i], axis);
    return v_concat(slices, count, axis);
}

value *v_pick(value *x, int axis, const int64_t *positions, int64_t count) {
    if (!positions)
        return NULL;
    int64_t stride = count > 1 ? positions[1] - positions[0] : 1;
    bool even = count > 0 && stride != 0;
    for (int64_t i = 0; even && i < count; i++)
        even = positions[i] >= 0 && (i == 0 || positions[i] - positions[i - 1] == stride);
    return even ? v_slice(x, axis, positions[0], count, stride) : v_take(x, axis, positions, count);
}

value *v_pick_groups(value *x, int axis, const int64_t *positions, int64_t groups, int64_t size) {
    axis = v_axis(x, axis);
    if (axis < 0)
        return NULL;
    value *picked = v_pick(x, axis, positions, groups * size);
    return v_replace_axes(picked, axis, axis + 1, SHAPE(groups, size));
}

/* Which of `length` elements stands at `position`, which may lie outside them. */
static int64_t padding_source(int64_t position, int64_t length, pad_mode mode) {
    if (position >= 0 && position < length)
        return position;
    if (mode == PAD_ZERO)
        return -1;
    if (mode == PAD_EDGE || length == 1)
        return position < 0 ? 0 : length - 1;
    int64_t period = mode == PAD_WRAP ? length : 2 * (length - 1);
    int64_t phase = (position % period + period) % period;
    return phase < length ? phase : period - phase;
}

value *v_pad(value *x, int axis, int64_t before, int64_t after, pad_mode mode) {
    axis = v_axis(x, axis);
    if (axis < 0)
        return NULL;
    if (before == 0 && after == 0)
        return x;
    int64_t length = x->shape.dims[axis];
    if (MIN(before, after) < -length || MAX(before, after) > CASTOR_MAX_ELEMENTS ||
        length + MIN(before, 0) + MIN(after, 0) < (mode == PAD_ZERO ? 0 : 1))
        return builder_refuse(x->builder,
                              "cannot pad a length of %" PRId64 " by %" PRId64 " and %" PRId64,
                              length, before, after);
    int64_t kept = length + MIN(before, 0) + MIN(after, 0), count = length + before + after;
    int64_t *positions = builder_alloc(x->builder, (size_t)count, sizeof *positions);
    for (int64_t i = 0; positions && i < count; i++) {
        int64_t source = padding_source(i - MAX(before, 0), kept, mode);
        positions[i] = source < 0 ? -1 : source - MIN(before, 0);
    }
    return v_pick(x, axis, positions, count);
}

value *v_fold(value **parts, size_t count, value_binary *combine) {
    for (size_t span = 1; span < count; span *= 2)
        for (size_t i = 0; i + span < count; i += 2 * span)
            parts[i] = combine(parts[i], parts[i + span]);
    return parts[0];
}

value *v_fold_along(value *x, int axis, value_binary *combine) {
    axis = v_axis(x, axis);
    if (axis < 0)
        return NULL;
    if (x->shape.dims[axis] == 0)
        return builder_refuse(x->builder, "cannot reduce an empty axis");
    while (x && x->shape.dims[axis] > 1) {
        int64_t length = x->shape.dims[axis], half = length / 2;
        value *pairs = combine(v_slice(x, axis, 0, half, 1), v_slice(x, axis, half, half, 1));
        x = length % 2 ? v_append(pairs, v_slice(x, axis, length - 1, 1, 1), axis) : pairs;
    }
    return x;
}

/* Moves the elements towards the end of the axis, or its start if `by` is negative. */
static value *shifted(value *x, int axis, int64_t by) {
    return v_pad(x, axis, by, -by, PAD_ZERO);
}

value *v_running_sum(value *x, int axis, bool reverse, bool exclusive) {
    axis = v_axis(x, axis);
    if (axis < 0)
        return NULL;
    int64_t length = x->shape.dims[axis], direction = reverse ? -1 : 1;
    if (exclusive && length > 0)
        x = shifted(x, axis, direction);
    for (int64_t span = 1; span < length; span *= 2)
        x = v_add(x, shifted(x, axis, direction * span));
    return x;
}
