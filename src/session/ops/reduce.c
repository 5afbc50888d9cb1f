/* Reductions. Each sees its operand as [outer][length][inner] and works along the middle. */
#include "arith/indexing/order.h"
#include "session/operation.h"

/* `result`, unless NULL, gets the operand's shape less the axis. */
static value *lined_up(castor_shape *result, const terms *t) {
    value *x = t->in[0];
    int first = 0, end = x->shape.rank;
    if (t->with->axis != CASTOR_ALL_AXES) {
        first = v_axis(x, t->with->axis);
        end = first + 1;
    }
    if (first < 0)
        return NULL;
    if (result) {
        *result = (castor_shape){0};
        for (int axis = 0; axis < x->shape.rank; axis++)
            if (axis < first || axis >= end)
                result->dims[result->rank++] = x->shape.dims[axis];
    }
    return v_reshape(x, SHAPE(shape_span(&x->shape, 0, first), shape_span(&x->shape, first, end),
                              shape_span(&x->shape, end, x->shape.rank)));
}

/* Each element's share of the gradient, given the slope of its line's result. */
static value *spread_back(const terms *t, value *slope) {
    value *x = lined_up(NULL, t);
    if (!x)
        return NULL;
    value *g = v_reshape(t->gradient, SHAPE(x->shape.dims[0], 1, x->shape.dims[2]));
    return v_reshape(v_expand(v_mul(g, slope), &x->shape), &t->in[0]->shape);
}

/* `formula` gets the lined-up operand and keeps its axis, and `slope` gets the same. */
#define REDUCTION(name, operands, formula, slope)               \
    static value *name##_forward(terms *t) {                    \
        castor_shape result;                                    \
        value *x = lined_up(&result, t);                        \
        return x ? v_reshape(formula(t, x), &result) : NULL;    \
    }                                                           \
    static value *name##_back(const terms *t, size_t operand) { \
        (void)operand;                                          \
        value *x = lined_up(NULL, t);                           \
        return x ? spread_back(t, slope(t, x)) : NULL;          \
    }                                                           \
    static const operation name##_op = {#name, operands, name##_forward, name##_back};

static value *total(terms *t, value *x) {
    (void)t;
    return v_sum(x, 1);
}

static value *total_slope(const terms *t, value *x) {
    (void)t;
    return v_scalar(x->builder, CASTOR_INT64, 1);
}

static value *average(terms *t, value *x) {
    (void)t;
    return x->shape.dims[1] ? v_mean(x, 1) : builder_refuse(x->builder, "the axis is empty");
}

static value *average_slope(const terms *t, value *x) {
    (void)t;
    return v_scalar(x->builder, CASTOR_FLOAT64, 1.0 / (double)x->shape.dims[1]);
}

static value *variance(terms *t, value *x) {
    int64_t length = x->shape.dims[1], freedom = length - t->with->count;
    if (t->with->count < 0 || freedom <= 0)
        return builder_refuse(x->builder, "a correction of %lld does not suit %lld values",
                              (long long)t->with->count, (long long)length);
    value *deviation = v_sub(x, v_mean(x, 1));
    return v_scale(v_mean(v_mul(deviation, deviation), 1), (double)length / (double)freedom);
}

static value *variance_slope(const terms *t, value *x) {
    double freedom = (double)(x->shape.dims[1] - t->with->count);
    return formula_fine(v_scale(v_sub(x, v_mean(x, 1)), 2 / freedom));
}

static value *largest(terms *t, value *x) {
    value *best;
    t->extra = formula_first_largest(&best, x, 1);
    return best;
}

static value *smallest(terms *t, value *x) {
    return v_neg(largest(t, v_neg(x)));
}

static value *winner_slope(const terms *t, value *x) {
    (void)x;
    return t->extra;
}

REDUCTION(sum, AS_NUMBERS, total, total_slope)
REDUCTION(mean, AS_FLOATS, average, average_slope)
REDUCTION(var, AS_FLOATS, variance, variance_slope)
REDUCTION(max, AS_NUMBERS, largest, winner_slope)
REDUCTION(min, AS_NUMBERS, smallest, winner_slope)

static value *argmax(terms *t) {
    castor_shape result;
    value *x = lined_up(&result, t);
    return x ? v_reshape(v_arg_max(x, 1, false), &result) : NULL;
}

static value *argmin(terms *t) {
    castor_shape result;
    value *x = v_neg(lined_up(&result, t));
    return x ? v_reshape(v_arg_max(x, 1, false), &result) : NULL;
}

castor_share *castor_sum(const castor_share *x, int axis) {
    return operation_apply(&sum_op, OPERANDS(x), &(arguments){.axis = axis});
}

castor_share *castor_mean(const castor_share *x, int axis) {
    return operation_apply(&mean_op, OPERANDS(x), &(arguments){.axis = axis});
}

castor_share *castor_var(const castor_share *x, int axis, int correction) {
    return operation_apply(&var_op, OPERANDS(x), &(arguments){.axis = axis, .count = correction});
}

castor_share *castor_max(const castor_share *x, int axis) {
    return operation_apply(&max_op, OPERANDS(x), &(arguments){.axis = axis});
}

castor_share *castor_min(const castor_share *x, int axis) {
    return operation_apply(&min_op, OPERANDS(x), &(arguments){.axis = axis});
}

castor_share *castor_argmax(const castor_share *x, int axis) {
    static const operation op = {"argmax", AS_NUMBERS, argmax, NULL};
    return operation_apply(&op, OPERANDS(x), &(arguments){.axis = axis});
}

castor_share *castor_argmin(const castor_share *x, int axis) {
    static const operation op = {"argmin", AS_NUMBERS, argmin, NULL};
    return operation_apply(&op, OPERANDS(x), &(arguments){.axis = axis});
}
