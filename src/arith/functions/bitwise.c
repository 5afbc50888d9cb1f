#include "arith/functions/bitwise.h"

#include <math.h>

#include "arith/indexing/arrange.h"
#include "arith/known.h"
#include "arith/scale.h"
#include "base/util.h"

static double and_of(double x, double y) {
    return fabs(x) < 0x1p63 && fabs(y) < 0x1p63 ? (double)((int64_t)x & (int64_t)y) : NAN;
}

/* 1, 2, 4 and so on. */
static value *powers_of_two(builder *b, castor_dtype dtype, int count) {
    double *out = NULL;
    value *result = known_new(&out, b, dtype, SHAPE(count));
    for (int i = 0; result && i < count; i++)
        out[i] = ldexp(1, i);
    return result;
}

/* Adds a last axis with the lowest `count` bits. */
static value *bits_of(value *x, int count) {
    if (x->nonnegative && x->bound <= 1 && count == 1)
        return v_unsqueeze(x, -1);
    /* Whole factors are exact at any size, where a list of small ones would be rounded. */
    value *lifts =
        v_slice(powers_of_two(x->builder, CASTOR_FLOAT64, count + 1), 0, count, count + 1, -1);
    value *lifted = v_mul_within(v_unsqueeze(v_cast(x, CASTOR_FLOAT64), -1), lifts, INFINITY);
    value *shifted = v_cast(v_floor(v_scale(lifted, ldexp(1, -count))), x->dtype);
    value *bits =
        v_sub(v_slice(shifted, -1, 0, count, 1), v_scale(v_slice(shifted, -1, 1, count, 1), 2));
    return bits && !bits->known ? bounded(bits, 1, true) : bits;
}

value *v_bitwise_and(value *x, value *y) {
    if (!x || !y)
        return NULL;
    builder *b = x->builder;
    if (dtype_is_float(joint_dtype(x, y)))
        return builder_refuse(b, "only integers have bits");
    if (both_known(x, y))
        return known_zip(x, y, x->dtype, and_of);
    x = admitted(x, b->limit);
    y = admitted(y, b->limit);
    if (!x || !y)
        return NULL;
    /* An operand that is not negative bounds the result. Otherwise the top bit is a sign. */
    bool is_signed = !x->nonnegative && !y->nonnegative;
    double bound = is_signed ? fmax(x->bound, y->bound)
                             : fmin(x->nonnegative ? x->bound : INFINITY,
                                    y->nonnegative ? y->bound : INFINITY);
    int count = MAX(exponent_of(fmin(bound, b->limit)), 1) + is_signed;
    value *weights = powers_of_two(b, x->dtype, count);
    if (is_signed)
        weights = v_append(v_slice(weights, 0, 0, count - 1, 1),
                           v_neg(v_slice(weights, 0, count - 1, 1, 1)), 0);
    return v_matmul(v_mul(bits_of(x, count), bits_of(y, count)), weights);
}
