/* Convolutions and pools, on [images][channels][axes..]. */
#include "arith/indexing/order.h"
#include "arith/indexing/window.h"
#include "graph/ops/family.h"
#include "graph/ops/numeric.h"

enum { PADS_GIVEN, PADS_VALID, PADS_SAME_UPPER, PADS_SAME_LOWER };

static int padding_rule(op_context *op) {
    return op_choice(op, "auto_pad", CHOICES("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"));
}

/* Element `index` of a list attribute of `count` sizes. */
static int64_t size_at(op_context *op, const char *attribute, int index, int count,
                       int64_t fallback, int64_t least) {
    int_list list = op_ints(op, attribute);
    if (list.count > 0 && list.count != (size_t)count)
        REFUSE(op, "%s has %zu numbers, not %d", attribute, list.count, count);
    int64_t size = list.count == (size_t)count ? list.at[index] : fallback;
    if (size >= least && size <= WINDOW_LIMIT)
        return size;
    REFUSE(op, "%s is missing or out of range", attribute);
    return least;
}

static void read_steps(window *w, op_context *op, int i, int axes) {
    w->stride = size_at(op, "strides", i, axes, 1, 1);
    w->dilation = size_at(op, "dilations", i, axes, 1, 1);
    w->before = size_at(op, "pads", i, 2 * axes, 0, 0);
    w->after = size_at(op, "pads", axes + i, 2 * axes, 0, 0);
}

/* All but the counts of windows, and any padding that depends on them. */
static bool read_windows(windows *out, op_context *op, value *filters) {
    if (!op_rank(op, 0, SPATIAL + 1, SPATIAL + (filters ? CONV_AXES : POOL_AXES)) ||
        (filters && !op_rank(op, 1, op->in[0]->shape.rank, op->in[0]->shape.rank)))
        return false;
    int axes = op->in[0]->shape.rank - SPATIAL;
    *out = (windows){.axes = axes};
    for (int i = 0; i < axes; i++) {
        int64_t taps = filters ? filters->shape.dims[SPATIAL + i] : 0;
        window *w = &out->along[i];
        w->taps = size_at(op, "kernel_shape", i, axes, taps, 1);
        read_steps(w, op, i, axes);
        if (filters && w->taps != taps)
            REFUSE(op, "kernel_shape differs from the shape of the weights");
        if (padding_rule(op) == PADS_VALID && (w->before || w->after))
            REFUSE(op, "pads cannot be given with auto_pad");
    }
    return !op_failed(op);
}

static void share_padding(window *w, int64_t total, bool more_after) {
    total = MAX(total, 0);
    w->before = more_after ? total / 2 : total - total / 2;
    w->after = total - w->before;
}

static bool count_windows(windows *all, op_context *op) {
    bool round_up = op_int(op, "ceil_mode", 0);
    for (int i = 0; i < all->axes; i++) {
        window *w = &all->along[i];
        int64_t length = op->in[0]->shape.dims[SPATIAL + i];
        if (padding_rule(op) >= PADS_SAME_UPPER) {
            int64_t last = (length - 1) / w->stride * w->stride;
            share_padding(w, last + window_extent(w) - length, padding_rule(op) == PADS_SAME_UPPER);
        }
        if (!window_fit(w, length, round_up))
            return REFUSE(op, "the window is larger than axis %d of shape %s", SPATIAL + i,
                          shape_format(&op->in[0]->shape).text);
    }
    return true;
}

static value *with_bias(op_context *op, value *images) {
    if (!images || !op->in[2])
        return images;
    if (!shape_equal(&op->in[2]->shape, SHAPE(images->shape.dims[1])))
        return REFUSE(op, "the bias must have one number for each output channel");
    return v_add(images, v_along(op->in[2], 1, images->shape.rank));
}

static value *conv(op_context *op) {
    windows all;
    if (!read_windows(&all, op, op->in[1]) || !count_windows(&all, op))
        return NULL;
    return with_bias(op, v_convolve(op->in[0], op->in[1], op_int(op, "group", 1), &all));
}

static value *conv_transpose(op_context *op) {
    windows all;
    if (!read_windows(&all, op, op->in[1]))
        return NULL;
    int64_t lengths[CONV_AXES];
    /* output_shape may start with the images and the channels. */
    int sizes = (int)MIN(op_ints(op, "output_shape").count, (size_t)all.axes + SPATIAL);
    int skipped = sizes == all.axes + SPATIAL ? SPATIAL : 0;
    for (int i = 0; i < all.axes; i++) {
        window *w = &all.along[i];
        w->count = op->in[0]->shape.dims[SPATIAL + i];
        int64_t full = (w->count - 1) * w->stride + window_extent(w) +
                       size_at(op, "output_padding", i, all.axes, 0, 0);
        int64_t length = full - w->before - w->after;
        if (sizes > 0 || padding_rule(op) >= PADS_SAME_UPPER) {
            length = size_at(op, "output_shape", skipped + i, skipped + all.axes,
                             w->count * w->stride, 1);
            share_padding(w, full - length, padding_rule(op) == PADS_SAME_UPPER);
        }
        lengths[i] = length;
    }
    return with_bias(
        op, v_convolve_transposed(op->in[0], op->in[1], op_int(op, "group", 1), &all, lengths));
}

static value *col2im(op_context *op) {
    int_list image = op_input_ints(op, 1), block = op_input_ints(op, 2);
    if (!op_rank(op, 0, 3, 3) || image.count < 1 || image.count > CONV_AXES ||
        block.count != image.count)
        return REFUSE(op, "the image and the block must have the same 1 to %d axes", CONV_AXES);
    windows all = {.axes = (int)image.count};
    int64_t channels = op->in[0]->shape.dims[1], rest = op->in[0]->shape.dims[2];
    for (int i = 0; i < all.axes; i++) {
        window *w = &all.along[i];
        read_steps(w, op, i, all.axes);
        w->taps = block.at[i];
        if (MIN(w->taps, image.at[i]) < 1 || MAX(w->taps, image.at[i]) > WINDOW_LIMIT ||
            !window_fit(w, image.at[i], false) || channels % w->taps || rest % w->count)
            return REFUSE(op, "the blocks do not fit the image and the input");
        channels /= w->taps;
        rest /= w->count;
    }
    value *taps = v_replace_axes(op->in[0], 1, 2,
                                 SHAPE(channels, op->in[0]->shape.dims[1] / MAX(channels, 1)));
    return v_refold(taps, &all, image.at);
}

/* For each position of the images, its index as MaxPool counts. */
static value *pool_indices(op_context *op) {
    castor_shape shape = op->in[0]->shape;
    int order[CASTOR_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        bool turned = axis >= SPATIAL && op_int(op, "storage_order", 0);
        order[axis] = turned ? shape.rank + SPATIAL - 1 - axis : axis;
        shape.dims[axis] = op->in[0]->shape.dims[order[axis]];
    }
    return v_transpose(v_reshape(v_iota(op->builder, castor_shape_count(&shape)), &shape), order);
}

/* Among equals the first in row-major order wins, so the last axis is pooled first. */
static value *max_pool_with_indices(op_context *op, windows *all) {
    value *x = op->in[0], *indices = pool_indices(op);
    op_mixes(op, 0, 0, 1);
    for (int axis = SPATIAL + all->axes - 1; axis >= SPATIAL; axis--) {
        window *w = &all->along[axis - SPATIAL];
        w->clamped = true;
        indices = v_windows(indices, axis, w);
        x = v_squeeze(v_max_with(&indices, v_windows(x, axis, w), axis + 1), axis + 1);
        indices = v_squeeze(indices, axis + 1);
    }
    op->out[1] = indices;
    return x;
}

static value *max_pool(op_context *op) {
    windows all;
    if (!read_windows(&all, op, NULL) || !count_windows(&all, op))
        return NULL;
    if (op_wants(op, 1))
        return max_pool_with_indices(op, &all);
    value *x = op->in[0];
    for (int i = 0; i < all.axes; i++)
        x = v_max_pool(x, SPATIAL + i, &all.along[i]);
    return x;
}

static value *average_pool(op_context *op) {
    windows all;
    if (!read_windows(&all, op, NULL) || !count_windows(&all, op))
        return NULL;
    value *x = op->in[0];
    for (int i = 0; i < all.axes; i++)
        x = v_average_pool(x, SPATIAL + i, &all.along[i], op_int(op, "count_include_pad", 0));
    return x;
}

static double norm_order(op_context *op) {
    int64_t p = op_int(op, "p", 2);
    if (p < 1)
        REFUSE(op, "p must be at least 1");
    return (double)MAX(p, 1);
}

static value *magnitude_power(value *x, double p) {
    return numeric_power_of(fmod(p, 2) == 0 ? x : v_abs(x), p);
}

static value *lp_pool(op_context *op) {
    windows all;
    if (!read_windows(&all, op, NULL) || !count_windows(&all, op))
        return NULL;
    double p = norm_order(op);
    value *x = magnitude_power(op->in[0], p);
    for (int axis = SPATIAL; axis < SPATIAL + all.axes; axis++)
        x = v_squeeze(v_sum(v_windows(x, axis, &all.along[axis - SPATIAL]), axis + 1), axis + 1);
    return numeric_power_of(x, 1 / p);
}

enum { GLOBAL_AVERAGE, GLOBAL_MAX, GLOBAL_LP };

static value *global_pool(op_context *op) {
    if (!op_rank(op, 0, SPATIAL + 1, CASTOR_MAX_RANK))
        return NULL;
    int rank = op->in[0]->shape.rank;
    value *x = v_merge_axes(op->in[0], SPATIAL, rank);
    if (op->row->variant == GLOBAL_LP) {
        double p = norm_order(op);
        x = numeric_power_of(v_sum(magnitude_power(x, p), SPATIAL), 1 / p);
    } else {
        x = op->row->variant == GLOBAL_MAX ? v_max_along(x, SPATIAL) : v_mean(x, SPATIAL);
    }
    return v_along(x, 0, rank);
}

#define POOL(op_name, opset, op_function) \
    OP(op_name, opset, 1, 1, op_function), .rows = ROWS_LEADING

static const op_row rows[] = {
    {OP("Conv", 1, 2, 3, conv), .attributes = CONV_ATTRIBUTES, .learnt = INPUT(2),
     .rows = ROWS_LEADING, .note = "1-D to 3-D."},
    {OP("ConvTranspose", 1, 2, 3, conv_transpose),
     .attributes = WINDOW_ATTRIBUTES " group output_padding output_shape", .learnt = INPUT(2),
     .rows = ROWS_LEADING, .note = "1-D to 3-D."},
    {OP("Col2Im", 18, 3, 3, col2im), .attributes = "dilations pads strides",
     .publics = INPUTS_FROM(1), .rows = ROWS_LEADING, .note = "1-D to 3-D."},
    {POOL("MaxPool", 1, max_pool), .attributes = WINDOW_ATTRIBUTES " ceil_mode storage_order",
     .max_outputs = 2},
    {POOL("AveragePool", 7, average_pool),
     .attributes = WINDOW_ATTRIBUTES " ceil_mode count_include_pad"},
    {POOL("LpPool", 2, lp_pool), .attributes = WINDOW_ATTRIBUTES " ceil_mode p",
     .note = "The sum of powers must be in range."},
    {POOL("GlobalAveragePool", 1, global_pool), .variant = GLOBAL_AVERAGE},
    {POOL("GlobalMaxPool", 1, global_pool), .variant = GLOBAL_MAX},
    {POOL("GlobalLpPool", 2, global_pool), .variant = GLOBAL_LP, .attributes = "p",
     .note = "As LpPool."},
};

const op_family spatial_family = {"Convolutions and pools", rows, COUNT_OF(rows)};
