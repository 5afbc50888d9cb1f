#include "graph/ml/trees/forest.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "graph/ml/ml.h"

typedef struct {
    graph *g;
    const graph_node *node;
    forest *forest;
    attribute_list features, thresholds, missing;
    size_t work;
} reader;

static attribute_list list_named(const reader *self, const char *name) {
    const graph_attribute *found = node_attribute(self->node, name);
    if (found && found->kind == ATTRIBUTE_INTS)
        return (attribute_list){found->ints, NULL, found->count};
    number_list numbers = ml_numbers(self->g, self->node, name);
    return (attribute_list){NULL, numbers.at, numbers.count};
}

static castor_status read_list(attribute_list *out, const reader *self, const char *name,
                               size_t count, const char *item) {
    *out = list_named(self, name);
    if (out->count != count)
        return FAIL(CASTOR_INVALID, "%s must have one number for each %s", name, item);
    return graph_status(self->g);
}

static bool is_place(double number, size_t count) {
    return number >= 0 && number < (double)count;
}

/* The first `tests` nodes have a place in the lists of tests. */
static castor_status start(reader *self, const char *thresholds, size_t tests, size_t nodes) {
    forest *f = self->forest;
    if (tests == 0)
        return FAIL(CASTOR_INVALID, "nodes_modes is missing");
    if (nodes > FOREST_MAX_WORK || f->vote_columns.count > FOREST_MAX_WORK)
        return FAIL(CASTOR_INVALID, "it has more than %d nodes or weights", FOREST_MAX_WORK);
    TRY(read_list(&self->features, self, "nodes_featureids", tests, "node"));
    TRY(read_list(&self->thresholds, self, thresholds, tests, "node"));
    if (!self->thresholds.floats)
        return FAIL(CASTOR_INVALID, "%s must hold floats", thresholds);
    f->takes_missing = list_named(self, "nodes_missing_value_tracks_true").count > 0;
    TRY(read_list(&self->missing, self, "nodes_missing_value_tracks_true",
                  f->takes_missing ? tests : 0, "node"));
    f->node_count = nodes;
    f->nodes = graph_alloc(self->g, nodes, sizeof *f->nodes);
    f->next_vote = graph_alloc(self->g, f->vote_columns.count, sizeof *f->next_vote);
    return graph_status(self->g);
}

static castor_status set_test(const reader *self, size_t i, node_mode mode, tree_node *holds,
                              tree_node *fails) {
    double feature = list_at(&self->features, i);
    if (!holds || !fails)
        return FAIL(CASTOR_INVALID, "a branch leads to no node");
    if (!is_place(feature, ML_MAX_COLUMNS))
        return FAIL(CASTOR_INVALID, "a node tests a feature that does not exist");
    self->forest->features = MAX(self->forest->features, (int64_t)feature + 1);
    self->forest->nodes[i] =
        (tree_node){{holds, fails},
                    .values = self->thresholds.floats + i,
                    .count = 1,
                    .feature = (int32_t)feature,
                    .mode = (uint8_t)mode,
                    .missing_holds = self->missing.count && list_at(&self->missing, i) != 0};
    return CASTOR_OK;
}

static void add_vote(forest *f, tree_node *leaf, size_t vote) {
    f->next_vote[vote] = leaf->vote;
    leaf->vote = (int32_t)vote + 1;
}

/* ---- TreeEnsemble, whose branches name places in its lists ---- */

static castor_status read_members(const reader *self, size_t tests) {
    attribute_list all = list_named(self, "membership_values");
    size_t at = 0;
    for (tree_node *node = self->forest->nodes; node < self->forest->nodes + tests; node++) {
        if (node->mode != MEMBER)
            continue;
        if (!all.floats || at >= all.count || all.count > FOREST_MAX_WORK)
            return FAIL(CASTOR_INVALID, "membership_values must have a set for each such node");
        node->values = all.floats + at;
        for (node->count = 0; at < all.count && !isnan(all.floats[at++]);)
            node->count++;
    }
    return CASTOR_OK;
}

static tree_node *node_at(const forest *f, size_t tests, double place, bool leaf) {
    if (!is_place(place, leaf ? f->node_count - tests : tests))
        return NULL;
    return f->nodes + (leaf ? tests : 0) + (size_t)place;
}

static castor_status read_by_place(reader *self) {
    static const char *const names[] = {"nodes_truenodeids", "nodes_trueleafs",
                                        "nodes_falsenodeids", "nodes_falseleafs"};
    forest *f = self->forest;
    attribute_list modes = list_named(self, "nodes_modes"), roots = list_named(self, "tree_roots");
    attribute_list lists[COUNT_OF(names)];
    f->vote_columns = list_named(self, "leaf_targetids");
    size_t tests = modes.count, leaves = f->vote_columns.count;
    TRY(read_list(&f->vote_weights, self, "leaf_weights", leaves, "leaf"));
    TRY(start(self, "nodes_splits", tests, tests + leaves));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        TRY(read_list(&lists[i], self, names[i], tests, "node"));
    for (size_t i = 0; i < tests; i++) {
        if (!is_place(list_at(&modes, i), LEAF))
            return FAIL(CASTOR_INVALID, "mode %g is not supported", list_at(&modes, i));
        TRY(set_test(self, i, (node_mode)list_at(&modes, i),
                     node_at(f, tests, list_at(&lists[0], i), list_at(&lists[1], i) != 0),
                     node_at(f, tests, list_at(&lists[2], i), list_at(&lists[3], i) != 0)));
    }
    for (size_t i = 0; i < leaves; i++) {
        f->nodes[tests + i].mode = LEAF;
        add_vote(f, &f->nodes[tests + i], i);
    }
    f->roots = graph_alloc(self->g, roots.count, sizeof(tree_node *));
    TRY(graph_status(self->g));
    for (; f->tree_count < roots.count; f->tree_count++)
        if (!(f->roots[f->tree_count] = node_at(f, tests, list_at(&roots, f->tree_count), false)))
            return FAIL(CASTOR_INVALID, "tree_roots names a node that does not exist");
    return roots.count ? read_members(self, tests) : FAIL(CASTOR_INVALID, "tree_roots is missing");
}

/* ---- The older operators, whose branches name the ids of nodes ---- */

typedef struct {
    attribute_list trees, ids;
    uint32_t *sorted; /* the nodes' places, by tree and id */
    tree_node *nodes;
} directory;

static int order_beside(const directory *self, double tree, double id, size_t place) {
    double other_tree = list_at(&self->trees, place), other_id = list_at(&self->ids, place);
    if (tree != other_tree)
        return tree < other_tree ? -1 : 1;
    return (id > other_id) - (id < other_id);
}

static int by_tree_and_id(const void *left, const void *right, void *context) {
    const directory *self = context;
    size_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return order_beside(self, list_at(&self->trees, a), list_at(&self->ids, a), b);
}

/* NULL if there is none. Ids mostly count up, so it first looks as far from `near` as the id is. */
static tree_node *find_node(const directory *self, double tree, double id, size_t near) {
    double guess = (double)near + id - list_at(&self->ids, near);
    if (is_place(guess, self->ids.count) && order_beside(self, tree, id, (size_t)guess) == 0)
        return self->nodes + (size_t)guess;
    for (size_t low = 0, end = self->ids.count; low < end;) {
        size_t middle = low + (end - low) / 2;
        int order = order_beside(self, tree, id, self->sorted[middle]);
        if (order == 0)
            return self->nodes + self->sorted[middle];
        *(order < 0 ? &end : &low) = middle + (order > 0);
    }
    return NULL;
}

/* A tree's root is the first of its nodes in the attributes. */
static castor_status find_roots(const reader *self, directory *all) {
    forest *f = self->forest;
    size_t count = f->node_count, trees = 1;
    bool in_order = true;
    for (uint32_t i = 0; i < count; i++) {
        all->sorted[i] = i;
        in_order &= i == 0 || by_tree_and_id(&all->sorted[i - 1], &i, all) < 0;
    }
    if (!in_order)
        qsort_r(all->sorted, count, sizeof *all->sorted, by_tree_and_id, all);
    for (size_t i = 1; i < count; i++) {
        if (by_tree_and_id(&all->sorted[i - 1], &all->sorted[i], all) == 0)
            return FAIL(CASTOR_INVALID, "two nodes of a tree have one id");
        trees += list_at(&all->trees, all->sorted[i - 1]) != list_at(&all->trees, all->sorted[i]);
    }
    f->roots = graph_alloc(self->g, trees, sizeof(tree_node *));
    for (size_t i = 0; f->roots && i < count; i++) {
        tree_node *node = f->nodes + all->sorted[i];
        if (!i || list_at(&all->trees, all->sorted[i - 1]) != list_at(&all->trees, all->sorted[i]))
            f->roots[f->tree_count++] = node;
        f->roots[f->tree_count - 1] = MIN(f->roots[f->tree_count - 1], node);
    }
    return graph_status(self->g);
}

static castor_status link_nodes(const reader *self, const directory *all,
                                const char *const *modes) {
    static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                        "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
    size_t count = self->forest->node_count;
    attribute_list holds, fails;
    TRY(read_list(&holds, self, "nodes_truenodeids", count, "node"));
    TRY(read_list(&fails, self, "nodes_falsenodeids", count, "node"));
    for (size_t i = 0; i < count; i++) {
        all->nodes[i].mode = LEAF;
        if (strcmp(modes[i], "LEAF") == 0)
            continue;
        node_mode mode = LEQ;
        while (mode < COUNT_OF(names) && strcmp(names[mode], modes[i]) != 0)
            mode++;
        if (mode == COUNT_OF(names))
            return FAIL(CASTOR_INVALID, "mode \"%.40s\" is not supported", modes[i]);
        double tree = list_at(&all->trees, i);
        TRY(set_test(self, i, mode, find_node(all, tree, list_at(&holds, i), i),
                     find_node(all, tree, list_at(&fails, i), i)));
    }
    return CASTOR_OK;
}

static castor_status read_by_id(reader *self, const char *prefix) {
    static const char *const endings[] = {"treeids", "nodeids", "ids", "weights"};
    forest *f = self->forest;
    attribute_list trees, ids, *votes[] = {&trees, &ids, &f->vote_columns, &f->vote_weights};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        char name[32];
        snprintf(name, sizeof name, "%s_%s", prefix, endings[i]);
        *votes[i] = list_named(self, name);
        if (trees.count == 0 || votes[i]->count != trees.count)
            return FAIL(CASTOR_INVALID, "%s is missing, or differs in length from its kin", name);
    }
    const graph_attribute *modes = node_attribute(self->node, "nodes_modes");
    size_t count = modes && modes->kind == ATTRIBUTE_TEXTS ? modes->count : 0;
    TRY(start(self, "nodes_values", count, count));
    directory all = {.sorted = graph_alloc(self->g, count, sizeof(uint32_t)), .nodes = f->nodes};
    TRY(read_list(&all.trees, self, "nodes_treeids", count, "node"));
    TRY(read_list(&all.ids, self, "nodes_nodeids", count, "node"));
    TRY(find_roots(self, &all));
    TRY(link_nodes(self, &all, modes->texts));
    for (size_t i = 0, near = 0; i < trees.count; i++) {
        tree_node *leaf = find_node(&all, list_at(&trees, i), list_at(&ids, i), near);
        if (!leaf)
            return FAIL(CASTOR_INVALID, "a weight is for a node that does not exist");
        add_vote(f, leaf, i);
        near = (size_t)(leaf - f->nodes);
    }
    return CASTOR_OK;
}

/* ---- Both ---- */

static bool goes_on_with_set(const tree_node *first, const tree_node *next) {
    return next->mode == EQ && next->feature == first->feature && next->next[0] == first->next[0];
}

/* A set is written as a chain of equalities that all lead to one node. This makes it one test. */
static castor_status join_set(reader *self, tree_node *node) {
    int32_t count = 1;
    for (const tree_node *next = node->next[1]; goes_on_with_set(node, next); count++) {
        next = next->next[1];
        if ((size_t)count > self->forest->node_count || ++self->work > FOREST_MAX_WORK)
            return FAIL(CASTOR_INVALID, "a chain of BRANCH_EQ nodes is a circle, or too long");
    }
    double *members = graph_alloc(self->g, (size_t)count, sizeof *members);
    TRY(graph_status(self->g));
    members[0] = node->values[0];
    for (int32_t i = 1; i < count; i++) {
        members[i] = node->next[1]->values[0];
        node->missing_holds |= node->next[1]->missing_holds;
        node->next[1] = node->next[1]->next[1];
    }
    node->mode = MEMBER;
    node->values = members;
    node->count = count;
    return CASTOR_OK;
}

static castor_status measure(reader *self, tree_node *node, int depth) {
    enum { ON_THE_WAY = -1 };
    if (node->height == ON_THE_WAY)
        return FAIL(CASTOR_INVALID, "a branch leads back to the root, or to a node on the way");
    node->height = (int16_t)(node->mode == LEAF ? 1 : node->height);
    if (depth + MAX(node->height, 1) - 1 > FOREST_MAX_DEPTH)
        return FAIL(CASTOR_INVALID, "a tree is more than %d deep", FOREST_MAX_DEPTH);
    if (node->height)
        return CASTOR_OK;
    if (node->mode == EQ)
        TRY(join_set(self, node));
    node->height = ON_THE_WAY;
    TRY(measure(self, node->next[0], depth + 1));
    TRY(measure(self, node->next[1], depth + 1));
    node->height = (int16_t)(1 + MAX(node->next[0]->height, node->next[1]->height));
    return CASTOR_OK;
}

castor_status forest_read(forest *out, graph *g, const graph_node *node, const char *votes) {
    *out = (forest){.features = 1};
    reader self = {g, node, .forest = out};
    TRY(votes ? read_by_id(&self, votes) : read_by_place(&self));
    for (size_t i = 0; i < out->tree_count; i++)
        TRY(measure(&self, out->roots[i], 0));
    return CASTOR_OK;
}
