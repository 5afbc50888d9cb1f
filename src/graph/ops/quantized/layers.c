#include "graph/ops/quantized/layers.h"

#define POOLING "auto_pad ceil_mode count_include_pad kernel_shape pads strides"

static graph_edge *dequantized(const formula *e, graph_edge *levels, graph_edge *scale,
                               graph_edge *zero, int axis) {
    return with_int(e, ADD(e, "DequantizeLinear", levels, scale, zero), "axis", axis);
}

graph_edge *dequantized_input(const formula *e, size_t levels, size_t scale, size_t zero,
                              int axis) {
    return dequantized(e, expansion_input(e, levels), expansion_input(e, scale),
                       expansion_input(e, zero), axis);
}

/* For levels that their scale and zero point follow. */
static graph_edge *operand(const formula *e, size_t first, int axis) {
    return dequantized_input(e, first, first + 1, first + 2, axis);
}

/* A bias has the scale of the products of the operands at inputs 0 and 3. */
static graph_edge *bias_of(const formula *e, size_t input) {
    if (!expansion_input(e, input))
        return NULL;
    graph_edge *scale = ADD(e, "Mul", expansion_input(e, 1), expansion_input(e, 4));
    return dequantized(e, expansion_input(e, input), scale, NULL, -1);
}

/* With no zero point, the result has the type of the levels at input `like`. */
static castor_status finish_quantized(const formula *e, graph_edge *y, size_t scale, size_t like) {
    graph_edge *zero = expansion_input(e, scale + 1);
    if (!zero)
        zero = ADD(e, "CastLike", expansion_int(e, 0), expansion_input(e, like));
    return FINISH(e, ADD(e, "QuantizeLinear", y, expansion_input(e, scale), zero));
}

/* ---- Integer products ---- */

static graph_edge *product_like(const formula *e, graph_node *layer, graph_edge *x, graph_edge *w) {
    graph_edge *y = ADD(e, node_is(layer, "ConvInteger") ? "Conv" : "MatMul", x, w);
    return with_attributes(&(formula){e->g, layer}, y, CONV_ATTRIBUTES);
}

static int weight_axis(const graph_node *layer) {
    return node_is(layer, "ConvInteger") ? 0 : -1;
}

static value *less_zero_point(op_context *op, size_t input, int axis) {
    value *levels = v_cast(op->in[input], CASTOR_INT32), *zero = op->in[input + 2];
    if (zero && zero->shape.rank == 1 && castor_shape_count(&zero->shape) > 1)
        zero =
            v_along(zero, op_axis(op, axis, op->in[input]->shape.rank), op->in[input]->shape.rank);
    return zero ? op_shaped_like(v_sub(levels, v_cast(zero, CASTOR_INT32)), levels) : levels;
}

/* The function of Conv or MatMul, on operands less their zero points. */
static value *integer_product(op_context *op) {
    bool convolves = node_is(op->node, "ConvInteger");
    value *in[] = {less_zero_point(op, 0, convolves ? 1 : -2),
                   less_zero_point(op, 1, weight_axis(op->node)), NULL};
    if (op_failed(op))
        return NULL;
    op_context plain = *op;
    plain.in = in;
    plain.in_count = 2;
    return op_find("", convolves ? "Conv" : "MatMul", op->opset)->function(&plain);
}

bool quantized_layer_recognize(graph *g, graph_node *node) {
    if (node->in_count != 2 || !node->in[0] || !node->in[1])
        return false;
    const graph_node *cast = node->in[0]->producer, *scales = node->in[1]->producer;
    if (!node_is(cast, "Cast") || node_int(cast, "to", 0) != CASTOR_FLOAT32 ||
        !node_input(cast, 0) || !node_is(scales, "Mul") || !node_input(scales, 0) ||
        !node_input(scales, 1))
        return false;
    graph_node *layer = cast->in[0]->producer;
    const graph_node *source = scales->in[0]->producer;
    graph_edge *weights = node_input(layer, 1), *weight_scale = scales->in[1];
    if (!node_is(layer, "ConvInteger MatMulInteger") || !node_is(source, "DynamicQuantizeLinear") ||
        node_output(source, 1) != scales->in[0] || node_output(source, 0) != layer->in[0] ||
        !weights || weights->kind != EDGE_CONSTANT || weights->constant.shape.rank < 2 ||
        weight_scale->kind != EDGE_CONSTANT ||
        weight_scale->constant.shape.rank > node_is(layer, "MatMulInteger"))
        return false;
    formula e = {g, node};
    graph_edge *x = dequantized(&e, layer->in[0], scales->in[0], node_input(layer, 2), -2);
    weights = dequantized(&e, weights, weight_scale, node_input(layer, 3), weight_axis(layer));
    return FINISH(&e, product_like(&e, layer, x, weights)) == CASTOR_OK;
}

/* ---- Layers with a scale for their result ---- */

static castor_status linear_matmul(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    graph_edge *x = operand(e, 0, -2), *w = operand(e, 3, -1);
    return finish_quantized(e, ADD(e, "MatMul", x, w), 6, 0);
}

static castor_status linear_conv(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    graph_edge *x = operand(e, 0, 1), *w = operand(e, 3, 0), *bias = bias_of(e, 8);
    return finish_quantized(e, with_attributes(e, ADD(e, "Conv", x, w, bias), CONV_ATTRIBUTES), 6,
                            0);
}

static castor_status linear_gemm(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    graph_edge *x = operand(e, 0, 0), *w = operand(e, 3, !node_int(node, "transB", 0));
    graph_edge *y = with_attributes(e, ADD(e, "Gemm", x, w, bias_of(e, 6)), "transA transB");
    y = expansion_scaled(e, y, "alpha", 1);
    return expansion_input(e, 7) ? finish_quantized(e, y, 7, 0) : FINISH(e, y);
}

/* These rows are named after the operator that they apply. */
static const char *plain_type(const graph_node *node) {
    return node->type + sizeof "QLinear" - 1;
}

static castor_status linear_unary(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    if (node_int(node, "channels_last", 0))
        return FAIL(CASTOR_INVALID, "channels_last is not supported");
    graph_edge *y = ADD(e, plain_type(node), operand(e, 0, 1));
    if (y && node_int(node, "opset", 13) < 13)
        y->producer->opset = 1;
    return finish_quantized(e, with_attributes(e, y, POOLING " alpha axis"), 3, 0);
}

static castor_status linear_binary(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    graph_edge *x = operand(e, 0, 1), *y = operand(e, 3, 1);
    return finish_quantized(e, ADD(e, plain_type(node), x, y), 6, 0);
}

static castor_status linear_where(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    graph_edge *x = operand(e, 1, 1), *y = operand(e, 4, 1);
    return finish_quantized(e, ADD(e, "Where", node->in[0], x, y), 7, 1);
}

static castor_status linear_concat(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    size_t count = node->in_count / 3;
    graph_edge **parts = graph_alloc(g, count, sizeof(graph_edge *));
    for (size_t i = 0; parts && i < count; i++)
        parts[i] = operand(e, 2 + 3 * i, 1);
    TRY(graph_status(g));
    graph_edge *y = node_output(expansion_add(e, "Concat", parts, count, 1), 0);
    return finish_quantized(e, with_attributes(e, y, "axis"), 0, 2);
}

/* ---- Layers that give floats ---- */

static castor_status dynamic_matmul(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    const graph_node *q = expansion_add(e, "DynamicQuantizeLinear", node->in, 1, 3);
    graph_edge *x = dequantized(e, node_output(q, 0), node_output(q, 1), node_output(q, 2), 0);
    graph_edge *y = ADD(e, "MatMul", x, operand(e, 1, -1));
    return FINISH(e, expansion_plus(e, y, expansion_input(e, 4)));
}

static castor_status matmul_to_float(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    /* The optimiser takes the two scales in the order of their product. */
    bool swapped = node_input(node, 2) && node_input(node, 3) &&
                   node->in[2]->kind == EDGE_CONSTANT && node->in[3]->kind != EDGE_CONSTANT;
    graph_edge *x = dequantized_input(e, 0, swapped ? 3 : 2, 4, -2);
    graph_edge *w = dequantized_input(e, 1, swapped ? 2 : 3, 5, -1);
    return FINISH(e, expansion_plus(e, ADD(e, "MatMul", x, w), expansion_input(e, 6)));
}

/* The number of elements of a constant, or -1 for any other edge. */
static int64_t constant_count(const graph_edge *edge) {
    return edge && edge->kind == EDGE_CONSTANT ? castor_shape_count(&edge->constant.shape) : -1;
}

/* From bytes that hold their first number in their low bits. */
static double unpacked(const double *bytes, int64_t index, int64_t bits) {
    return (double)(op_saturate(bytes[index * bits / 8]) >> (index * bits % 8) & ((1 << bits) - 1));
}

/* Each column of the weights lies packed in blocks, which have a scale and a zero point. */
static castor_status packed_matmul(graph *g, graph_node *node) {
    enum { LEVELS = 1, SCALES, ZEROS, GROUPS, BIAS, LONGEST = 1 << 24 };
    const formula *e = &(formula){g, node};
    int64_t depth = node_int(node, "K", 0), columns = node_int(node, "N", 0);
    int64_t bits = node_int(node, "bits", 4), size = node_int(node, "block_size", 0);
    if (MIN(MIN(depth, columns), size) < 1 || MAX(MAX(depth, columns), size) > LONGEST ||
        size % 8 || (bits != 2 && bits != 4 && bits != 8) || node_input(node, GROUPS))
        return FAIL(CASTOR_INVALID, "its sizes, bits or g_idx are not supported");
    const graph_edge *zeros = node_input(node, ZEROS);
    bool packed_zeros = zeros && !dtype_is_float(zeros->constant.dtype);
    int64_t blocks = (depth + size - 1) / size;
    int64_t zeros_each = packed_zeros ? (blocks * bits + 7) / 8 : blocks;
    if (constant_count(node_input(node, LEVELS)) != columns * blocks * size * bits / 8 ||
        constant_count(node_input(node, SCALES)) != columns * blocks ||
        (zeros && constant_count(zeros) != columns * zeros_each))
        return FAIL(CASTOR_INVALID, "its weights must be constants that fit K, N and block_size");
    const castor_array *levels = &node->in[LEVELS]->constant, *scales = &node->in[SCALES]->constant;
    graph_edge *w = graph_add_constant(g, node->in[LEVELS]->name, scales->dtype,
                                       SHAPE(depth, columns), NULL, SECRECY_SECRET);
    for (int64_t i = 0; w && i < depth * columns; i++) {
        int64_t row = i / columns, column = i % columns, block = row / size;
        double zero = 1 << (bits - 1);
        if (zeros) {
            const double *own = zeros->constant.values + column * zeros_each;
            zero = packed_zeros ? unpacked(own, block, bits) : own[block];
        }
        double level = unpacked(levels->values, column * blocks * size + row, bits);
        w->constant.values[i] = (level - zero) * scales->values[column * blocks + block];
    }
    return FINISH(e, expansion_plus(e, ADD(e, "MatMul", node->in[0], w), node_input(node, BIAS)));
}

#define INTEGER_PRODUCT(op_name) OP(op_name, 10, 2, 4, integer_product), .learnt = INPUTS_FROM(0)

static const op_row rows[] = {
    {INTEGER_PRODUCT("MatMulInteger")},
    {INTEGER_PRODUCT("ConvInteger"), .attributes = CONV_ATTRIBUTES},
    {EXPANDED("QLinearMatMul", 10, 8, 8, linear_matmul)},
    {EXPANDED("QLinearConv", 10, 8, 9, linear_conv), .private_attributes = CONV_ATTRIBUTES},
    {CONTRIB("QGemm", 6, 9, linear_gemm), .private_attributes = "alpha transA transB"},
    {CONTRIB("QLinearAdd", 7, 8, linear_binary)},
    {CONTRIB("QLinearMul", 7, 8, linear_binary)},
    {CONTRIB("QLinearSigmoid", 4, 5, linear_unary)},
    {CONTRIB("QLinearLeakyRelu", 4, 5, linear_unary), .private_attributes = "alpha"},
    {CONTRIB("QLinearSoftmax", 5, 5, linear_unary), .private_attributes = "axis opset"},
    {CONTRIB("QLinearAveragePool", 4, 5, linear_unary),
     .private_attributes = POOLING " channels_last", .note = "No channels_last."},
    {CONTRIB("QLinearGlobalAveragePool", 5, 5, linear_unary), .private_attributes = "channels_last",
     .note = "No channels_last."},
    {CONTRIB("QLinearConcat", 5, OP_VARIADIC, linear_concat), .private_attributes = "axis"},
    {CONTRIB("QLinearWhere", 9, 9, linear_where)},
    {CONTRIB("DynamicQuantizeMatMul", 3, 5, dynamic_matmul)},
    {CONTRIB("MatMulIntegerToFloat", 4, 7, matmul_to_float)},
    {CONTRIB("MatMulNBits", 3, 6, packed_matmul),
     .private_attributes = "K N accuracy_level bits block_size",
     .note = "Constant weights of 2, 4 or 8 bits, and no g_idx. The input is never quantised, "
             "whatever accuracy_level allows."},
};

const op_family quantized_layer_family = {"Quantised layers", rows, COUNT_OF(rows)};
