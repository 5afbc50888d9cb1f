/* Operators that read or change a shape, and leave the elements in their order. */
#include "graph/ops/family.h"

/* The shape as ONNX sees it: without a text's axis of code points. */
static castor_shape visible_shape(value *x) {
    castor_shape shape = x->shape;
    if (x->dtype == CASTOR_TEXT && shape.rank > 0)
        shape.rank--;
    return shape;
}

static value *with_shape(value *x, const castor_shape *shape) {
    return v_replace_axes(x, 0, visible_shape(x).rank, shape);
}

static value *reshape(op_context *op) {
    castor_shape old = visible_shape(op->in[0]), shape = op_shape(op, op_input_ints(op, 1));
    bool zero_copies = !op_int(op, "allowzero", 0);
    int free_axis = -1;
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] == 0 && zero_copies && i < old.rank)
            shape.dims[i] = old.dims[i];
        if (shape.dims[i] == -1 && free_axis < 0)
            free_axis = i;
    }
    castor_shape asked = shape;
    int64_t count = castor_shape_count(&old);
    if (free_axis >= 0) {
        shape.dims[free_axis] = 1;
        int64_t rest = castor_shape_count(&shape);
        shape.dims[free_axis] = rest > 0 ? count / rest : -1;
    }
    if (castor_shape_count(&shape) != count)
        return REFUSE(op, "cannot reshape %s to %s", shape_format(&old).text,
                      shape_format(&asked).text);
    return with_shape(op->in[0], &shape);
}

static value *flatten(op_context *op) {
    castor_shape old = visible_shape(op->in[0]);
    int64_t given = op_int(op, "axis", 1);
    int axis = given == old.rank ? old.rank : op_axis(op, given, old.rank);
    return with_shape(op->in[0],
                      SHAPE(shape_span(&old, 0, axis), shape_span(&old, axis, old.rank)));
}

static value *squeeze(op_context *op) {
    castor_shape old = visible_shape(op->in[0]), shape = {0};
    axis_list axes = op_axes(op, op_list(op, "axes", 1), old.rank);
    for (int i = 0; i < old.rank; i++) {
        bool named = axes.set >> i & 1;
        if (named && old.dims[i] != 1)
            return REFUSE(op, "axis %d of shape %s is not of size 1", i, shape_format(&old).text);
        if (axes.count ? !named : old.dims[i] != 1)
            shape.dims[shape.rank++] = old.dims[i];
    }
    return with_shape(op->in[0], &shape);
}

static value *unsqueeze(op_context *op) {
    castor_shape old = visible_shape(op->in[0]);
    int_list list = op_list(op, "axes", 1);
    if (!list.given || list.count > (size_t)(CASTOR_MAX_RANK - old.rank))
        return REFUSE(op, "axes must be given, and leave a rank of at most %d", CASTOR_MAX_RANK);
    castor_shape shape = {.rank = old.rank + (int)list.count};
    axis_list axes = op_axes(op, list, shape.rank);
    for (int i = 0, next = 0; i < shape.rank; i++)
        shape.dims[i] = axes.set >> i & 1 ? 1 : old.dims[next++];
    return with_shape(op->in[0], &shape);
}

static int clamped_axis(int64_t axis, int rank) {
    return (int)(axis < 0 ? MAX(axis + rank, 0) : MIN(axis, rank));
}

static value *shape_of(op_context *op) {
    castor_shape shape = visible_shape(op->in[0]);
    int start = clamped_axis(op_int(op, "start", 0), shape.rank);
    int end = MAX(clamped_axis(op_int(op, "end", shape.rank), shape.rank), start);
    double *sizes = builder_alloc(op->builder, CASTOR_MAX_RANK, sizeof *sizes);
    if (!sizes)
        return NULL;
    for (int i = start; i < end; i++)
        sizes[i - start] = (double)shape.dims[i];
    return v_known(op->builder, CASTOR_INT64, SHAPE(end - start), sizes);
}

static value *size_of(op_context *op) {
    castor_shape shape = visible_shape(op->in[0]);
    return v_scalar(op->builder, CASTOR_INT64, (double)castor_shape_count(&shape));
}

static value *dropout(op_context *op) {
    value *x = op->in[0];
    if (op_input_int(op, 2, 0) && op_input_float(op, 1, 0.5) != 0)
        return REFUSE(op, "training_mode is not supported");
    if (op_wants(op, 1))
        op->out[1] = v_filled(op->builder, op->opset < 10 ? x->dtype : CASTOR_BOOL, &x->shape, 1);
    return x;
}

static const op_row rows[] = {
    {ELEMENTWISE("Identity", 1, 1, op_identity)},
    {OP("Dropout", 7, 1, 3, dropout), .max_outputs = 2, .attributes = "ratio seed",
     .publics = INPUTS_FROM(1), .rows = ROWS_KEPT, .note = "Inference only."},
    {OP("Reshape", 5, 2, 2, reshape), .attributes = "allowzero", .publics = INPUT(1),
     .rows = ROWS_RESHAPED},
    {OP("Flatten", 1, 1, 1, flatten), .attributes = "axis", .rows = ROWS_RESHAPED},
    {OP("Squeeze", 1, 1, 2, squeeze), .attributes = "axes", .publics = INPUT(1),
     .rows = ROWS_RESHAPED},
    {OP("Unsqueeze", 1, 1, 2, unsqueeze), .attributes = "axes", .publics = INPUT(1),
     .rows = ROWS_RESHAPED},
    {OP("Shape", 1, 1, 1, shape_of), .attributes = "end start", .shape_only = INPUT(0)},
    {OP("Size", 1, 1, 1, size_of), .shape_only = INPUT(0)},
};

const op_family shape_family = {"Shapes", rows, COUNT_OF(rows)};
