#include "graph/passes/fused.h"

#include <math.h>

#include "arith/functions/attention_mask.h"
#include "arith/functions/scalar.h"
#include "base/util.h"
#include "graph/ml/columns/affine.h"
#include "graph/ml/columns/bayes.h"
#include "graph/ml/columns/columns.h"
#include "graph/ml/columns/power.h"
#include "graph/ml/columns/thresholds.h"
#include "graph/ml/trees/trees.h"
#include "graph/ops/family.h"
#include "graph/ops/numeric.h"

/* The axes that part number `part` of a list names, as a set. */
static uint32_t axis_set(op_context *op, int_list list, size_t part, size_t parts) {
    int_list named = {list.at + list.count / parts * part, list.count / parts, true};
    return op_axes(op, named, op->in[0]->shape.rank).set;
}

/* The shape of a mean over some axes. */
static castor_shape reduced(castor_shape shape, uint32_t axes) {
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axes >> axis & 1 ? 1 : shape.dims[axis];
    return shape;
}

/* Where the pieces reshaped their variance, whether this gave it its axes back, and expanding it
 * did no more than broadcasting would. */
static bool variance_lines_up(const op_context *op, uint32_t axes) {
    castor_shape kept = reduced(op->in[0]->shape, axes), joint = op->in[0]->shape;
    return (!op->in[1] || shape_equal(&op->in[1]->shape, &kept)) &&
           (!op->in[2] || (shape_broadcast(&joint, &joint, &op->in[2]->shape) &&
                           shape_equal(&joint, &op->in[0]->shape)));
}

static value *less_mean(value *x, uint32_t axes) {
    value *mean = x;
    for (int axis = 0; axis < x->shape.rank; axis++)
        mean = axes >> axis & 1 ? v_mean(mean, axis) : mean;
    return axes ? v_sub(x, mean) : x;
}

/* LayerNorm or RMSNorm over any axes, without scale and bias. Only the shapes show whether the
 * pieces were one. If not, they are computed as they were written. */
static value *normalize(op_context *op) {
    value *x = op->in[0], *inverse = NULL;
    int_list centred = op_ints(op, "centred_axes");
    uint32_t axes = axis_set(op, op_ints(op, "axes"), 0, 1);
    uint32_t of_top = centred.count ? axis_set(op, centred, 0, 2) : 0;
    uint32_t of_deviation = centred.count ? axis_set(op, centred, 1, 2) : 0;
    if (op_failed(op) || !axes)
        return REFUSE(op, "it has no axes");
    bool lines_up = variance_lines_up(op, axes);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!lines_up || (axes | of_top | of_deviation) >> axis & 1)
            op_mixes(op, 0, axis, axis + 1);
    bool centre = of_deviation == axes;
    value *y = numeric_normalize(centre ? x : less_mean(x, of_deviation), axes, centre,
                                 op_float(op, "epsilon", 0), &inverse);
    if (lines_up && of_top == of_deviation)
        return y;
    castor_shape kept = reduced(x->shape, axes);
    inverse = v_reshape(inverse, op->in[1] ? &op->in[1]->shape : &kept);
    return v_mul(less_mean(x, of_top), op->in[2] ? v_expand(inverse, &op->in[2]->shape) : inverse);
}

/* Input 0, if the others have the values for which the importer unrolled a loop or took a branch.
 */
static value *assume(op_context *op) {
    int_list expected = op_ints(op, "values");
    for (size_t i = 1; i < op->in_count; i++)
        if (i > expected.count || op_input_int(op, i, 0) != expected.at[i - 1])
            return REFUSE(op, "with inputs of these sizes it takes another course than the one "
                              "that was loaded; give the model's inputs fixed sizes");
    return op->in[0];
}

/* x * scale + shift along axis 1, which is what is left of BatchNormalization. */
static value *channel_affine(op_context *op) {
    value *x = op->in[0];
    castor_shape along = {.rank = MAX(x->shape.rank - 1, 1)};
    for (int axis = 0; axis < along.rank; axis++)
        along.dims[axis] = axis == 0 && x->shape.rank > 1 ? x->shape.dims[1] : 1;
    return v_add(v_mul(x, v_reshape(op->in[1], &along)), v_reshape(op->in[2], &along));
}

/* Squeeze where input 2 is true, and else nothing. */
static value *squeeze_if(op_context *op) {
    const op_row *squeeze = op_find("", "Squeeze", op->opset);
    int_list condition = op_input_ints(op, 2);
    if (!squeeze || condition.count != 1)
        return builder_refuse(op->builder, "its condition must be one public value");
    return condition.at[0] ? squeeze->function(op) : op->in[0];
}

static value *may_hold_mask(op_context *op) {
    return v_may_hold_attention_mask(op->in[0]);
}

static value *shares(op_context *op) {
    return v_shares(op->in[0]);
}

enum { SCALE_X, SCALE_FACTOR, SCALE_LOW, SCALE_WHOLE };

static value *times_parts(value *x, void *context) {
    value *const *in = ((op_context *)context)->in;
    return v_inexact(in[SCALE_LOW] && in[SCALE_WHOLE]
                         ? v_mul_by_parts(x, in[SCALE_WHOLE], in[SCALE_FACTOR], in[SCALE_LOW])
                         : v_mul(x, in[SCALE_FACTOR]));
}

/* x times a secret scalar, which may come in parts. */
static value *scale(op_context *op) {
    return v_keeping_attention_masks(op->in[SCALE_X], times_parts, op);
}

/* Input 0, which has no value where input 1 is true. On shares, that fails the job. */
static value *unless(op_context *op) {
    value *x = op->in[0], *fault = v_cast(op->in[1], CASTOR_BOOL);
    if (!fault || !fault->known || !x->known)
        return v_unless(x, fault);
    return dtype_is_float(x->dtype) ? v_where(fault, v_scalar(op->builder, x->dtype, NAN), x) : x;
}

/* Where, for a first choice that no secret can hold. The job fails if that is chosen. */
static value *where_never(op_context *op) {
    value *chosen = v_cast(op->in[0], CASTOR_BOOL), *never = op->in[1];
    if (!chosen || chosen->known)
        return v_where(chosen, never, op->in[2]);
    value *zeros = v_expand(v_scalar(op->builder, never->dtype, 0), &never->shape);
    return v_unless(v_where(chosen, zeros, op->in[2]), chosen);
}

/* Whether any element of `needed` is true among those that an element of x is broadcast to. */
static value *needed_anywhere(value *needed, const value *x) {
    value *count = v_cast(needed, CASTOR_INT64);
    castor_shape shape = needed->shape, kept = {.rank = MIN(shape.rank, x->shape.rank)};
    for (int axis = shape.rank - 1, own = x->shape.rank - 1; axis >= 0; axis--, own--)
        if (shape.dims[axis] != 1 && (own < 0 || x->shape.dims[own] == 1)) {
            count = v_sum(count, axis);
            shape.dims[axis] = 1;
        }
    for (int axis = 0; axis < kept.rank; axis++)
        kept.dims[axis] = shape.dims[shape.rank - kept.rank + axis];
    return v_reshape(shape_equal(&shape, &needed->shape) ? needed : count, &kept);
}

/* Input 0 where input 1 says that it is needed, and else the row's variant, 0 or 1. In a calibrated
 * model the tensor's size stands for 1, which may lie far from its values. */
static value *if_dropped(op_context *op) {
    value *x = op->in[0];
    double unit = 0;
    if (op->calibrated && dtype_is_float(x->dtype)) {
        const double *data = x->known ? v_data(x) : NULL;
        unit = data ? size_above(largest_finite(data, castor_shape_count(&x->shape))) : x->size;
    }
    value *harmless = op_number(x, op->row->variant * (unit > 0 ? unit : 1));
    return v_where(needed_anywhere(op->in[1], x), x, harmless);
}

static value *near_attention_masks(op_context *op) {
    return v_near_attention_masks(op->in[0]);
}

/* Input 0, which is a maximum of input 1 that an output may show. */
static value *shown_maximum(op_context *op) {
    return v_doubted_if_attention_mask(op->in[0], op->in[1]);
}

static const op_row rows[] = {
    {"Columns", FUSED_DOMAIN, .min_inputs = 1, .max_inputs = 1, .function = columns_function,
     .attributes = COLUMNS_ATTRIBUTES, .rows = ROWS_KEPT},
    {"TreeEnsembleRegressor", FUSED_DOMAIN, .min_inputs = 1, .max_inputs = OP_VARIADIC,
     .function = forest_regressor, .attributes = FOREST_ATTRIBUTES, .rows = ROWS_KEPT},
    {"TreeEnsembleClassifier", FUSED_DOMAIN, .min_inputs = 1, .max_inputs = OP_VARIADIC,
     .max_outputs = 2, .function = forest_classifier, .attributes = FOREST_ATTRIBUTES,
     .rows = ROWS_KEPT},
    {"Affine", FUSED_DOMAIN, .min_inputs = 5, .max_inputs = AFFINE_INPUTS,
     .function = affine_function, .rows = ROWS_KEPT},
    {"Power", FUSED_DOMAIN, .min_inputs = POWER_INPUTS, .max_inputs = POWER_INPUTS,
     .function = power_function, .rows = ROWS_LEADING},
    {"Deviances", FUSED_DOMAIN, .min_inputs = 1, .max_inputs = 1, .function = bayes_function,
     .rows = ROWS_LEADING},
    {"Thresholds", FUSED_DOMAIN, .min_inputs = 4, .max_inputs = THRESHOLD_INPUTS,
     .function = thresholds_function, .rows = ROWS_KEPT},
    {"NearMasks", FUSED_DOMAIN, .min_inputs = 1, .max_inputs = 1, .function = near_attention_masks,
     .rows = ROWS_KEPT},
    {"ShownMaximum", FUSED_DOMAIN, .min_inputs = 2, .max_inputs = 2, .function = shown_maximum,
     .shape_only = INPUT(1), .rows = ROWS_KEPT},
    {"Unless", FUSED_DOMAIN, .min_inputs = 2, .max_inputs = 2, .function = unless,
     .rows = ROWS_KEPT},
    {"WhereNever", FUSED_DOMAIN, .min_inputs = 3, .max_inputs = 3, .function = where_never,
     .rows = ROWS_KEPT},
    {"ZeroIfDropped", FUSED_DOMAIN, .min_inputs = 2, .max_inputs = 2, .function = if_dropped,
     .rows = ROWS_KEPT},
    {"OneIfDropped", FUSED_DOMAIN, .min_inputs = 2, .max_inputs = 2, .function = if_dropped,
     .variant = 1, .rows = ROWS_KEPT},
    {"Shares", FUSED_DOMAIN, .min_inputs = 1, .max_inputs = 1, .function = shares,
     .rows = ROWS_KEPT},
    {"Scale", FUSED_DOMAIN, .min_inputs = 2, .max_inputs = 4, .function = scale, .rows = ROWS_KEPT},
    {"MayHoldMask", FUSED_DOMAIN, .min_inputs = 1, .max_inputs = 1, .function = may_hold_mask,
     .rows = ROWS_KEPT},
    {"SqueezeIf", FUSED_DOMAIN, .min_inputs = 1, .max_inputs = 3, .function = squeeze_if,
     .attributes = "axes", .publics = INPUTS_FROM(1), .rows = ROWS_RESHAPED},
    {"Normalize", FUSED_DOMAIN, .min_inputs = 1, .max_inputs = 3, .function = normalize,
     .attributes = "axes centred_axes epsilon", .shape_only = INPUTS_FROM(1), .rows = ROWS_KEPT},
    {"ChannelAffine", FUSED_DOMAIN, .min_inputs = 3, .max_inputs = 3, .function = channel_affine,
     .learnt = INPUT(2), .rows = ROWS_LEADING},
    {"Assume", FUSED_DOMAIN, .min_inputs = 1, .max_inputs = OP_VARIADIC, .function = assume,
     .attributes = "values", .publics = INPUTS_FROM(1), .rows = ROWS_KEPT},
};

const op_row *fused_row_at(size_t index) {
    return index < COUNT_OF(rows) ? &rows[index] : NULL;
}
