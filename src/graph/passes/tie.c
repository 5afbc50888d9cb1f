/* Exporters write a tied output head as a second constant, the transpose of the embedding table.
 * Reading the table in its place stores it once. The parties then learn that the two are tied,
 * which is part of a model's architecture, and so only tables too large to agree by chance count.
 */
#include "base/util.h"
#include "graph/passes/passes.h"

enum { LEAST_TIED_WORDS = 1 << 12, BLOCK = 64 };

static bool is_large_matrix(const graph_edge *edge) {
    return edge && edge->kind == EDGE_CONSTANT && edge->secrecy == SECRECY_SECRET &&
           dtype_is_float(edge->constant.dtype) && edge->constant.shape.rank == 2 &&
           castor_shape_count(&edge->constant.shape) >= LEAST_TIED_WORDS;
}

static bool is_transpose(const castor_array *a, const castor_array *b) {
    int64_t rows = a->shape.dims[0], columns = a->shape.dims[1];
    if (a->dtype != b->dtype || b->shape.dims[0] != columns || b->shape.dims[1] != rows)
        return false;
    for (int64_t first = 0; first < rows; first += BLOCK)
        for (int64_t column = 0; column < columns; column++)
            for (int64_t row = first; row < MIN(first + BLOCK, rows); row++)
                if (a->values[row * columns + column] != b->values[column * rows + row])
                    return false;
    return true;
}

static void tie_to(graph *g, graph_edge *table) {
    for (graph_node *node = g->first; node; node = node->next) {
        graph_edge *head = node_is(node, "MatMul Gemm") ? node->in[1] : NULL;
        if (head == table || !is_large_matrix(head) ||
            !is_transpose(&table->constant, &head->constant))
            continue;
        graph_node *turn = graph_add_node(g, node, "", "Transpose", node->opset, &table, 1, 1);
        node_set_input(g, node, 1, turn ? turn->out[0] : NULL);
    }
}

castor_status graph_tie_weights(graph *g) {
    bool *tried = graph_alloc(g, g->edge_count, sizeof *tried);
    for (graph_node *node = g->first; node && graph_status(g) == CASTOR_OK; node = node->next) {
        graph_edge *table = node_is(node, "Gather") ? node->in[0] : NULL;
        if (!is_large_matrix(table) || tried[table->id])
            continue;
        tried[table->id] = true;
        tie_to(g, table);
    }
    return graph_status(g);
}
