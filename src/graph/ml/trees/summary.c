/* What the shapes of a forest's tables show, for `inspect`. */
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

json_t *forest_summary(const graph_node *node) {
    const graph_attribute *parts = node_attribute(node, "parts");
    if (!parts || strcmp(node->domain, FUSED_DOMAIN) != 0)
        return NULL;
    size_t first = parts->count, labels = node->row->function == forest_classifier;
    json_t *slots = json_array();
    for (size_t i = first + FOREST_TABLES; i + labels < node->in_count; i++)
        json_array_append_new(slots, json_integer(entries_of_list(node, i) - 1));
    return json_pack("{s:I, s:I, s:I, s:I, s:o}", "trees",
                     size_of_table(node, first + TOP_PATHS, 0), "leaves",
                     entries_of_list(node, first + LEAF_SCORES), "top_tests",
                     size_of_table(node, first + TOP_PATHS, 2), "top_branches",
                     size_of_table(node, first + TOP_PATHS, 1), "stage_nodes", slots);
}
