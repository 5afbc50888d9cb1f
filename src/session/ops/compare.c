/* Comparisons, and what chooses by them. Each choice is kept for the gradient. */
#include <math.h>

#include "session/operation.h"

static value *greater(value *x, value *y) {
    return v_less(y, x);
}

static value *greater_equal(value *x, value *y) {
    return v_less_equal(y, x);
}

static value *not_equal(value *x, value *y) {
    return v_not(v_equal(x, y));
}

#define COMPARISON(name, formula)                                                           \
    static value *name(terms *t) {                                                          \
        return formula(formula_round(t->in[0], t->frac), formula_round(t->in[1], t->frac)); \
    }                                                                                       \
    castor_share *castor_##name(const castor_share *x, const castor_share *y) {             \
        static const operation op = {#name, AS_NUMBERS, name, NULL};                        \
        return operation_apply(&op, OPERANDS(x, y), NULL);                                  \
    }

COMPARISON(lt, v_less)
COMPARISON(le, v_less_equal)
COMPARISON(gt, greater)
COMPARISON(ge, greater_equal)
COMPARISON(eq, v_equal)
COMPARISON(ne, not_equal)

static value *where(terms *t) {
    if (t->in[0]->dtype != CASTOR_BOOL)
        return builder_refuse(t->in[0]->builder, "the condition is %s, and must be bool",
                              castor_dtype_name(t->in[0]->dtype));
    return v_where(t->in[0], t->in[1], t->in[2]);
}

static value *where_back(const terms *t, size_t operand) {
    return v_mul(t->gradient, operand == 1 ? t->in[0] : v_not(t->in[0]));
}

castor_share *castor_where(const castor_share *condition, const castor_share *x,
                           const castor_share *y) {
    static const operation op = {"where", AS_GIVEN, where, where_back};
    return operation_apply(&op, OPERANDS(condition, x, y), NULL);
}

static value *maximum(terms *t) {
    t->extra = v_less(t->in[0], t->in[1]);
    return v_where(t->extra, t->in[1], t->in[0]);
}

static value *minimum(terms *t) {
    t->extra = v_less(t->in[1], t->in[0]);
    return v_where(t->extra, t->in[1], t->in[0]);
}

static value *chosen_back(const terms *t, size_t operand) {
    return v_mul(t->gradient, operand == 1 ? t->extra : v_not(t->extra));
}

castor_share *castor_maximum(const castor_share *x, const castor_share *y) {
    static const operation op = {"maximum", AS_GIVEN, maximum, chosen_back};
    return operation_apply(&op, OPERANDS(x, y), NULL);
}

castor_share *castor_minimum(const castor_share *x, const castor_share *y) {
    static const operation op = {"minimum", AS_GIVEN, minimum, chosen_back};
    return operation_apply(&op, OPERANDS(x, y), NULL);
}

/* For those whose extra is their slope. */
static value *slope_back(const terms *t, size_t operand) {
    (void)operand;
    return v_mul(t->gradient, t->extra);
}

static value *number_for(value *x, double number) {
    return v_scalar(x->builder, number == rint(number) ? x->dtype : CASTOR_FLOAT64, number);
}

static value *clamp(terms *t) {
    value *x = t->in[0], *out = x;
    double lowest = t->with->numbers[0], highest = t->with->numbers[1];
    if (!(lowest <= highest) || lowest == INFINITY || highest == -INFINITY)
        return builder_refuse(x->builder, "nothing lies between %g and %g", lowest, highest);
    t->extra = v_filled(x->builder, CASTOR_INT64, &x->shape, 1);
    for (int side = 0; side < 2; side++) {
        if (isinf(t->with->numbers[side]))
            continue;
        value *bound = formula_round(number_for(x, t->with->numbers[side]), t->frac);
        value *beyond = side == 0 ? v_less(x, bound) : v_less(bound, x);
        out = v_add(out, v_mul(beyond, v_sub(bound, x)));
        t->extra = v_sub(t->extra, beyond);
    }
    return out;
}

static const operation clamp_op = {"clamp", AS_NUMBERS, clamp, slope_back};

castor_share *castor_clamp(const castor_share *x, double lowest, double highest) {
    return operation_apply(&clamp_op, OPERANDS(x), &(arguments){.numbers = {lowest, highest}});
}

castor_status castor_clamp_(castor_share *self, double lowest, double highest) {
    return operation_apply_(&clamp_op, OPERANDS(self), &(arguments){.numbers = {lowest, highest}});
}

static value *relu(terms *t) {
    value *x = t->in[0], *zero = number_for(x, 0);
    if (!t->recorded)
        return v_max(x, zero);
    t->extra = v_less(zero, x);
    return v_mul(t->extra, x);
}

static value *absolute(terms *t) {
    value *x = t->in[0], *zero = number_for(x, 0);
    if (!t->recorded)
        return v_abs(x);
    t->extra = v_sub(formula_promote(v_less(zero, x), AS_NUMBERS), v_less(x, zero));
    return v_mul(t->extra, x);
}

UNARY_OPERATION(relu, AS_NUMBERS, relu, slope_back)
UNARY_OPERATION(abs, AS_NUMBERS, absolute, slope_back)
