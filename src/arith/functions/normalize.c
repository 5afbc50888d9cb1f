/* LayerNorm and RMSNorm as one unit, since a variance needs more bits than other values have. */
#include <math.h>

#include "arith/arithmetic.h"
#include "arith/calibration/ranges.h"
#include "arith/functions/power.h"
#include "arith/indexing/arrange.h"
#include "arith/known.h"
#include "arith/ports/alarm.h"
#include "arith/scale.h"
#include "base/util.h"
#include "plan/fixed.h"

/* The squares of this many elements are added up at their full scale. */
enum { GROUP = 4096 };

static value *normalize_known(value *x, bool centre, double epsilon, value **inverse) {
    value *d = centre ? v_sub(x, v_mean(x, -1)) : x;
    value *variance = measured(v_offset(v_mean(v_mul(d, d), -1), epsilon), SIZE_VARIANCE);
    *inverse = known_map(measured(variance, SIZE_LEAST_VARIANCE), real_dtype(x), inverse_root);
    return v_mul(d, *inverse);
}

/* The sum of a row's squares, which may be as large as a word allows in each group. */
static value *sum_of_squares(value *d) {
    int64_t length = d->shape.dims[d->shape.rank - 1], groups = (length + GROUP - 1) / GROUP;
    double most = fixed_largest(2 * d->frac);
    value *squares = ring_multiply(d, d, fmin(d->bound * d->bound, most));
    if (groups == 1)
        return assumed_at(sum_within(squares, -1, most), most);
    int64_t size = (length + groups - 1) / groups;
    value *rows =
        v_pad(v_merge_axes(squares, 0, d->shape.rank - 1), 1, 0, groups * size - length, PAD_ZERO);
    value *parts =
        assumed_at(sum_within(v_replace_axes(rows, 1, 2, SHAPE(groups, size)), 2, most), most);
    parts = parts ? v_at_scale(parts, MIN(parts->frac, finest_frac(parts->bound * (double)groups)))
                  : NULL;
    castor_shape shape = d->shape;
    shape.dims[shape.rank - 1] = 1;
    return v_reshape(sum_within(parts, 1, INFINITY), &shape);
}

/* The means of rows, at their own scale. Two products with halves of 1 / length each fit a word and
 * are rescaled in the same round, where one product would need a rescale before it too. */
static value *row_means(value *x) {
    enum { LEAST_HALF_BITS = 11, FINE_FACTOR_BITS = 23 };
    if (!x)
        return NULL;
    double length = (double)x->shape.dims[x->shape.rank - 1];
    int room = finest_frac(x->bound), bits = room - x->frac, half = bits - ilogb(length) - 1;
    double factor = ldexp(1 / length, bits), high = floor(factor),
           low = rint(ldexp(factor - high, half));
    if (half < LEAST_HALF_BITS || half >= FINE_FACTOR_BITS || low == 0)
        return v_at_scale(v_mean(x, -1), x->frac);
    value *sum = sum_within(x, -1, INFINITY);
    description as = {x->dtype, room, x->bound, false, 0};
    value *most = v_at_scale(with_size(ring_times(sum, (uint64_t)high, &as), x->size), x->frac);
    as = (description){x->dtype, room + half, ldexp(x->bound, -half), false, 0};
    value *rest = v_at_scale(marked_assumed(ring_times(sum, (uint64_t)low, &as), false), x->frac);
    return most && rest ? ring_combine(most, 1, rest, 1,
                                       &(description){x->dtype, x->frac, most->bound, false, 0})
                        : NULL;
}

/* How rows are normalised, in units in which their squares fit. */
typedef struct {
    bool centre;
    double epsilon;
    int frac;       /* at which they are squared */
    int extra_bits; /* that they have when they are multiplied by their factors */
    double proven;  /* a variance that is known to be large enough, or infinity */
} method;

/* Rounding d by `noise` moves a result by that over the deviation, which epsilon may keep large. A
 * row that is all zeros is a doubt only if it may have been rounded to that from something. */
static value *doubted_if_flat(value *inverse, value *squares, double noise, double length,
                              const method *how) {
    double least = ldexp(noise, 8), missing = fmin(least * least, how->proven) - how->epsilon;
    if (missing <= 0)
        return inverse;
    bool zero_is_exact = noise <= 0x1p-26 || 4 * how->epsilon >= least * least;
    return doubted_below(inverse, squares, length * missing, zero_is_exact);
}

static value *normalize_secret(value *x, const method *how, value **inverse) {
    enum { DRIFT_EXTRA_BITS = 6 };
    int frac = how->frac + how->extra_bits;
    x = v_at_scale(x, frac);
    value *d = how->centre ? v_sub(x, row_means(x)) : x;
    value *coarse = how->extra_bits ? v_at_scale(d, how->frac) : d;
    value *squares = coarse ? sum_of_squares(coarse) : NULL;
    if (!squares)
        return NULL;
    double length = (double)x->shape.dims[x->shape.rank - 1];
    double floor = fmax(length * how->epsilon, ldexp(1, -squares->frac));
    description as = description_of(squares);
    as.bound = fmin(as.bound + floor, fixed_largest(as.frac));
    if (!(floor <= as.bound))
        return builder_refuse(x->builder, "epsilon is too large");
    value *total = ring_combine(squares, 1, ring_constant(number_like(x, floor), as.frac), 1, &as);
    *inverse = doubted_if_flat(rsqrt_from(total, floor / 2, sqrt(length)), squares,
                               ldexp(coarse->noise, -coarse->frac), length, how);

    double bound = 1.01 * sqrt(length);
    /* The factors span a wide range, and so take all the bits that the rows leave. */
    value *factors = is_calibrated(d) ? fitted(*inverse, finest_frac(bound) - d->frac) : *inverse;
    value *result = v_mul_within(d, factors, bound);
    if (!how->centre || how->extra_bits)
        return result;
    /* The mean was rounded, which would show where the deviation is small. */
    value *drift = v_mul_within(sum_within(d, -1, 16 * length), number_like(x, 1 / length), 16);
    drift = v_at_scale(drift, frac + DRIFT_EXTRA_BITS);
    return v_within(v_sub(result, v_mul_within(drift, factors, bound)), bound);
}

static value *normalize_by_default(value *x, bool centre, double epsilon, value **inverse) {
    enum { FINEST = 28 };
    double length = (double)x->shape.dims[x->shape.rank - 1];
    int frac = MIN(finest_frac(4 * x->bound * x->bound * fmin(length, GROUP)) / 2, FINEST);
    method how = {centre, epsilon, MAX(frac, x->builder->frac_bits), 0, INFINITY};
    return normalize_secret(v_cast(x, real_dtype(x)), &how, inverse);
}

/* The rows are scaled so that the largest variance of the samples has its room. If others were far
 * smaller, only the squares lose the bits that this costs them. */
static value *normalize_calibrated(value *x, bool centre, double epsilon, value **inverse) {
    enum { FRAC = 16, WIDE_BITS = 8, EXTRA_BITS = 10, SAMPLES_EXTRA_BITS = 4 };
    double terms = fmin((double)x->shape.dims[x->shape.rank - 1], GROUP);
    double largest = node_size(x, SIZE_VARIANCE), least = node_size(x, SIZE_LEAST_VARIANCE);
    int shift = (int)floor(finest_frac(range_of_size(x, largest).limit * terms) / 2.0) - FRAC;
    method how = {centre, ldexp(epsilon, 2 * shift), FRAC,
                  largest >= ldexp(least, WIDE_BITS) ? EXTRA_BITS : 0,
                  ldexp(least, 2 * shift - SAMPLES_EXTRA_BITS)};
    value *result = normalize_secret(times_power_of_two(x, shift), &how, inverse);
    *inverse = with_size(times_power_of_two(*inverse, shift), 1 / sqrt(least));
    return with_size(result, 0);
}

value *v_normalize(value *x, bool centre, double epsilon, value **inverse) {
    value *factors = NULL;
    if (v_axis(x, -1) < 0)
        x = NULL;
    else if (x->known)
        x = normalize_known(x, centre, epsilon, &factors);
    else if (is_calibrated(x) && node_size(x, SIZE_VARIANCE) > 0 &&
             node_size(x, SIZE_LEAST_VARIANCE) > 0)
        x = normalize_calibrated(x, centre, epsilon, &factors);
    else
        x = normalize_by_default(x, centre, epsilon, &factors);
    if (inverse)
        *inverse = factors;
    return x;
}
