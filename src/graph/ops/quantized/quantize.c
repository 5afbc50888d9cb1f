/* Linear quantisation. */
#include "graph/ops/elementwise/conversion.h"
#include "graph/ops/family.h"
#include "graph/ops/numeric.h"
#include "io/tensor_proto.h"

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

/* As ONNX numbers it, since it may be narrow. */
static int64_t output_type(op_context *op, castor_dtype fallback) {
    int64_t number = op_int(op, "output_dtype", 0);
    if (number == 0)
        return fallback;
    return narrow_type_of(number) ? number : op_dtype(op, "output_dtype", fallback);
}

static value *as_signed(value *x) {
    return x && !dtype_is_float(x->dtype) ? v_cast(x, CASTOR_INT64) : x;
}

static value *dequantize(op_context *op) {
    value *levels = as_signed(op->in[0]);
    if (op->in[2])
        levels = v_sub(levels, as_signed(lined_up(op, 2)));
    castor_dtype dtype = tensor_proto_dtype((int)output_type(op, op->in[1]->dtype));
    return op_shaped_like(v_cast(v_mul(levels, lined_up(op, 1)), dtype), op->in[0]);
}

/* Secret steps are clipped as the integers that they are, which saves rounding them again. */
static value *saturated(value *steps, dtype_range ends, castor_dtype dtype) {
    steps = steps && !steps->known ? v_cast(steps, CASTOR_INT64) : steps;
    steps = v_clip(steps, ends.lowest, ends.highest);
    return v_cast(v_within(steps, fmax(-ends.lowest, ends.highest)), dtype);
}

static value *quantize(op_context *op) {
    int64_t type = output_type(op, op->in[2] ? op->in[2]->dtype : CASTOR_UINT8);
    const narrow_type *narrow = narrow_type_of(type);
    if (!narrow && (type < CASTOR_UINT8 || type > CASTOR_INT16))
        return REFUSE(op, "it cannot quantise to %s", castor_dtype_name((castor_dtype)type));
    castor_dtype dtype = tensor_proto_dtype((int)type);
    value *steps = numeric_as_stored(v_div(op->in[0], lined_up(op, 1)));
    steps = dtype_is_float(dtype) ? steps : numeric_round(steps);
    if (op->in[2])
        steps = v_add(steps, lined_up(op, 2));
    steps = op_shaped_like(steps, op->in[0]);
    if (dtype_is_float(dtype))
        return conversion_to_narrow_float(op, steps, type);
    dtype_range ends = narrow ? (dtype_range){narrow->lowest, narrow->highest} : dtype_ends(dtype);
    return saturated(steps, ends, dtype);
}

/* x / range, for an x within the range. Any error may move a value by a whole step, so that of the
 * reciprocal is measured and taken off. */
static value *part_of(value *x, value *range) {
    value *inverse = v_div(op_number(range, 1), range);
    value *part = v_mul_within(x, inverse, 1.1);
    value *shortfall = v_offset(v_neg(v_mul_within(range, inverse, 1.1)), 1);
    return v_add(part, v_mul(part, shortfall));
}

/* As in onnxruntime, a tensor of zeros has the scale 1. */
static value *dynamic_quantize(op_context *op) {
    enum { STEPS = UINT8_MAX };
    value *x = op->in[0], *zero = op_number(x, 0);
    value *all = v_append(v_merge_axes(x, 0, x->shape.rank), v_unsqueeze(zero, 0), 0);
    value *below = v_squeeze(v_neg(v_fold_along(all, 0, v_min)), 0);
    value *range = v_add(v_squeeze(v_fold_along(all, 0, v_max), 0), below);
    range = numeric_as_stored(v_where(v_less(zero, range), range, op_number(x, STEPS)));
    value *scale = numeric_as_stored(v_div(range, op_number(x, STEPS))), *steps[] = {below, x};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        steps[i] = x->known ? v_div(steps[i], scale) : v_scale(part_of(steps[i], range), STEPS);
        steps[i] = numeric_round(numeric_as_stored(steps[i]));
    }
    op->out[1] = scale;
    op->out[2] = v_cast(steps[0], CASTOR_UINT8);
    return saturated(v_add(steps[1], steps[0]), dtype_ends(CASTOR_UINT8), CASTOR_UINT8);
}

static const op_row rows[] = {
    {OP("DequantizeLinear", 10, 2, 3, dequantize), .attributes = "axis block_size output_dtype",
     .learnt = INPUTS_FROM(0), .rows = ROWS_KEPT},
    {OP("QuantizeLinear", 10, 2, 3, quantize),
     .attributes = "axis block_size output_dtype saturate", .learnt = INPUTS_FROM(0),
     .rows = ROWS_KEPT, .note = "A value very near half a step may round either way."},
    {OP("DequantizeLinear", 1, 2, 3, dequantize), .domain = CONTRIB_DOMAIN, .attributes = "axis",
     .learnt = INPUTS_FROM(0), .rows = ROWS_KEPT},
    {OP("QuantizeLinear", 1, 2, 3, quantize), .domain = CONTRIB_DOMAIN,
     .attributes = "axis output_dtype", .learnt = INPUTS_FROM(0), .rows = ROWS_KEPT},
    {OP("DynamicQuantizeLinear", 11, 1, 1, dynamic_quantize), .max_outputs = 3,
     .note = "As QuantizeLinear. The scale is the whole batch's, so the batch is never cut."},
};

const op_family quantize_family = {"Quantisation", rows, COUNT_OF(rows)};
