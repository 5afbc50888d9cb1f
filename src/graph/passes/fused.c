#include "graph/passes/fused.h"

#include "base/util.h"

/* Where the pieces reshaped their variance, shapes known only now must show that this gave it its
 * axes back, and that expanding it did no more than broadcasting would. */
static bool variance_lines_up(const op_context *op, const bool *chosen) {
    castor_shape kept = op->in[0]->shape, joint = kept;
    for (int axis = 0; axis < kept.rank; axis++)
        kept.dims[axis] = chosen[axis] ? 1 : kept.dims[axis];
    return (!op->in[1] || shape_equal(&op->in[1]->shape, &kept)) &&
           (!op->in[2] || (shape_broadcast(&joint, &joint, &op->in[2]->shape) &&
                           shape_equal(&joint, &op->in[0]->shape)));
}

/* LayerNorm or RMSNorm over any axes, without scale and bias. */
static value *normalize(op_context *op) {
    value *x = op->in[0];
    int rank = x->shape.rank;
    int_list axes = op_ints(op, "axes"), centred = op_ints(op, "centred_axes");
    bool chosen[CASTOR_MAX_RANK] = {0};
    for (size_t i = 0; i < axes.count; i++)
        chosen[op_axis(op, axes.at[i], rank)] = true;

    for (size_t i = 0; i < centred.count; i++)
        if (!chosen[op_axis(op, centred.at[i], rank)])
            return builder_refuse(op->builder, "its mean and its variance are over different axes");

    int order[CASTOR_MAX_RANK] = {0}, back[CASTOR_MAX_RANK] = {0}, kept = 0;
    for (int axis = 0; axis < rank; axis++)
        if (!chosen[axis])
            order[kept++] = axis;
    if (kept == rank)
        return builder_refuse(op->builder, "it has no axes");
    if (!variance_lines_up(op, chosen))
        return builder_refuse(op->builder,
                              "its variance is reshaped in a way that is not supported");
    for (int axis = 0, next = kept; axis < rank; axis++)
        if (chosen[axis]) {
            order[next++] = axis;
            op_mixes(op, 0, axis, axis + 1);
        }
    for (int axis = 0; axis < rank; axis++)
        back[order[axis]] = axis;

    value *moved = v_transpose(x, order);
    if (!moved)
        return NULL;
    castor_shape rows = moved->shape;
    rows.rank = kept + 1;
    rows.dims[kept] = shape_span(&moved->shape, kept, rank);
    value *y =
        v_normalize(v_reshape(moved, &rows), centred.given, op_float(op, "epsilon", 0), NULL);
    return v_transpose(v_reshape(y, &moved->shape), back);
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
    return v_may_hold_mask(op->in[0]);
}

static const op_row rows[] = {
    {"MayHoldMask", FUSED_DOMAIN, .min_inputs = 1, .max_inputs = 1, .function = may_hold_mask,
     .rows = ROWS_KEPT},
    {"SqueezeIf", FUSED_DOMAIN, .min_inputs = 1, .max_inputs = 3, .function = squeeze_if,
     .attributes = "axes", .publics = INPUTS_FROM(1), .rows = ROWS_RESHAPED},
    {"Normalize", FUSED_DOMAIN, .min_inputs = 1, .max_inputs = 3, .function = normalize,
     .attributes = "axes centred_axes epsilon", .shape_only = INPUTS_FROM(1), .rows = ROWS_KEPT},
    {"ChannelAffine", FUSED_DOMAIN, .min_inputs = 3, .max_inputs = 3, .function = channel_affine,
     .biases = INPUT(2), .rows = ROWS_LEADING},
};

const op_row *fused_row_at(size_t index) {
    return index < COUNT_OF(rows) ? &rows[index] : NULL;
}
