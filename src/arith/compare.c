/* Comparisons, and the choices that follow from them. */
#include "arith/compare.h"

#include <limits.h>
#include <math.h>

#include "arith/arithmetic.h"
#include "arith/calibration/ranges.h"
#include "arith/indexing/arrange.h"
#include "arith/known.h"
#include "arith/opening.h"
#include "arith/ports/alarm.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/util.h"
#include "plan/fixed.h"

enum { EXACTLY = INT_MAX };

static const double zero[] = {0};

static double is_less(double x, double y) {
    return x < y;
}

static double is_less_equal(double x, double y) {
    return x <= y;
}

static double is_equal(double x, double y) {
    return x == y;
}

static double is_zero(double x) {
    return x == 0;
}

/* Unlike fmax and fmin, these keep a NaN. */
static double larger(double x, double y) {
    return x > y || isnan(x) ? x : y;
}

static double smaller(double x, double y) {
    return x < y || isnan(x) ? x : y;
}

static double raised_unless_attention_mask(double x, double floor) {
    return x <= PUBLIC_ATTENTION_MASK_THRESHOLD ? x : larger(x, floor);
}

/* A known value, moved in from where it would be out of range to just past any value of `secret`.
 * A mask constant stays, to be compared with others, if the secret holds masks too. */
static value *within_reach(value *x, value *secret, bool from_below, bool from_above) {
    if (!x->known)
        return x;
    double past =
        is_calibrated(secret) && secret->bound < 1 ? 2 * secret->bound : floor(secret->bound) + 1;
    value *end = v_scalar(x->builder, x->dtype, past);
    if (from_below)
        x = known_zip(x, v_neg(end), x->dtype,
                      secret->attention_masks ? raised_unless_attention_mask : larger);
    return x && from_above ? known_zip(x, end, x->dtype, smaller) : x;
}

/* A gap from a learnt threshold may be large, and says nothing of x's range. */
static value *tested_if_threshold(value *x, value *y) {
    const plan_tensor *t = &y->builder->draft->tensors[y->tensor];
    bool scalar = t->source == FROM_STEP && t->count == 1 && !y->assumed;
    return scalar || t->source == FROM_WEIGHT ? range_tested(x) : x;
}

/* x - y, which may take 63 bits, and so can only be compared or selected at its own scale. */
static value *gap(const aligned *both) {
    if (!both->x)
        return NULL;
    description as = both->result;
    as.bound = as.nonnegative ? as.bound : both->x->bound + both->y->bound;
    as.bound = fmax(as.bound, both->result.bound);
    as.nonnegative = false;
    return ring_combine(tested_if_threshold(both->x, both->y), 1,
                        tested_if_threshold(both->y, both->x), -1, &as);
}

/* levels[0] where x < y, and else levels[1]; or if `three_ways`, levels[2] where x > y. */
static value *order_of(value *x, value *y, piecewise levels, bool three_ways) {
    aligned both = align_either(within_reach(x, y, true, true), within_reach(y, x, true, true));
    const double limits[] = {0, ldexp(1, -both.result.frac)};
    opening o = open_value(gap(&both), limits[1]);
    masked_bits v = compare_with(&o, both.result.frac, limits, three_ways ? 2 : 1);
    return described(v_unflat(piecewise_of(&o, &v, &levels, NULL, NULL), o.view),
                     &(description){CASTOR_BOOL, 0, 1, true, 0});
}

value *v_less(value *x, value *y) {
    if (!x || !y || both_known(x, y))
        return known_zip(x, y, CASTOR_BOOL, is_less);
    return order_of(x, y, (piecewise){0, {1, 0}}, false);
}

value *v_less_equal(value *x, value *y) {
    if (!x || !y || both_known(x, y))
        return known_zip(x, y, CASTOR_BOOL, is_less_equal);
    return order_of(y, x, (piecewise){0, {0, 1}}, false);
}

value *v_equal(value *x, value *y) {
    if (!x || !y || both_known(x, y))
        return known_zip(x, y, CASTOR_BOOL, is_equal);
    return order_of(x, y, (piecewise){0, {0, 1, 0}}, true);
}

static value *as_words(value *half) {
    half = v_cast(half, CASTOR_INT64);
    return half && half->known ? ring_constant(admitted(half, INTEGER_LIMIT), 0)
                               : v_at_scale(half, 0);
}

static value *whole_of(wide_integer x, int shift) {
    double bound = fmin(ldexp(1.5, 31 + shift), fixed_largest(0));
    value *high = as_words(x.high), *low = as_words(x.low);
    return high && low ? ring_combine(high, (int64_t)1 << shift, low, 1,
                                      &(description){CASTOR_INT64, .bound = bound})
                       : NULL;
}

static value *compared(wide_integer x, wide_integer y, int shift, value_binary *compare) {
    if (!x.low || !y.low || (!x.high && !y.high))
        return compare(x.low, y.low);
    if (!x.high || !y.high)
        return builder_refuse(x.low->builder, "only one of two long integers has a high half");
    if (!x.low->known || !x.high->known || !y.low->known || !y.high->known)
        return compare(whole_of(x, shift), whole_of(y, shift));
    /* A double holds neither operand, but does hold both of these. */
    return compare(v_scale(v_sub(x.high, y.high), ldexp(1, shift)), v_sub(y.low, x.low));
}

value *v_wide_less(wide_integer x, wide_integer y, int shift) {
    return compared(x, y, shift, v_less);
}

value *v_wide_equal(wide_integer x, wide_integer y, int shift) {
    return compared(x, y, shift, v_equal);
}

value *v_as_bit(value *x) {
    return v_cast(x && !x->known ? bounded(x, 1, true) : x, CASTOR_BOOL);
}

value *v_not(value *x) {
    if (!x || x->known)
        return known_map(x, CASTOR_BOOL, is_zero);
    return bounded(v_sub(v_scalar(x->builder, CASTOR_BOOL, 1), v_cast(x, CASTOR_BOOL)), 1, true);
}

/* For a known condition that is the same everywhere, as an exporter's guard against NaN is. */
static value *chosen_throughout(value *condition, value *x, value *y) {
    pairing all;
    if (!pair_up(&all, x, y) || !pair_up(&all, v_expand(x, &all.shape), condition))
        return NULL;
    return v_expand(v_cast(is_number(condition, 1) ? x : y, joint_dtype(x, y)), &all.shape);
}

value *v_where(value *condition, value *x, value *y) {
    condition = v_cast(condition, CASTOR_BOOL);
    if (!condition || !x || !y)
        return NULL;
    castor_dtype dtype = joint_dtype(x, y);
    if (both_known(condition, x) && both_known(condition, y) && both_known(x, y))
        return known_where(condition, x, y, dtype);
    if (!value_count(condition) || !value_count(x) || !value_count(y))
        return v_cast(v_add(v_add(condition, x), y), dtype);
    if (is_number(condition, 0) || is_number(condition, 1))
        return chosen_throughout(condition, x, y);
    aligned both = align_either(x, y);
    condition =
        condition->known ? ring_constant(admitted(condition, 1), 0) : v_at_scale(condition, 0);
    /* The difference of two constants is a constant, so choosing between them takes no round. */
    value *change =
        x->known && y->known && both.x
            ? ring_constant(v_sub(admitted(x, INFINITY), admitted(y, INFINITY)), both.result.frac)
            : ring_combine(both.x, 1, both.y, -1, &both.result);
    value *chosen = ring_combine(ring_multiply(condition, change, 0), 1, both.y, 1, &both.result);
    return with_size(chosen, both.of.size);
}

/* y + (x - y) where that is positive; or if not `largest`, where it is negative. */
static value *extreme(value *x, value *y, int frac, bool largest) {
    uint8_t attention_masks = x->known ? y->attention_masks : y->known ? x->attention_masks : 0;
    aligned both =
        align_either(within_reach(x, y, largest, !largest), within_reach(y, x, largest, !largest));
    opening o = open_value(gap(&both), 0);
    if (!o.view)
        return NULL;
    int exponent = exponent_of(o.view->bound);
    masked_bits v = compare_with(&o, MIN(MAX(frac, -exponent), both.result.frac), zero, 1);
    value *change =
        select_between(&o, both.result.frac, 0, &v, largest ? 0 : NO_LIMIT, largest ? NO_LIMIT : 0);
    if (largest) {
        both.result.attention_masks = attention_masks;
        both.result.nonnegative = frac >= both.result.frac
                                      ? both.x->nonnegative || both.y->nonnegative
                                      : both.result.nonnegative;
    }
    return ring_combine(v_unflat(change, o.view), 1, both.y, 1, &both.result);
}

value *larger_within(value *x, value *y, int frac) {
    if (!x || !y || both_known(x, y))
        return x && y ? known_zip(x, y, joint_dtype(x, y), larger) : NULL;
    return extreme(x, y, frac, true);
}

value *v_max(value *x, value *y) {
    return larger_within(x, y, EXACTLY);
}

value *v_min(value *x, value *y) {
    if (!x || !y || both_known(x, y))
        return x && y ? known_zip(x, y, joint_dtype(x, y), smaller) : NULL;
    return extreme(x, y, EXACTLY, false);
}

value *v_max_near(value *x, value *y) {
    int frac = x && y ? MIN(rounded_frac(x), rounded_frac(y)) : 0;
    return larger_within(coarser_if_free(x, frac), coarser_if_free(y, frac), frac);
}

/* Like larger_within for two of one scale and bound, from only the top bits of their gap. */
static value *roughly_larger(value *x, value *y, int frac) {
    enum { FINER_BITS = 5 };
    aligned both = align_either(x, y);
    opening o = open_coarsely(gap(&both), 0, frac + FINER_BITS);
    if (!o.view)
        return NULL;
    masked_bits v =
        compare_with(&o, MIN(MAX(frac, -exponent_of(o.view->bound)), o.view->frac), zero, 1);
    value *change = select_between(&o, o.view->frac, 0, &v, 0, NO_LIMIT);
    return ring_combine(v_unflat(change, o.view), 1, both.y, 1, &both.result);
}

static value *tournament(value *x, int axis, value *(*winner)(value *, value *, int), int frac) {
    axis = v_axis(x, axis);
    if (axis < 0)
        return NULL;
    if (x->shape.dims[axis] == 0) {
        castor_shape shape = x->shape;
        shape.dims[axis] = 1;
        return v_filled(x->builder, x->dtype, &shape, -INFINITY);
    }
    while (x && x->shape.dims[axis] > 1) {
        int64_t length = x->shape.dims[axis], half = (length + 1) / 2;
        x = winner(v_slice(x, axis, 0, half, 1), v_slice(x, axis, length - half, half, 1), frac);
    }
    return x;
}

value *largest_within(value *x, int axis, int frac) {
    return tournament(x, axis, larger_within, frac);
}

value *roughly_largest(value *x, int axis, int frac) {
    return tournament(x, axis, roughly_larger, frac);
}

value *v_max_along(value *x, int axis) {
    int frac = x ? rounded_frac(x) : 0;
    return largest_within(coarser_if_free(x, frac), axis, frac);
}

masked_bits signs_within(value *x, int frac) {
    opening o = open_value(x, 0);
    return compare_with(&o, MIN(MAX(frac, -exponent_of(x->bound)), x->frac), zero, 1);
}

value *magnitude_within(value *x, int frac, value **sign) {
    if (sign)
        *sign = number_like(x, 1);
    if (!x || x->nonnegative)
        return x;
    opening o = open_value(x, 0);
    masked_bits v = signs_within(x, frac);
    if (sign)
        *sign = v_unflat(piecewise_of(&o, &v, &(piecewise){0, {-1, 1}}, NULL, NULL), o.view);
    description as = description_of(x);
    as.nonnegative = true;
    value *positive = select_between(&o, x->frac, 0, &v, 0, NO_LIMIT);
    return v_unflat(ring_combine(positive, 2, marked_assumed(v_flat(o.view), false), -1, &as),
                    o.view);
}

value *v_abs(value *x) {
    return x && x->known ? known_map(x, x->dtype, fabs) : magnitude_within(x, EXACTLY, NULL);
}

/* The scale of a clipped x, at which its limits fit too. */
static int clipped_frac(value *x, double lowest, double highest) {
    if (!is_calibrated(x))
        return x->builder->frac_bits;
    double reach = fmax(isfinite(lowest) ? fabs(lowest) : 0, isfinite(highest) ? fabs(highest) : 0);
    if (isfinite(lowest) && isfinite(highest) && reach > 0)
        x = with_size(x, fmin(size_of(x), reach));
    return x ? MIN(rounded_frac(x), finest_frac(fmax(x->bound, 2 * reach))) : 0;
}

/* For limits that x can pass, at least one of them finite. */
static value *clip_secret(value *x, double lowest, double highest) {
    int frac = clipped_frac(x, lowest, highest), count = 0;
    double limits[2] = {0}, reach = 0, slack = ldexp(1, x->builder->frac_bits - frac);
    for (int side = 0; side < 2; side++)
        if (isfinite(side ? highest : lowest)) {
            limits[count] = ldexp(rint(ldexp(side ? highest : lowest, frac)), -frac);
            reach = fmax(reach, fabs(limits[count++]));
        }
    description as = {x->dtype, frac, count == 2 ? reach : fmax(reach, x->bound), lowest >= 0, 0};
    x = fitted(coarser_if_free(x, frac), finest_frac(fmax(x->bound, reach) + slack));
    x = x && x->frac < frac ? ring_at(x, frac) : x;
    opening o = open_value(x, reach + slack);
    masked_bits v = compare_with(&o, frac, limits, count);
    value *inside = select_between(&o, frac, -limits[0], &v, isfinite(lowest) ? 0 : NO_LIMIT,
                                   isfinite(highest) ? count - 1 : NO_LIMIT);
    if (count == 1 && limits[0] == 0)
        return v_unflat(described(inside, &as), o.view);
    piecewise ends = {frac, {limits[0], limits[0], limits[1]}};
    value *rest = count == 2 ? piecewise_of(&o, &v, &ends, NULL, NULL)
                             : ring_constant(number_like(inside, limits[0]), frac);
    return v_unflat(ring_combine(inside, 1, rest, 1, &as), o.view);
}

value *v_clip(value *x, double lowest, double highest) {
    if (!x)
        return NULL;
    /* A limit finer than the model's scale guards a division or a logarithm, and must hold. */
    bool fine = lowest > 0 && lowest < ldexp(1, WEIGHT_FRAC_BITS / 2 - rounded_frac(x));
    if (x->known || fine || !dtype_is_float(x->dtype) || lowest > v_limit(x) ||
        highest < -v_limit(x)) {
        x = isinf(lowest) && lowest < 0 ? x : v_max(x, number_like(x, lowest));
        return isinf(highest) && highest > 0 ? x : v_min(x, number_like(x, highest));
    }
    lowest = lowest <= (x->nonnegative ? 0 : -x->bound) ? -INFINITY : lowest;
    highest = highest >= x->bound ? INFINITY : highest;
    if (isinf(lowest) && isinf(highest))
        return x;
    value *clipped = clip_secret(x, lowest, highest);
    return clipped && x->nonnegative && highest >= 0
               ? with_size(bounded(clipped, fmin(clipped->bound, highest), true), clipped->size)
               : clipped;
}

value *v_relu(value *x) {
    return v_clip(x, 0, INFINITY);
}
