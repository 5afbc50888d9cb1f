#include "graph/ml/ml.h"

#include <stdio.h>
#include <string.h>

#include "arith/indexing/lookup.h"
#include "arith/indexing/order.h"
#include "plan/fixed.h"

number_list ml_numbers(graph *g, const graph_node *node, const char *name) {
    char twin[64];
    snprintf(twin, sizeof twin, "%s_as_tensor", name);
    const graph_attribute *found = node_attribute(node, name);
    if (!found || found->count == 0)
        found = node_attribute(node, twin);
    if (!found || found->kind == ATTRIBUTE_TEXTS)
        return (number_list){0};
    if (found->kind != ATTRIBUTE_INTS)
        return (number_list){found->kind == ATTRIBUTE_FLOATS ? found->floats : found->tensor.values,
                             found->count};
    double *numbers = graph_alloc(g, found->count, sizeof *numbers);
    for (size_t i = 0; numbers && i < found->count; i++)
        numbers[i] = (double)found->ints[i];
    return (number_list){numbers, numbers ? found->count : 0};
}

int ml_finest_scale(int frac_bits) {
    return WEIGHT_FRAC_BITS + frac_bits;
}

value *ml_at_scale(const op_context *op, value *x, int frac) {
    return op->calibrated ? x : v_at_scale(x, frac);
}

graph_edge *ml_secret(graph *g, const char *name, const castor_shape *shape, const double *values) {
    graph_edge *edge = graph_add_constant(g, name, CASTOR_FLOAT32, shape, values, SECRECY_SECRET);
    if (edge)
        edge->frac = ml_finest_scale(g->frac_bits);
    return edge;
}

graph_edge *ml_secret_integers(graph *g, const char *name, const castor_shape *shape,
                               const double *values) {
    return graph_add_constant(g, name, CASTOR_INT64, shape, values, SECRECY_SECRET);
}

graph_edge *ml_labels(graph *g, const graph_node *node, const char *integers, const char *texts) {
    const graph_attribute *names = node_attribute(node, texts);
    if (names && names->kind == ATTRIBUTE_TEXTS && names->count > 0)
        return graph_add_texts(g, texts, names->texts, names->count);
    number_list numbers = ml_numbers(g, node, integers);
    if (numbers.count == 0)
        return NULL;
    return ml_secret_integers(g, integers, SHAPE((int64_t)numbers.count), numbers.at);
}

castor_status ml_replace(graph *g, graph_node *node, graph_edge *result) {
    TRY(graph_status(g));
    node_become(g, node, "", "Identity", 1);
    node_set_inputs(g, node, &result, 1);
    return graph_status(g);
}

bool ml_node_is(const graph_node *node, const char *types) {
    return node && strcmp(node->domain, ML_DOMAIN) == 0 && name_listed(types, node->type);
}

bool ml_is_table(const graph *g, const graph_edge *edge) {
    enum { MOST_STEPS = 8 };
    for (int step = 0; edge && edge->producer && step < MOST_STEPS; step++) {
        if (!name_listed("ArrayFeatureExtractor Cast Concat Gather Imputer", edge->producer->type))
            return false;
        edge = node_input(edge->producer, 0);
    }
    for (size_t i = 0; i < g->input_count; i++)
        if (g->inputs[i].edge == edge)
            return g->inputs[i].port.shape.rank == 2 && dtype_is_float(g->inputs[i].port.dtype);
    return false;
}

value *ml_unless(value *x, value *fault, const char *reason) {
    const double *set = fault && fault->known ? v_data(fault) : NULL;
    for (int64_t i = 0; set && i < castor_shape_count(&fault->shape); i++)
        if (set[i] != 0)
            return builder_refuse(fault->builder, "%s", reason);
    return v_unless(x, fault);
}

value *ml_samples(op_context *op) {
    value *x = op->in[0];
    if (!op_rank(op, 0, 1, 2))
        return NULL;
    if (x->shape.rank == 1) {
        op_mixes(op, 0, 0, 1);
        x = v_unsqueeze(x, 0);
    }
    return x && !dtype_is_float(x->dtype) ? v_cast(x, CASTOR_FLOAT32) : x;
}

value *ml_transform(op_context *op, value *scores) {
    enum { NONE, SOFTMAX, LOGISTIC };
    int transform = op_choice(op, "post_transform", CHOICES("NONE", "SOFTMAX", "LOGISTIC"));
    if (transform == NONE)
        return scores;
    if (transform == SOFTMAX)
        return v_softmax(scores, 1);
    /* Through their logarithms, the ratios hold even where every sigmoid is nearly zero. */
    return op_int(op, "normalized", 0) ? v_softmax(v_neg(v_softplus(v_neg(scores))), 1)
                                       : v_sigmoid(scores);
}

value *ml_best_label(value *labels, value *scores) {
    if (!scores)
        return NULL;
    if (labels->shape.rank < 1 || labels->shape.dims[0] != scores->shape.dims[1])
        return builder_refuse(scores->builder, "there must be one label for each class");
    return v_gather(labels, 0, v_squeeze(v_arg_max(scores, 1, false), 1));
}
