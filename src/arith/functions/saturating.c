/* Functions that are a series near zero, and a constant or x itself far from it; and sines. */
#include <math.h>

#include "arith/calibration/ranges.h"
#include "arith/known.h"
#include "arith/opening.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/util.h"
#include "plan/fixed.h"

/* The tails are told from the middle in quarters, which keeps the comparison short. */
enum { EDGE_FRAC = 2 };

/* An opening that reaches this far is wide enough for a whole number of every series' periods. */
#define SPAN 64.0

enum {
    SLOPE_BITS = 12,
    GUARD_BITS =
        6, /* below the last that counts, for what the roles' rounding adds to an opening */
    ANGLE_EXTRA_BITS = 3, /* a function is up to 2^3 times as steep as its angle */
    /* About what the dealer saves on each element of a GELU, if that takes a round more. */
    SAVED_BYTES = 24
};

#define GELU_CURVE (M_2_SQRTPI * M_SQRT1_2 / 2)

typedef struct {
    const series *middle;
    double (*known)(double);
    double left, right; /* an infinite `right` stands for x */
    /* With 1, the rounding of the series is below that of the result, and each more lowers it. */
    int extra_bits;
    double taylor[3]; /* of x, x^2 and x^3, if the function is 0 at 0 */
} saturating;

/* The harmonics plus the slope, modulo 2^whole_bits. */
static value *series_sum(const opening *o, const series *s, int noise_bits) {
    value *sum = sum_harmonics(o, s, 1, noise_bits, NULL);
    if (!sum || s->slope == 0)
        return sum;
    int frac = MIN(o->view->frac, sum->frac - SLOPE_BITS);
    value *x = frac < o->view->frac ? select_all(o, frac, 0) : v_flat(o->view);
    description as = description_of(sum), sloped = as;
    sloped.frac = frac + SLOPE_BITS;
    return ring_combine(sum, 1, described(x, &sloped), (int64_t)ldexp(s->slope, SLOPE_BITS), &as);
}

/* The series less its level. Its openings share their rounds with a comparison of x. */
static opening open_series(const opening *x, const saturating *f, int frac) {
    const series *s = f->middle;
    int noise_bits = 2 * MAX(frac, DEFAULT_FRAC_BITS) + f->extra_bits;
    opening angle = *x;
    if (s->angle)
        angle = open_remainder(series_sum(x, s->angle, noise_bits + 2 * ANGLE_EXTRA_BITS), 0,
                               MAX(frac, DEFAULT_FRAC_BITS) + GUARD_BITS);
    return open_remainder(series_sum(&angle, s, noise_bits), s->whole_bits,
                          MAX(frac, DEFAULT_FRAC_BITS) + GUARD_BITS);
}

/* A series errs by a fixed amount, which would leave a tiny x no digits. */
static bool is_tiny(value *x) {
    return is_calibrated(x) && size_of(x) <= 0x1p-8;
}

static value *polynomial(value *x, const double taylor[3]) {
    x = v_assume(x, range_of_size(x, size_of(x)).limit);
    value *square = v_mul(x, x);
    return v_add(v_scale(x, taylor[0]), taylor[1] != 0 ? v_scale(square, taylor[1])
                                                       : v_mul(v_scale(x, taylor[2]), square));
}

static value *saturate(value *x, saturating f) {
    if (!x || x->known)
        return x ? known_map(x, real_dtype(x), f.known) : NULL;
    int frac = x->builder->frac_bits;
    x = v_cast(x, real_dtype(x));
    if (is_tiny(x) && f.taylor[0] != 0)
        return polynomial(x, f.taylor);
    if (is_huge(x) && isinf(f.right))
        return v_relu(x);
    x = clipped_if_huge(x);
    x = coarser_if_free(x, frac + GUARD_BITS);
    x = x ? fitted(x, finest_frac(x->bound + SPAN)) : NULL;
    opening o = open_value(x && x->frac < frac ? ring_at(x, frac) : x, SPAN);
    if (!o.view)
        return NULL;
    double edge = f.middle->edge;
    const double edges[] = {-edge, edge + ldexp(1, -EDGE_FRAC)};
    masked_bits v = compare_with(&o, EDGE_FRAC, edges, 2);
    opening sum = open_series(&o, &f, frac);
    value *middle = select_between(&sum, frac, f.middle->level, &v, 0, 1);

    bool linear = isinf(f.right);
    value *tails = linear ? select_between(&o, frac, 0, &v, 1, NO_LIMIT)
                          : piecewise_of(&o, &v, &(piecewise){0, {f.left, 0, f.right}}, NULL, NULL);
    description as = {o.view->dtype, frac, linear ? o.view->bound + 1 : 1.001, false, 0};
    value *result = ring_combine(middle, 1, tails, 1, &as);
    if (linear && o.words.count * SAVED_BYTES > ROUND_BYTES)
        result = through_narrow_ring(result);
    return v_unflat(result, o.view);
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double gelu(double x) {
    return x / 2 * erfc(-x * M_SQRT1_2);
}

static double gelu_tanh(double x) {
    return x / 2 * (1 + tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x)));
}

static double softplus(double x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

value *v_sigmoid(value *x) {
    return saturate(x, (saturating){&sigmoid_series, sigmoid, 0, 1, 1, {0}});
}

value *v_tanh(value *x) {
    return saturate(x, (saturating){&tanh_series, tanh, -1, 1, 1, {1, 0, -1.0 / 3}});
}

value *v_erf(value *x) {
    return saturate(x, (saturating){&erf_series, erf, -1, 1, 5, {M_2_SQRTPI, 0, -M_2_SQRTPI / 3}});
}

value *v_gelu(value *x) {
    return saturate(x, (saturating){&gelu_series, gelu, 0, INFINITY, 1, {0.5, GELU_CURVE, 0}});
}

value *v_gelu_tanh(value *x) {
    return saturate(
        x, (saturating){&gelu_tanh_series, gelu_tanh, 0, INFINITY, 1, {0.5, GELU_CURVE, 0}});
}

value *v_softplus(value *x) {
    return saturate(x, (saturating){&softplus_series, softplus, 0, INFINITY, 5, {0}});
}

/* A whole word's opening leaves 40 bits above the point, so the period is right to as many. */
static value *sinusoid(value *x, double (*known)(double), int which) {
    if (!x || x->known)
        return x ? known_map(x, real_dtype(x), known) : NULL;
    if (is_tiny(x) && which == 1)
        return polynomial(x, (double[]){1, 0, -1.0 / 6});
    series single = {ldexp(M_1_PI, SERIES_SPAN_BITS - 1), .whole_bits = 3, .harmonics = 1};
    single.coefficients[which] = 1 << COEFFICIENT_BITS;
    opening o = open_low_bits(v_at_scale(v_cast(x, real_dtype(x)), WEIGHT_FRAC_BITS), 64);
    opening sum = open_remainder(sum_harmonics(&o, &single, 1, 2 * WEIGHT_FRAC_BITS, NULL),
                                 single.whole_bits, WEIGHT_FRAC_BITS + 4);
    return v_unflat(bounded(select_all(&sum, WEIGHT_FRAC_BITS, 0), 1.001, false), o.view);
}

value *v_cos(value *x) {
    return sinusoid(x, cos, 0);
}

value *v_sin(value *x) {
    return sinusoid(x, sin, 1);
}
