/* Moving a `vec` to and from memory at any stride. */
#ifndef CASTOR_KERNELS_CPU_LOOPS_MOVE_H
#define CASTOR_KERNELS_CPU_LOOPS_MOVE_H

#include <string.h>

#include "protocol/element/vec.h"

#define UNROLLED _Pragma("GCC unroll 16")

ELEMENT vec vec_load(const uint64_t *in) {
    vec words;
    memcpy(&words, in, sizeof words);
    return words;
}

ELEMENT void vec_store(uint64_t *out, vec words) {
    memcpy(out, &words, sizeof words);
}

/* Asks for the cache line `words` from `in`, which need not be in the same array. */
ELEMENT void prefetch(const uint64_t *in, int64_t words) {
    uintptr_t address = (uintptr_t)in + (uintptr_t)words * sizeof *in;
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

/* For a stride that is seldom small. */
ELEMENT vec vec_gather_apart(const uint64_t *in, int64_t stride) {
#if VEC_LANES == 1
    (void)stride;
    return *in;
#elif VEC_LANES == 4
    return (vec){in[0], in[stride], in[2 * stride], in[3 * stride]};
#else
    return (vec){in[0],          in[stride],     in[2 * stride], in[3 * stride],
                 in[4 * stride], in[5 * stride], in[6 * stride], in[7 * stride]};
#endif
}

/* Reads nothing past the last word that it returns. */
ELEMENT vec vec_gather(const uint64_t *in, int64_t stride) {
#if VEC_LANES > 1
    if (stride == 1)
        return vec_load(in);
    if (stride == 0)
        return splat(*in);
#endif
#if VEC_LANES == 4
    if (stride == 2)
        return __builtin_shufflevector(vec_load(in), vec_load(in + 3), 0, 2, 5, 7);
#elif VEC_LANES == 8
    if (stride == 2)
        return __builtin_shufflevector(vec_load(in), vec_load(in + 7), 0, 2, 4, 6, 9, 11, 13, 15);
#endif
    return vec_gather_apart(in, stride);
}

ELEMENT void vec_scatter(uint64_t *out, int64_t stride, vec words) {
    if (stride == 1) {
        vec_store(out, words);
        return;
    }
    UNROLLED for (int i = 0; i < VEC_LANES; i++) {
        out[i * stride] = VEC_LANE(words, i);
    }
}

ELEMENT uint64_t vec_total(vec words) {
    uint64_t total = 0;
    UNROLLED for (int i = 0; i < VEC_LANES; i++) {
        total += VEC_LANE(words, i);
    }
    return total;
}

#endif
