/* Elementwise sums and products, and sums along an axis. */
#include "arith/arithmetic.h"

#include <math.h>

#include "arith/calibration/ranges.h"
#include "arith/indexing/arrange.h"
#include "arith/known.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/util.h"
#include "plan/fixed.h"

static double plus(double x, double y) {
    return x + y;
}

static double minus(double x, double y) {
    return x - y;
}

static double times(double x, double y) {
    return x * y;
}

static double over(double x, double y) {
    return x / y;
}

static double negative(double x) {
    return -x;
}

bool is_number(value *x, double number) {
    value *distinct = x->known ? v_distinct(x) : NULL;
    return distinct && value_count(distinct) == 1 && x->data[x->offset] == number;
}

/* x + zeros, which only changes x's type and shape. */
static value *plus_zeros(value *x, value *zeros) {
    pairing both;
    if (!pair_up(&both, x, zeros))
        return NULL;
    return v_expand(v_cast(x, joint_dtype(x, zeros)), &both.shape);
}

value *v_add(value *x, value *y) {
    if (!x || !y)
        return NULL;
    if (both_known(x, y))
        return measured(known_zip(x, y, joint_dtype(x, y), plus), SIZE_SUM);
    if (is_number(x, 0) || is_number(y, 0))
        return x->known ? plus_zeros(y, x) : plus_zeros(x, y);
    aligned both = align_sum(x, y);
    return in_range_of(ring_combine(both.x, 1, both.y, 1, &both.result), both.of);
}

value *v_sub(value *x, value *y) {
    if (!x || !y)
        return NULL;
    if (both_known(x, y))
        return measured(known_zip(x, y, joint_dtype(x, y), minus), SIZE_SUM);
    if (y->known)
        return v_add(x, v_neg(y));
    aligned both = align_sum(x, y);
    bool no_larger = x->nonnegative && y->nonnegative && !x->known &&
                     !(is_calibrated(x) && (x->assumed || y->assumed));
    if (no_larger)
        both.result.bound = fmin(both.result.bound, fmax(x->bound, y->bound));
    both.result.nonnegative = false;
    value *difference = ring_combine(both.x, 1, both.y, -1, &both.result);
    return no_larger ? difference : in_range_of(difference, both.of);
}

value *v_neg(value *x) {
    if (!x || x->known)
        return x ? known_map(x, x->dtype, negative) : NULL;
    description as = description_of(x);
    as.nonnegative = false;
    return ring_times(x, ~(uint64_t)0, &as);
}

value *number_like(value *x, double number) {
    if (!x)
        return NULL;
    return v_scalar(x->builder, number == trunc(number) ? x->dtype : real_dtype(x), number);
}

value *v_offset(value *x, double number) {
    return v_add(x, number_like(x, number));
}

value *v_scale(value *x, double factor) {
    return v_mul(x, number_like(x, factor));
}

/* The word of a constant that has only one, for which no product is needed. */
static const uint64_t *single_word(value *x) {
    const plan_tensor *t = &x->builder->draft->tensors[x->tensor];
    return t->source == FROM_CONSTANT && t->count == 1 ? t->words : NULL;
}

/* A value that cannot be negative is often a variance or a norm, whose small values matter. */
static value *scaled_variance(value *x, value *y, double bound) {
    value *secret = x->known ? y : x, *number = x->known ? x : y;
    if (!number->known || value_count(number) != 1 || !secret->nonnegative)
        return NULL;
    double factor = number->data[number->offset];
    if (!(factor > 0 && factor < INTEGER_LIMIT))
        return NULL;
    return scaled_finely(secret, factor, fmin(bound, secret->bound * factor));
}

/* Scores that are divided by a temperature after masking would take their masks out of range. */
static value *ready_to_magnify(value *x, value *factor) {
    enum { HARMLESS = 4 };
    if (x->known || !x->attention_masks || !factor->known || value_count(factor) != 1)
        return x;
    double number = factor->data[factor->offset],
           mask = fixed_attention_mask(x->builder->frac_bits);
    return number > HARMLESS ? v_max(x, number_like(x, mask / number)) : x;
}

static value *product_up_to(value *x, value *y, double bound) {
    if (!x || !y)
        return NULL;
    castor_dtype dtype = joint_dtype(x, y);
    if (both_known(x, y))
        return measured(known_zip(x, y, dtype, times), SIZE_PRODUCT);
    pairing both;
    x = ready_to_magnify(x, y);
    y = x ? ready_to_magnify(y, x) : NULL;
    if (!y || !pair_up(&both, x, y))
        return NULL;
    value *variance = scaled_variance(x, y, bound);
    if (variance)
        return v_expand(variance, &both.shape);
    if (!align_product(&x, &y, 1, &bound))
        return NULL;
    description as = {dtype, x->frac + y->frac, bound, x == y || (x->nonnegative && y->nonnegative),
                      x->attention_masks | y->attention_masks};
    if (single_word(x) || single_word(y)) {
        value *number = single_word(x) ? x : y, *other = number == x ? y : x;
        value *scaled =
            with_size(ring_times(other, *single_word(number), &as), other->size * size_of(number));
        return v_expand(marked_rounded(scaled, x->rounded || y->rounded), &both.shape);
    }
    return marked_rounded(described(ring_multiply(x, y, bound), &as), y->rounded);
}

value *v_mul_within(value *x, value *y, double bound) {
    return v_within(product_up_to(x, y, bound), bound);
}

value *v_mul_assuming(value *x, value *y, double bound) {
    return assumed_at(product_up_to(x, y, bound), bound);
}

value *v_mul(value *x, value *y) {
    if (!x || !y)
        return NULL;
    range of = range_of_product(x, y, 1);
    return in_range_of(product_up_to(x, y, of.limit), of);
}

value *sum_within(value *x, int axis, double bound) {
    axis = v_axis(x, axis);
    if (axis < 0 || x->shape.dims[axis] == 1)
        return axis < 0 ? NULL : x;
    if (x->known)
        return known_sum(x, axis);
    bound = fmin(bound, x->bound * (double)x->shape.dims[axis]);
    int most = finest_frac(bound);
    return ring_sum(x->nonnegative ? v_at_scale(x, MIN(x->frac, most)) : fitted(x, most), axis,
                    bound);
}

value *v_sum(value *x, int axis) {
    if (!x)
        return NULL;
    /* An axis may be longer than it was in the samples. */
    double limit = is_calibrated(x) ? INFINITY : limit_of(x->builder, x->dtype);
    return assumed_at(sum_within(x, axis, limit), limit);
}

value *v_mean(value *x, int axis) {
    value *sum = sum_within(x, axis, INFINITY);
    if (!sum)
        return NULL;
    double count = (double)x->shape.dims[v_axis(x, axis)];
    if (x->known)
        return known_zip(sum, v_scalar(x->builder, real_dtype(x), count), real_dtype(x), over);
    double bound = is_calibrated(x) ? x->bound : fmin(x->bound, x->builder->limit);
    value *mean = product_up_to(sum, v_scalar(x->builder, real_dtype(x), 1 / count), bound);
    return x->assumed || x->bound > bound ? assumed_at(mean, bound) : mean;
}
