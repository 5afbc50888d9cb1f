#include "arith/functions/spacing.h"

#include <math.h>

#include "arith/known.h"
#include "arith/opening.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/util.h"

/* The power of two at or below |x|, but at least `least`. */
static double leading_bit(double x, double least) {
    return isfinite(x) && fabs(x) > least ? ldexp(1, ilogb(x)) : least;
}

value *v_spacing(value **inverse, value *x, int fraction_bits, int least_exponent) {
    *inverse = NULL;
    if (!x)
        return NULL;
    if (x->known) {
        value *least = v_scalar(x->builder, x->dtype, ldexp(1, least_exponent));
        value *step = v_scale(known_zip(x, least, x->dtype, leading_bit), ldexp(1, -fraction_bits));
        *inverse = v_div(v_scalar(x->builder, x->dtype, 1), step);
        return step;
    }
    int lowest = MAX(least_exponent, fraction_bits - MIN(x->builder->frac_bits, x->frac));
    int count = MIN(MAX(exponent_of(x->bound) - 1 - lowest, 1), MAX_TERMS);
    double limits[MAX_TERMS] = {0};
    piecewise steps = {fraction_bits - lowest, {0}};
    piecewise inverses = {lowest + count - fraction_bits, {0}};
    for (int i = 0; i <= count; i++) {
        if (i < count)
            limits[i] = ldexp(1, lowest + i + 1);
        steps.levels[i] = ldexp(1, lowest + i - fraction_bits);
        inverses.levels[i] = 1 / steps.levels[i];
    }
    /* The comparison may err by a quarter step near a power of two, where either spacing serves. */
    opening o = open_value(v_abs(x), limits[count - 1]);
    masked_bits reached = compare_with(&o, MIN(steps.frac + 2, x->frac), limits, count);
    value *step = piecewise_of(&o, &reached, &steps, &inverses, inverse);
    *inverse = v_unflat(*inverse, o.view);
    return v_unflat(step, o.view);
}

double v_largest_magnitude(value *x) {
    value *distinct = v_distinct(x);
    const double *data = v_data(distinct);
    double largest = 0;
    for (int64_t i = 0, count = data ? value_count(distinct) : 0; i < count; i++)
        largest = isfinite(data[i]) ? fmax(largest, fabs(data[i])) : largest;
    return largest;
}
