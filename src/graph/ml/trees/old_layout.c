/* Runs the forests that version 0.1.0 stored. Every tree is walked in the same stages of up to
 * three levels. A sample enters a stage at one of its slots, which holds a full subtree with its
 * tests in heap order, and leaves by an exit, which names a slot of the next stage or, at the end,
 * a row of the scores. Features and thresholds are floats at the finest scale. */
#include "arith/indexing/lookup.h"
#include "graph/ml/ml.h"
#include "graph/ml/trees/trees.h"

enum {
    TREE_X,
    TREE_SCORES, /* [trees][leaves][columns] */
    TREE_BASE,   /* [columns] */
    TREE_STAGES
};

/* The inputs of each stage: [trees][slots][tests], and one more exit than tests. */
enum { STAGE_FEATURES, STAGE_THRESHOLDS, STAGE_EXITS, STAGE_INPUTS };

static bool is_stage(op_context *op, value *const *stage, bool first) {
    const castor_shape *shape = &stage[STAGE_FEATURES]->shape;
    int64_t tests = shape->dims[2];
    if (shape->rank == 3 && shape->dims[0] == op->in[TREE_SCORES]->shape.dims[0] &&
        (!first || shape->dims[1] == 1) && tests > 0 && (tests & (tests + 1)) == 0 &&
        shape_equal(&stage[STAGE_THRESHOLDS]->shape, shape) &&
        shape_equal(&stage[STAGE_EXITS]->shape, SHAPE(shape->dims[0], shape->dims[1], tests + 1)))
        return true;
    return REFUSE(op, "the tables of the trees do not fit together");
}

/* From x[samples][features] at wanted[samples][count]. Among many features, it is cheaper to look
 * up a short run of them first, and then one of that run. */
static value *look_up(value *x, value *wanted) {
    enum { FEW_FEATURES = 128 };
    int64_t features = x->shape.dims[1];
    if (features <= FEW_FEATURES)
        return v_gather_batches(v_unsqueeze(x, 2), wanted);
    int64_t run = (int64_t)1 << (ceil_log2((uint64_t)features) - 1) / 2;
    int64_t runs = (features + run - 1) / run;
    value *high = v_cast(v_floor(v_scale(wanted, 1 / (double)run)), CASTOR_INT64);
    value *low = v_merge_axes(v_sub(wanted, v_scale(high, (double)run)), 0, 2);
    value *table =
        v_replace_axes(v_pad(x, 1, 0, runs * run - features, PAD_ZERO), 1, 2, SHAPE(runs, run));
    value *found = v_merge_axes(v_gather_batches(table, v_from_front(high, runs)), 0, 2);
    return v_gather_batches(v_unsqueeze(found, 2), v_unsqueeze(v_from_front(low, run), 1));
}

/* From x[samples][features] and features[trees][samples or 1][tests], the values to test. */
static value *tested_values(value *x, value *features, bool first) {
    features = v_from_front(features, x->shape.dims[1]);
    if (!features)
        return NULL;
    if (first)
        return v_move_axis(v_gather(x, 1, v_squeeze(features, 1)), 0, 1);
    const int64_t *dims = features->shape.dims;
    value *wanted = v_merge_axes(v_move_axis(features, 0, 1), 1, 3);
    value *found = look_up(x, wanted);
    return v_move_axis(v_reshape(found, SHAPE(dims[1], dims[0], dims[2])), 0, 1);
}

static value *selectors_of(value *slots, value *table) {
    return v_one_hot(v_from_front(slots, table->shape.dims[1]), table->shape.dims[1]);
}

/* Takes and gives slots as [trees][samples]. The first stage has but one, and takes NULL. */
static value *walk_stage(value *x, value *const *stage, value *slots) {
    value *table[STAGE_INPUTS];
    value *selectors = selectors_of(slots, stage[STAGE_FEATURES]);
    for (int i = 0; i < STAGE_INPUTS; i++)
        table[i] = slots ? v_select_rows(selectors, stage[i]) : stage[i];
    value *holds =
        v_less_equal(tested_values(x, table[STAGE_FEATURES], !slots), table[STAGE_THRESHOLDS]);
    value *exits = table[STAGE_EXITS];
    for (int64_t width = stage[STAGE_EXITS]->shape.dims[2] / 2; width > 0; width /= 2)
        exits = v_where(v_slice(holds, 2, width - 1, width, 1), v_slice(exits, 2, 0, width, 2),
                        v_slice(exits, 2, 1, width, 2));
    return v_squeeze(exits, 2);
}

value *old_forest_scores(op_context *op, size_t end) {
    if ((end - TREE_STAGES) % STAGE_INPUTS || !op_rank(op, TREE_SCORES, 3, 3))
        return REFUSE(op, "the tables of the trees do not fit together");
    value *x = v_at_scale(ml_samples(op), ml_finest_scale(op->frac_bits)), *slots = NULL;
    for (size_t i = TREE_STAGES; i < end && !op_failed(op); i += STAGE_INPUTS)
        slots = is_stage(op, op->in + i, !slots) ? walk_stage(x, op->in + i, slots) : NULL;
    value *reached = selectors_of(v_move_axis(slots, 0, 1), op->in[TREE_SCORES]);
    value *sums =
        v_select_rows(v_merge_axes(reached, 1, 3), v_merge_axes(op->in[TREE_SCORES], 0, 2));
    return op_shaped_like(v_add(sums, op->in[TREE_BASE]), sums);
}
