/* Smooth functions, of one element or of a row. */
#include <math.h>

#include "session/operation.h"

static value *square(value *x) {
    return v_mul(x, x);
}

static value *one_minus(value *x) {
    return v_offset(v_neg(x), 1);
}

static value *reciprocal(value *x) {
    return v_div(v_scalar(x->builder, CASTOR_FLOAT64, 1), x);
}

/* Past this a bell curve is zero, and clipping keeps its square in range. */
static value *near_zero(value *x) {
    return v_clip(x, -8, 8);
}

static value *gelu_slope(value *x) {
    x = near_zero(x);
    value *below = v_scale(v_offset(v_erf(v_scale(x, M_SQRT1_2)), 1), 0.5);
    value *density = v_scale(v_exp(v_scale(square(x), -0.5)), M_2_SQRTPI * M_SQRT1_2 / 2);
    return v_add(below, v_mul(x, density));
}

/* `slope` is the derivative, in terms of the operand X and the result Y. A slope that needs only Y
 * lets the in-place form have a gradient. */
#define X (t->in[0])
#define Y (t->out)
#define FUNCTION(name, formula, slope)                          \
    static value *name##_forward(terms *t) {                    \
        return formula(X);                                      \
    }                                                           \
    static value *name##_back(const terms *t, size_t operand) { \
        (void)operand;                                          \
        return v_mul(t->gradient, slope);                       \
    }                                                           \
    UNARY_OPERATION(name, AS_FLOATS, name##_forward, name##_back)

FUNCTION(sigmoid, v_sigmoid, v_mul(Y, one_minus(Y)))
FUNCTION(tanh, v_tanh, one_minus(square(Y)))
FUNCTION(erf, v_erf, v_scale(v_exp(v_neg(square(near_zero(X)))), M_2_SQRTPI))
FUNCTION(gelu, v_gelu, gelu_slope(X))
FUNCTION(softplus, v_softplus, one_minus(v_exp(v_neg(Y))))
FUNCTION(sin, v_sin, v_cos(X))
FUNCTION(cos, v_cos, v_neg(v_sin(X)))
FUNCTION(exp, v_exp, Y)
FUNCTION(log, v_log, reciprocal(X))
FUNCTION(sqrt, v_sqrt, v_scale(reciprocal(Y), 0.5))
FUNCTION(rsqrt, v_rsqrt, v_scale(v_mul(square(Y), Y), -0.5))
FUNCTION(reciprocal, reciprocal, v_neg(square(Y)))

static value *softmax(terms *t) {
    return v_softmax(X, v_axis(X, t->with->axis));
}

static value *softmax_back(const terms *t, size_t operand) {
    (void)operand;
    value *expected = formula_fine(v_sum(v_mul(t->gradient, Y), (int)t->with->axis));
    return v_mul(v_sub(t->gradient, expected), Y);
}

castor_share *castor_softmax(const castor_share *x, int axis) {
    static const operation op = {"softmax", AS_FLOATS, softmax, softmax_back};
    return operation_apply(&op, OPERANDS(x), &(arguments){.axis = axis});
}

static value *log_softmax(terms *t) {
    return v_log_softmax(X, v_axis(X, t->with->axis));
}

static value *log_softmax_back(const terms *t, size_t operand) {
    (void)operand;
    return v_sub(t->gradient, v_mul(v_sum(t->gradient, (int)t->with->axis), v_exp(Y)));
}

castor_share *castor_log_softmax(const castor_share *x, int axis) {
    static const operation op = {"log_softmax", AS_FLOATS, log_softmax, log_softmax_back};
    return operation_apply(&op, OPERANDS(x), &(arguments){.axis = axis});
}

static value *layer_norm(terms *t) {
    double epsilon = t->with->numbers[0];
    if (!(epsilon >= 0 && epsilon <= 1))
        return builder_refuse(X->builder, "epsilon is %g, and must be from 0 to 1", epsilon);
    return v_axis(X, -1) < 0 ? NULL : v_normalize(X, true, epsilon, &t->extra);
}

static value *layer_norm_back(const terms *t, size_t operand) {
    (void)operand;
    value *g = t->gradient, *along = formula_fine(v_mean(v_mul(g, Y), -1));
    return v_mul(formula_fine(v_sub(v_sub(g, v_mean(g, -1)), v_mul(along, Y))), t->extra);
}

castor_share *castor_layer_norm(const castor_share *x, double epsilon) {
    static const operation op = {"layer_norm", AS_FLOATS, layer_norm, layer_norm_back};
    return operation_apply(&op, OPERANDS(x), &(arguments){.numbers = {epsilon}});
}

/* The target as a weight for each class. */
static value *class_weights(value *logits, value *target) {
    castor_shape rows = logits->shape;
    rows.rank--;
    if (shape_equal(&target->shape, &logits->shape))
        return target;
    if (target->dtype == CASTOR_INT64 && shape_equal(&target->shape, &rows))
        return v_one_hot(target, logits->shape.dims[rows.rank]);
    return builder_refuse(target->builder,
                          "the target is %s %s, and must have the shape %s or be integers %s",
                          castor_dtype_name(target->dtype), shape_format(&target->shape).text,
                          shape_format(&logits->shape).text, shape_format(&rows).text);
}

static int64_t row_count(value *logits) {
    return shape_span(&logits->shape, 0, logits->shape.rank - 1);
}

/* The extra is the slope of a row's loss, worked out here because it shares the loss's rounds. */
static value *cross_entropy(terms *t) {
    value *logits = formula_promote(X, AS_FLOATS);
    if (v_axis(logits, -1) < 0)
        return NULL;
    value *weights = class_weights(logits, t->in[1]), *chances = v_softmax(logits, -1);
    if (weights == t->in[1])
        chances = v_mul(chances, v_sum(formula_promote(weights, AS_NUMBERS), -1));
    t->extra = v_sub(chances, weights);
    value *losses = v_neg(v_sum(v_mul(weights, v_log_softmax(logits, -1)), -1));
    return v_reshape(v_mean(v_reshape(losses, SHAPE(row_count(logits))), 0), SCALAR_SHAPE);
}

static value *cross_entropy_back(const terms *t, size_t operand) {
    value *slope =
        operand == 0 ? t->extra : v_neg(v_log_softmax(formula_promote(X, AS_FLOATS), -1));
    return v_mul(formula_fine(v_scale(t->gradient, 1.0 / (double)row_count(X))), slope);
}

castor_share *castor_cross_entropy(const castor_share *logits, const castor_share *target) {
    static const operation op = {"cross_entropy", AS_GIVEN, cross_entropy, cross_entropy_back};
    return operation_apply(&op, OPERANDS(logits, target), NULL);
}
