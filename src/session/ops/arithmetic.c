/* Copies, sums and products. */
#include <math.h>

#include "castor/grad.h"
#include "plan/fixed.h"
#include "session/operation.h"

static value *unchanged(const terms *t, size_t operand) {
    (void)operand;
    return t->gradient;
}

/* ---- Copies ---- */

static value *copy(terms *t) {
    return t->in[0];
}

castor_share *castor_clone(const castor_share *x) {
    static const operation op = {"clone", AS_GIVEN, copy, unchanged};
    return operation_apply(&op, OPERANDS(x), NULL);
}

castor_share *castor_detach(const castor_share *x) {
    static const operation op = {"detach", AS_GIVEN, copy, NULL};
    return operation_apply(&op, OPERANDS(x), NULL);
}

/* The old value of a share that is overwritten has no say in the result. */
static value *overwrite_back(const terms *t, size_t operand) {
    if (operand == 1)
        return t->gradient;
    return v_filled(t->gradient->builder, CASTOR_FLOAT64, &t->in[0]->shape, 0);
}

static value *set(terms *t) {
    return v_expand(t->in[1], &t->in[0]->shape);
}

castor_status castor_set_(castor_share *self, const castor_share *x) {
    static const operation op = {"set", AS_GIVEN, set, overwrite_back};
    return operation_apply_(&op, OPERANDS(self, x), NULL);
}

/* The call's number, as an integer if it is whole and x is no float. */
static value *call_number(value *x, const terms *t) {
    double number = t->with->numbers[0];
    if (!isfinite(number))
        return builder_refuse(x->builder, "the number is %g", number);
    bool whole = !dtype_is_float(x->dtype) && number == rint(number);
    return v_scalar(x->builder, whole ? CASTOR_INT64 : CASTOR_FLOAT64, number);
}

static value *fill(terms *t) {
    value *self = t->in[0], *number = call_number(self, t);
    return v_expand(self->dtype == CASTOR_BOOL ? v_cast(number, CASTOR_BOOL) : number,
                    &self->shape);
}

castor_status castor_fill_(castor_share *self, double number) {
    static const operation op = {"fill", AS_GIVEN, fill, overwrite_back};
    return operation_apply_(&op, OPERANDS(self), &(arguments){.numbers = {number}});
}

static value *cast(terms *t) {
    castor_dtype dtype = (castor_dtype)t->with->count;
    if (!castor_dtype_name(dtype) || dtype == CASTOR_TEXT)
        return builder_refuse(t->in[0]->builder, "shares hold floats, integers or booleans");
    return v_cast(t->in[0], formula_kind(dtype));
}

castor_share *castor_cast(const castor_share *x, castor_dtype dtype) {
    static const operation op = {"cast", AS_GIVEN, cast, unchanged};
    return operation_apply(&op, OPERANDS(x), &(arguments){.count = dtype});
}

static value *rescale(terms *t) {
    if (t->with->frac < MIN_FRAC_BITS || t->with->frac > FINE_FRAC_BITS)
        return builder_refuse(t->in[0]->builder, "a share has %d to %d fractional bits",
                              MIN_FRAC_BITS, FINE_FRAC_BITS);
    return t->in[0];
}

castor_share *castor_rescale(const castor_share *x, int frac_bits) {
    static const operation op = {"rescale", AS_FLOATS, rescale, unchanged};
    return operation_apply(&op, OPERANDS(x), &(arguments){.frac = frac_bits});
}

static value *concat(terms *t) {
    return v_concat(t->in, t->count, v_axis(t->in[0], t->with->axis));
}

static value *concat_back(const terms *t, size_t operand) {
    int axis = v_axis(t->in[0], t->with->axis);
    int64_t start = 0;
    for (size_t i = 0; i < operand; i++)
        start += t->in[i]->shape.dims[axis];
    return v_slice(t->gradient, axis, start, t->in[operand]->shape.dims[axis], 1);
}

castor_share *castor_concat(castor_share *const *parts, size_t count, int axis) {
    static const operation op = {"concat", AS_GIVEN, concat, concat_back};
    return operation_apply(&op, (const castor_share *const *)parts, count,
                           &(arguments){.axis = axis});
}

/* ---- Element by element ---- */

#define BINARY(name, formula, gradient)                                               \
    static value *name##_forward(terms *t) {                                          \
        return formula(t, t->in[0], t->in[1]);                                        \
    }                                                                                 \
    static const operation name##_op = {#name, AS_NUMBERS, name##_forward, gradient}; \
    castor_share *castor_##name(const castor_share *x, const castor_share *y) {       \
        return operation_apply(&name##_op, OPERANDS(x, y), NULL);                     \
    }                                                                                 \
    castor_status castor_##name##_(castor_share *self, const castor_share *y) {       \
        return operation_apply_(&name##_op, OPERANDS(self, y), NULL);                 \
    }

static value *plus(const terms *t, value *x, value *y) {
    return v_add(formula_round(x, t->frac), formula_round(y, t->frac));
}

static value *minus(const terms *t, value *x, value *y) {
    return v_sub(formula_round(x, t->frac), formula_round(y, t->frac));
}

static value *times(const terms *t, value *x, value *y) {
    (void)t;
    return v_mul(x, y);
}

static value *over(const terms *t, value *x, value *y) {
    (void)t;
    return v_div(x, y);
}

static value *sub_back(const terms *t, size_t operand) {
    return operand == 0 ? t->gradient : v_neg(t->gradient);
}

static value *mul_back(const terms *t, size_t operand) {
    return v_mul(t->gradient, t->in[1 - operand]);
}

static value *div_back(const terms *t, size_t operand) {
    value *part = formula_fine(v_div(t->gradient, t->in[1]));
    return operand == 0 ? part : v_neg(v_mul(part, t->out));
}

BINARY(add, plus, unchanged)
BINARY(sub, minus, sub_back)
BINARY(mul, times, mul_back)
BINARY(div, over, div_back)

static value *add_scalar(terms *t) {
    return plus(t, t->in[0], call_number(t->in[0], t));
}

static const operation add_scalar_op = {"add_scalar", AS_NUMBERS, add_scalar, unchanged};

castor_share *castor_add_scalar(const castor_share *x, double number) {
    return operation_apply(&add_scalar_op, OPERANDS(x), &(arguments){.numbers = {number}});
}

castor_status castor_add_scalar_(castor_share *self, double number) {
    return operation_apply_(&add_scalar_op, OPERANDS(self), &(arguments){.numbers = {number}});
}

static value *mul_scalar(terms *t) {
    value *x = t->in[0], *number = call_number(x, t);
    if (!number || !dtype_is_float(number->dtype))
        return v_mul(x, number);
    return v_scale(formula_promote(x, AS_FLOATS), t->with->numbers[0]);
}

static value *mul_scalar_back(const terms *t, size_t operand) {
    (void)operand;
    return v_scale(t->gradient, t->with->numbers[0]);
}

static const operation mul_scalar_op = {"mul_scalar", AS_NUMBERS, mul_scalar, mul_scalar_back};

castor_share *castor_mul_scalar(const castor_share *x, double number) {
    return operation_apply(&mul_scalar_op, OPERANDS(x), &(arguments){.numbers = {number}});
}

castor_status castor_mul_scalar_(castor_share *self, double number) {
    return operation_apply_(&mul_scalar_op, OPERANDS(self), &(arguments){.numbers = {number}});
}

castor_share *castor_neg(const castor_share *x) {
    return castor_mul_scalar(x, -1);
}

castor_status castor_neg_(castor_share *self) {
    return castor_mul_scalar_(self, -1);
}

/* ---- Matrix products ---- */

static value *matmul(terms *t) {
    return v_matmul(t->in[0], t->in[1]);
}

static value *flipped(value *x) {
    return v_move_axis(x, -1, -2);
}

static value *matmul_back(const terms *t, size_t operand) {
    value *x = t->in[0], *y = t->in[1];
    if (y->shape.rank == 1)
        y = v_reshape(y, SHAPE(y->shape.dims[0], 1));
    /* With one matrix on the right, a batch on the left is only more rows. */
    if (y && (x->shape.rank == 1 || y->shape.rank == 2)) {
        int last = x->shape.rank - 1;
        x = v_reshape(x, SHAPE(shape_span(&x->shape, 0, last), x->shape.dims[last]));
    }
    if (!x || !y)
        return NULL;

    castor_shape left = x->shape, right = y->shape, product;
    left.dims[left.rank - 1] = right.dims[right.rank - 2] = 1;
    shape_broadcast(&product, &left, &right);
    value *g = v_reshape(t->gradient, &product);
    value *whole = operand == 0 ? formula_sum_to(v_matmul(g, flipped(y)), &x->shape)
                                : formula_sum_to(v_matmul(flipped(x), g), &y->shape);
    return v_reshape(whole, &t->in[operand]->shape);
}

castor_share *castor_matmul(const castor_share *x, const castor_share *y) {
    static const operation op = {"matmul", AS_NUMBERS, matmul, matmul_back};
    return operation_apply(&op, OPERANDS(x, y), NULL);
}
