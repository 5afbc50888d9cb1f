/* The tree operators: from a node's inputs to its scores and labels. */
#include <string.h>

#include "arith/indexing/lookup.h"
#include "graph/ml/ml.h"
#include "graph/ml/trees/tables.h"
#include "graph/ml/trees/trees.h"
#include "graph/ops/expansion.h"
#include "plan/fixed.h"

/* ---- Holding the inputs to tables.h ---- */

static part_kind kind_named(const char *name) {
    static const char *const names[PART_KINDS] = {PART_NAMES};
    part_kind kind = 0;
    while (kind < PART_KINDS && strcmp(names[kind], name) != 0)
        kind++;
    return kind;
}

/* A list is one row. */
static value *part_columns(op_context *op, size_t input, int64_t count, bool real) {
    value *x = op->in[input];
    if (!op_rank(op, input, 1, 2))
        return NULL;
    op_mixes(op, input, x->shape.rank - 1, x->shape.rank);
    x = x->shape.rank == 1 ? v_unsqueeze(x, 0) : x;
    if (x && (count < 1 || count > x->shape.dims[1]))
        return REFUSE(op, "a node tests a feature that does not exist");
    x = v_slice(x, 1, 0, count, 1);
    return x && real != dtype_is_float(x->dtype) ? v_cast(x, real ? CASTOR_FLOAT32 : CASTOR_INT64)
                                                 : x;
}

/* Returns the number of keys, or 0 if the parts make no sense. */
static int64_t read_parts(forest_tables *out, op_context *op) {
    const graph_attribute *names = node_attribute(op->node, "parts");
    int_list columns = op_ints(op, "columns");
    size_t count = columns.count;
    if (!names || names->kind != ATTRIBUTE_TEXTS || names->count != count || count == 0 ||
        count > MIN(PART_LIMIT, op->in_count))
        return 0;
    value **parts = builder_alloc(op->builder, count, sizeof(value *));
    part_kind *kinds = builder_alloc(op->builder, count, sizeof *kinds);
    int64_t keys = 0;
    for (size_t i = 0; kinds && i < count; i++) {
        kinds[i] = kind_named(names->texts[i]);
        parts[i] = part_columns(op, i, columns.at[i], kinds[i] == PART_NUMBERS);
        bool follows = kinds[i] == PART_LOW_HALVES || kinds[i] == PART_MISSING;
        if (!parts[i] || kinds[i] == PART_KINDS ||
            parts[i]->shape.dims[0] != parts[0]->shape.dims[0] ||
            (follows && (i == 0 || kinds[i - 1] >= kinds[i] || columns.at[i] != columns.at[i - 1])))
            return 0;
        keys += kinds[i] == PART_LOW_HALVES ? 0 : columns.at[i];
    }
    *out = (forest_tables){parts, op->in + count, .kinds = kinds, .part_count = count,
                           .finest_scale = ml_finest_scale(op->frac_bits)};
    return keys;
}

static bool is_table(value *x, const castor_shape *shape) {
    return x->dtype == CASTOR_INT64 && shape_equal(&x->shape, shape) &&
           castor_shape_count(shape) > 0;
}

static bool top_fits(const forest_tables *f, int64_t keys) {
    value *const *t = f->tables;
    int64_t exits = t[TOP_PATHS]->shape.dims[1], tests = t[TOP_PATHS]->shape.dims[2];
    return (f->halves == 1 || f->halves == 2) &&
           is_table(t[TOP_PATHS], SHAPE(f->trees, exits, tests)) &&
           is_table(t[TOP_KEYS], SHAPE(f->trees, tests, keys)) &&
           is_table(t[TOP_CUTS], SHAPE(f->trees, f->halves, tests)) &&
           is_table(t[TOP_MISSES], SHAPE(f->trees, exits)) &&
           is_table(t[TOP_EXITS], SHAPE(f->trees, f->halves, exits));
}

static bool stages_fit(forest_tables *f) {
    for (size_t i = 0; i < f->stage_count; i++) {
        list_shape slots = list_shape_of(&f->stages[i]->shape);
        if (!is_table(f->stages[i], SHAPE(f->trees, slots.run, slot_words(f->halves), slots.runs)))
            return false;
        f->slot_bits = MAX(f->slot_bits, list_index_bits(slots));
    }
    const castor_shape *scores = &f->tables[LEAF_SCORES]->shape;
    return scores->rank == 4 && scores->dims[0] == f->trees && castor_shape_count(scores) > 0 &&
           f->tables[BASE_SCORES]->shape.rank == 2 &&
           f->slot_bits + list_index_bits(list_shape_of(scores)) <=
               (f->halves == 1 ? NARROW_EXIT_BITS : 2 * HALF_BITS);
}

/* The tables are the inputs before `end`. */
static bool read_tables(forest_tables *out, op_context *op, size_t end) {
    int64_t keys = read_parts(out, op), run = op_int(op, "key_run", 1);
    if (keys > 0 && run >= 1 && run <= keys && end >= out->part_count + FOREST_TABLES) {
        out->stages = out->tables + FOREST_TABLES;
        out->stage_count = end - out->part_count - FOREST_TABLES;
        out->rows = out->parts[0]->shape.dims[0];
        out->trees = out->tables[TOP_CUTS]->shape.dims[0];
        out->halves = out->tables[TOP_CUTS]->shape.dims[1];
        out->keys = (list_shape){(keys + run - 1) / run, run};
        if (top_fits(out, keys) && stages_fit(out))
            return true;
    }
    if (!op_failed(op))
        REFUSE(op, "the tables of the trees do not fit together");
    return false;
}

/* ---- Scores ---- */

/* [trees][columns][rows]. */
static value *leaf_scores(op_context *op, const forest_tables *f, size_t end) {
    value *table = f->tables[LEAF_SCORES];
    const int64_t *dims = table->shape.dims;
    if (f->rows == 0)
        return v_filled(op->builder, table->dtype, SHAPE(f->trees, dims[2], 0), 0);
    bool known = true;
    for (size_t i = 0; i < end; i++)
        known &= op->in[i]->known;
    selectors at = known ? forest_walk_known(f) : forest_walk(f);
    value *found = v_select_rows(at.run, v_move_axis(v_merge_axes(table, 1, 3), 1, 2));
    if (!found || dims[1] == 1)
        return v_move_axis(found, 1, 2);
    found = v_replace_axes(found, 2, 3, SHAPE(dims[1], dims[2]));
    value *picked = v_mul_within(v_unsqueeze(at.entry, 3), found, found ? found->bound : 0);
    return v_move_axis(v_squeeze(v_sum(picked, 2), 2), 1, 2);
}

/* [rows][columns]. One column of scores counts for the second of two, and against the first. */
static value *scores(op_context *op, size_t end) {
    enum { SUM, LEAST, MOST };
    int aggregate = op_choice(op, "aggregate", CHOICES("SUM", "MIN", "MAX"));
    forest_tables f = {0};
    if (!read_tables(&f, op, end))
        return NULL;
    value *each = leaf_scores(op, &f, end), *bases = f.tables[BASE_SCORES];
    value *all = aggregate == SUM ? v_sum(each, 0)
                                  : v_fold_along(each, 0, aggregate == LEAST ? v_min : v_max);
    all = v_move_axis(v_squeeze(all, 0), 0, 1);
    if (aggregate != SUM)
        all = v_where(v_equal(all, v_slice(bases, 0, 1, 1, 1)), op_number(all, 0), all);
    if (all && all->shape.dims[1] == 1 && bases->shape.dims[1] == 2)
        all = v_append(v_neg(all), all, 1);
    all = op_shaped_like(v_add(all, v_slice(bases, 0, 0, 1, 1)), all);
    int64_t exponent = op_int(op, "score_exponent", 0);
    if (exponent < 0 || exponent > SCORE_EXPONENT)
        return REFUSE(op, "score_exponent must be from 0 to %d", SCORE_EXPONENT);
    /* The owner has added up the largest scores. */
    return v_enlarged(op->calibrated ? all : v_within(all, fixed_limit(op->frac_bits)),
                      (int)exponent);
}

static value *classify(op_context *op, value *raw) {
    if (!raw)
        return NULL;
    op->out[1] = ml_transform(op, raw);
    value *order = v_cast(v_iota(op->builder, raw->shape.dims[1]), raw->dtype);
    return ml_best_label(op->in[op->in_count - 1], v_sub(raw, v_scale(order, TIE_MARGIN)));
}

value *forest_regressor(op_context *op) {
    return ml_transform(op, scores(op, op->in_count));
}

value *forest_classifier(op_context *op) {
    return classify(op, scores(op, op->in_count - 1));
}

/* ---- The operators of ai.onnx.ml, which only an old store still holds ---- */

static value *old_regressor(op_context *op) {
    return ml_transform(op, old_forest_scores(op, op->in_count));
}

static value *old_classifier(op_context *op) {
    return classify(op, old_forest_scores(op, op->in_count - 1));
}

#define ENSEMBLE(op_name, opset, least, op_function, op_rewrite) \
    OP(op_name, opset, least, OP_VARIADIC, op_function),         \
        .domain = ML_DOMAIN, .rewrite = (op_rewrite), .rows = ROWS_LEADING
#define NODE_ATTRIBUTES                                                                     \
    "base_values base_values_as_tensor nodes_falsenodeids nodes_featureids nodes_hitrates " \
    "nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids "   \
    "nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor "

static const op_row rows[] = {
    {ENSEMBLE("TreeEnsembleRegressor", 1, OLD_FOREST_INPUTS, old_regressor, tree_regressor_rewrite),
     .attributes = "post_transform",
     .private_attributes = NODE_ATTRIBUTES "aggregate_function n_targets target_ids target_nodeids "
                                           "target_treeids target_weights target_weights_as_tensor",
     .note = "Depth up to 512. No PROBIT or SOFTMAX_ZERO transform."},
    {ENSEMBLE("TreeEnsembleClassifier", 1, OLD_FOREST_INPUTS + 1, old_classifier,
              tree_classifier_rewrite),
     .max_outputs = 2, .attributes = ML_CLASSIFIER_ATTRIBUTES,
     .private_attributes = NODE_ATTRIBUTES "class_ids class_nodeids class_treeids class_weights "
                                           "class_weights_as_tensor classlabels_int64s "
                                           "classlabels_strings",
     .note = "As TreeEnsembleRegressor."},
    {ENSEMBLE("TreeEnsemble", 5, 1, op_unexpanded, tree_ensemble_rewrite),
     .attributes = "post_transform",
     .private_attributes = "aggregate_function leaf_targetids leaf_weights membership_values "
                           "n_targets nodes_falseleafs nodes_falsenodeids nodes_featureids "
                           "nodes_hitrates nodes_missing_value_tracks_true nodes_modes "
                           "nodes_splits nodes_trueleafs nodes_truenodeids tree_roots",
     .note = "As TreeEnsembleRegressor."},
};

const op_family tree_family = {"Trees (ai.onnx.ml)", rows, COUNT_OF(rows)};
