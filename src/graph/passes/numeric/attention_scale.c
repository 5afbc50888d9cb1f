/* Exporters multiply queries and keys each by the root of an attention's scale, which costs both a
 * rescale. The scale itself is often a power of two, and then costs nothing. */
#include <math.h>

#include "graph/passes/formula.h"
#include "graph/passes/passes.h"

/* Whether the edge is one number, made of the last size of a shape and of public numbers. */
static bool follows_from_last_size(const graph_edge *edge) {
    enum { MOST_STEPS = 8 };
    for (int steps = 0; steps < MOST_STEPS; steps++) {
        const graph_node *node = edge->producer;
        if (node_is(node, "Cast Sqrt"))
            edge = node->in[0];
        else if (node_is(node, "Div") && edge_number(node->in[0]) == 1)
            edge = node->in[1];
        else
            return node_is(node, "Slice") && node_is(node->in[0]->producer, "Shape") &&
                   node->in_count == 3 && edge_number(node->in[1]) == -1;
    }
    return false;
}

/* The product of two factors if they are the same root of a public number, and else NULL. */
static graph_edge *square_of_root(graph *g, const graph_edge *a, const graph_edge *b) {
    if (node_is(a->producer, "Sqrt") && node_is(b->producer, "Sqrt")) {
        graph_edge *square = a->producer->in[0];
        return square == b->producer->in[0] && follows_from_last_size(square) ? square : NULL;
    }
    double root = edge_number(a);
    if (!(root > 0 && root < 1) || root != edge_number(b) ||
        !shape_equal(&a->constant.shape, &b->constant.shape) || a->kind != EDGE_CONSTANT)
        return NULL;
    double square = (float)(root * root), power = exp2(rint(log2(square)));
    square = fabs(square / power - 1) < 0x1p-22 ? power : square;
    return graph_add_constant(g, a->name, a->constant.dtype, &a->constant.shape, &square,
                              SECRECY_PUBLIC);
}

static bool is_scaled_once(const graph_edge *edge) {
    return node_is(edge->producer, "Mul") && edge->uses == 1;
}

castor_status graph_join_attention_scales(graph *g) {
    for (graph_node *node = g->first; node && graph_status(g) == CASTOR_OK; node = node->next) {
        if (!node_is(node, "MatMul") || !is_scaled_once(node->in[0]) ||
            !is_scaled_once(node->in[1]))
            continue;
        graph_node *queries = node->in[0]->producer, *keys = node->in[1]->producer;
        graph_edge *scale = square_of_root(g, queries->in[1], keys->in[1]);
        if (scale && keys->in[1]->constant.shape.rank <= 1) {
            node_set_input(g, queries, 1, scale);
            node_set_input(g, node, 1, keys->in[0]);
        }
    }
    return graph_status(g);
}
