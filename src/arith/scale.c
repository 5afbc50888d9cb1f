#include "arith/scale.h"

#include <math.h>

#include "arith/calibration/ranges.h"
#include "arith/known.h"
#include "arith/opening.h"
#include "arith/ports/alarm.h"
#include "arith/ports/ports.h"
#include "arith/view.h"
#include "base/util.h"
#include "plan/fixed.h"

/* Values below 2^8, such as probabilities, are given more fractional bits than others. */
enum { SMALL_EXPONENT = 8 };

/* The significant bits of a public factor, and the fewest that it accepts to save a rescale. */
enum { FACTOR_BITS = 23, LEAST_FACTOR_BITS = 19 };

int exponent_of(double bound) {
    int exponent = 0;
    frexp(bound * (1 + 0x1p-12), &exponent);
    return exponent;
}

int finest_frac(double bound) {
    return USABLE_BITS - exponent_of(bound);
}

double limit_of(const builder *b, castor_dtype dtype) {
    return dtype_is_float(dtype) ? b->limit : INTEGER_LIMIT;
}

double v_limit(value *x) {
    return fmax(limit_of(x->builder, x->dtype), is_calibrated(x) ? x->bound : 0);
}

static int exact_frac(double number) {
    int exponent = 0;
    uint64_t digits = (uint64_t)ldexp(frexp(fabs(number), &exponent), 53);
    return 53 - exponent - __builtin_ctzll(digits);
}

value *admitted(value *x, double limit) {
    if (!x || !x->known)
        return x;
    value *distinct = v_distinct(x);
    const double *in = v_data(distinct);
    double *out = NULL;
    value *result = in ? known_new(&out, x->builder, x->dtype, &distinct->shape) : NULL;
    if (!result)
        return NULL;
    description as = {x->dtype, INT16_MIN, .nonnegative = true};
    double size = ldexp(1, -MOST_SIZE_BITS); /* without the masks */
    limit = is_calibrated(x) ? ldexp(1, MOST_SIZE_BITS) : limit;
    for (int64_t i = 0, count = value_count(result); i < count; i++) {
        out[i] = in[i];
        if (dtype_is_float(x->dtype) && in[i] <= PUBLIC_ATTENTION_MASK_THRESHOLD &&
            in[i] < -x->builder->limit) {
            as.attention_masks |= isinf(in[i]) ? ATTENTION_MASK_INFINITE : ATTENTION_MASK_FINITE;
            out[i] = fixed_attention_mask(x->builder->frac_bits);
        } else {
            size = fmax(size, fabs(out[i]));
        }
        if (!(fabs(out[i]) <= limit + 1))
            return builder_refuse(x->builder, "a public value is NaN, or beyond the limit of %.0f",
                                  limit);
        as.bound = fmax(as.bound, fabs(out[i]));
        as.nonnegative &= out[i] >= 0;
        as.frac = out[i] == 0 ? as.frac : MAX(as.frac, exact_frac(out[i]));
    }
    as.frac = as.bound == 0 ? 0 : as.frac;
    result = with_size(described(result, &as), as.attention_masks && is_calibrated(x) ? size : 0);
    return v_expand(result, &x->shape);
}

static bool has_free_scale(value *x) {
    return x->free_frac && is_stored(x);
}

value *coarser_if_free(value *x, int frac) {
    if (!x || x->known || frac >= x->frac)
        return x;
    if (!has_free_scale(x))
        return x->input ? input_at_scale(x, frac) : x;
    *x->free_frac = MIN(*x->free_frac, frac);
    description as = description_of(x);
    as.frac = frac;
    return described(x, &as);
}

static value *rescaled(value *x, int frac) {
    x = coarser_if_free(x, frac);
    if (!x || frac >= x->frac)
        return x;
    description as = description_of(x);
    as.frac = frac;
    if (exponent_of(x->bound) + frac < 0)
        return ring_times(range_tested(x), 0, &as);
    as.bound += ldexp(1, -frac);
    opening o = open_value(x, 0);
    return described(v_unflat(select_all(&o, frac, 0), o.view), &as);
}

value *v_at_scale(value *x, int frac) {
    if (!x || x->known)
        return x;
    if (frac <= x->frac)
        return rescaled(x, frac);
    value *finer = is_calibrated(x) ? input_at_finer_scale(x, frac) : NULL;
    if (finer)
        return finer;
    return ring_at(x->bound > fixed_largest(frac) ? v_assume(x, fixed_largest(frac)) : x, frac);
}

static value *limited(value *x, double bound, bool assumed) {
    if (!x || x->known || x->bound < bound)
        return x;
    description as = description_of(x);
    as.bound = bound;
    return marked_assumed(described(x, &as), assumed);
}

value *v_within(value *x, double bound) {
    return limited(x, bound, false);
}

value *v_assume(value *x, double bound) {
    return limited(x, bound, true);
}

value *v_enlarged(value *x, int bits) {
    if (!x || x->known || is_calibrated(x))
        return bits ? v_scale(x, ldexp(1, bits)) : x;
    description as = description_of(x);
    as.frac -= bits;
    as.bound = ldexp(as.bound, bits);
    return described(x, &as);
}

value *v_may_hold_attention_mask(value *x) {
    if (!x || x->known || x->attention_masks)
        return x;
    description as = description_of(x);
    as.attention_masks = ATTENTION_MASK_INFINITE;
    /* A weight's size counts its masks, and says nothing of the rest. */
    return with_size(described(x, &as), fmin(x->size, ldexp(1, SMALL_EXPONENT)));
}

static bool is_small(value *x) {
    return exponent_of(x->bound) <= SMALL_EXPONENT;
}

value *fitted(value *x, int most) {
    if (!x || x->known || x->frac <= most)
        return x;
    if (is_calibrated(x))
        return rescaled(x, most);
    int enough = is_small(x) ? WEIGHT_FRAC_BITS - MIN(exponent_of(x->bound), 0) : 0;
    return rescaled(x, MIN(most, MAX(enough, x->builder->frac_bits)));
}

static value *at_most(value *x, int most) {
    if (x->known && is_calibrated(x))
        return ring_constant(x, MIN(x->frac, most));
    if (x->known)
        return ring_constant(x, MIN(MAX(x->frac, 0), MIN(most, x->builder->wide_bits)));
    return fitted(x, most);
}

static aligned align(value *x, value *y, bool summed) {
    aligned none = {0};
    if (!x || !y)
        return none;
    builder *b = x->builder;
    castor_dtype dtype = joint_dtype(x, y);
    double limit = summed ? limit_of(b, dtype) : fmax(limit_of(b, x->dtype), limit_of(b, y->dtype));
    x = admitted(x, limit);
    y = admitted(y, limit);
    if (!x || !y)
        return none;
    double bound = summed ? fmin(x->bound + y->bound, limit) : fmax(x->bound, y->bound);
    range of = {limit, 0};
    if (b->sizes && dtype_is_float(dtype)) {
        of = range_of_sum(x, y, summed);
        /* The alarm goes by the bound, so one that is assumed must leave the result its room. */
        bound = x->assumed || y->assumed ? of.limit
                : summed                 ? x->bound + y->bound
                                         : fmax(x->bound, y->bound);
        of.limit = INFINITY;
    }
    description as = {dtype, 0, bound, x->nonnegative && y->nonnegative,
                      x->attention_masks | y->attention_masks};
    x = at_most(x, finest_frac(bound));
    y = at_most(y, finest_frac(bound));
    value *tested = tested_beside(x, y);
    y = tested_beside(y, x);
    x = tested;
    if (!x || !y)
        return none;
    as.frac = MAX(x->frac, y->frac);
    return (aligned){x, y, as, of};
}

aligned align_sum(value *x, value *y) {
    return align(x, y, true);
}

aligned align_either(value *x, value *y) {
    return align(x, y, false);
}

/* A public factor keeps its relative precision, and a whole tensor of them at least a weight's. */
static int factor_frac(value *known, value *other, int room) {
    int exponent = exponent_of(known->bound), wanted = FACTOR_BITS - exponent;
    value *distinct = v_distinct(known);
    if (distinct && value_count(distinct) > 1)
        wanted = is_calibrated(known) ? wanted + 3 : MAX(wanted, WEIGHT_FRAC_BITS);
    else if (room - other->frac >= LEAST_FACTOR_BITS - exponent)
        wanted = MIN(wanted, room - other->frac);
    wanted = MIN(wanted, known->frac);
    return known->builder->sizes ? wanted : MAX(wanted, -other->frac);
}

static value *public_factor(value *known, value *other, int room) {
    struct value factor = *known;
    int frac = factor_frac(known, other, room);
    factor.rounded = frac < known->frac;
    return ring_constant(&factor, frac);
}

/* Each operand's error counts times the other's size, so both keep as many significant bits. A
 * weight leaves the other a few more, since that may spare it a rescale. */
static int allotted_by_size(value *x, value *y, int room) {
    enum { LEAD_BITS = 4 };
    if (!dtype_is_float(x->dtype) || !dtype_is_float(y->dtype))
        return dtype_is_float(x->dtype) ? room : 0;
    int lead = LEAD_BITS * (is_stored(y) - is_stored(x));
    return (int)floor((room + lead + logb(size_of(y)) - logb(size_of(x))) / 2);
}

/* x's part of `room` fractional bits, if both operands have more than their parts. */
static int allotted(value *x, value *y, int room) {
    bool x_fixed = is_stored(x) && !has_free_scale(x), y_fixed = is_stored(y) && !has_free_scale(y);
    if (x_fixed != y_fixed)
        return x_fixed ? x->frac : room - y->frac;
    if (is_calibrated(x) || is_calibrated(y))
        return allotted_by_size(x, y, room);
    int lead = (WEIGHT_FRAC_BITS - x->builder->frac_bits) * (is_small(x) - is_small(y));
    return (room + lead) / 2;
}

/* The scale that x ends with. */
static int frac_within(value *x, value *y, int room) {
    return MIN(x->frac, MAX(allotted(x, y, room), room - y->frac));
}

/* The bit may come only from an operand that is rescaled anyway, and that keeps the usual bits. */
static bool can_spare_bit(value *x, value *y, int room) {
    if (x->mask || y->mask || !dtype_is_float(x->dtype) || !dtype_is_float(y->dtype))
        return false;
    if (x->frac + y->frac < room)
        return true;
    int x_frac = frac_within(x, y, room);
    bool from_x = frac_within(x, y, room - 1) < x_frac;
    int frac = from_x ? x_frac : room - x_frac;
    return frac < (from_x ? x : y)->frac && (is_calibrated(x) || frac > x->builder->frac_bits);
}

static bool align_factors(value **x, value **y, double terms, double *bound, bool *doubled) {
    bool square = *x == *y;
    value *a = admitted(*x, INTEGER_LIMIT), *b = admitted(*y, INTEGER_LIMIT);
    if (!a || !b)
        return false;
    *bound = fmin(*bound, a->bound * b->bound * terms);
    int room = finest_frac(*bound);
    if (a->known)
        a = public_factor(a, b, room);
    else if (b->known)
        b = public_factor(b, a, room);
    if (!a || !b)
        return false;
    if (doubled) {
        *doubled = needs_mask(a) && needs_mask(b) &&
                   (is_sided(a) || is_sided(b) || (*doubled && can_spare_bit(a, b, room)));
        room -= *doubled;
    }
    a = rescaled(a, frac_within(a, b, room));
    b = square ? a : a ? rescaled(b, room - a->frac) : NULL;
    *x = a;
    *y = b;
    return a && b;
}

bool align_product(value **x, value **y, double terms, double *bound) {
    return align_factors(x, y, terms, bound, NULL);
}

bool align_doubled_product(value **x, value **y, double terms, double *bound, bool *doubled) {
    return align_factors(x, y, terms, bound, doubled);
}

value *scaled_finely(value *x, double factor, double bound) {
    int room = finest_frac(bound), exponent = exponent_of(fabs(factor));
    int fine = FACTOR_BITS - exponent, coarse = fine - FACTOR_BITS / 2;
    int64_t high = (int64_t)fixed_encode(factor, coarse);
    int64_t low = (int64_t)fixed_encode(factor - ldexp((double)high, -coarse), fine);
    if (x->frac <= room - fine + FACTOR_BITS - LEAST_FACTOR_BITS || low == 0)
        return NULL;
    description as = {real_dtype(x), room, bound, x->nonnegative && factor > 0, x->attention_masks};
    value *product = ring_combine(described(v_at_scale(x, room - coarse), &as), high,
                                  described(rescaled(x, room - fine), &as), low, &as);
    return with_size(marked_rounded(product, true), x->size * factor);
}
