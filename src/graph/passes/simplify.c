/* Rewrites that move work from the parties to the owner, or to fewer elements. */
#include <math.h>

#include "base/util.h"
#include "graph/passes/fused.h"
#include "graph/passes/passes.h"
#include "plan/fixed.h"

static bool is_float_weight(const graph_edge *edge) {
    return edge && edge->secrecy == SECRECY_SECRET && dtype_is_float(edge->constant.dtype);
}

static graph_edge *weight_like(graph *g, const graph_edge *like, const castor_shape *shape) {
    return graph_add_constant(g, like->name, like->constant.dtype, shape, NULL, SECRECY_SECRET);
}

static bool only_first_output(const graph_node *node) {
    for (size_t i = 1; i < node->out_count; i++)
        if (node->out[i] && node->out[i]->uses)
            return false;
    return true;
}

/* ---- BatchNormalization ---- */

static bool has_fixed_statistics(const graph_node *node) {
    for (size_t i = 1; i <= 4; i++)
        if (!is_float_weight(node_input(node, i)) || node->in[i]->constant.shape.rank != 1 ||
            !shape_equal(&node->in[i]->constant.shape, &node->in[1]->constant.shape))
            return false;
    return node_int(node, "training_mode", 0) == 0 && only_first_output(node);
}

/* The axis of the layer's weights that runs over its `channels` outputs, or -1 if the layer cannot
 * take a scale and a shift. */
static int channel_axis(const graph_node *layer, int64_t channels) {
    const graph_edge *weights = node_input(layer, 1), *bias = node_input(layer, 2);
    if (!node_is(layer, "Conv Gemm") || layer->out[0]->uses != 1 || !is_float_weight(weights))
        return -1;
    if (bias &&
        !(is_float_weight(bias) && (shape_equal(&bias->constant.shape, SHAPE(channels)) ||
                                    shape_equal(&bias->constant.shape, SHAPE(1, channels)))))
        return -1;
    int axis = node_is(layer, "Gemm") && !node_int(layer, "transB", 0) ? 1 : 0;
    const castor_shape *shape = &weights->constant.shape;
    return shape->rank >= 2 && shape->dims[axis] == channels ? axis : -1;
}

/* `shift` becomes the layer's bias. */
static void scale_layer(graph *g, graph_node *layer, int axis, const double *scale,
                        graph_edge *shift) {
    const castor_array *old = &layer->in[1]->constant;
    graph_edge *scaled = weight_like(g, layer->in[1], &old->shape);
    if (!scaled)
        return;
    int64_t channels = old->shape.dims[axis], count = castor_shape_count(&old->shape);
    int64_t run = shape_span(&old->shape, axis + 1, old->shape.rank);
    for (int64_t i = 0; i < count; i++)
        scaled->constant.values[i] = old->values[i] * scale[i / run % channels];
    const graph_edge *bias = node_input(layer, 2);
    double beta = node_float(layer, "beta", 1);
    for (int64_t i = 0; bias && i < channels; i++)
        shift->constant.values[i] += beta * bias->constant.values[i] * scale[i];
    if (node_attribute(layer, "beta"))
        node_set_floats(g, layer, "beta", &(double){1}, 1);
    node_set_input(g, layer, 1, scaled);
    node_set_input(g, layer, 2, shift);
}

static void fold_batch_norm(graph *g, graph_node *node) {
    const castor_shape *shape = &node->in[1]->constant.shape;
    graph_edge *scale = weight_like(g, node->in[1], shape);
    graph_edge *shift = weight_like(g, node->in[2], shape);
    if (!scale || !shift)
        return;
    const double *gamma = node->in[1]->constant.values, *beta = node->in[2]->constant.values;
    const double *mean = node->in[3]->constant.values, *variance = node->in[4]->constant.values;
    double epsilon = node_float(node, "epsilon", 1e-5);
    for (int64_t i = 0; i < shape->dims[0]; i++) {
        scale->constant.values[i] = gamma[i] / sqrt(variance[i] + epsilon);
        shift->constant.values[i] = beta[i] - mean[i] * scale->constant.values[i];
    }
    graph_node *layer = node->in[0]->producer;
    int axis = channel_axis(layer, shape->dims[0]);
    if (axis >= 0) {
        scale_layer(g, layer, axis, scale->constant.values, shift);
        graph_absorb(g, layer, node);
    } else {
        node_become(g, node, FUSED_DOMAIN, "ChannelAffine", FUSED_OPSET);
        node_set_inputs(g, node, (graph_edge *[]){node->in[0], scale, shift}, 3);
    }
}

/* ---- Division by a weight ---- */

/* One stored reciprocal would have three good bits for a divisor of 2^21, and the choice must not
 * depend on the divisor. So it is always kept in two parts, the second scaled up by this. */
enum { LOW_PART_BITS = 20 };

static graph_edge *add_product(graph *g, graph_node *before, graph_edge *x, graph_edge *y) {
    graph_node *node =
        graph_add_node(g, before, "", "Mul", FUSED_OPSET, (graph_edge *[]){x, y}, 2, 1);
    return node ? node->out[0] : NULL;
}

static void multiply_by_reciprocal(graph *g, graph_node *node) {
    const castor_array *divisor = &node->in[1]->constant;
    graph_edge *high = weight_like(g, node->in[1], &divisor->shape);
    graph_edge *low = weight_like(g, node->in[1], &divisor->shape);
    graph_edge *unit =
        graph_add_constant(g, "unit of a reciprocal's low part", divisor->dtype, SCALAR_SHAPE,
                           &(double){ldexp(1, -LOW_PART_BITS)}, SECRECY_PUBLIC);
    if (!high || !low || !unit)
        return;
    for (int64_t i = 0, count = castor_shape_count(&divisor->shape); i < count; i++) {
        double exact = 1 / divisor->values[i];
        double rounded = ldexp(round(ldexp(exact, WEIGHT_FRAC_BITS)), -WEIGHT_FRAC_BITS);
        high->constant.values[i] = rounded;
        low->constant.values[i] = ldexp(exact - rounded, LOW_PART_BITS);
    }
    graph_edge *most = add_product(g, node, node->in[0], high);
    graph_edge *rest = add_product(g, node, node->in[0], low);
    rest = add_product(g, node, rest, unit);
    node_become(g, node, "", "Add", FUSED_OPSET);
    node_set_inputs(g, node, (graph_edge *[]){most, rest}, 2);
}

/* ---- Pooling before Relu, which then has a fraction of the elements ---- */

static void pool_first(graph *g, graph_node *pool) {
    graph_node *relu = pool->in[0]->producer;
    graph_edge *between = pool->in[0], *result = pool->out[0];
    pool->in[0] = relu->in[0];
    pool->out[0] = relu->in[0] = between;
    relu->out[0] = result;
    between->producer = pool;
    result->producer = relu;
    graph_remove_node(g, relu);
    graph_insert_node(g, relu, pool->next);
}

/* ---- The guard after an attention's Softmax ---- */

/* TorchScript's minus infinity has the shape [1], which makes it a secret weight. The guard shows,
 * with no look at that weight, that Softmax must be ready for a row that is wholly masked. */
static void expect_mask(graph *g, graph_node *softmax) {
    graph_node *mark =
        graph_add_node(g, softmax, FUSED_DOMAIN, "MayHoldMask", FUSED_OPSET, softmax->in, 1, 1);
    if (mark)
        softmax->in[0] = mark->out[0];
}

castor_status graph_simplify(graph *g) {
    for (graph_node *node = g->first; node && graph_status(g) == CASTOR_OK; node = node->next) {
        if (node_is(node, "BatchNormalization") && has_fixed_statistics(node))
            fold_batch_norm(g, node);
        else if (node_is(node, "Div") && is_float_weight(node->in[1]))
            multiply_by_reciprocal(g, node);
        else if (node_is(node, "MaxPool GlobalMaxPool") && only_first_output(node) &&
                 node_is(node->in[0]->producer, "Relu") && node->in[0]->uses == 1)
            pool_first(g, node);
        else if (node_is(node, "IsNaN") && node_is(node->in[0]->producer, "Softmax"))
            expect_mask(g, node->in[0]->producer);
    }
    return graph_status(g);
}
