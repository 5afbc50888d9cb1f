/* Reductions, running sums, and the places of the largest elements. */
#include "arith/indexing/order.h"
#include "graph/ops/family.h"
#include "graph/ops/numeric.h"

/* Each of these works along one axis, and keeps it. */
typedef value *reducer(value *x, int axis);

static value *mean(value *x, int axis) {
    if (dtype_is_float(x->dtype))
        return v_mean(x, axis);
    return numeric_truncate_divide(v_sum(x, axis), op_number(x, (double)x->shape.dims[axis]));
}

/* Exact, since graphs compare the result with the elements. */
static value *largest(value *x, int axis) {
    return v_fold_along(x, axis, v_max);
}

static value *smallest(value *x, int axis) {
    return v_fold_along(x, axis, v_min);
}

static value *product(value *x, int axis) {
    return x->shape.dims[axis] ? v_fold_along(x, axis, v_mul) : v_offset(v_sum(x, axis), 1);
}

static value *sum_of_squares(value *x, int axis) {
    return v_sum(v_mul(x, x), axis);
}

static value *l1_norm(value *x, int axis) {
    return v_sum(v_abs(x), axis);
}

/* The length is x's component along its own direction, which needs no square of x. */
static value *l2_norm(value *x, int axis) {
    if (!dtype_is_float(x->dtype))
        return builder_refuse(x->builder, "integers are not supported");
    return v_sum(v_mul(x, numeric_l2_direction(x, axis)), axis);
}

static value *log_sum(value *x, int axis) {
    return v_log(v_sum(x, axis));
}

enum { SUM, MEAN, LARGEST, SMALLEST, PRODUCT, SQUARES, L1, L2, LOG_SUM, LOG_SUM_EXP };

static reducer *const reducers[] = {
    [SUM] = v_sum,       [MEAN] = mean,
    [LARGEST] = largest, [SMALLEST] = smallest,
    [PRODUCT] = product, [SQUARES] = sum_of_squares,
    [L1] = l1_norm,      [L2] = l2_norm,
    [LOG_SUM] = log_sum, [LOG_SUM_EXP] = v_log_sum_exp,
};

static value *reduce(op_context *op) {
    value *x = op->in[0];
    int rank = x->shape.rank;
    axis_list axes = op_axes(op, op_list(op, "axes", 1), rank);
    if (axes.count == 0 && !op_int(op, "noop_with_empty_axes", 0))
        axes = op_all_axes(rank);
    bool keep = op_int(op, "keepdims", 1);
    castor_shape shape = {0};
    int end = 0;
    for (int axis = 0; axis < rank; axis++) {
        bool reduced = axes.set >> axis & 1;
        if (keep || !reduced)
            shape.dims[shape.rank++] = reduced ? 1 : x->shape.dims[axis];
        end = reduced ? axis + 1 : end;
    }
    /* The axes close up on the last of them, and become one. */
    int first = end;
    for (int axis = end - 1; axis >= 0; axis--) {
        if (axes.set >> axis & 1) {
            op_mixes(op, 0, axis, axis + 1);
            x = v_move_axis(x, axis, --first);
        }
    }
    x = v_merge_axes(x, first, end);
    return x ? v_reshape(reducers[op->row->variant](x, first), &shape) : NULL;
}

static value *arg_extreme(op_context *op) {
    value *x = op->in[0];
    int axis = op_axis(op, op_int(op, "axis", 0), x->shape.rank);
    op_mixes(op, 0, axis, axis + 1);
    value *place = v_arg_max(op->row->variant == SMALLEST ? v_neg(x) : x, axis,
                             op_int(op, "select_last_index", 0));
    return op_int(op, "keepdims", 1) ? place : v_squeeze(place, axis);
}

static value *top_k(op_context *op) {
    value *x = op->in[0], *positions = NULL;
    int axis = op_axis(op, op_int(op, "axis", -1), x->shape.rank);
    int_list k = op_list(op, "k", 1);
    if (k.count != 1)
        return REFUSE(op, "k must be one number");
    op_mixes(op, 0, axis, axis + 1);
    value *top = op_int(op, "largest", 1) ? v_top(&positions, x, axis, k.at[0])
                                          : v_neg(v_top(&positions, v_neg(x), axis, k.at[0]));
    if (op_wants(op, 1))
        op->out[1] = positions;
    return top;
}

static value *cumulative_sum(op_context *op) {
    value *x = op->in[0];
    int axis = op_axis(op, op_input_int(op, 1, 0), x->shape.rank);
    if (op_failed(op))
        return NULL;
    op_mixes(op, 0, axis, axis + 1);
    return v_running_sum(x, axis, op_int(op, "reverse", 0), op_int(op, "exclusive", 0));
}

#define REDUCTION(op_name, which)                                                             \
    OP(op_name, 1, 1, 2, reduce), .variant = (which), .publics = INPUT(1), .rows = ROWS_KEPT, \
                                  .attributes = "axes keepdims noop_with_empty_axes"
#define ARG(op_name, which)                                      \
    ELEMENTWISE(op_name, 1, 1, arg_extreme), .variant = (which), \
                                             .attributes = "axis keepdims select_last_index"

static const op_row rows[] = {
    {REDUCTION("ReduceSum", SUM)},
    {REDUCTION("ReduceMean", MEAN)},
    {REDUCTION("ReduceMax", LARGEST)},
    {REDUCTION("ReduceMin", SMALLEST)},
    {REDUCTION("ReduceProd", PRODUCT)},
    {REDUCTION("ReduceSumSquare", SQUARES)},
    {REDUCTION("ReduceL1", L1)},
    {REDUCTION("ReduceL2", L2), .note = "Floats only."},
    {REDUCTION("ReduceLogSum", LOG_SUM)},
    {REDUCTION("ReduceLogSumExp", LOG_SUM_EXP)},
    {ARG("ArgMax", LARGEST)},
    {ARG("ArgMin", SMALLEST)},
    {OP("TopK", 1, 1, 2, top_k), .max_outputs = 2, .attributes = "axis k largest sorted",
     .publics = INPUT(1), .rows = ROWS_KEPT, .note = "Always sorted."},
    {ELEMENTWISE("CumSum", 11, 2, cumulative_sum), .attributes = "exclusive reverse",
     .publics = INPUT(1)},
};

const op_family reduction_family = {"Reductions and ranking", rows, COUNT_OF(rows)};
