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
    ROUGH_PERIOD_BITS = 4,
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
    bool rough;          /* m may be as small as 11/16 */
} octaves;

static int floor_log4(double x) {
    int exponent = ilogb(x);
    return (exponent - (exponent & 1)) / 2;
}

/* Whether they are so few that rounds count for more than traffic. */
static bool are_few_limits(int64_t elements, int64_t limits) {
    enum { BYTES_PER_LIMIT = 24 };
    return elements * limits * BYTES_PER_LIMIT <= ROUND_BYTES;
}

/* The bits below the lowest power, by which a magnitude may be negative. */
static int magnitude_frac(double lowest) {
    return MARGIN_BITS - 2 * floor_log4(lowest);
}

/* They may be `rough` only for a reciprocal of a magnitude. */
static octaves find_octaves(value *x, double lowest, bool rough) {
    octaves found = {0};
    rough =
        rough && x && !is_calibrated(x) && x->bound > lowest && x->frac <= finest_frac(x->bound);
    x = x ? fitted(x, finest_frac(fmax(x->bound, lowest))) : NULL;
    if (!x)
        return found;
    found.lowest = MAX(floor_log4(lowest), -floor_log4(ldexp(1, x->frac)));
    found.highest = MAX(floor_log4(fmax(x->bound, lowest)), found.lowest);
    double limits[MAX_TERMS];
    int count = found.highest - found.lowest + 1;
    /* The series' period needs a bit more of m's word. */
    found.rough = rough && in_range(count, 2, MAX_WINDOWS - 1) &&
                  !are_few_limits(value_count(x), count) &&
                  x->frac + 2 * found.highest <= 64 - ROUGH_PERIOD_BITS;
    if (found.rough) {
        found.x = open_as_factor(x);
        found.reached =
            compare_with_powers(&found.x, found.lowest, count, ldexp(1, -magnitude_frac(lowest)));
        return found;
    }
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

static bool are_few(const octaves *of) {
    return are_few_limits(of->reached.count, of->reached.limits);
}

/* m, for which `down` has the vector of the 4^-j. */
static value *mantissa(const octaves *of, value *down) {
    piecewise factor = all_powers(of, -2);
    return are_few(of) ? select_times(&of->x, of->x.view->frac, 0, &of->reached, &factor, 4)
                       : ring_multiply(v_flat(of->x.view), down, 4);
}

/* Only m's remainder by the period is opened. */
static value *harmonics_of(const octaves *of, value *down, const series *s, double gain,
                           const masked_bits *sign) {
    opening angle = open_remainder(mantissa(of, down), of->rough ? ROUGH_PERIOD_BITS : PERIOD_BITS,
                                   OPENED_FRAC);
    return sum_harmonics(&angle, s, gain, SERIES_NOISE_BITS, sign);
}

/* The series of m, less its level. */
static opening open_series(const octaves *of, value *down, const series *s, double gain) {
    return open_remainder(harmonics_of(of, down, s, gain, NULL), s->whole_bits, OPENED_FRAC);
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
    down = s == &reciprocal_series ? factor : down; /* the same powers, and so one opening */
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
    octaves of = find_octaves(x, lowest, false);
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

static double reciprocal_bound(const octaves *of) {
    return fmin((of->rough ? 1.5 : 1.1) * ldexp(1, -2 * of->lowest), of->x.view->builder->limit);
}

/* gain * sign / x, where `sign` lies as x does, or is NULL. */
static value *signed_reciprocal(const octaves *of, value *sign, double gain) {
    if (!of->x.view)
        return NULL;
    piecewise pieces = all_powers(of, -2);
    return power_of(of, &pieces, sign, &reciprocal_series, gain, reciprocal_bound(of));
}

value *reciprocal_from(value *x, double lowest, double gain) {
    octaves of = find_octaves(x, lowest, false);
    return signed_reciprocal(&of, NULL, gain);
}

/* The same for rough octaves, where the series takes the sign, as compared bits or NULL. */
static value *rough_reciprocal(const octaves *of, const masked_bits *sign) {
    const series *s = &rough_octave_reciprocal_series;
    piecewise pieces = all_powers(of, -2);
    value *down = piecewise_of(&of->x, &of->reached, &pieces, NULL, NULL);
    value *sum = harmonics_of(of, down, s, 1, sign);
    if (!sum)
        return NULL;
    description as = description_of(sum);
    piecewise levels = {as.frac, {-s->level, s->level}};
    if (sign)
        sum = ring_combine(sum, 1, piecewise_of(&of->x, sign, &levels, NULL, NULL), 1, &as);
    opening o = open_remainder(sum, s->whole_bits, OPENED_FRAC);
    double bound = reciprocal_bound(of);
    int frac = MIN(SERIES_FRAC, finest_frac(bound) - pieces.frac);
    value *rest = bounded(select_all(&o, frac, sign ? 0 : s->level), 4, !sign);
    return v_unflat(ring_multiply(rest, down, bound), of->x.view);
}

value *log_from(value *x, double lowest) {
    octaves of = find_octaves(x, lowest, false);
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

static double least_divisor(value *x) {
    double floor = is_calibrated(x) ? lowest_for(x, 0) : below_last_bit(x, -EXACT_BITS);
    return short_of_samples(x, fmax(least_exact(x), floor));
}

static value *doubted_if_small(value *result, value *x) {
    return x ? doubted_below(result, x, least_divisor(x), false) : NULL;
}

/* 1 / y, given its magnitude and its sign. */
static value *reciprocal(value *y, value *magnitude, value *sign, double lowest) {
    octaves of = find_octaves(magnitude, lowest, true);
    if (!of.x.view || !sign)
        return NULL;
    if (!of.rough)
        return doubted_if_small(signed_reciprocal(&of, sign->known ? NULL : sign, 1), magnitude);
    masked_bits signs = sign->known ? (masked_bits){0} : signs_within(y, magnitude_frac(lowest));
    value *result = rough_reciprocal(&of, sign->known ? NULL : &signs);
    double least = least_divisor(magnitude);
    int power = floor_log4(least);
    if (least != ldexp(1, 2 * power) || !in_range(power, of.lowest, of.highest))
        return doubted_if_small(result, magnitude);
    return doubted_short_of(result, &of.reached, power - of.lowest);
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
    octaves of = find_octaves(y, lowest, true);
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
    double largest = of.rough ? 1.5 : 1.1; /* of 1 / m */
    value *rest =
        of_mantissa(&of, down, of.rough ? &rough_octave_reciprocal_series : &reciprocal_series,
                    SERIES_FRAC, largest);
    bound = fmin(largest * bound, limit);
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
    value *sign = NULL, *divisor = y;
    y = magnitude_within(divisor, magnitude_frac(lowest), &sign);
    if (is_calibrated(y))
        return doubted_if_small(calibrated_divide(v_cast(x, dtype), y, lowest, sign), y);
    x = x->known ? admitted(x, x->builder->limit) : v_cast(x, dtype);
    if (x && x->known && x->bound <= 1)
        return v_mul(reciprocal(divisor, y, sign, lowest), x);
    return x ? doubted_if_small(divide(x, y, lowest, sign, x->builder->limit), y) : NULL;
}
