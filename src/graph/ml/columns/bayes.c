#include "graph/ml/columns/bayes.h"

#include "arith/calibration/ranges.h"
#include "graph/ml/ml.h"
#include "graph/ml/scaler.h"
#include "graph/ops/expansion.h"
#include "graph/passes/fused.h"

/* In standard deviations: a cell counts as no further than the first from a class, and the job
 * fails if all classes are beyond the second. Twice a log-likelihood is at most the last below the
 * best class's. */
#define FARTHEST_CELL 2000.0
#define FARTHEST_ROW 1990.0
#define LARGEST_GAP 4096.0

/* From deviations of [rows][classes][columns], the sums of their squares less the least sum. */
value *bayes_function(op_context *op) {
    if (!op_rank(op, 0, 3, 3))
        return NULL;
    op_mixes(op, 0, 1, 3);
    builder_calibrate(op->builder, NULL);
    double most = FARTHEST_CELL * FARTHEST_CELL;
    value *z = v_clip(op->in[0], -FARTHEST_CELL, FARTHEST_CELL);
    value *squares = v_mul_within(z, z, most * 1.01);
    /* Shrunk, a sum of any length is in range. */
    double unit = ldexp(1, ceil_log2((uint64_t)MAX(op->in[0]->shape.dims[2], 1)) + 1);
    value *sums = v_sum(v_scale(squares, 1 / unit), 2), *least = v_fold_along(sums, 1, v_min);
    value *gaps = v_scale(v_min(v_sub(sums, least), op_number(sums, LARGEST_GAP / unit)), unit);
    value *lost = v_less(op_number(least, FARTHEST_ROW * FARTHEST_ROW / unit), least);
    gaps = ml_unless(v_within(gaps, 2 * LARGEST_GAP), lost, "a row is too far from every class");
    builder_calibrate(op->builder, op->calibrated ? &op->node->sizes : NULL);
    return gaps;
}

/* The one node that reads the result of `node`, if it is of this type. */
static graph_node *only_reader(const graph_node *node, const char *type) {
    if (!node || node->out_count != 1 || !node->out[0] || node->out[0]->uses != 1)
        return NULL;
    for (graph_node *later = node->next; later; later = later->next)
        if (node_input(later, 0) == node->out[0] || node_input(later, 1) == node->out[0])
            return node_is(later, type) && later->in_count <= 2 ? later : NULL;
    return NULL;
}

static bool is_along(const graph_node *node, int64_t axis) {
    const graph_edge *axes = node_input(node, 1);
    return edge_is_scalar(axes)
               ? axes->constant.values[0] == (double)axis
               : !axes && node_int(node, node_is(node, "ArgMax") ? "axis" : "axes", -1) == axis;
}

/* Whether scores of [rows][classes] are only ranked, and taken less their LogSumExp. */
static bool only_gaps_matter(const graph_node *scores) {
    const graph_edge *total = NULL;
    size_t readers = 0, differences = 0;
    for (const graph_node *later = scores->next; later; later = later->next) {
        if (node_input(later, 0) != scores->out[0])
            continue;
        const graph_node *column = only_reader(later, "Reshape");
        if (!total && node_is(later, "ReduceLogSumExp") && is_along(later, 1) &&
            only_reader(column, "Sub"))
            total = column->out[0];
        else if (!(node_is(later, "ArgMax") && is_along(later, 1)) &&
                 !(node_is(later, "Sub") && total && node_input(later, 1) == total))
            return false;
        readers++;
        differences += node_is(later, "Sub");
    }
    return scores->out[0] && readers == scores->out[0]->uses && differences == 1;
}

static bool is_weight(const graph_edge *edge) {
    return edge && edge->kind == EDGE_CONSTANT && dtype_is_float(edge->constant.dtype);
}

/* Whether the quotients go on to prior + (constant - sum / 2), of which only gaps matter. */
static bool ends_in_classes(const graph_node *quotients) {
    const graph_node *sum = only_reader(quotients, "ReduceSum"), *half = only_reader(sum, "Mul");
    const graph_node *likelihood = only_reader(half, "Sub"),
                     *scores = only_reader(likelihood, "Add");
    return scores && scores->out_count == 1 && is_along(sum, 2) &&
           node_int(sum, "keepdims", 1) == 0 && edge_unit_number(node_input(half, 1)) == 0.5 &&
           is_weight(likelihood->in[0]) && is_weight(scores->in[0]) && only_gaps_matter(scores);
}

bool bayes_recognize(graph *g, graph_node *node) {
    const graph_node *square = node->in[0]->producer;
    if (!node_is(node, "Div") || !node_is(square, "Pow") || !node_input(square, 0) ||
        edge_unit_number(node_input(square, 1)) != 2 || !is_weight(node->in[1]) ||
        node->in[1]->constant.shape.rank != 3 || !ends_in_classes(node))
        return false;
    castor_array factors = node->in[1]->constant;
    size_t count = (size_t)castor_shape_count(&factors.shape);
    factors.values = graph_copy(g, factors.values, count, sizeof(double));
    if (!factors.values)
        return false;
    for (size_t i = 0; i < count; i++)
        factors.values[i] = 1 / sqrt(factors.values[i]);
    castor_array zero = {CASTOR_FLOAT32, *SHAPE(1), &(double){0}};
    graph_edge *deviations = scaler_apply(g, node, square->in[0], &zero, &factors);
    node_become(g, node, FUSED_DOMAIN, "Deviances", FUSED_OPSET);
    node_set_inputs(g, node, &deviations, 1);
    return true;
}
