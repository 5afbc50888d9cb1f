/* Operators that move elements by rules that are public. */
#include "graph/ops/family.h"

static value *transpose(op_context *op) {
    int rank = op->in[0]->shape.rank;
    int_list perm = op_ints(op, "perm");
    axis_list order = op_axes(op, perm, rank);
    if (perm.given && order.count != rank)
        return REFUSE(op, "perm must name each of the %d axes", rank);
    for (int i = 0; !perm.given && i < rank; i++)
        order.at[i] = rank - 1 - i;
    return v_transpose(op->in[0], order.at);
}

static value *concat(op_context *op) {
    if (!op_has(op, "axis"))
        return REFUSE(op, "axis must be given");
    int axis = op_axis(op, op_int(op, "axis", 0), op->in[0]->shape.rank);
    return v_concat(op->in, op->in_count, axis);
}

static value *split(op_context *op) {
    value *x = op->in[0];
    int axis = op_axis(op, op_int(op, "axis", 0), x->shape.rank);
    int64_t parts = (int64_t)op->node->out_count, start = 0;
    int_list sizes = op_list(op, "split", 1);
    if (op_failed(op) || parts < 1 || op_int(op, "num_outputs", parts) != parts ||
        (sizes.count && sizes.count != (size_t)parts))
        return REFUSE(op, "the number of parts differs from the number of outputs");
    op_mixes(op, 0, axis, axis + 1);
    int64_t length = x->shape.dims[axis], even = (length + parts - 1) / parts;
    for (int64_t i = 0; i < parts; i++) {
        int64_t size = sizes.count ? sizes.at[i] : MIN(even, length - start);
        if (size < 0 || size > length - start || (i + 1 == parts && size != length - start))
            return REFUSE(op, "the parts do not add up to a length of %" PRId64, length);
        op->out[i] = v_slice(x, axis, size ? start : 0, size, 1);
        start += size;
    }
    return op->out[0];
}

static int64_t clamped_position(int64_t position, int64_t length, int64_t least, int64_t most) {
    return MIN(MAX(position < 0 ? position + length : position, least), most);
}

static value *slice_axis(value *x, int axis, int64_t start, int64_t end, int64_t step) {
    int64_t length = x->shape.dims[axis], back = step < 0;
    step = MAX(MIN(step, length + 1), -length - 1);
    start = clamped_position(start, length, 0, length - back);
    /* onnxruntime takes the largest integer for "to the end" in either direction. */
    end = back && (end == INT32_MAX || end == INT64_MAX)
              ? -1
              : clamped_position(end, length, -back, length - back);
    int64_t count = MAX((end - start + step + (back ? 1 : -1)) / step, 0);
    return v_slice(x, axis, count ? start : 0, count, count > 1 ? step : 1);
}

static value *slice(op_context *op) {
    value *x = op->in[0];
    int_list starts = op_list(op, "starts", 1), ends = op_list(op, "ends", 2);
    int_list named = op_list(op, "axes", 3), steps = op_input_ints(op, 4);
    axis_list axes = named.given ? op_axes(op, named, x->shape.rank)
                                 : op_all_axes((int)MIN(starts.count, (size_t)x->shape.rank));
    size_t count = (size_t)axes.count;
    if (!starts.given || starts.count != count || ends.count != count ||
        (steps.given && steps.count != count))
        return REFUSE(op, "starts, ends, axes and steps must be equally long");
    for (size_t i = 0; x && i < count; i++) {
        int64_t step = steps.given ? steps.at[i] : 1;
        if (step == 0)
            return REFUSE(op, "a step is 0");
        if (starts.at[i] != 0 || ends.at[i] < INT32_MAX || step != 1)
            op_mixes(op, 0, axes.at[i], axes.at[i] + 1);
        x = slice_axis(x, axes.at[i], starts.at[i], ends.at[i], step);
    }
    return x;
}

static value *expand(op_context *op) {
    castor_shape asked = op_shape(op, op_input_ints(op, 1)), shape;
    if (castor_shape_count(&asked) < 0 || !shape_broadcast(&shape, &op->in[0]->shape, &asked))
        return REFUSE(op, "cannot expand %s to %s", shape_format(&op->in[0]->shape).text,
                      shape_format(&asked).text);
    return v_expand(op->in[0], &shape);
}

static value *tile(op_context *op) {
    value *x = op->in[0];
    castor_shape repeats = op_shape(op, op_input_ints(op, 1));
    if (repeats.rank != x->shape.rank || castor_shape_count(&repeats) < 0)
        return REFUSE(op, "repeats must hold a count for each axis");
    for (int axis = 0; axis < repeats.rank; axis++) {
        if (repeats.dims[axis] == 1)
            continue;
        x = v_unsqueeze(x, axis);
        if (!x)
            return NULL;
        castor_shape shape = x->shape;
        shape.dims[axis] = repeats.dims[axis];
        x = v_merge_axes(v_expand(x, &shape), axis, axis + 2);
    }
    return x;
}

/* Pads an axis with a scalar, which may be secret. */
static value *pad_with(value *x, int axis, int64_t before, int64_t after, value *filler) {
    x = v_pad(x, axis, MIN(before, 0), MIN(after, 0), PAD_ZERO);
    if (!x)
        return NULL;
    castor_shape shape = x->shape;
    shape.dims[axis] = before;
    if (before > 0)
        x = v_append(v_expand(filler, &shape), x, axis);
    shape.dims[axis] = after;
    return after > 0 ? v_append(x, v_expand(filler, &shape), axis) : x;
}

static value *pad(op_context *op) {
    value *x = op->in[0];
    pad_mode mode = (pad_mode)op_choice(op, "mode", CHOICES("constant", "edge", "reflect", "wrap"));
    int_list pads = op_list(op, "pads", 1), named = op_input_ints(op, 3);
    axis_list axes = named.given ? op_axes(op, named, x->shape.rank) : op_all_axes(x->shape.rank);
    if (pads.count != 2 * (size_t)axes.count)
        return REFUSE(op, "pads has %zu numbers, not %d", pads.count, 2 * axes.count);
    bool given = op->in[2] && castor_shape_count(&op->in[2]->shape) > 0;
    value *filler =
        given ? v_reshape(op->in[2], SCALAR_SHAPE) : op_number(x, op_float(op, "value", 0));
    for (int i = 0; i < axes.count; i++) {
        int64_t before = pads.at[i], after = pads.at[axes.count + i];
        if (before || after)
            op_mixes(op, 0, axes.at[i], axes.at[i] + 1);
        x = mode == PAD_ZERO ? pad_with(x, axes.at[i], before, after, filler)
                             : v_pad(x, axes.at[i], before, after, mode);
    }
    return x;
}

static int64_t block_size(op_context *op) {
    int64_t size = op_int(op, "blocksize", 0);
    if (op_rank(op, 0, 4, 4) && size >= 1 && size <= UINT16_MAX)
        return size;
    REFUSE(op, "blocksize is missing or out of range");
    return 0;
}

static value *depth_to_space(op_context *op) {
    const int64_t *dims = op->in[0]->shape.dims, size = block_size(op);
    if (!size || dims[1] % (size * size))
        return REFUSE(op, "the channels do not divide into blocks");
    int64_t depth = dims[1] / (size * size);
    value *x = op_choice(op, "mode", CHOICES("DCR", "CRD"))
                   ? v_replace_axes(op->in[0], 1, 2, SHAPE(depth, size, size))
                   : v_move_axis(v_replace_axes(op->in[0], 1, 2, SHAPE(size, size, depth)), 3, 1);
    return v_merge_axes(v_merge_axes(v_transpose(x, (int[]){0, 1, 4, 2, 5, 3}), 4, 6), 2, 4);
}

static value *space_to_depth(op_context *op) {
    const int64_t *dims = op->in[0]->shape.dims, size = block_size(op);
    if (!size || dims[2] % size || dims[3] % size)
        return REFUSE(op, "the image does not divide into blocks");
    value *x = v_replace_axes(op->in[0], 2, 4, SHAPE(dims[2] / size, size, dims[3] / size, size));
    return v_merge_axes(v_transpose(x, (int[]){0, 3, 5, 1, 2, 4}), 1, 4);
}

static value *triangle(op_context *op) {
    value *x = op->in[0];
    int rank = x->shape.rank;
    if (!op_rank(op, 0, 2, CASTOR_MAX_RANK))
        return NULL;
    op_mixes(op, 0, rank - 2, rank);
    value *row = v_unsqueeze(v_iota(op->builder, x->shape.dims[rank - 2]), 1);
    value *diagonal = v_offset(row, op_input_float(op, 1, 0));
    value *column = v_iota(op->builder, x->shape.dims[rank - 1]);
    value *kept =
        op_int(op, "upper", 1) ? v_less_equal(diagonal, column) : v_less_equal(column, diagonal);
    return v_where(kept, x, op_number(x, 0));
}

static const op_row rows[] = {
    {ELEMENTWISE("Transpose", 1, 1, transpose), .attributes = "perm"},
    {OP("Concat", 4, 1, OP_VARIADIC, concat), .attributes = "axis", .rows = ROWS_KEPT},
    {OP("Split", 2, 1, 2, split), .max_outputs = OP_VARIADIC,
     .attributes = "axis num_outputs split", .publics = INPUT(1), .rows = ROWS_KEPT},
    {OP("Slice", 1, 1, 5, slice), .attributes = "axes ends starts", .publics = INPUTS_FROM(1),
     .rows = ROWS_KEPT},
    {OP("Expand", 8, 2, 2, expand), .publics = INPUT(1), .rows = ROWS_REPEATED},
    {OP("Tile", 6, 2, 2, tile), .publics = INPUT(1), .rows = ROWS_REPEATED},
    {OP("Pad", 2, 1, 4, pad), .attributes = "mode pads value", .publics = INPUT(1) | INPUT(3),
     .rows = ROWS_KEPT},
    {OP("DepthToSpace", 1, 1, 1, depth_to_space), .attributes = "blocksize mode",
     .rows = ROWS_LEADING},
    {OP("SpaceToDepth", 1, 1, 1, space_to_depth), .attributes = "blocksize", .rows = ROWS_LEADING},
    {OP("Trilu", 14, 1, 2, triangle), .attributes = "upper", .publics = INPUT(1),
     .rows = ROWS_KEPT},
};

const op_family movement_family = {"Moving elements", rows, COUNT_OF(rows)};
