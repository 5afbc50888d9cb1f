/* The tables of a rewritten node: what their shapes show, and the form in which they are stored. */
#include <string.h>

#include "graph/ml/trees/tables.h"
#include "graph/ml/trees/trees.h"
#include "graph/passes/fused.h"

static json_int_t size_of_table(const graph_node *node, size_t input, int axis) {
    const graph_edge *table = node_input(node, input);
    return table ? table->constant.shape.dims[axis] : 0;
}

static json_int_t entries_of_list(const graph_node *node, size_t input) {
    return MAX(
        castor_shape_count(SHAPE(size_of_table(node, input, 1), size_of_table(node, input, 3))), 0);
}

/* The input at which the tables begin, or 0 if the node is no forest. */
static size_t first_table(const graph_node *node) {
    const graph_attribute *parts = node_attribute(node, "parts");
    return parts && strcmp(node->domain, FUSED_DOMAIN) == 0 ? parts->count : 0;
}

static size_t end_of_stages(const graph_node *node) {
    return node->in_count - (node->row->function == forest_classifier);
}

/* A doubled product takes one more bit, which the difference of two wide keys does not leave. */
void forest_side_tables(const graph_node *node) {
    size_t first = first_table(node);
    bool narrow = first && size_of_table(node, first + TOP_CUTS, 1) == 1;
    for (size_t i = 0; first && first + i < end_of_stages(node); i++)
        if (i == TOP_PATHS || (narrow && (i == TOP_KEYS || i >= FOREST_TABLES)))
            node->in[first + i]->sided = node->in[first + i]->secrecy == SECRECY_SECRET;
}

json_t *forest_summary(const graph_node *node) {
    size_t first = first_table(node);
    if (!first)
        return NULL;
    json_t *slots = json_array();
    for (size_t i = first + FOREST_TABLES; i < end_of_stages(node); i++)
        json_array_append_new(slots, json_integer(entries_of_list(node, i) - 1));
    return json_pack("{s:I, s:I, s:I, s:I, s:o}", "trees",
                     size_of_table(node, first + TOP_PATHS, 0), "leaves",
                     entries_of_list(node, first + LEAF_SCORES), "top_tests",
                     size_of_table(node, first + TOP_PATHS, 2), "top_branches",
                     size_of_table(node, first + TOP_PATHS, 1), "stage_nodes", slots);
}
