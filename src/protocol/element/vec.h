/* The type that element bodies compute on: VEC_LANES ring words at once. With one lane it is a
 * plain word, for the portable reference and for CUDA. Bodies must be valid C11 and C++. */
#ifndef CASTOR_PROTOCOL_ELEMENT_VEC_H
#define CASTOR_PROTOCOL_ELEMENT_VEC_H

#include "protocol/element/args.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "castor sends ring words as they lie in memory, which must be little-endian"
#endif

#ifndef VEC_LANES
#define VEC_LANES 1
#endif

#ifdef __CUDACC__
#define ELEMENT static inline __device__
#else
#define ELEMENT static inline __attribute__((always_inline, unused))
#endif

#if VEC_LANES > 1
#include <immintrin.h>
#endif

#if VEC_LANES == 1
typedef uint64_t vec;
typedef int64_t signed_vec;
#define VEC_IN_MEMORY(bytes) __attribute__((may_alias))
#define VEC_CONVERT(v, type) ((type)(v))
#define VEC_LANE(v, i) (v)
#else
typedef uint64_t vec __attribute__((vector_size(8 * VEC_LANES)));
typedef int64_t signed_vec __attribute__((vector_size(8 * VEC_LANES)));
#define VEC_IN_MEMORY(bytes) __attribute__((vector_size((bytes)*VEC_LANES), aligned(1), may_alias))
#define VEC_CONVERT(v, type) __builtin_convertvector(v, type)
#define VEC_LANE(v, i) (v)[i]
#endif

typedef uint64_t stored64 VEC_IN_MEMORY(8);
typedef uint32_t stored32 VEC_IN_MEMORY(4);
typedef uint16_t stored16 VEC_IN_MEMORY(2);
typedef uint8_t stored8 VEC_IN_MEMORY(1);

ELEMENT vec splat(uint64_t word) {
    vec zero = {0};
    return zero + word;
}

/* `first` in the first lane, and one more in each that follows. */
ELEMENT vec counting_from(uint64_t first) {
    vec numbers = splat(0);
    for (size_t i = 0; i < VEC_LANES; i++)
        VEC_LANE(numbers, i) = first + i;
    return numbers;
}

ELEMENT vec load(const uint64_t *tensor, size_t row, size_t lane) {
    return *(const stored64 *)(tensor + row * ROW_LANES + lane);
}

ELEMENT void store(uint64_t *tensor, size_t row, size_t lane, vec v) {
    *(stored64 *)(tensor + row * ROW_LANES + lane) = v;
}

/* A row of elements' bits, as 0 or 1, from plane number `plane` of `count` elements each. A
 * negative `plane` is all zeros. */
ELEMENT vec plane_bit(const uint64_t *planes, int64_t count, int64_t plane, size_t row,
                      size_t lane) {
    if (plane < 0)
        return splat(0);
    return load(planes, (size_t)plane * plane_rows(count) + row / 64, lane) >> (row % 64) & 1;
}

/* `bits` is from 1 to 64. */
ELEMENT vec low_bits(vec v, int64_t bits) {
    return v & (~(uint64_t)0 >> (64 - bits));
}

ELEMENT vec shift_signed(vec v, int64_t bits) {
    return (vec)((signed_vec)v >> bits);
}

/* The product of the low 32 bits of each, as signed numbers. */
ELEMENT vec times_32(vec a, vec b) {
#if VEC_LANES == 8
    return (vec)_mm512_mul_epi32((__m512i)a, (__m512i)b);
#elif VEC_LANES == 4
    return (vec)_mm256_mul_epi32((__m256i)a, (__m256i)b);
#else
    return (vec)((int64_t)(int32_t)a * (int32_t)b);
#endif
}

/* Each bit from `set` where `mask` has a one, and else from `clear`. */
ELEMENT vec choose(vec mask, vec set, vec clear) {
    return clear ^ (mask & (set ^ clear));
}

/* 1 if the two are equal, else 0. Both are below 2^63. */
ELEMENT vec equal_bit(vec a, vec b) {
    return ((a ^ b) - 1) >> 63;
}

#endif
