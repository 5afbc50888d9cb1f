/* The owner's half of the tree ensembles: from the attributes to the tables of tree.h. */
#include <stdio.h>
#include <string.h>

#include "graph/ml/forest.h"
#include "graph/ml/ml.h"
#include "graph/ml/tree.h"

/* Which node stands at each slot of a stage: `room` places for each tree, NULL where unused. */
typedef struct {
    tree_node **at;
    int64_t room;
} frontier;

/* Where one slot is written, and the slots of its tree in the next stage. */
typedef struct {
    double *features, *thresholds, *exits;
    int64_t tests;
    tree_node **next;
    int64_t next_count;
} slot_writer;

static void write_subtree(slot_writer *to, tree_node *node, int64_t place) {
    if (place >= to->tests) {
        if (to->next_count == 0 || to->next[to->next_count - 1] != node)
            to->next[to->next_count++] = node;
        to->exits[place - to->tests] = (double)(to->next_count - 1);
        return;
    }
    to->features[place] = node->feature;
    to->thresholds[place] = node->threshold;
    write_subtree(to, node->low ? node->low : node, 2 * place + 1);
    write_subtree(to, node->low ? node->high : node, 2 * place + 2);
}

/* Appends a stage to the node's inputs, and moves the frontier past it. */
static castor_status add_stage(graph *g, graph_node *node, frontier *front, const forest *f,
                               int levels) {
    int64_t trees = (int64_t)f->tree_count, tests = ((int64_t)1 << levels) - 1;
    graph_edge *tables[STAGE_INPUTS] = {
        ml_secret_integers(g, "features", SHAPE(trees, front->room, tests), NULL),
        ml_secret(g, "thresholds", SHAPE(trees, front->room, tests), NULL),
        ml_secret_integers(g, "branches", SHAPE(trees, front->room, tests + 1), NULL)};
    TRY(graph_status(g));
    frontier next = {.room = MIN(front->room << levels, f->leaves)};
    next.at = graph_alloc(g, (size_t)(trees * next.room), sizeof(tree_node *));
    TRY(graph_status(g));
    for (int64_t tree = 0; tree < trees; tree++) {
        slot_writer to = {.tests = tests, .next = next.at + tree * next.room};
        for (int64_t i = tree * front->room; i < (tree + 1) * front->room && front->at[i]; i++) {
            to.features = tables[STAGE_FEATURES]->constant.values + i * tests;
            to.thresholds = tables[STAGE_THRESHOLDS]->constant.values + i * tests;
            to.exits = tables[STAGE_EXITS]->constant.values + i * (tests + 1);
            write_subtree(&to, front->at[i], 0);
        }
    }
    for (int i = 0; i < STAGE_INPUTS; i++)
        node_set_input(g, node, node->in_count, tables[i]);
    *front = next;
    return graph_status(g);
}

/* Sets all inputs but the labels, with scores and base of zero. */
static castor_status lay_out(forest *f, graph *g, graph_node *node, int64_t columns) {
    scaling features = scaling_of(node->in[TREE_X]);
    TRY(forest_read(f, g, node, &features));
    graph_edge *scores =
        ml_secret(g, "scores", SHAPE((int64_t)f->tree_count, f->leaves, columns), NULL);
    graph_edge *base = ml_secret(g, "base_values", SHAPE(columns), NULL);
    node_set_inputs(g, node, (graph_edge *[]){features.source, scores, base}, TREE_STAGES);
    TRY(graph_status(g));
    frontier front = {f->roots, 1};
    int left = MAX(f->depth, 1);
    for (int stages = (int)ceil_div((size_t)left, TREE_STAGE_LEVELS); stages > 0; stages--) {
        int levels = (int)ceil_div((size_t)left, (size_t)stages);
        TRY(add_stage(g, node, &front, f, levels));
        left -= levels;
    }
    for (int64_t i = 0; i < (int64_t)f->tree_count * front.room; i++)
        if (front.at[i])
            front.at[i]->scores = scores->constant.values + i * columns;
    return CASTOR_OK;
}

/* ---- What the leaves add to each column ---- */

enum { VOTE_TREES, VOTE_NODES, VOTE_COLUMNS, VOTE_WEIGHTS, VOTE_LISTS };

typedef struct {
    number_list lists[VOTE_LISTS];
    size_t count;
} votes;

static castor_status read_votes(votes *out, graph *g, const graph_node *node, const char *prefix) {
    static const char *const endings[VOTE_LISTS] = {"treeids", "nodeids", "ids", "weights"};
    for (int i = 0; i < VOTE_LISTS; i++) {
        char name[32];
        snprintf(name, sizeof name, "%s_%s", prefix, endings[i]);
        out->lists[i] = ml_numbers(g, node, name);
        TRY(graph_status(g));
        out->count = out->lists[0].count;
        if (out->count == 0 || out->lists[i].count != out->count)
            return FAIL(CASTOR_INVALID, "%s is missing, or differs in length from its kin", name);
    }
    return CASTOR_OK;
}

static castor_status cast_votes(graph *g, graph_node *node, const forest *f, const votes *all,
                                double factor) {
    castor_array *base = &node->in[TREE_BASE]->constant;
    for (size_t i = 0; i < all->count; i++) {
        tree_node *leaf =
            forest_find(f, all->lists[VOTE_TREES].at[i], all->lists[VOTE_NODES].at[i]);
        double column = all->lists[VOTE_COLUMNS].at[i];
        if (!leaf || !(column >= 0 && column < (double)base->shape.dims[0]))
            return FAIL(CASTOR_INVALID, "a weight is for a node or a column that does not exist");
        if (leaf->scores)
            leaf->scores[(int64_t)column] += factor * all->lists[VOTE_WEIGHTS].at[i];
    }
    number_list given = ml_numbers(g, node, "base_values");
    if (given.count > (size_t)base->shape.dims[0])
        return FAIL(CASTOR_INVALID, "it has more base_values than columns");
    for (size_t i = 0; i < given.count; i++)
        base->values[i] = given.at[i];
    return graph_status(g);
}

castor_status tree_regressor_rewrite(graph *g, graph_node *node) {
    const char *aggregate = node_text(node, "aggregate_function", "SUM");
    int64_t targets = node_int(node, "n_targets", 0);
    if (!name_listed("SUM AVERAGE", aggregate))
        return FAIL(CASTOR_INVALID, "aggregate_function \"%.40s\" is not supported", aggregate);
    if (targets < 1 || targets > ML_MAX_COLUMNS)
        return FAIL(CASTOR_INVALID, "n_targets must be from 1 to %d", ML_MAX_COLUMNS);
    forest f;
    votes all;
    TRY(read_votes(&all, g, node, "target"));
    TRY(lay_out(&f, g, node, targets));
    return cast_votes(g, node, &f, &all, strcmp(aggregate, "SUM") ? 1 / (double)f.tree_count : 1);
}

/* Whether half of a forest's votes come to more than a half in float32, as 25 of 50 do. Then
 * onnxruntime gives a tie to the second class. */
static bool half_wins(int64_t trees) {
    float sum = 0;
    for (int64_t i = 0; i < trees / 2; i++)
        sum += 1 / (float)trees;
    return sum > 0.5F;
}

/* With two classes and votes in one column, that column is the second class's score. The first gets
 * the opposite, or what is left of 1 if the scores are probabilities already. */
static void complete_two_classes(graph *g, graph_node *node, const votes *all) {
    bool probabilities = strcmp(node_text(node, "post_transform", "NONE"), "NONE") == 0;
    for (size_t i = 0; i < all->count; i++) {
        if (all->lists[VOTE_COLUMNS].at[i] != all->lists[VOTE_COLUMNS].at[0])
            return;
        probabilities &= all->lists[VOTE_WEIGHTS].at[i] >= 0;
    }
    int voted = (int)all->lists[VOTE_COLUMNS].at[0];
    castor_array *scores = &node->in[TREE_SCORES]->constant;
    for (int64_t i = 0, count = castor_shape_count(&scores->shape); i < count; i += 2) {
        scores->values[i + 1] = scores->values[i + voted];
        scores->values[i] = -scores->values[i + 1];
    }
    double *base = node->in[TREE_BASE]->constant.values;
    base[1] = base[ml_numbers(g, node, "base_values").count == 2 ? voted : 0];
    if (probabilities && half_wins(scores->shape.dims[0]))
        base[1] += TIE_MARGIN;
    base[0] = probabilities - base[1];
}

castor_status tree_classifier_rewrite(graph *g, graph_node *node) {
    graph_edge *labels = ml_labels(g, node, "classlabels_int64s", "classlabels_strings");
    TRY(graph_status(g));
    if (!labels)
        return FAIL(CASTOR_INVALID, "it has no class labels");
    int64_t classes = labels->constant.shape.dims[0];
    forest f;
    votes all;
    TRY(read_votes(&all, g, node, "class"));
    TRY(lay_out(&f, g, node, classes));
    TRY(cast_votes(g, node, &f, &all, 1));
    if (classes == 2)
        complete_two_classes(g, node, &all);
    node_set_input(g, node, node->in_count, labels);
    return graph_status(g);
}
