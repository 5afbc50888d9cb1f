/* Operators that make public tensors. */
#include "graph/ops/family.h"

static value *constant_of_shape(op_context *op) {
    castor_shape shape = op_shape(op, op_input_ints(op, 0));
    value *filler = op_has(op, "value") ? v_reshape(op_tensor(op, "value"), SCALAR_SHAPE)
                                        : v_scalar(op->builder, CASTOR_FLOAT32, 0);
    return v_expand(filler, &shape);
}

static value *range(op_context *op) {
    double start = op_input_float(op, 0, 0), delta = op_input_float(op, 2, 1);
    double count = ceil((op_input_float(op, 1, 0) - start) / delta);
    if (delta == 0 || !(count <= (double)CASTOR_MAX_ELEMENTS))
        return REFUSE(op, "the range has no end, or over 2^32 elements");
    value *steps = v_cast(v_iota(op->builder, (int64_t)fmax(count, 0)), CASTOR_FLOAT64);
    return v_cast(v_offset(v_scale(steps, delta), start), op->in[0]->dtype);
}

static value *eye_like(op_context *op) {
    const int64_t *dims = op->in[0]->shape.dims;
    if (!op_rank(op, 0, 2, 2))
        return NULL;
    value *row = v_unsqueeze(v_iota(op->builder, dims[0]), 1);
    value *on = v_equal(v_offset(row, (double)op_int(op, "k", 0)), v_iota(op->builder, dims[1]));
    return v_cast(on, op_dtype(op, "dtype", op->in[0]->dtype));
}

static value *non_zero(op_context *op) {
    const castor_shape *shape = &op->in[0]->shape;
    const double *data = v_data(op->in[0]);
    if (!data || !op_rank(op, 0, 1, CASTOR_MAX_RANK))
        return NULL;
    int64_t count = castor_shape_count(shape), found = 0, strides[CASTOR_MAX_RANK];
    double *places = builder_alloc(op->builder, (size_t)(count * shape->rank), sizeof *places);
    if (!places)
        return NULL;
    shape_strides(strides, shape);
    for (int64_t i = 0; i < count; i++) {
        for (int axis = 0; axis < shape->rank; axis++)
            places[found * shape->rank + axis] = (double)(i / strides[axis] % shape->dims[axis]);
        found += data[i] != 0;
    }
    return v_move_axis(v_known(op->builder, CASTOR_INT64, SHAPE(found, shape->rank), places), 0, 1);
}

static const op_row rows[] = {
    {OP("ConstantOfShape", 9, 1, 1, constant_of_shape), .attributes = "value", .publics = INPUT(0)},
    {OP("Range", 11, 3, 3, range), .publics = INPUTS_FROM(0)},
    {OP("EyeLike", 9, 1, 1, eye_like), .attributes = "dtype k", .shape_only = INPUT(0)},
    {OP("NonZero", 9, 1, 1, non_zero), .publics = INPUT(0), .learnt = INPUT(0)},
};

const op_family generator_family = {"Making tensors", rows, COUNT_OF(rows)};
