/* Casts and linear quantisation. */
#include "graph/ops/family.h"
#include "graph/ops/numeric.h"

static value *convert(op_context *op, castor_dtype dtype) {
    value *x = op->in[0];
    if ((x->dtype == CASTOR_TEXT) != (dtype == CASTOR_TEXT))
        return REFUSE(op, "casts between text and numbers are not supported");
    return dtype == CASTOR_TEXT ? x : v_cast(numeric_as_stored(x), dtype);
}

static value *cast(op_context *op) {
    if (!op_has(op, "to"))
        return REFUSE(op, "to must be given");
    return convert(op, op_dtype(op, "to", CASTOR_FLOAT32));
}

static value *cast_like(op_context *op) {
    return convert(op, op->in[1]->dtype);
}

/* A scale or a zero point, lined up with input 0: one for all, for each slice, or for each block.
 */
static value *lined_up(op_context *op, size_t input) {
    value *parameter = op->in[input];
    const castor_shape *shape = &op->in[0]->shape;
    if (castor_shape_count(&parameter->shape) == 1)
        return v_reshape(parameter, SCALAR_SHAPE);
    int axis = op_axis(op, op_int(op, "axis", 1), shape->rank);
    int64_t block = op_int(op, "block_size", 0);
    if (op_failed(op) || block < 0 || parameter->shape.rank != (block ? shape->rank : 1))
        return REFUSE(op, "input %zu does not fit axis and block_size", input);
    op_mixes(op, 0, axis, axis + 1);
    if (block == 0)
        return v_along(parameter, axis, shape->rank);
    int64_t *blocks = builder_alloc(op->builder, (size_t)shape->dims[axis], sizeof *blocks);
    for (int64_t i = 0; blocks && i < shape->dims[axis]; i++)
        blocks[i] = i / block;
    return v_pick(parameter, axis, blocks, shape->dims[axis]);
}

static castor_dtype output_dtype(op_context *op, castor_dtype fallback) {
    return op_int(op, "output_dtype", 0) ? op_dtype(op, "output_dtype", fallback) : fallback;
}

static value *dequantize(op_context *op) {
    value *levels = v_cast(op->in[0], CASTOR_INT64);
    if (op->in[2])
        levels = v_sub(levels, v_cast(lined_up(op, 2), CASTOR_INT64));
    value *real = v_cast(v_mul(levels, lined_up(op, 1)), output_dtype(op, op->in[1]->dtype));
    return op_shaped_like(real, op->in[0]);
}

static value *quantize(op_context *op) {
    castor_dtype dtype = output_dtype(op, op->in[2] ? op->in[2]->dtype : CASTOR_UINT8);
    if (dtype < CASTOR_UINT8 || dtype > CASTOR_INT16)
        return REFUSE(op, "only integers of 8 and 16 bits are supported");
    value *steps = numeric_round(numeric_as_stored(v_div(op->in[0], lined_up(op, 1))));
    if (op->in[2])
        steps = v_add(steps, lined_up(op, 2));
    dtype_range ends = dtype_ends(dtype);
    return op_shaped_like(v_cast(v_clip(steps, ends.lowest, ends.highest), dtype), op->in[0]);
}

/* saturate and round_mode concern 8-bit floats alone, which are refused. */
static const op_row rows[] = {
    {ELEMENTWISE("Cast", 6, 1, cast), .attributes = "round_mode saturate to",
     .note = "A secret must fit its new type, and is not rounded to float16."},
    {ELEMENTWISE("CastLike", 15, 2, cast_like), .attributes = "round_mode saturate",
     .shape_only = INPUT(1), .note = "As Cast."},
    {OP("DequantizeLinear", 10, 2, 3, dequantize), .attributes = "axis block_size output_dtype",
     .biases = INPUTS_FROM(0), .rows = ROWS_KEPT},
    {OP("QuantizeLinear", 10, 2, 3, quantize),
     .attributes = "axis block_size output_dtype saturate", .biases = INPUTS_FROM(0),
     .rows = ROWS_KEPT, .note = "A value very near half a step may round either way."},
};

const op_family conversion_family = {"Types and quantisation", rows, COUNT_OF(rows)};
