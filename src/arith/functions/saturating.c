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

#define GELU_CURVE (M_2_SQRTPI * M_SQRT1_2 / 2)

typedef struct {
    const series *middle;
    double (*known)(double);
    double left, right; /* an infinite `right` stands for x */
    /* The tails begin this much early, where the series' error cannot yet carry it past them. */
    double inset;
    double taylor[3]; /* of x, x^2 and x^3, if the function is 0 at 0 */
} saturating;

/* The harmonics plus the slope, which is a power of two. */
static value *series_sum(const opening *o, const series *s) {
    int slope_bits = -ilogb(s->slope), frac = MIN(o->view->frac, FOURIER_FRAC - slope_bits);
    value *x = frac < o->view->frac ? select_all(o, frac, 0) : v_flat(o->view);
    description as = {real_dtype(o->view), frac + slope_bits, SERIES_BOUND, false, 0};
    x = described(x, &as);
    as.frac = FOURIER_FRAC;
    return ring_combine(sum_harmonics(o, s, 1), 1, x, 1, &as);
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
    x = x ? fitted(x, finest_frac(x->bound + SPAN)) : NULL;
    opening o = open_value(x && x->frac < frac ? ring_at(x, frac) : x, SPAN);
    if (!o.view)
        return NULL;
    double edge = f.middle->edge - f.inset;
    const double edges[] = {-edge, edge + ldexp(1, -EDGE_FRAC)};
    masked_bits v = compare_with(&o, EDGE_FRAC, edges, 2);
    opening sum = open_low_bits(series_sum(&o, f.middle), FOURIER_WIDTH);
    value *middle = select_between(&sum, frac, f.middle->level, &v, 0, 1);

    bool linear = isinf(f.right);
    value *tails = linear ? select_between(&o, frac, 0, &v, 1, NO_LIMIT)
                          : piecewise_of(&o, &v, &(piecewise){0, {f.left, 0, f.right}}, NULL, NULL);
    description as = {o.view->dtype, frac, linear ? o.view->bound + 1 : 1.001, false, 0};
    return v_unflat(ring_combine(middle, 1, tails, 1, &as), o.view);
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
    return saturate(x, (saturating){&sigmoid_series, sigmoid, 0, 1, 0.5, {0}});
}

value *v_tanh(value *x) {
    return saturate(x, (saturating){&tanh_series, tanh, -1, 1, 0.25, {1, 0, -1.0 / 3}});
}

value *v_erf(value *x) {
    return saturate(x, (saturating){&erf_series, erf, -1, 1, 0, {M_2_SQRTPI, 0, -M_2_SQRTPI / 3}});
}

value *v_gelu(value *x) {
    return saturate(x, (saturating){&gelu_series, gelu, 0, INFINITY, 0, {0.5, GELU_CURVE, 0}});
}

value *v_gelu_tanh(value *x) {
    return saturate(
        x, (saturating){&gelu_tanh_series, gelu_tanh, 0, INFINITY, 0, {0.5, GELU_CURVE, 0}});
}

value *v_softplus(value *x) {
    return saturate(x, (saturating){&softplus_series, softplus, 0, INFINITY, 0, {0}});
}

/* A whole word's opening leaves 40 bits above the point, so the period is right to as many. */
static value *sinusoid(value *x, double (*known)(double), int which) {
    if (!x || x->known)
        return x ? known_map(x, real_dtype(x), known) : NULL;
    if (is_tiny(x) && which == 1)
        return polynomial(x, (double[]){1, 0, -1.0 / 6});
    series single = {ldexp(M_1_PI, SERIES_SPAN_BITS - 1), .harmonics = 1};
    single.coefficients[which] = 1 << SERIES_COEFFICIENT_BITS;
    opening o = open_low_bits(v_at_scale(v_cast(x, real_dtype(x)), WEIGHT_FRAC_BITS), 64);
    opening sum = open_low_bits(sum_harmonics(&o, &single, 1), FOURIER_WIDTH);
    return v_unflat(bounded(select_all(&sum, WEIGHT_FRAC_BITS, 0), 1.001, false), o.view);
}

value *v_cos(value *x) {
    return sinusoid(x, cos, 0);
}

value *v_sin(value *x) {
    return sinusoid(x, sin, 1);
}
