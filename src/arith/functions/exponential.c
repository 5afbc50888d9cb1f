/* Exponentials, and softmax with its relatives. */
#include <math.h>

#include "arith/arithmetic.h"
#include "arith/calibration/ranges.h"
#include "arith/compare.h"
#include "arith/functions/power.h"
#include "arith/indexing/all_pairs.h"
#include "arith/indexing/arrange.h"
#include "arith/known.h"
#include "arith/opening.h"
#include "arith/ports/alarm.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/util.h"
#include "plan/fixed.h"

/* All the blocks of a table lie within this of zero. */
#define TABLE_REACH 32.0

/* Opened below the last bit of a result, for what the roles' rounding adds. */
enum { GUARD_BITS = 8 };

/* x with the room that a table needs on both sides of the point. */
static value *ready_for_table(value *x) {
    if (!x)
        return NULL;
    int least = x->builder->frac_bits;
    double bound = is_calibrated(x) ? x->bound : fmin(x->bound, x->builder->limit);
    x = fitted(v_cast(x, real_dtype(x)), finest_frac(bound + TABLE_REACH));
    return x && x->frac < least ? ring_at(x, least) : x;
}

/* The table's result, at `frac`, or zero below its lowest block. If x `may_exceed` its highest, the
 * job then fails. */
static value *exponential(value *x, exponential_params table, int frac, double bound,
                          bool may_exceed) {
    opening o = open_value(x, TABLE_REACH);
    const double ends[] = {ldexp((double)table.lowest, (int)table.block_bits),
                           ldexp((double)(table.lowest + table.blocks), (int)table.block_bits)};
    masked_bits reached = compare_with(&o, -(int)table.block_bits, ends, 1 + may_exceed);
    opening entry = open_remainder(look_up_exponential(&o, table, bound), exponent_of(bound) + 2,
                                   frac + GUARD_BITS);
    value *result = bounded(select_between(&entry, frac, 0, &reached, 0, NO_LIMIT), bound, true);
    if (may_exceed)
        result = failing_from(v_assume(result, bound), &reached, 1);
    return v_unflat(result, o.view);
}

static value *exp_within_limit(value *x) {
    if (!x)
        return NULL;
    builder *b = x->builder;
    /* Eight blocks of 4, of which the last holds the logarithm of the limit. */
    int last = (int)ceil(exponent_of(b->limit) * M_LN2 / 4);
    exponential_params table = {.block_bits = 2,
                                .blocks = 8,
                                .lowest = last - 7,
                                .entry_frac = WEIGHT_FRAC_BITS,
                                .factor_frac = b->frac_bits};
    return exponential(ready_for_table(x), table, b->wide_bits, b->limit,
                       x->bound > exponent_of(b->limit) / 2.0);
}

value *v_exp(value *x) {
    enum { NOISE_LAST_BITS = 1 << 18 };
    if (!x || x->known)
        return x ? measured(known_map(x, real_dtype(x), exp), SIZE_EXPONENTIAL) : NULL;
    double size = x->builder->sizes ? node_size(x, SIZE_EXPONENTIAL) : 0;
    if (size == 0)
        return exp_within_limit(clipped_if_huge(x));
    /* e^x = 2^shift e^(x - shift ln 2) */
    int shift = x->builder->wide_bits - frac_for_size(size);
    x = v_offset(clipped_if_huge(v_cast(x, real_dtype(x))), -shift * M_LN2);
    value *result = times_power_of_two(exp_within_limit(x), shift);
    return with_noise(with_size(result, size), NOISE_LAST_BITS);
}

/* A row less something from its maximum to one above that, and the exponentials of the result. */
typedef struct {
    value *top, *below, *terms, *total;
} shifted_rows;

/* The largest term is at least e^-1.3. */
#define LEAST_TOTAL 0.25

static double unless_infinite(double x) {
    return isinf(x) ? 0 : x;
}

static shifted_rows shift_known(value *x, int axis) {
    shifted_rows rows = {known_map(v_max_along(x, axis), real_dtype(x), unless_infinite), NULL,
                         NULL, NULL};
    rows.below = v_sub(x, rows.top);
    rows.terms = v_exp(rows.below);
    rows.total = v_sum(rows.terms, axis);
    return rows;
}

static shifted_rows shift_secret(value *x, int axis) {
    enum { TERM_FRAC = 29, SHORT_ROW_LEVELS = 8 };
    shifted_rows rows = {0};
    if (!x)
        return rows;
    /* Any shift would do, so the maximum may be rough: its levels lose less than 1 together. */
    int levels = ceil_log2((uint64_t)x->shape.dims[axis]);
    /* The errors of few terms add up to little, so their table can do with a byte less. */
    bool few = levels <= SHORT_ROW_LEVELS;
    exponential_params table = {.block_bits = 3,
                                .blocks = 4,
                                .lowest = -3,
                                .entry_frac = few ? 34 : 39,
                                .factor_frac = few ? 19 : 22};
    x = ready_for_table(x);
    value *near = suits_all_pairs(x, axis) ? largest_by_all_pairs(x, axis)
                                           : roughly_largest(x, axis, ceil_log2((uint64_t)levels));
    if (!near)
        return rows;
    description as = {x->dtype, x->frac, x->bound + 2, false, 0};
    rows.top = ring_combine(near, 1, ring_constant(number_like(x, 1), 0), 1, &as);
    as.bound = 2 * x->bound + 2;
    rows.below = ring_combine(x, 1, rows.top, -1, &as);
    rows.terms = exponential(rows.below, table, TERM_FRAC, 1.001, false);
    rows.total = sum_within(rows.terms, axis, INFINITY);
    rows.below = v_assume(rows.below, fmin(v_limit(x), fixed_largest(x->frac)));
    return rows;
}

static shifted_rows shift_rows(value *x, int axis) {
    axis = v_axis(x, axis);
    if (axis < 0)
        return (shifted_rows){0};
    if (x->known)
        return shift_known(x, axis);
    if (!is_huge(x))
        return shift_secret(x, axis);
    value *top = largest_within(x, axis, x->frac), *below = v_sub(x, top);
    shifted_rows rows = shift_secret(clipped_if_huge(below), axis);
    rows.below = v_sub(below, rows.top);
    rows.top = v_add(top, rows.top);
    return rows;
}

static double share_of(double term, double total) {
    return total == 0 ? 0 : term / total;
}

/* Whether a row is masked throughout. */
static value *is_hidden(const shifted_rows *rows, value *x) {
    enum { ROUGH_BITS = 8 };
    const double limit[] = {fixed_attention_mask(x->builder->frac_bits) / 2};
    if (x->bound < -limit[0])
        return v_scalar(x->builder, CASTOR_BOOL, 0);
    opening o = open_value(marked_assumed(rows->top, false), -limit[0]);
    int frac = o.view ? MIN(ROUGH_BITS - ilogb(limit[0]), o.view->frac) : 0;
    masked_bits v = compare_with(&o, frac, limit, 1);
    value *below = piecewise_of(&o, &v, &(piecewise){0, {1, 0}}, NULL, NULL);
    return described(v_unflat(below, o.view), &(description){CASTOR_BOOL, 0, 1, true, 0});
}

/* Short of 1 by twice the error of a reciprocal, so that no probability passes 1. */
#define ALMOST_ONE (1 - 5 * 0x1p-19)

value *v_softmax(value *x, int axis) {
    shifted_rows rows = shift_rows(x, axis);
    if (!rows.total)
        return NULL;
    if (x->known)
        return known_zip(rows.terms, rows.total, real_dtype(x), share_of);
    /* A total that waits a round for the narrow terms saves the dealer a little on each. */
    enum { SAVED_BYTES = 4 };
    value *terms = through_narrow_ring(rows.terms);
    if (terms && value_count(terms) * SAVED_BYTES > ROUND_BYTES)
        rows.total = sum_within(terms, axis, INFINITY);
    if (!rows.total)
        return NULL;
    if (!x->attention_masks)
        return v_mul_within(terms, reciprocal_from(rows.total, LEAST_TOTAL, ALMOST_ONE), 1.001);

    /* In floats a finite mask swallows the scores, so a row that is all masked comes out even. With
     * minus infinity it is NaN, which exporters turn into zeros. Its total is made negative, and
     * so its factor zero. */
    value *dead = is_hidden(&rows, x);
    value *total = v_sub(rows.total, v_scale(dead, ceil(rows.total->bound)));
    value *result = v_mul_within(terms, reciprocal_from(total, LEAST_TOTAL, ALMOST_ONE), 1.001);
    if (!result || !(x->attention_masks & ATTENTION_MASK_FINITE))
        return result;
    double even = 1 / (double)x->shape.dims[v_axis(x, axis)];
    description as = description_of(result);
    return ring_combine(
        result, 1, v_scale(dead, ldexp(rint(ldexp(even, WEIGHT_FRAC_BITS)), -WEIGHT_FRAC_BITS)), 1,
        &as);
}

static value *log_of_total(const shifted_rows *rows) {
    return rows->total && !rows->total->known ? log_from(rows->total, LEAST_TOTAL)
                                              : v_log(rows->total);
}

value *v_log_softmax(value *x, int axis) {
    shifted_rows rows = shift_rows(x, axis);
    value *result = v_sub(rows.below, log_of_total(&rows));
    if (!result || result->known)
        return result;
    double even = (float)-log((double)x->shape.dims[v_axis(x, axis)]);
    if (x->attention_masks & ATTENTION_MASK_FINITE)
        result = v_where(is_hidden(&rows, x), number_like(x, even), result);
    if (!result)
        return NULL;
    description as = description_of(result);
    as.attention_masks = x->attention_masks;
    return described(result, &as);
}

value *v_log_sum_exp(value *x, int axis) {
    shifted_rows rows = shift_rows(x, axis);
    return v_add(rows.top, log_of_total(&rows));
}
