#include "arith/indexing/window.h"

#include "arith/indexing/arrange.h"
#include "base/util.h"

/* `axis` counted from the front, or -1 if it or the window is refused. */
static int window_axis(value *x, int axis, const window *w) {
    axis = v_axis(x, axis);
    int64_t least = MIN(MIN(w->count, w->taps), MIN(w->stride, w->dilation));
    int64_t most = MAX(MAX(w->count, w->taps), MAX(w->stride, w->dilation));
    if (axis >= 0 && (least < 1 || MAX(most, MAX(w->before, w->after)) > WINDOW_LIMIT ||
                      MIN(w->before, w->after) < -WINDOW_LIMIT)) {
        builder_refuse(x->builder, "a window's size, stride, dilation or padding is out of range");
        return -1;
    }
    return axis;
}

static int64_t tap_position(const window *w, int64_t index, int64_t tap) {
    return index * w->stride + tap * w->dilation - w->before;
}

/* How many taps of a window lie before `position`. */
static int64_t taps_before(const window *w, int64_t index, int64_t position) {
    int64_t distance = MAX(position - tap_position(w, index, 0), 0);
    return MIN((distance + w->dilation - 1) / w->dilation, w->taps);
}

value *v_windows(value *x, int axis, const window *w) {
    axis = window_axis(x, axis, w);
    if (axis < 0)
        return NULL;
    int64_t *positions = builder_alloc(x->builder, (size_t)(w->count * w->taps), sizeof *positions);
    for (int64_t i = 0; positions && i < w->count * w->taps; i++) {
        int64_t position = tap_position(w, i / w->taps, i % w->taps);
        positions[i] = position >= 0 && position < x->shape.dims[axis] ? position : -1;
    }
    return v_pick_groups(x, axis, positions, w->count, w->taps);
}

value *v_overlap_add(value *x, int axis, const window *w, int64_t length) {
    axis = window_axis(x, axis, w);
    if (axis < 0)
        return NULL;
    if (length < 1 || length > WINDOW_LIMIT || axis + 1 == x->shape.rank ||
        x->shape.dims[axis] != w->count || x->shape.dims[axis + 1] != w->taps)
        return builder_refuse(x->builder, "the windows do not fit the output's shape");
    int64_t overlap = MIN(w->taps, (w->taps - 1) * w->dilation / w->stride + 1);
    int64_t *sources = builder_alloc(x->builder, (size_t)(length * overlap), sizeof *sources);
    int64_t *found = builder_alloc(x->builder, (size_t)length, sizeof *found);
    if (!sources || !found)
        return NULL;
    for (int64_t i = 0; i < length * overlap; i++)
        sources[i] = -1;
    for (int64_t i = 0; i < w->count * w->taps; i++) {
        int64_t position = tap_position(w, i / w->taps, i % w->taps);
        if (position >= 0 && position < length)
            sources[position * overlap + found[position]++] = i;
    }
    value *terms = v_pick_groups(v_merge_axes(x, axis, axis + 2), axis, sources, length, overlap);
    return v_squeeze(v_sum(terms, axis + 1), axis + 1);
}

/* One tap of every window. Where that lies outside x, the window's nearest tap inside stands in,
 * which leaves its maximum as it is. */
static value *clamped_tap(value *x, int axis, const window *w, int64_t tap) {
    int64_t *positions = builder_alloc(x->builder, (size_t)w->count, sizeof *positions);
    for (int64_t i = 0; positions && i < w->count; i++) {
        int64_t first = taps_before(w, i, 0), end = taps_before(w, i, x->shape.dims[axis]);
        if (first == end)
            return builder_refuse(x->builder, "a window holds nothing but padding");
        positions[i] = tap_position(w, i, MAX(first, MIN(tap, end - 1)));
    }
    return v_pick(x, axis, positions, w->count);
}

/* Neighbouring windows share their comparisons: the span that an element covers doubles. */
static value *sliding_max(value *x, int axis, const window *w, value_binary *larger) {
    int64_t after = tap_position(w, w->count - 1, w->taps) - x->shape.dims[axis];
    x = v_pad(x, axis, w->before, after, PAD_EDGE);
    for (int64_t span = 1; x && span < w->taps; span *= 2) {
        int64_t shift = MIN(span, w->taps - span), count = x->shape.dims[axis] - shift;
        x = larger(v_slice(x, axis, 0, count, 1), v_slice(x, axis, shift, count, 1));
    }
    return x;
}

value *v_max_pool(value *x, int axis, const window *w) {
    axis = window_axis(x, axis, w);
    if (axis < 0)
        return NULL;
    value_binary *larger = dtype_is_float(x->dtype) ? v_max_near : v_max;
    if (w->stride == 1 && w->dilation == 1 && w->taps > 3 && w->count > 2 &&
        MAX(w->before, w->after) < w->taps)
        return sliding_max(x, axis, w, larger);
    value **taps = builder_alloc(x->builder, (size_t)w->taps, sizeof(value *));
    if (!taps)
        return NULL;
    for (int64_t tap = 0; tap < w->taps; tap++) {
        taps[tap] = clamped_tap(x, axis, w, tap);
        if (!taps[tap])
            return NULL;
    }
    return v_fold(taps, (size_t)w->taps, larger);
}

value *v_average_pool(value *x, int axis, const window *w, bool count_padding) {
    axis = window_axis(x, axis, w);
    if (axis < 0)
        return NULL;
    double *factors = builder_alloc(x->builder, (size_t)w->count, sizeof *factors);
    if (!factors)
        return NULL;
    int64_t start = count_padding ? -w->before : 0;
    int64_t end = x->shape.dims[axis] + (count_padding ? w->after : 0);
    bool whole = true;
    for (int64_t i = 0; i < w->count; i++) {
        int64_t counted = taps_before(w, i, end) - taps_before(w, i, start);
        factors[i] = (double)w->taps / (double)MAX(counted, 1);
        whole &= counted == w->taps;
    }
    value *means = v_squeeze(v_mean(v_windows(x, axis, w), axis + 1), axis + 1);
    if (whole)
        return means;
    value *correction = v_known(x->builder, x->dtype, SHAPE(w->count), factors);
    return v_mul(means, v_along(correction, axis, x->shape.rank));
}
