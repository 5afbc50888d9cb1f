/* A running sum of products, in the form that suits the instruction set, and how many of them a
 * matrix product keeps in registers. */
#ifndef CASTOR_KERNELS_CPU_LOOPS_ACCUMULATE_H
#define CASTOR_KERNELS_CPU_LOOPS_ACCUMULATE_H

#include "kernels/cpu/loops/move.h"

#if VEC_LANES == 4
#include <immintrin.h>

enum { HELD_ROWS = 4, HELD_VECTORS = 1 };

/* AVX2 has no 64-bit multiply. The product of the low halves is summed in full. The two cross
 * products are summed in 32 bits each, and shifted into place once, at the end. */
typedef struct {
    __m256i low, cross;
} accumulator;

ELEMENT accumulator accumulate_from(vec start) {
    return (accumulator){(__m256i)start, _mm256_setzero_si256()};
}

ELEMENT accumulator accumulate(accumulator sum, vec x, vec y) {
    __m256i swapped = _mm256_shuffle_epi32((__m256i)y, _MM_SHUFFLE(2, 3, 0, 1));
    return (accumulator){_mm256_add_epi64(sum.low, _mm256_mul_epu32((__m256i)x, (__m256i)y)),
                         _mm256_add_epi32(sum.cross, _mm256_mullo_epi32((__m256i)x, swapped))};
}

ELEMENT vec accumulated(accumulator sum) {
    return (vec)sum.low + (((vec)sum.cross + ((vec)sum.cross >> 32)) << 32);
}

#else

enum { HELD_ROWS = VEC_LANES == 1 ? 2 : 4, HELD_VECTORS = 4 };

typedef vec accumulator;

ELEMENT accumulator accumulate_from(vec start) {
    return start;
}

ELEMENT accumulator accumulate(accumulator sum, vec x, vec y) {
    return sum + x * y;
}

ELEMENT vec accumulated(accumulator sum) {
    return sum;
}

#endif

#endif
