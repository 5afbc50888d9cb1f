/* Roots, logarithms and division. Comparisons with the powers of four find the j for which
 * m = x / 4^j lies between 1 and 4. A series gives the function of m, and a piecewise constant
 * that of 4^j. Below the lowest power every such constant is zero, and so is the result. */
#include "arith/functions/power.h"

#include <math.h>

#include "arith/arithmetic.h"
#include "arith/calibration/ranges.h"
#include "arith/compare.h"
#include "arith/known.h"
#include "arith/opening.h"
#include "arith/ports/alarm.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/util.h"
#include "plan/fixed.h"

enum {
    MARGIN_BITS = 4,        /* a comparison may be off by this many bits below the lowest power */
    SERIES_FRAC = 22,       /* of a series' result: it is no more exact than that */
    OPENED_FRAC = 26,       /* of a series' argument and sum */
    SERIES_NOISE_BITS = 42, /* see add_fourier */
    PERIOD_BITS = 3,
    /* How far below the model's last bit the functions reach. */
    DIVISOR_EXTRA_BITS = 4,
    ROOT_EXTRA_BITS = 10,
    /* How far above it they are exact. */
    EXACT_BITS = 2
};

typedef struct {
    opening x;
    masked_bits reached;
    int lowest, highest; /* the least and the greatest j */
} octaves;

static int floor_log4(double x) {
    int exponent = ilogb(x);
    return (exponent - (exponent & 1)) / 2;
}

static octaves find_octaves(value *x, double lowest) {
    octaves found = {0};
    x = x ? fitted(x, finest_frac(fmax(x->bound, lowest))) : NULL;
    if (!x)
        return found;
    found.lowest = MAX(floor_log4(lowest), -floor_log4(ldexp(1, x->frac)));
    found.highest = MAX(floor_log4(fmax(x->bound, lowest)), found.lowest);
    double limits[MAX_TERMS];
    int count = found.highest - found.lowest + 1;
    for (int i = 0; i < count; i++)
        limits[i] = ldexp(1, 2 * (found.lowest + i));
    found.x = open_value(x, ldexp(1, 2 * found.highest));
    found.reached =
        compare_with(&found.x, MIN(x->frac, MARGIN_BITS - 2 * found.lowest), limits, count);
    return found;
}

/* 2^(power * j) for j from `first` to `last`, and zero for the others. */
static piecewise powers(const octaves *of, int power, int first, int last) {
    piecewise pieces = {-power * (power < 0 ? last : first), {0}};
    for (int j = MAX(first, of->lowest); j <= MIN(last, of->highest); j++)
        pieces.levels[j - of->lowest + 1] = ldexp(1, power * j);
    return pieces;
}

static piecewise all_powers(const octaves *of, int power) {
    return powers(of, power, of->lowest, of->highest);
}

/* Whether they are so few that select_times saves more in rounds than it costs in traffic. */
static bool are_few(const octaves *of) {
    enum { BYTES_PER_LIMIT = 24 };
    return of->reached.count * of->reached.limits * BYTES_PER_LIMIT <= ROUND_BYTES;
}

/* m, for which `down` has the vector of the 4^-j. */
static value *mantissa(const octaves *of, value *down) {
    piecewise factor = all_powers(of, -2);
    return are_few(of) ? select_times(&of->x, of->x.view->frac, 0, &of->reached, &factor, 4)
                       : ring_multiply(v_flat(of->x.view), down, 4);
}

/* The series of m, less its level. Only m's remainder by the period is opened. */
static opening open_series(const octaves *of, value *down, const series *s, double gain) {
    opening angle = open_remainder(mantissa(of, down), PERIOD_BITS, OPENED_FRAC);
    return open_remainder(sum_harmonics(&angle, s, gain, SERIES_NOISE_BITS), s->whole_bits,
                          OPENED_FRAC);
}

static value *of_mantissa(const octaves *of, value *down, const series *s, int frac, double bound) {
    opening sum = open_series(of, down, s, 1);
    return bounded(select_all(&sum, frac, s->level), bound, true);
}

/* The series of m times `up`, and times `sign` unless that is NULL, as a result within `bound`. */
static value *power_of(const octaves *of, const piecewise *up, value *sign, const series *s,
                       double gain, double bound) {
    piecewise pieces = all_powers(of, -2);
    value *factor = NULL, *down = piecewise_of(&of->x, &of->reached, &pieces, up, &factor);
    int frac = MIN(SERIES_FRAC, finest_frac(bound) - up->frac);
    opening sum = open_series(of, down, s, gain);
    if (!factor || !sum.view)
        return NULL;
    if (are_few(of) && !sign) {
        value *result = select_times(&sum, frac, s->level * gain, &of->reached, up, bound);
        double noise = ldexp(fmin(factor->bound, 1), up->frac);
        return v_unflat(with_noise(bounded(result, bound, true), noise), of->x.view);
    }
    factor = sign ? ring_multiply(factor, v_flat(sign), factor->bound) : factor;
    value *rest = bounded(select_all(&sum, frac, s->level * gain), 4, true);
    return v_unflat(ring_multiply(rest, factor, bound), of->x.view);
}

static value *root(value *x, double lowest, int power, double gain) {
    octaves of = find_octaves(x, lowest);
    if (!of.x.view)
        return NULL;
    /* The gain's exponent goes into the piecewise factor, and the rest into the series. */
    int exponent = ilogb(gain);
    piecewise up = all_powers(&of, power);
    up.frac -= exponent;
    for (int i = 0; i <= of.reached.limits; i++)
        up.levels[i] = ldexp(up.levels[i], exponent);
    double bound = 1.05 * gain * (power < 0 ? ldexp(1, -of.lowest) : sqrt(x->bound));
    return power_of(&of, &up, NULL, power < 0 ? &rsqrt_series : &sqrt_series,
                    ldexp(gain, -exponent), bound);
}

value *rsqrt_from(value *x, double lowest, double gain) {
    return root(x, lowest, -1, gain);
}

/* gain * sign / x, where `sign` lies as x does. */
static value *signed_reciprocal(value *x, double lowest, value *sign, double gain) {
    octaves of = find_octaves(x, lowest);
    if (!of.x.view || !sign)
        return NULL;
    piecewise pieces = all_powers(&of, -2);
    double bound = fmin(1.1 * ldexp(1, -2 * of.lowest), x->builder->limit);
    return power_of(&of, &pieces, sign->known ? NULL : sign, &reciprocal_series, gain, bound);
}

value *reciprocal_from(value *x, double lowest, double gain) {
    return signed_reciprocal(x, lowest, number_like(x, 1), gain);
}

value *log_from(value *x, double lowest) {
    octaves of = find_octaves(x, lowest);
    if (!of.x.view)
        return NULL;
    piecewise down = all_powers(&of, -2), up = {WEIGHT_FRAC_BITS, {0}};
    for (int i = 0; i <= of.reached.limits; i++)
        up.levels[i] = 2 * M_LN2 * (of.lowest + i - 1);
    value *whole = NULL, *downs = piecewise_of(&of.x, &of.reached, &down, &up, &whole);
    value *rest = of_mantissa(&of, downs, &log_series, up.frac, 4);
    return v_unflat(v_add(whole, bounded(rest, 4, false)), of.x.view);
}

static double below_last_bit(value *x, int bits) {
    return ldexp(1, -x->builder->frac_bits - bits);
}

/* The least magnitude at which a secret is exact enough for a division or a logarithm. */
static double least_exact(value *x) {
    return ldexp(x->noise * EXACT_ENOUGH, -x->frac);
}

/* How low a function of x reaches: by default `bits` below the model's last bit. */
static double lowest_for(value *x, int bits) {
    enum { SAMPLES_EXTRA_BITS = 4 };
    if (!is_calibrated(x))
        return below_last_bit(x, bits);
    double lowest = ldexp(size_of(x), -SIGNIFICANT_BITS - bits), seen = node_size(x, SIZE_DIVISOR);
    return seen > 0 ? fmin(lowest, ldexp(seen, -SAMPLES_EXTRA_BITS)) : lowest;
}

/* `least`, unless the samples went as low as that: a check has shown that they come out right. */
static double short_of_samples(value *x, double least) {
    double seen = is_calibrated(x) ? node_size(x, SIZE_DIVISOR) : 0;
    return seen > 0 ? fmin(least, seen / 2) : least;
}

static value *doubted_if_small(value *result, value *x) {
    if (!x)
        return NULL;
    double floor = is_calibrated(x) ? lowest_for(x, 0) : below_last_bit(x, -EXACT_BITS);
    return doubted_below(result, x, short_of_samples(x, fmax(least_exact(x), floor)), false);
}

static value *as_real(value *x) {
    return v_cast(x, real_dtype(x));
}

static double inverse(double x) {
    return 1 / x;
}

double inverse_root(double x) {
    return 1 / sqrt(x);
}

static double quotient(double x, double y) {
    return x / y;
}

static value *of_known_divisor(value *x, double (*function)(double)) {
    return x ? known_map(measured(x, SIZE_DIVISOR), real_dtype(x), function) : NULL;
}

/* Far below its size, a root is no doubt: it errs by less than the root of its argument's noise. */
static value *calibrated_sqrt(value *x) {
    if (!x)
        return NULL;
    double lowest = lowest_for(x, ROOT_EXTRA_BITS), least = least_exact(x), size = size_of(x);
    double inexact = short_of_samples(x, 4 * least * least / size);
    value *result = doubted_below(root(x, lowest, 1, 1), x, inexact > lowest ? inexact : 0, true);
    if (!result)
        return NULL;
    double noise = fmax(sqrt(least) / EXACT_ENOUGH, sqrt(lowest));
    return with_size(with_noise(result, ldexp(noise, result->frac)), sqrt(size));
}

value *v_sqrt(value *x) {
    if (!x || x->known)
        return of_known_divisor(x, sqrt);
    if (x->builder->sizes)
        return calibrated_sqrt(as_real(x));
    double lowest = below_last_bit(x, ROOT_EXTRA_BITS), least = least_exact(x);
    x = as_real(x);
    /* A root's own error is below 2^-10 from a quarter of the square of that. */
    value *result = doubted_below(root(x, lowest, 1, 1), x, fmax(least * least / 4, lowest), true);
    if (!result)
        return NULL;
    double noise = ldexp(sqrt(least) / EXACT_ENOUGH, result->frac);
    return with_noise(result, fmax(noise, result->noise));
}

value *v_rsqrt(value *x) {
    if (!x || x->known)
        return of_known_divisor(x, inverse_root);
    x = as_real(x);
    if (!x)
        return NULL;
    double seen = is_calibrated(x) ? node_size(x, SIZE_DIVISOR) : 0;
    value *result = doubted_if_small(rsqrt_from(x, lowest_for(x, ROOT_EXTRA_BITS), 1), x);
    return with_size(result, seen > 0 ? 1 / sqrt(seen) : 0);
}

value *v_reciprocal_from(value *x, double lowest) {
    return !x || x->known ? of_known_divisor(x, inverse) : reciprocal_from(as_real(x), lowest, 1);
}

value *v_log(value *x) {
    if (!x || x->known)
        return of_known_divisor(x, log);
    x = as_real(x);
    return x ? doubted_if_small(log_from(x, lowest_for(x, WEIGHT_FRAC_BITS)), x) : NULL;
}

/* x times a vector of exact factors, as a result within `bound`. */
static value *times_factors(value *x, value *factors, const octaves *of, double bound) {
    if (!factors)
        return NULL;
    int frac = MIN(x->frac, finest_frac(bound) - factors->frac);
    x = x->known ? ring_constant(x, frac) : v_at_scale(x, frac);
    return ring_multiply(x, v_unflat(factors, of->x.view), bound);
}

/* No one scale holds both 1/y and x exactly enough, so x is divided by 4^j first: with all its bits
 * where that magnifies it, and with few where it shrinks. */
static value *divide(value *x, value *y, double lowest, value *sign, double limit) {
    octaves of = find_octaves(y, lowest);
    if (!of.x.view || !x)
        return NULL;
    double bound = fmin(x->bound * ldexp(1, -2 * of.lowest), 4 * limit);
    piecewise grow = powers(&of, -2, of.lowest, MIN(of.highest, 0));
    piecewise shrink = powers(&of, -2, 1, MAX(of.highest, 0));
    value *shrinks = NULL, *down = piecewise_of(&of.x, &of.reached, &grow, &shrink, &shrinks);
    value *scaled = times_factors(x, down, &of, bound);
    if (of.highest > 0) {
        value *small = times_factors(x, shrinks, &of, bound);
        if (!scaled || !small)
            return NULL;
        description as = {y->dtype, MAX(scaled->frac, small->frac), bound, x->nonnegative, 0};
        scaled = ring_combine(scaled, 1, small, 1, &as);
        as = (description){y->dtype, shrink.frac, down->bound, true, 0};
        down = ring_combine(down, 1, shrinks, 1, &as);
    }
    scaled = assumed_at(scaled, 4 * limit);
    value *rest = of_mantissa(&of, down, &reciprocal_series, SERIES_FRAC, 1.1);
    bound = fmin(1.1 * bound, limit);
    scaled =
        scaled ? v_at_scale(scaled, MIN(scaled->frac, finest_frac(bound) - SERIES_FRAC)) : NULL;
    value *quotient = v_mul_within(scaled, v_mul(v_unflat(rest, of.x.view), sign), bound);
    return scaled && scaled->assumed ? marked_assumed(quotient, true) : assumed_at(quotient, limit);
}

/* Both are first scaled so that y's range lies evenly around 1, where `divide` splits it. */
static value *calibrated_divide(value *x, value *y, double lowest, value *sign) {
    value *top = admitted(x, INFINITY);
    if (!top || !y)
        return NULL;
    range of = range_of_quotient(top, y);
    lowest = fmax(lowest, ldexp(1, -MIN(y->frac, finest_frac(y->bound))));
    int shift = -2 * ((floor_log4(lowest) + floor_log4(fmax(y->bound, lowest))) / 2);
    value *quotient = divide(admitted(times_power_of_two(x, shift), INFINITY),
                             times_power_of_two(y, shift), ldexp(lowest, shift), sign, of.limit);
    return with_size(quotient, of.size);
}

value *v_div(value *x, value *y) {
    if (!x || !y)
        return NULL;
    castor_dtype dtype = dtype_is_float(x->dtype) ? x->dtype : real_dtype(y);
    if (both_known(x, y))
        return measured(known_zip(x, measured(y, SIZE_DIVISOR), dtype, quotient), SIZE_QUOTIENT);
    if (y->known)
        return v_mul(v_cast(x, dtype), known_map(y, CASTOR_FLOAT64, inverse));
    y = v_cast(y, dtype);
    if (!y)
        return NULL;
    double lowest = lowest_for(y, DIVISOR_EXTRA_BITS);
    value *sign = NULL;
    y = magnitude_within(y, MARGIN_BITS - ilogb(lowest), &sign);
    if (is_calibrated(y))
        return doubted_if_small(calibrated_divide(v_cast(x, dtype), y, lowest, sign), y);
    x = x->known ? admitted(x, x->builder->limit) : v_cast(x, dtype);
    if (x && x->known && x->bound <= 1)
        return v_mul(doubted_if_small(signed_reciprocal(y, lowest, sign, 1), y), x);
    return x ? doubted_if_small(divide(x, y, lowest, sign, x->builder->limit), y) : NULL;
}
