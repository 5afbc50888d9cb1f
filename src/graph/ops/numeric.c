#include "graph/ops/numeric.h"

#include "graph/ops/family.h"

/* Beyond this, a whole power of anything but about 1 is out of range. */
enum { LARGEST_WHOLE_EXPONENT = 1024 };

value *numeric_is_negative(value *x) {
    return x ? v_cast(v_less(x, op_number(x, 0)), x->dtype) : NULL;
}

value *numeric_is_positive(value *x) {
    return x ? v_cast(v_less(op_number(x, 0), x), x->dtype) : NULL;
}

value *numeric_as_stored(value *x) {
    return x && x->known && x->dtype == CASTOR_FLOAT32
               ? v_cast(v_cast(x, CASTOR_FLOAT64), CASTOR_FLOAT32)
               : x;
}

value *numeric_round(value *x) {
    if (!x || !dtype_is_float(x->dtype))
        return x;
    value *half = v_floor(v_scale(x, 0.5)), *even = v_add(half, half);
    value *rest = v_within(v_sub(x, even), 3);
    value *one = v_less(op_number(x, 0.5), rest), *two = v_less_equal(op_number(x, 1.5), rest);
    return v_add(even, v_add(v_cast(one, x->dtype), v_cast(two, x->dtype)));
}

/* ---- Division ---- */

static value *nearest_quotient(value *x, value *y) {
    value *ratio = v_div(v_cast(x, CASTOR_FLOAT64), v_cast(y, CASTOR_FLOAT64));
    return v_cast(v_floor(v_offset(ratio, 0.5)), CASTOR_INT64);
}

/* For y > 0. A division is right to a small part of its result, so a second one, of the remainder,
 * leaves a quotient that is at most one too large. */
static value *floor_by_positive(value *x, value *y) {
    value *quotient = nearest_quotient(x, y);
    quotient = v_add(quotient, nearest_quotient(v_sub(x, v_mul(quotient, y)), y));
    return v_sub(quotient, v_cast(v_less(x, v_mul(quotient, y)), CASTOR_INT64));
}

/* 1, or -1 where x is negative. */
static value *unit_sign(value *x) {
    value *one = x ? v_scalar(x->builder, CASTOR_INT64, 1) : NULL;
    return v_where(v_less(x, op_number(x, 0)), v_neg(one), one);
}

static bool can_divide_by(value *y) {
    const double *data = y && y->known ? v_data(y) : NULL;
    for (int64_t i = 0, count = data ? castor_shape_count(&y->shape) : 0; i < count; i++)
        if (data[i] == 0)
            return builder_refuse(y->builder, "division by zero");
    return y;
}

value *numeric_floor_divide(value *x, value *y) {
    if (!x || !can_divide_by(y))
        return NULL;
    value *sign = unit_sign(y);
    return v_cast(floor_by_positive(v_mul(x, sign), v_mul(y, sign)), x->dtype);
}

value *numeric_truncate_divide(value *x, value *y) {
    if (!x || !can_divide_by(y))
        return NULL;
    value *x_sign = unit_sign(x), *y_sign = unit_sign(y);
    value *magnitude = floor_by_positive(v_mul(x, x_sign), v_mul(y, y_sign));
    return v_cast(v_mul(magnitude, v_mul(x_sign, y_sign)), x->dtype);
}

/* ---- Powers ---- */

static value *known_power(value *x, value *exponent) {
    castor_shape shape;
    if (!shape_broadcast(&shape, &x->shape, &exponent->shape))
        return builder_refuse(x->builder, "the exponent does not broadcast with the base");
    const double *bases = v_data(v_expand(x, &shape));
    const double *exponents = v_data(v_expand(exponent, &shape));
    if (!bases || !exponents)
        return NULL;
    int64_t count = castor_shape_count(&shape);
    double *powers = builder_alloc(x->builder, (size_t)count, sizeof *powers);
    if (!powers)
        return NULL;
    for (int64_t i = 0; i < count; i++)
        powers[i] = pow(bases[i], exponents[i]);
    return v_known(x->builder, dtype_is_float(x->dtype) ? x->dtype : CASTOR_FLOAT64, &shape,
                   powers);
}

static bool any(value *condition) {
    const double *data = v_data(condition);
    for (int64_t i = 0, count = data ? castor_shape_count(&condition->shape) : 0; i < count; i++)
        if (data[i] != 0)
            return true;
    return false;
}

/* x where the known condition holds, and 1 elsewhere. */
static value *only_where(value *condition, value *x) {
    return any(v_not(condition)) ? v_where(condition, x, op_number(x, 1)) : x;
}

static value *times(value *product, value *factor) {
    return product ? v_mul(product, factor) : factor;
}

/* By squaring, for known whole exponents of 0 or more. NULL if they are all 0. Squares that an
 * element does not need are not formed, since they could overflow. */
static value *whole_power(value *x, value *exponent) {
    value *product = NULL;
    while (any(exponent)) {
        value *half = v_floor(v_scale(exponent, 0.5)), *odd = v_sub(exponent, v_add(half, half));
        if (any(odd))
            product = times(product, only_where(v_cast(odd, CASTOR_BOOL), x));
        exponent = half;
        if (any(exponent)) {
            x = only_where(v_cast(exponent, CASTOR_BOOL), x);
            x = v_mul(x, x);
        }
    }
    return product;
}

/* A base of 0 goes through the logarithm as 1. It gives 0, or 1 if the exponent is 0 too. */
static value *real_power(value *x, value *exponent) {
    value *zero = v_equal(x, op_number(x, 0));
    value *power = v_exp(v_mul(v_log(v_where(zero, op_number(x, 1), x)), exponent));
    return v_where(v_mul(zero, v_cast(exponent, CASTOR_BOOL)), op_number(power, 0), power);
}

/* A negative base has a power only if the exponent is whole, and then its sign is the parity. */
static value *secret_power(value *x, value *exponent) {
    exponent = v_cast(exponent, x->dtype);
    value *half = v_floor(v_offset(v_scale(exponent, 0.5), 0.25));
    value *odd = v_less(op_number(x, 0.5), v_sub(exponent, v_add(half, half)));
    value *size = real_power(v_abs(x), exponent);
    return v_where(v_mul(odd, v_less(x, op_number(x, 0))), v_neg(size), size);
}

/* For known exponents between -1 and 1. */
static value *fractional_power(value *x, value *exponent) {
    if (!any(v_not(v_equal(exponent, op_number(exponent, 0.5)))))
        return v_sqrt(x);
    return real_power(only_where(v_cast(exponent, CASTOR_BOOL), x), exponent);
}

static value *public_power(value *x, value *exponent) {
    castor_shape shape;
    exponent = v_cast(exponent, CASTOR_FLOAT64);
    value *size = v_abs(exponent), *negative = v_less(exponent, op_number(exponent, 0));
    if (!negative || !shape_broadcast(&shape, &x->shape, &exponent->shape))
        return builder_refuse(x->builder, "the exponent does not broadcast with the base");
    if (any(v_not(v_less_equal(size, op_number(size, LARGEST_WHOLE_EXPONENT)))))
        return builder_refuse(x->builder, "an exponent is beyond %d", LARGEST_WHOLE_EXPONENT);
    if (!any(v_not(v_equal(exponent, op_number(exponent, -0.5)))))
        return v_expand(v_rsqrt(x), &shape);

    value *whole = v_floor(size), *fraction = v_sub(size, whole), *base = x;
    if (any(negative) && any(whole)) {
        base = v_div(op_number(x, 1), only_where(negative, x));
        base = any(v_not(negative)) ? v_where(negative, base, x) : base;
    }
    value *product = whole_power(base, whole);
    if (any(fraction)) {
        value *rest = v_where(negative, v_neg(fraction), fraction);
        product = times(product, fractional_power(x, rest));
    }
    return v_expand(product ? product : op_number(x, 1), &shape);
}

value *numeric_power(value *x, value *exponent) {
    if (!x || !exponent)
        return NULL;
    if (!exponent->known || !x->known)
        return exponent->known ? public_power(x, exponent) : secret_power(x, exponent);
    if (exponent->stands_for_secret)
        secret_power(x, exponent);
    else if (x->stands_for_secret)
        public_power(x, exponent);
    return known_power(x, exponent);
}

value *numeric_power_of(value *x, double exponent) {
    return x ? numeric_power(x, v_scalar(x->builder, CASTOR_FLOAT64, exponent)) : NULL;
}

/* ---- Norms ---- */

value *numeric_fraction(value *x, value *total) {
    return v_div(x, v_where(v_equal(total, op_number(total, 0)), op_number(total, 1), total));
}

value *numeric_normalize(value *x, uint32_t axes, bool centre, double epsilon, value **inverse) {
    if (!x)
        return NULL;
    int rank = x->shape.rank, order[CASTOR_MAX_RANK], back[CASTOR_MAX_RANK];
    int kept = __builtin_popcount(~axes & ((1U << rank) - 1));
    for (int axis = 0, early = 0, late = kept; axis < rank; axis++) {
        back[axis] = axes >> axis & 1 ? late++ : early++;
        order[back[axis]] = axis;
    }
    value *moved = v_transpose(x, order);
    value *rows = v_normalize(v_merge_axes(moved, kept, rank), centre, epsilon, inverse);
    return rows ? v_transpose(v_reshape(rows, &moved->shape), back) : NULL;
}

/* With each row's largest magnitude at 1, its sums and squares neither overflow nor vanish. */
static value *over_peak(value *x, int axis) {
    return v_within(numeric_fraction(x, v_fold_along(v_abs(x), axis, v_max)), 2);
}

value *numeric_l1_direction(value *x, int axis) {
    value *scaled = over_peak(x, axis);
    return numeric_fraction(scaled, v_sum(v_abs(scaled), axis));
}

value *numeric_l2_direction(value *x, int axis) {
    value *rows = v_normalize(v_move_axis(over_peak(x, axis), axis, -1), false, 1e-30, NULL);
    if (!rows)
        return NULL;
    double length = (double)rows->shape.dims[rows->shape.rank - 1];
    return v_move_axis(v_scale(rows, 1 / sqrt(length)), -1, axis);
}
