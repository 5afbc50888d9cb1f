/* Secret integers modulo a power of two, for work whose ranges the caller can prove. Each function
 * takes the `bits` of its result that must be right, and opens and deals only the bytes that hold
 * those. Its operands must be right in as many. Nothing is rescaled, and no range is tested.
 *
 * Words are values, so they are reshaped, sliced and joined as any others. They must meet no other
 * arithmetic of value.h, unless all 64 of their bits are right and they are 0 or 1. */
#ifndef CASTOR_ARITH_INDEXING_WORDS_H
#define CASTOR_ARITH_INDEXING_WORDS_H

#include "arith/value.h"

enum { LEAST_ONE_HOT_BITS = 3 };

/* x times 2^frac, which is below 2^62. If that is only assumed, the range alarm tests it. */
value *words_of(value *x, int frac);

/* x + times * y. */
value *words_add(value *x, int64_t times, value *y);

/* x / 2^bits, where that is whole. The result has as many fewer bits that are right. */
value *words_divided(value *x, int bits);

/* Drops the axis. */
value *words_sum(value *x, int axis);

value *words_mul(value *x, value *y, int bits);

/* From x[batch][m][k] and y[batch][k][n]. */
value *words_matmul(value *x, value *y, int bits);

/* 1 where x >= 0, and else 0. x is below 2^magnitude_bits in magnitude, and right in one more bit.
 */
value *words_nonnegative(value *x, int magnitude_bits, int bits);

/* Adds a last axis of `length`, at most 2^index_bits, that is 1 at x modulo 2^index_bits. */
value *words_one_hot(value *x, int index_bits, int64_t length, int bits);

#endif
