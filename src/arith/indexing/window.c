#include "arith/indexing/window.h"

#include <inttypes.h>

#include "arith/indexing/arrange.h"
#include "base/util.h"

bool window_fit(window *w, int64_t length, bool round_up) {
    int64_t room =
        length + w->before + w->after - window_extent(w) + (round_up ? w->stride - 1 : 0);
    if (room < 0 || length == 0)
        return false;
    w->count = room / w->stride + 1;
    if (round_up && (w->count - 1) * w->stride >= length + w->before)
        w->count--;
    return true;
}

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

/* Which of `length` elements a tap reads, or -1 for none. */
static int64_t tap_source(builder *b, const window *w, int64_t index, int64_t tap, int64_t length) {
    int64_t first = taps_before(w, index, 0), end = taps_before(w, index, length);
    if (w->clamped && first == end)
        builder_refuse(b, "a window holds nothing but padding");
    else if (w->clamped)
        tap = MAX(first, MIN(tap, end - 1));
    return tap >= first && tap < end ? tap_position(w, index, tap) : -1;
}

/* [window][tap] */
static int64_t *tap_sources(builder *b, const window *w, int64_t length) {
    int64_t *sources = builder_alloc(b, (size_t)(w->count * w->taps), sizeof *sources);
    for (int64_t i = 0; sources && i < w->count * w->taps; i++)
        sources[i] = tap_source(b, w, i / w->taps, i % w->taps, length);
    return sources && builder_status(b) == CASTOR_OK ? sources : NULL;
}

value *v_windows(value *x, int axis, const window *w) {
    axis = window_axis(x, axis, w);
    if (axis < 0)
        return NULL;
    return v_pick_groups(x, axis, tap_sources(x->builder, w, x->shape.dims[axis]), w->count,
                         w->taps);
}

value *v_overlap_add(value *x, int axis, const window *w, int64_t length) {
    axis = window_axis(x, axis, w);
    if (axis < 0)
        return NULL;
    if (length < 1 || length > WINDOW_LIMIT || axis + 1 == x->shape.rank ||
        x->shape.dims[axis] != w->count || x->shape.dims[axis + 1] != w->taps)
        return builder_refuse(x->builder, "the windows do not fit the output's shape");
    const int64_t *places = tap_sources(x->builder, w, length);
    int64_t *found = builder_alloc(x->builder, (size_t)length, sizeof *found), overlap = 1;
    if (!places || !found)
        return NULL;
    for (int64_t i = 0; i < w->count * w->taps; i++)
        if (places[i] >= 0 && ++found[places[i]] > overlap)
            overlap++;
    int64_t *sources = builder_alloc(x->builder, (size_t)length, (size_t)overlap * sizeof *sources);
    if (!sources)
        return NULL;
    for (int64_t i = 0; i < length * overlap; i++)
        sources[i] = -1;
    for (int64_t i = w->count * w->taps; i-- > 0;)
        if (places[i] >= 0)
            sources[places[i] * overlap + --found[places[i]]] = i;
    value *terms = v_pick_groups(v_merge_axes(x, axis, axis + 2), axis, sources, length, overlap);
    return v_squeeze(v_sum(terms, axis + 1), axis + 1);
}

/* One tap of every window. Clamping leaves each window's maximum as it is. */
static value *clamped_tap(value *x, int axis, window w, int64_t tap) {
    w.clamped = true;
    int64_t *positions = builder_alloc(x->builder, (size_t)w.count, sizeof *positions);
    for (int64_t i = 0; positions && i < w.count; i++) {
        positions[i] = tap_source(x->builder, &w, i, tap, x->shape.dims[axis]);
        if (positions[i] < 0)
            return NULL;
    }
    return v_pick(x, axis, positions, w.count);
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
        taps[tap] = clamped_tap(x, axis, *w, tap);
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

/* ---- Images ---- */

value *v_unfold(value *images, const windows *all) {
    int order[CASTOR_MAX_RANK] = {0, 1};
    for (int i = all->axes; i-- > 0;) {
        images = v_windows(images, SPATIAL + i, &all->along[i]);
        order[SPATIAL + i] = SPATIAL + 2 * i + 1;
        order[SPATIAL + all->axes + i] = SPATIAL + 2 * i;
    }
    value *taps = v_merge_axes(v_transpose(images, order), SPATIAL, SPATIAL + all->axes);
    return v_merge_axes(taps, SPATIAL + 1, SPATIAL + 1 + all->axes);
}

value *v_refold(value *taps, const windows *all, const int64_t *lengths) {
    if (!taps)
        return NULL;
    castor_shape shape = taps->shape;
    shape.rank = SPATIAL + 2 * all->axes;
    int order[CASTOR_MAX_RANK] = {0, 1};
    for (int i = 0; i < all->axes; i++) {
        shape.dims[SPATIAL + i] = all->along[i].taps;
        shape.dims[SPATIAL + all->axes + i] = all->along[i].count;
        order[SPATIAL + 2 * i] = SPATIAL + all->axes + i;
        order[SPATIAL + 2 * i + 1] = SPATIAL + i;
    }
    value *x = v_transpose(v_reshape(taps, &shape), order);
    for (int i = 0; i < all->axes; i++)
        x = v_overlap_add(x, SPATIAL + i, &all->along[i], lengths[i]);
    return x;
}

value *v_convolve(value *images, value *filters, int64_t groups, const windows *all) {
    conv_params params = {.groups = groups};
    for (int i = 0; i < CONV_AXES; i++) {
        int axis = i - (CONV_AXES - all->axes);
        window w = axis < 0 ? (window){.count = 1, .stride = 1, .dilation = 1} : all->along[axis];
        params.out[i] = w.count;
        params.stride[i] = w.stride;
        params.dilation[i] = w.dilation;
        params.pad[i] = w.before;
    }
    return v_conv(images, filters, &params);
}

/* One matrix product gives what each position adds to each tap of its window. */
value *v_convolve_transposed(value *images, value *filters, int64_t groups, const windows *all,
                             const int64_t *lengths) {
    if (!images || !filters)
        return NULL;
    int rank = images->shape.rank;
    int64_t channels = images->shape.dims[1];
    if (groups < 1 || groups > channels || channels % groups || filters->shape.dims[0] != channels)
        return builder_refuse(
            images->builder, "%" PRId64 " groups and weights of shape %s do not fit shape %s",
            groups, shape_format(&filters->shape).text, shape_format(&images->shape).text);
    const castor_shape *grouped = SHAPE(groups, channels / groups);
    value *left = v_replace_axes(v_merge_axes(filters, 1, rank), 0, 1, grouped);
    value *right = v_replace_axes(v_merge_axes(images, SPATIAL, rank), 1, 2, grouped);
    const castor_shape *taps =
        SHAPE(groups * filters->shape.dims[1], shape_span(&filters->shape, SPATIAL, rank));
    return v_refold(v_replace_axes(v_matmul(v_move_axis(left, 1, 2), right), 1, 3, taps), all,
                    lengths);
}
