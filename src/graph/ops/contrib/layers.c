/* The layers that onnxruntime's optimisers fuse, taken apart again. */
#include <string.h>

#include "graph/ops/expansion.h"
#include "graph/ops/quantized/layers.h"

/* ---- Products and activations ---- */

/* The node's `activation`, with its first parameters as far as they are given. */
static castor_status finish_activated(const formula *e, graph_edge *x, const double *parameters,
                                      size_t count) {
    const char *type = node_text(e->node, "activation", "Identity");
    if (strcmp(type, "Clip") == 0 && count == 2) {
        graph_edge *lowest = expansion_number(e, "min", parameters[0]);
        return FINISH(e, ADD(e, type, x, lowest, expansion_number(e, "max", parameters[1])));
    }
    if (!name_listed("Elu HardSigmoid HardSwish Identity LeakyRelu Relu Selu Sigmoid Softplus "
                     "Softsign Tanh ThresholdedRelu",
                     type))
        return FAIL(CASTOR_INVALID, "the activation \"%.40s\" is not supported", type);
    graph_edge *y = ADD(e, type, x);
    const char *names[] = {"alpha", strcmp(type, "Selu") == 0 ? "gamma" : "beta"};
    for (size_t i = 0; y && i < MIN(count, COUNT_OF(names)); i++)
        if (!isnan(parameters[i]) && name_listed(y->producer->row->attributes, names[i]))
            with_float(e, y, names[i], parameters[i]);
    return FINISH(e, y);
}

static castor_status fused_conv(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    graph_edge *y = ADD(e, "Conv", node->in[0], node_input(node, 1), node_input(node, 2));
    y = expansion_plus(e, with_attributes(e, y, CONV_ATTRIBUTES), node_input(node, 3));
    const graph_attribute *given = node_attribute(node, "activation_params");
    bool listed = given && given->kind == ATTRIBUTE_FLOATS;
    return finish_activated(e, y, listed ? given->floats : NULL, listed ? given->count : 0);
}

static castor_status fused_gemm(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    graph_edge *y = ADD(e, "Gemm", node->in[0], node_input(node, 1), node_input(node, 2));
    double parameters[] = {
        node_float(node, "activation_alpha", NAN),
        node_float(node, "activation_gamma", node_float(node, "activation_beta", NAN))};
    return finish_activated(e, with_attributes(e, y, "alpha beta transA transB"), parameters, 2);
}

/* The factor leaves the node, which keeps the transposes: they depend on the operands' ranks. */
static castor_status take_factor_out(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    graph_node *bare =
        graph_add_node(g, node, CONTRIB_DOMAIN, node->type, 1, node->in, node->in_count, 1);
    graph_edge *y = with_attributes(e, node_output(bare, 0), node->row->attributes);
    return FINISH(e, expansion_scaled(e, y, "alpha", 1));
}

static value *turned(op_context *op, size_t input, const char *batch, const char *matrix) {
    value *x = op->in[input];
    if (op_int(op, batch, 0))
        x = v_move_axis(x, 0, -2);
    return x && x->shape.rank > 1 && op_int(op, matrix, 0) ? v_move_axis(x, -1, -2) : x;
}

static value *fused_matmul(op_context *op) {
    for (size_t i = 0; i < 2; i++) {
        int rank = op->in[i]->shape.rank;
        bool keeps_rows = i == 0 && rank == 2 && !op_int(op, "transA", 0);
        op_mixes(op, i,
                 op_int(op, i ? "transBatchB" : "transBatchA", 0) ? 0 : rank - 2 + keeps_rows,
                 rank);
    }
    value *x = turned(op, 0, "transBatchA", "transA");
    return v_matmul(x, turned(op, 1, "transBatchB", "transB"));
}

static castor_status biased_gelu(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    graph_edge *y = ADD(e, "Gelu", expansion_plus(e, node->in[0], node_input(node, 1)));
    if (y && node->row->variant)
        node_set_texts(g, y->producer, "approximate", &(const char *){"tanh"}, 1);
    return FINISH(e, y);
}

static castor_status quick_gelu(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    graph_edge *gate = ADD(e, "Sigmoid", expansion_scaled(e, node->in[0], "alpha", 1.702F));
    return FINISH(e, ADD(e, "Mul", node->in[0], gate));
}

/* skl2onnx writes this for distances, if it is asked to. */
static castor_status distances(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    const char *metric = node_text(node, "metric", "sqeuclidean");
    if (!name_listed("euclidean sqeuclidean", metric))
        return FAIL(CASTOR_INVALID, "the metric \"%.40s\" is not supported", metric);
    graph_edge *gaps =
        ADD(e, "Sub", ADD(e, "Unsqueeze", node->in[0], INTS(e, 1)), node_input(node, 1));
    graph_edge *squares = with_int(e, ADD(e, "ReduceSumSquare", gaps, INTS(e, 2)), "keepdims", 0);
    return FINISH(e, strcmp(metric, "euclidean") == 0 ? ADD(e, "Sqrt", squares) : squares);
}

/* ---- Norms ---- */

static graph_edge *with_epsilon(const formula *e, graph_edge *norm) {
    return with_float(e, norm, "epsilon", node_float(e->node, "epsilon", 1e-12));
}

static castor_status skip_norm(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    bool centres = node->row->variant;
    graph_edge *sum = expansion_plus(e, node->in[0], node_input(node, centres ? 4 : 3));
    sum = ADD(e, "Add", sum, node_input(node, 1));
    graph_edge *y =
        centres ? ADD(e, "LayerNormalization", sum, node_input(node, 2), node_input(node, 3))
                : ADD(e, "RMSNormalization", sum, node_input(node, 2));
    return FINISH(e, with_epsilon(e, y), NULL, NULL, sum);
}

static castor_status simplified_norm(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    graph_edge *y = ADD(e, "RMSNormalization", node->in[0], node_input(node, 1));
    return FINISH(e, with_attributes(e, y, "axis epsilon"));
}

enum { TOKENS, SEGMENTS, WORD_TABLE, POSITION_TABLE, SEGMENT_TABLE, GAIN, SHIFT, MASK, POSITIONS };

/* The quantised form has a scale for each of its five weights, and then a zero point for each. */
static graph_edge *embedding_weight(const formula *e, size_t input) {
    enum { TO_SCALE = 6, TO_ZERO = 11 };
    if (!e->node->row->variant || !expansion_input(e, input))
        return expansion_input(e, input);
    return dequantized_input(e, input, input + TO_SCALE, input + TO_ZERO, 0);
}

static castor_status embed_norm(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    graph_edge *tokens = node->in[TOKENS], *mask = node_input(node, MASK);
    graph_edge *sizes = ADD(e, "Shape", tokens);
    graph_edge *positions = node->row->variant ? NULL : node_input(node, POSITIONS);
    if (!positions) {
        graph_edge *length = ADD(e, "Gather", sizes, expansion_int(e, 1));
        graph_edge *first = expansion_int(e, 0);
        positions = ADD(e, "Range", first, length, expansion_int(e, 1));
    }
    graph_edge *ids[] = {tokens, positions, node_input(node, SEGMENTS)}, *sum = NULL;
    for (size_t i = 0; i < COUNT_OF(ids) && ids[i]; i++)
        sum = expansion_plus(e, ADD(e, "Gather", embedding_weight(e, WORD_TABLE + i), ids[i]), sum);
    graph_edge *gain = embedding_weight(e, GAIN);
    graph_edge *y = ADD(e, "LayerNormalization", sum, gain, embedding_weight(e, SHIFT));
    if (!mask)
        mask = formula_cast(e, ADD(e, "ConstantOfShape", sizes), CASTOR_INT32);
    graph_edge *lengths = with_int(e, ADD(e, "ReduceSum", mask, INTS(e, 1)), "keepdims", 0);
    return FINISH(e, with_epsilon(e, y), lengths, sum);
}

#define NO_STATISTICS "No mean or inverse deviation as outputs."

static const op_row rows[] = {
    {CONTRIB("FusedConv", 2, 4, fused_conv),
     .private_attributes = CONV_ATTRIBUTES " activation activation_params"},
    {CONTRIB("FusedGemm", 2, 3, fused_gemm),
     .private_attributes =
         "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    {ELEMENTWISE("FusedMatMul", 1, 2, fused_matmul), .domain = CONTRIB_DOMAIN,
     .rewrite = take_factor_out, .attributes = "transA transB transBatchA transBatchB",
     .private_attributes = "alpha"},
    {CONTRIB("CDist", 2, 2, distances), .private_attributes = "metric"},
    {CONTRIB("Gelu", 1, 1, biased_gelu)},
    {CONTRIB("BiasGelu", 2, 2, biased_gelu)},
    {CONTRIB("FastGelu", 1, 2, biased_gelu), .variant = true},
    {CONTRIB("QuickGelu", 1, 1, quick_gelu), .private_attributes = "alpha"},
    {CONTRIB("SkipLayerNormalization", 3, 5, skip_norm), .variant = true,
     .private_attributes = "epsilon", .note = NO_STATISTICS},
    {CONTRIB("SkipSimplifiedLayerNormalization", 3, 4, skip_norm), .private_attributes = "epsilon",
     .note = NO_STATISTICS},
    {EXPANDED("SimplifiedLayerNormalization", 1, 2, 2, simplified_norm),
     .private_attributes = "axis epsilon stash_type", .note = NO_STATISTICS},
    {CONTRIB("EmbedLayerNormalization", 7, 9, embed_norm),
     .private_attributes = "epsilon mask_index_type"},
    {CONTRIB("QEmbedLayerNormalization", 18, 18, embed_norm), .variant = true,
     .private_attributes = "epsilon"},
};

const op_family contrib_layer_family = {"Layers that onnxruntime fuses", rows, COUNT_OF(rows)};
