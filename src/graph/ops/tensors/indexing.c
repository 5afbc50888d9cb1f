/* Gathering, scattering and OneHot. */
#include "arith/indexing/lookup.h"
#include "arith/indexing/scatter.h"
#include "graph/ops/family.h"

static bool has_whole_indices(op_context *op) {
    return !dtype_is_float(op->in[1]->dtype) || REFUSE(op, "the indices must be integers");
}

static value *gather(op_context *op) {
    int axis = op_axis(op, op_int(op, "axis", 0), op->in[0]->shape.rank);
    op_mixes(op, 0, axis, axis + 1);
    return has_whole_indices(op) ? v_gather(op->in[0], axis, op->in[1]) : NULL;
}

/* The part of x that the indices of GatherElements or ScatterElements cover. */
static value *covered(value *x, const castor_shape *indices, int axis) {
    if (indices->rank != x->shape.rank)
        return builder_refuse(x->builder, "the indices must have the rank of the data");
    for (int i = 0; i < indices->rank; i++)
        x = i == axis ? x : v_slice(x, i, 0, indices->dims[i], 1);
    return x;
}

static value *elements_at(value *x, value *indices, int axis) {
    int last = indices->shape.rank - 1;
    value *lines =
        v_merge_axes(v_move_axis(covered(x, &indices->shape, axis), axis, last), 0, last);
    value *moved = v_move_axis(indices, axis, last);
    value *found = v_gather_batches(v_unsqueeze(lines, 2), v_merge_axes(moved, 0, last));
    return found ? v_move_axis(v_reshape(found, &moved->shape), last, axis) : NULL;
}

static value *gather_elements(op_context *op) {
    int axis = op_axis(op, op_int(op, "axis", 0), op->in[0]->shape.rank);
    op_mixes(op, 0, axis, axis + 1);
    return has_whole_indices(op) ? elements_at(op->in[0], op->in[1], axis) : NULL;
}

/* How many axes of the data, after the first `skipped`, a tuple of input 1 indexes; 0 if refused.
 */
static int tuple_length(op_context *op, int skipped) {
    const castor_shape *shape = &op->in[1]->shape;
    int64_t length = shape->rank > skipped ? shape->dims[shape->rank - 1] : 0;
    if (has_whole_indices(op) && length >= 1 && length <= op->in[0]->shape.rank - skipped)
        return (int)length;
    REFUSE(op, "indices of shape %s do not fit shape %s", shape_format(shape).text,
           shape_format(&op->in[0]->shape).text);
    return 0;
}

/* Each tuple along the last axis as one row-major position among axes of these sizes. */
static value *flat_positions(value *tuples, const int64_t *sizes, int length) {
    if (length == 1)
        return v_squeeze(tuples, -1);
    value *flat = op_number(tuples, 0);
    int64_t span = 1;
    for (int i = 0; i < length; i++) {
        value *coordinate = v_position(v_squeeze(v_slice(tuples, -1, i, 1, 1), -1), sizes[i]);
        flat = v_add(v_mul(flat, op_number(flat, (double)sizes[i])), coordinate);
        span *= sizes[i];
    }
    return v_from_front(flat, span);
}

static value *gather_nd(op_context *op) {
    value *x = op->in[0];
    int batch = op_axis(op, op_int(op, "batch_dims", 0), x->shape.rank);
    int length = tuple_length(op, batch), end = batch + length;
    if (op_failed(op))
        return NULL;
    value *flat = flat_positions(op->in[1], x->shape.dims + batch, length);
    if (!flat)
        return NULL;
    value *table =
        v_reshape(x, SHAPE(shape_span(&x->shape, 0, batch), shape_span(&x->shape, batch, end),
                           shape_span(&x->shape, end, x->shape.rank)));
    value *lists = v_merge_axes(v_merge_axes(flat, batch, flat->shape.rank), 0, batch);
    castor_shape slice = {0};
    for (int i = end; i < x->shape.rank; i++)
        slice.dims[slice.rank++] = x->shape.dims[i];
    value *found = v_replace_axes(v_gather_batches(table, lists), 2, 3, &slice);
    return v_replace_axes(found, 0, 2, &flat->shape);
}

static value_binary *reduction_of(op_context *op) {
    static value_binary *const combine[] = {NULL, v_add, v_mul, v_max, v_min};
    return combine[op_choice(op, "reduction", CHOICES("none", "add", "mul", "max", "min"))];
}

/* Scatters into the data with its first `axes` taken as one. */
static value *scatter_flat(op_context *op, value *positions, int axes) {
    value *x = op->in[0];
    if (!positions)
        return NULL;
    int64_t width = shape_span(&x->shape, axes, x->shape.rank);
    value *table = v_reshape(x, SHAPE(shape_span(&x->shape, 0, axes), width));
    value *updates = v_reshape(op->in[2], SHAPE(castor_shape_count(&positions->shape), width));
    if (positions->known)
        return v_reshape(v_scatter(table, positions, updates, reduction_of(op)), &x->shape);
    value *columns =
        v_scatter_last(v_move_axis(table, 0, 1), v_merge_axes(positions, 0, positions->shape.rank),
                       v_move_axis(updates, 0, 1), reduction_of(op));
    return v_reshape(v_move_axis(columns, 0, 1), &x->shape);
}

/* x, with `part` in place of the elements that it covers from the start of every axis. */
static value *with_corner(value *x, value *part) {
    for (int axis = x->shape.rank - 1; part && axis >= 0; axis--) {
        int64_t used = part->shape.dims[axis];
        value *rest =
            v_slice(covered(x, &part->shape, axis), axis, used, x->shape.dims[axis] - used, 1);
        part = v_append(part, rest, axis);
    }
    return part;
}

static value *scatter_secret_elements(op_context *op, int axis) {
    value *lines = v_move_axis(covered(op->in[0], &op->in[1]->shape, axis), axis, -1);
    lines = v_scatter_last(lines, v_move_axis(op->in[1], axis, -1),
                           v_move_axis(op->in[2], axis, -1), reduction_of(op));
    return with_corner(op->in[0], v_move_axis(lines, -1, axis));
}

static value *scatter_elements(op_context *op) {
    const castor_shape *shape = &op->in[0]->shape;
    int axis = op_axis(op, op_int(op, "axis", 0), shape->rank);
    if (!has_whole_indices(op) || !shape_equal(&op->in[1]->shape, &op->in[2]->shape))
        return REFUSE(op, "the updates must have the shape of the indices");
    if (!op->in[1]->known)
        return scatter_secret_elements(op, axis);
    value *places = v_reshape(v_iota(op->builder, castor_shape_count(shape)), shape);
    return places ? scatter_flat(op, elements_at(places, op->in[1], axis), shape->rank) : NULL;
}

static value *scatter_nd(op_context *op) {
    int length = tuple_length(op, 0);
    if (length == 0)
        return NULL;
    return scatter_flat(op, flat_positions(op->in[1], op->in[0]->shape.dims, length), length);
}

/* An index out of range is no error here: it gives a row with nothing on. */
static value *one_hot(op_context *op) {
    int64_t depth = op_input_int(op, 1, 0);
    int axis = op_axis(op, op_int(op, "axis", -1), op->in[0]->shape.rank + 1);
    if (depth < 1 || depth > CASTOR_MAX_ELEMENTS || !shape_equal(&op->in[2]->shape, SHAPE(2)))
        return REFUSE(op, "depth must be positive, and values must hold two numbers");
    value *index = v_cast(op->in[0], CASTOR_INT64);
    value *before = v_less(index, op_number(index, 0));
    index = v_where(before, v_add(index, op_number(index, (double)depth)), index);
    value *on = v_equal(v_unsqueeze(index, -1), v_iota(op->builder, depth));
    value *chosen = v_where(on, v_slice(op->in[2], 0, 1, 1, 1), v_slice(op->in[2], 0, 0, 1, 1));
    return v_move_axis(chosen, -1, axis);
}

static const op_row rows[] = {
    {ELEMENTWISE("Gather", 1, 2, gather), .attributes = "axis", .steers = INPUT(1),
     .note = "A secret index costs a product with the whole axis."},
    {ELEMENTWISE("GatherElements", 11, 2, gather_elements), .attributes = "axis",
     .steers = INPUT(1), .note = "As Gather."},
    {OP("GatherND", 11, 2, 2, gather_nd), .attributes = "batch_dims", .steers = INPUT(1),
     .note = "As Gather."},
    {OP("Scatter", 9, 3, 3, scatter_elements), .last_opset = 10, .attributes = "axis",
     .steers = INPUT(1), .note = "As ScatterElements."},
    {OP("ScatterElements", 11, 3, 3, scatter_elements), .attributes = "axis reduction",
     .steers = INPUT(1),
     .note = "A secret index costs a product with the whole axis, and with max or min a comparison "
             "for each of its elements. Of equal indices the last counts."},
    {OP("ScatterND", 11, 3, 3, scatter_nd), .attributes = "reduction", .steers = INPUT(1),
     .note = "As ScatterElements."},
    {ELEMENTWISE("OneHot", 9, 3, one_hot), .attributes = "axis", .publics = INPUT(1),
     .steers = INPUT(0) | INPUT(2)},
};

const op_family indexing_family = {"Indexing", rows, COUNT_OF(rows)};
