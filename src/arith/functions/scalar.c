#include "arith/functions/scalar.h"

#include <math.h>

#include "arith/scale.h"
#include "base/util.h"

value *v_shares(value *x) {
    return x && !x->known ? ring_shared(x) : x;
}

/* x with no more fractional bits than a sum with `like` has room for, and no fewer than that. */
static value *as_fine_as(value *x, value *like) {
    return x && like && !x->known ? v_at_scale(x, MIN(x->frac, finest_frac(like->bound))) : x;
}

value *v_mul_by_parts(value *x, value *whole, value *first, value *next) {
    if (!x)
        return NULL;
    int frac = MIN(x->frac, x->builder->wide_bits - FACTOR_PART_BITS);
    value *coarse = v_at_scale(x, frac);
    value *sum = v_add(v_mul(x, whole), v_mul(coarse, first));
    value *small = v_scale(v_mul(coarse, next), ldexp(1, -FACTOR_PART_BITS));
    sum = v_add(sum, as_fine_as(small, sum));
    if (x->known || !x->nonnegative || frac == x->frac)
        return sum;
    /* A value that cannot be negative is often a variance, whose last bits matter. */
    value *dropped = bounded(v_sub(x, coarse), ldexp(1, 1 - frac), false);
    return v_add(sum, as_fine_as(v_mul(dropped, first), sum));
}

value *v_inexact(value *x) {
    return marked_rounded(x, x && !x->known);
}

value *v_exact(value *x) {
    return x && !x->known ? with_noise(x, 0) : x;
}
