/* Hiding biases. One of rank 0 looks like any number in a formula, so it is known by its place: it
 * is added to something that weights had a part in. In doubt a constant is hidden. */
#include <stdlib.h>

#include "base/status.h"
#include "graph/op.h"
#include "graph/passes.h"
#include "mpc/fixed.h"

enum { MOST_STEPS = 8 };

/* What is added to these is an epsilon or the 1 of a formula, and is worth more as a known number:
 * it keeps all its bits, and bounds the sum. */
static bool ends_a_layer(const graph_node *node) {
    return node_is(node, "Abs Pow Sqrt ReduceL1 ReduceL2 ReduceSumSquare Exp Erf Tanh Sigmoid "
                         "Softmax Sin Cos Equal Less LessOrEqual Greater GreaterOrEqual") ||
           (node_is(node, "Mul") && node->in[0] == node->in[1]);
}

static bool reads_weights(const bool *weighted, const graph_node *node) {
    for (size_t i = 0; i < node->in_count; i++)
        if (node->in[i] && !inputs_have(node->row->shape_only, i) &&
            (node->in[i]->secrecy == SECRECY_SECRET || weighted[node->in[i]->id]))
            return true;
    return false;
}

static bool holds_mask(const castor_array *array) {
    for (int64_t i = 0, count = castor_shape_count(&array->shape); i < count; i++)
        if (dtype_is_float(array->dtype) && array->values[i] <= PUBLIC_MASK_THRESHOLD)
            return true;
    return false;
}

/* A secret copy of a public constant, and of the nodes that give it an input's type or shape. Any
 * other edge comes back as it is. */
static graph_edge *hidden(graph *g, graph_node *before, graph_edge *edge, int steps) {
    const castor_array *array = &edge->constant;
    if (edge->secrecy == SECRECY_PUBLIC && !holds_mask(array))
        return graph_add_constant(g, edge->name, array->dtype, &array->shape, array->values,
                                  SECRECY_SECRET);
    const graph_node *node = edge->producer;
    if (steps == 0 || !node_is(node, "CastLike Expand"))
        return edge;
    graph_edge *in[] = {hidden(g, before, node->in[0], steps - 1), node->in[1]};
    if (in[0] == node->in[0])
        return edge;
    graph_node *copy = graph_add_node(g, before, "", node->type, node->opset, in, 2, 1);
    return copy ? copy->out[0] : NULL;
}

static castor_status hide_all(graph *g, bool *weighted) {
    for (graph_node *node = g->first; node; node = node->next) {
        bool reads = reads_weights(weighted, node);
        for (size_t i = 0; i < node->out_count; i++)
            if (node->out[i])
                weighted[node->out[i]->id] = reads && !ends_a_layer(node);
        uint32_t biases =
            reads && node_is(node, "Add Sub Sum") ? INPUTS_FROM(0) : node->row->biases;
        for (size_t i = 0; i < node->in_count; i++)
            if (node->in[i] && inputs_have(biases, i))
                node->in[i] = hidden(g, node, node->in[i], MOST_STEPS);
        TRY(graph_status(g));
    }
    return CASTOR_OK;
}

castor_status graph_hide_biases(graph *g) {
    bool *weighted = calloc(g->edge_count, sizeof *weighted);
    if (!weighted)
        return FAIL_NO_MEMORY();
    castor_status status = hide_all(g, weighted);
    free(weighted);
    return status;
}
