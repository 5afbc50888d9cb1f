/* RMSNorm ends with a product by a vector of weights, which takes two rounds. Where only matrix
 * products follow, the owner scales their weights' rows instead. */
#include <string.h>

#include "graph/passes/fused.h"
#include "graph/passes/passes.h"

static bool is_weight_of_rank(const graph_edge *edge, int rank) {
    return edge->kind == EDGE_CONSTANT && edge->secrecy == SECRECY_SECRET &&
           dtype_is_float(edge->constant.dtype) && edge->constant.shape.rank == rank;
}

static bool is_normalized(const graph_edge *edge) {
    const graph_node *node = edge->producer;
    while (node_is(node, "Cast") && dtype_is_float((castor_dtype)node_int(node, "to", 0)))
        node = node->in[0]->producer;
    return node && strcmp(node->domain, FUSED_DOMAIN) == 0 && strcmp(node->type, "Normalize") == 0;
}

static bool can_take(const graph_node *reader, const graph_edge *vector) {
    return node_is(reader, "Shape") ||
           (node_is(reader, "MatMul") && is_weight_of_rank(reader->in[1], 2) &&
            reader->in[1]->uses == 1 &&
            reader->in[1]->constant.shape.dims[0] == vector->constant.shape.dims[0]);
}

static void scale_rows(castor_array *matrix, const castor_array *vector) {
    int64_t columns = matrix->shape.dims[1];
    for (int64_t row = 0; row < matrix->shape.dims[0]; row++)
        for (int64_t column = 0; column < columns; column++)
            matrix->values[row * columns + column] *= vector->values[row];
}

static void move_into_readers(const graph_node *product, graph_edge *x, const graph_edge *vector) {
    const graph_edge *result = product->out[0];
    size_t takers = 0;
    for (const graph_node *node = product->next; node && takers < result->uses; node = node->next)
        takers += node_input(node, 0) == result && can_take(node, vector);
    if (takers < result->uses)
        return;
    for (graph_node *node = product->next; node && takers > 0; node = node->next) {
        if (node_input(node, 0) != result)
            continue;
        takers--;
        node->in[0] = x;
        if (node_is(node, "MatMul"))
            scale_rows(&node->in[1]->constant, &vector->constant);
    }
}

castor_status graph_move_norm_weights(graph *g) {
    for (const graph_node *node = g->first; node; node = node->next)
        for (int side = 0; side < 2 && node_is(node, "Mul"); side++)
            if (is_normalized(node->in[side]) && is_weight_of_rank(node->in[!side], 1))
                move_into_readers(node, node->in[side], node->in[!side]);
    return CASTOR_OK;
}
