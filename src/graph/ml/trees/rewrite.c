/* The owner's half of the tree operators: what the leaves score, and the node that is stored. */
#include <math.h>
#include <string.h>

#include "graph/ml/ml.h"
#include "graph/ml/trees/layout.h"
#include "graph/ml/trees/trees.h"
#include "graph/passes/fused.h"
#include "plan/fixed.h"

/* The numbers of TreeEnsemble. */
typedef enum { AVERAGE, SUM, LEAST, MOST, AGGREGATES } aggregate;
static const char *const aggregate_names[AGGREGATES] = {"AVERAGE", "SUM", "MIN", "MAX"};

typedef struct {
    graph *g;
    graph_node *node;
    forest forest;
    int64_t columns;
    bool one_column; /* all votes are for one of two classes, so only that is stored */
    aggregate aggregate;
    const char *transform;
    graph_edge *labels;
    int64_t exponent;

    forest_keys keys;
    forest_layout layout;
} ensemble;

/* ---- Scores ---- */

static castor_status check_votes(const ensemble *self) {
    const attribute_list *columns = &self->forest.vote_columns;
    for (size_t i = 0; i < columns->count; i++)
        if (!(list_at(columns, i) >= 0 && list_at(columns, i) < (double)self->columns))
            return FAIL(CASTOR_INVALID, "a weight is for a column that does not exist");
    return CASTOR_OK;
}

/* What a column holds before any vote: for MIN and MAX, a score that every vote beats. */
static double no_score(const ensemble *self) {
    const attribute_list *weights = &self->forest.vote_weights;
    double reach = 0;
    for (size_t i = 0; self->aggregate >= LEAST && i < weights->count; i++)
        reach = fmax(reach, fabs(list_at(weights, i)) * (1 + 0x1p-10) + 0x1p-10);
    return self->aggregate == MOST ? -reach : reach;
}

static void cast_votes(const ensemble *self, const tree_node *leaf, double *scores, int64_t step) {
    const forest *f = &self->forest;
    for (int32_t vote = leaf->vote; vote; vote = f->next_vote[vote - 1]) {
        double weight = list_at(&f->vote_weights, (size_t)vote - 1);
        int64_t column = (int64_t)list_at(&f->vote_columns, (size_t)vote - 1);
        double *score = scores + (self->one_column ? 0 : column * step);
        if (self->aggregate >= LEAST)
            *score = (self->aggregate == LEAST) == (*score < weight) ? *score : weight;
        else
            *score += self->aggregate == AVERAGE ? weight / (double)f->tree_count : weight;
    }
}

static void write_scores(const ensemble *self, double none) {
    const graph_edge *table = self->layout.tables[LEAF_SCORES];
    const int64_t *dims = table->constant.shape.dims, entries = dims[1] * dims[3];
    for (int64_t i = 0; none != 0 && i < castor_shape_count(&table->constant.shape); i++)
        table->constant.values[i] = none;
    for (int64_t i = 0; i < dims[0] * entries; i++)
        if (self->layout.leaves[i])
            cast_votes(self, self->layout.leaves[i], list_entry(table, i / entries, i % entries),
                       dims[3]);
}

/* Whether half of a forest's votes come to more than a half in float32, as 25 of 50 do. Then
 * onnxruntime gives a tie to the second class. */
static bool half_wins(size_t trees) {
    float sum = 0;
    for (size_t i = 0; i < trees / 2; i++)
        sum += 1 / (float)trees;
    return sum > 0.5F;
}

/* The one column is the second class's score. The first gets the opposite, or what is left of 1 if
 * the scores are probabilities already. */
static void complete_two_classes(const ensemble *self, double *base, size_t given) {
    const forest *f = &self->forest;
    bool probabilities = strcmp(self->transform, "NONE") == 0;
    for (size_t i = 0; i < f->vote_weights.count; i++)
        probabilities &= list_at(&f->vote_weights, i) >= 0;
    base[1] = base[given == 2 ? (int)list_at(&f->vote_columns, 0) : 0];
    if (probabilities && half_wins(f->tree_count))
        base[1] += TIE_MARGIN;
    base[0] = probabilities - base[1];
}

static castor_status write_base(ensemble *self, double none) {
    number_list given = ml_numbers(self->g, self->node, "base_values");
    if (given.count > (size_t)self->columns)
        return FAIL(CASTOR_INVALID, "it has more base_values than columns");
    int64_t rows = self->aggregate >= LEAST ? 2 : 1;
    graph_edge *base = ml_secret(self->g, "base_values", SHAPE(rows, self->columns), NULL);
    TRY(graph_status(self->g));
    for (size_t i = 0; i < given.count; i++)
        base->constant.values[i] = given.at[i];
    for (int64_t i = self->columns; i < rows * self->columns; i++)
        base->constant.values[i] = none;
    if (self->one_column)
        complete_two_classes(self, base->constant.values, given.count);
    self->layout.tables[BASE_SCORES] = base;
    return CASTOR_OK;
}

/* Divides a table by 2^exponent, and returns the sum of the largest magnitudes in its slices. */
static double shrink(castor_array *table, int64_t exponent) {
    int64_t size = shape_span(&table->shape, 1, table->shape.rank);
    double sum = 0, factor = ldexp(1, -(int)exponent);
    for (double *at = table->values; at < table->values + table->shape.dims[0] * size;) {
        double largest = 0;
        for (const double *end = at + size; at < end; at++)
            largest = fmax(largest, fabs(*at *= factor));
        sum += largest;
    }
    return sum;
}

/* With this proof that no row's scores leave the range, no job need test them. */
static castor_status fit_scores(ensemble *self) {
    const graph *g = self->g;
    if (!self->labels && strcmp(self->transform, "NONE") == 0 && !g->to_calibrate)
        self->exponent = SCORE_EXPONENT;
    double reach = shrink(&self->layout.tables[LEAF_SCORES]->constant, self->exponent) +
                   shrink(&self->layout.tables[BASE_SCORES]->constant, self->exponent);
    if (!g->to_calibrate && reach > fixed_limit(g->frac_bits))
        return FAIL(CASTOR_INVALID,
                    "its trees' largest scores must add up to at most %.3g, unless the model is "
                    "calibrated (--calibrate)",
                    ldexp(fixed_limit(g->frac_bits), (int)self->exponent));
    return CASTOR_OK;
}

/* ---- The node ---- */

static castor_status replace_node(const ensemble *self) {
    graph *g = self->g;
    graph_node *node = self->node;
    const forest_keys *keys = &self->keys;
    node_become(g, node, FUSED_DOMAIN,
                self->labels ? "TreeEnsembleClassifier" : "TreeEnsembleRegressor", FUSED_OPSET);
    node_set_inputs(g, node, keys->parts, keys->part_count);
    for (size_t i = 0; i < FOREST_TABLES; i++)
        node_set_input(g, node, node->in_count, self->layout.tables[i]);
    for (size_t i = 0; i < self->layout.stage_count; i++)
        node_set_input(g, node, node->in_count, self->layout.stages[i]);
    if (self->labels)
        node_set_input(g, node, node->in_count, self->labels);
    node_set_texts(g, node, "parts", keys->part_names, keys->part_count);
    node_set_ints(g, node, "columns", keys->part_columns, keys->part_count);
    if (self->layout.stage_count)
        node_set_ints(g, node, "key_run", &self->layout.key_run, 1);
    if (self->exponent)
        node_set_ints(g, node, "score_exponent", &self->exponent, 1);
    if (self->aggregate >= LEAST)
        node_set_texts(g, node, "aggregate", &aggregate_names[self->aggregate], 1);
    node_set_texts(g, node, "post_transform", &self->transform, 1);
    return graph_status(g);
}

/* The forest has been read. */
static castor_status store(ensemble *self) {
    if (self->node->in_count != 1)
        return FAIL(CASTOR_INVALID, "it has %zu inputs, and takes one", self->node->in_count);
    if (self->columns < 1 || self->columns > ML_MAX_COLUMNS)
        return FAIL(CASTOR_INVALID, "n_targets must be from 1 to %d", ML_MAX_COLUMNS);
    TRY(check_votes(self));
    TRY(keys_choose(&self->keys, self->g, self->node, &self->forest));
    TRY(keys_cut(&self->keys, self->g, &self->forest));
    TRY(forest_lay_out(&self->layout, self->g, &self->forest, &self->keys,
                       self->one_column ? 1 : self->columns));
    double none = no_score(self);
    write_scores(self, none);
    TRY(write_base(self, none));
    TRY(fit_scores(self));
    return replace_node(self);
}

castor_status tree_regressor_rewrite(graph *g, graph_node *node) {
    ensemble self = {g, node, .columns = node_int(node, "n_targets", 0),
                     .transform = node_text(node, "post_transform", "NONE")};
    const char *name = node_text(node, "aggregate_function", "SUM");
    while (self.aggregate < AGGREGATES && strcmp(aggregate_names[self.aggregate], name) != 0)
        self.aggregate++;
    if (self.aggregate == AGGREGATES)
        return FAIL(CASTOR_INVALID, "aggregate_function \"%.40s\" is not supported", name);
    TRY(forest_read(&self.forest, g, node, "target"));
    return store(&self);
}

castor_status tree_classifier_rewrite(graph *g, graph_node *node) {
    ensemble self = {g, node, .aggregate = SUM,
                     .transform = node_text(node, "post_transform", "NONE"),
                     .labels = ml_labels(g, node, "classlabels_int64s", "classlabels_strings")};
    TRY(graph_status(g));
    if (!self.labels)
        return FAIL(CASTOR_INVALID, "it has no class labels");
    self.columns = self.labels->constant.shape.dims[0];
    TRY(forest_read(&self.forest, g, node, "class"));
    const attribute_list *columns = &self.forest.vote_columns;
    self.one_column = self.columns == 2;
    for (size_t i = 0; i < columns->count; i++)
        self.one_column &= list_at(columns, i) == list_at(columns, 0);
    return store(&self);
}

castor_status tree_ensemble_rewrite(graph *g, graph_node *node) {
    static const char *const transforms[] = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO",
                                             "PROBIT"};
    int64_t how = node_int(node, "aggregate_function", SUM);
    int64_t transform = node_int(node, "post_transform", 0);
    if (how < 0 || how >= AGGREGATES || transform < 0 || transform >= (int64_t)COUNT_OF(transforms))
        return FAIL(CASTOR_INVALID,
                    "its aggregate_function or post_transform is not one of ONNX's");
    const graph_attribute *weights = node_attribute(node, "leaf_weights");
    ensemble self = {g, node, .columns = node_int(node, "n_targets", 0),
                     .aggregate = (aggregate)how, .transform = transforms[transform]};
    TRY(forest_read(&self.forest, g, node, NULL));
    TRY(store(&self));
    if (weights && weights->kind == ATTRIBUTE_TENSOR && weights->tensor.dtype == CASTOR_FLOAT64)
        self.layout.tables[LEAF_SCORES]->constant.dtype = CASTOR_FLOAT64;
    return CASTOR_OK;
}
