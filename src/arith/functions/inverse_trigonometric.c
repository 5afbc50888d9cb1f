/* Each function is brought to [0, 1], where a polynomial that interpolates it at the Chebyshev
 * nodes is right to 5e-7. */
#include "arith/functions/inverse_trigonometric.h"

#include <math.h>

#include "arith/known.h"

enum { TERMS = 7 };

/* Rounding may take a cosine past 1 by this many of the model's last bits. */
enum { SLACK_BITS = 5 };

/* atan(t) / t in powers of t^2, and acos(t) / sqrt(1 - t) in powers of t. */
static const double atan_terms[TERMS] = {0.99999923, -0.33325678, 0.1987204, -0.13447864,
                                         0.08312645, -0.03636043, 0.00764835};
static const double acos_terms[TERMS] = {1.57079613, -0.21458199, 0.08871809, -0.04864433,
                                         0.0265978,  -0.01087967, 0.00220766};

static value *polynomial(value *x, const double terms[TERMS]) {
    value *powers[TERMS] = {NULL, x}, *sum = v_offset(v_scale(x, terms[1]), terms[0]);
    for (int i = 2; i < TERMS; i++) {
        powers[i] = v_mul(powers[i / 2], powers[i - i / 2]);
        sum = v_add(sum, v_scale(powers[i], terms[i]));
    }
    return sum;
}

static value *secret_atan(value *x) {
    value *one = v_scalar(x->builder, real_dtype(x), 1), *size = v_abs(x);
    value *steep = v_less(one, size), *inverse = v_div(one, v_where(steep, size, one));
    value *t = v_within(v_where(steep, inverse, size), 1.001);
    value *angle = v_mul(t, polynomial(v_mul(t, t), atan_terms));
    angle = v_where(steep, v_offset(v_neg(angle), M_PI_2), angle);
    return v_where(v_less(x, v_scalar(x->builder, x->dtype, 0)), v_neg(angle), angle);
}

value *v_atan(value *x) {
    if (!x || !x->known)
        return x ? secret_atan(x) : NULL;
    if (x->stands_for_secret)
        secret_atan(x);
    return known_map(x, real_dtype(x), atan);
}

value *v_acos(value *x) {
    if (!x || x->known)
        return x ? known_map(x, real_dtype(x), acos) : NULL;
    value *one = v_scalar(x->builder, real_dtype(x), 1), *size = v_abs(x);
    value *outside = v_less(v_offset(one, ldexp(1, SLACK_BITS - x->builder->frac_bits)), size);
    value *t = v_within(v_min(v_unless(size, outside), one), 1);
    value *angle = v_mul(v_sqrt(v_offset(v_neg(t), 1)), polynomial(t, acos_terms));
    value *negative = v_less(x, v_scalar(x->builder, x->dtype, 0));
    return v_where(negative, v_offset(v_neg(angle), M_PI), angle);
}

value *v_asin(value *x) {
    if (!x || x->known)
        return x ? known_map(x, real_dtype(x), asin) : NULL;
    return v_offset(v_neg(v_acos(x)), M_PI_2);
}
