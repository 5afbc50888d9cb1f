#include "graph/ml/forest.h"

#include <stdlib.h>
#include <string.h>

#include "graph/ml/ml.h"
#include "plan/fixed.h"

enum { TREES, IDS, FEATURES, THRESHOLDS, IF_TRUE, IF_FALSE, LISTS };

typedef struct {
    number_list lists[LISTS];
    const char *const *modes;
    const scaling *features;
    double width; /* of the features, or a bound on it */
    int frac_bits;
} description;

static int by_tree_and_id(const void *left, const void *right) {
    const tree_node *a = left, *b = right;
    if (a->tree != b->tree)
        return a->tree < b->tree ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

tree_node *forest_find(const forest *self, double tree, double id) {
    tree_node key = {.tree = tree, .id = id};
    return bsearch(&key, self->nodes, self->node_count, sizeof key, by_tree_and_id);
}

static void swap_branches(tree_node *node) {
    tree_node *low = node->low;
    node->low = node->high;
    node->high = low;
}

/* The floats in their order, with 0 for zero. */
static float float_number(int64_t number) {
    uint32_t bits = (uint32_t)llabs(number);
    float magnitude = 0;
    memcpy(&magnitude, &bits, sizeof magnitude);
    return number < 0 ? -magnitude : magnitude;
}

/* Moves a test to before the scaling, by searching for the last float32 that goes the way of the
 * lowest. A feature that lands on the threshold then falls as float32 arithmetic has it. */
static void unscale(tree_node *node, const scaling *features) {
    enum { LARGEST_FLOAT = 0x7f7fffff };
    int64_t column = (int64_t)node->feature, low = -LARGEST_FLOAT, high = LARGEST_FLOAT;
    bool rises = scaling_apply(features, column, float_number(low)) <= node->threshold;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        bool holds = scaling_apply(features, column, float_number(middle)) <= node->threshold;
        *(holds == rises ? &low : &high) = middle;
    }
    node->threshold = float_number(low);
    /* The floats near zero are closer together than words are. */
    if (node->threshold < 0)
        node->threshold = fmin(node->threshold, -0x1p-36);
    if (!rises)
        swap_branches(node);
}

static castor_status read_test(tree_node *node, const description *from) {
    const char *mode = from->modes[node->listed];
    node->feature = from->lists[FEATURES].at[node->listed];
    node->threshold = from->lists[THRESHOLDS].at[node->listed];
    if (!name_listed("BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT", mode))
        return FAIL(CASTOR_INVALID, "mode \"%.40s\" is not supported", mode);
    if (!(node->feature >= 0 && node->feature < from->width) ||
        !scaling_has(from->features, (int64_t)node->feature))
        return FAIL(CASTOR_INVALID, "a node tests a feature that does not exist");
    if (isnan(node->threshold))
        return FAIL(CASTOR_INVALID, "a threshold is NaN");
    if (name_listed("BRANCH_GTE BRANCH_GT", mode))
        swap_branches(node);
    double word = ldexp(1, -ml_finest_scale(from->frac_bits)), limit = fixed_limit(from->frac_bits);
    if (name_listed("BRANCH_LT BRANCH_GTE", mode))
        node->threshold = fmin(nextafter(node->threshold, -INFINITY), node->threshold - word);
    if (from->features->scaler)
        unscale(node, from->features);
    node->threshold = fmax(fmin(node->threshold, limit), -limit);
    return CASTOR_OK;
}

static castor_status link_node(forest *self, tree_node *node, const description *from) {
    if (node > self->nodes && by_tree_and_id(node - 1, node) == 0)
        return FAIL(CASTOR_INVALID, "two nodes of a tree have one id");
    if (strcmp(from->modes[node->listed], "LEAF") == 0)
        return CASTOR_OK;
    node->low = forest_find(self, node->tree, from->lists[IF_TRUE].at[node->listed]);
    node->high = forest_find(self, node->tree, from->lists[IF_FALSE].at[node->listed]);
    if (!node->low || !node->high || node->low == node->high || node->low->has_parent ||
        node->high->has_parent)
        return FAIL(CASTOR_INVALID, "a branch leads to no node, or to the node of another branch");
    node->low->has_parent = node->high->has_parent = true;
    return read_test(node, from);
}

/* Counts a subtree's leaves, and notes their depth. Stops at a depth past the limit. */
static int64_t measure(forest *self, const tree_node *node, int depth) {
    self->depth = MAX(self->depth, depth);
    if (!node->low || depth > FOREST_MAX_DEPTH)
        return 1;
    return measure(self, node->low, depth + 1) + measure(self, node->high, depth + 1);
}

/* A tree's root is the first of its nodes in the attributes. */
static castor_status find_roots(forest *self) {
    for (tree_node *node = self->nodes; node < self->nodes + self->node_count; node++) {
        if (node == self->nodes || node[-1].tree != node->tree)
            self->roots[self->tree_count++] = node;
        else if (node->listed < self->roots[self->tree_count - 1]->listed)
            self->roots[self->tree_count - 1] = node;
    }
    for (size_t i = 0; i < self->tree_count; i++) {
        if (self->roots[i]->has_parent)
            return FAIL(CASTOR_INVALID, "a branch leads back to the root of a tree");
        int64_t leaves = measure(self, self->roots[i], 0);
        self->leaves = MAX(self->leaves, leaves);
    }
    if (self->depth > FOREST_MAX_DEPTH)
        return FAIL(CASTOR_INVALID, "a tree is more than %d deep", FOREST_MAX_DEPTH);
    return CASTOR_OK;
}

static castor_status describe(description *out, graph *g, const graph_node *node) {
    static const char *const names[LISTS] = {"nodes_treeids",     "nodes_nodeids",
                                             "nodes_featureids",  "nodes_values",
                                             "nodes_truenodeids", "nodes_falsenodeids"};
    const graph_attribute *modes = node_attribute(node, "nodes_modes");
    if (!modes || modes->kind != ATTRIBUTE_TEXTS || modes->count == 0)
        return FAIL(CASTOR_INVALID, "nodes_modes is missing");
    out->modes = modes->texts;
    for (int i = 0; i < LISTS; i++) {
        out->lists[i] = ml_numbers(g, node, names[i]);
        TRY(graph_status(g));
        if (out->lists[i].count != modes->count)
            return FAIL(CASTOR_INVALID, "%s must have one number for each node", names[i]);
    }
    return CASTOR_OK;
}

static double declared_width(const graph *g, const graph_edge *features) {
    for (size_t i = 0; i < g->input_count; i++) {
        const castor_shape *shape = &g->inputs[i].port.shape;
        if (g->inputs[i].edge == features && shape->rank == 2 && shape->dims[1] != CASTOR_FREE)
            return (double)shape->dims[1];
    }
    return INTEGER_LIMIT;
}

castor_status forest_read(forest *out, graph *g, const graph_node *node, const scaling *features) {
    description from = {.features = features,
                        .width = declared_width(g, features->source),
                        .frac_bits = g->frac_bits};
    TRY(describe(&from, g, node));
    size_t count = from.lists[IDS].count;
    *out = (forest){graph_alloc(g, count, sizeof(tree_node)),
                    graph_alloc(g, count, sizeof(tree_node *)), .node_count = count};
    TRY(graph_status(g));
    for (size_t i = 0; i < count; i++)
        out->nodes[i] = (tree_node){from.lists[TREES].at[i], from.lists[IDS].at[i], .listed = i};
    qsort(out->nodes, count, sizeof(tree_node), by_tree_and_id);
    for (size_t i = 0; i < count; i++)
        TRY(link_node(out, &out->nodes[i], &from));
    return find_roots(out);
}
