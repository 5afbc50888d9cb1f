/* The special forms of convolution. Each returns false, having done nothing, for a shape that it
 * does not suit. No size in `p` is zero. */
#ifndef CASTOR_KERNELS_CPU_CONV_H
#define CASTOR_KERNELS_CPU_CONV_H

#include "kernels/cpu/product.h"

bool cpu_conv_depthwise(cpu_backend *cpu, uint64_t *out, const factors *in, const conv_params *p);
bool cpu_conv_karatsuba(cpu_backend *cpu, uint64_t *out, const factors *in, const conv_params *p);

static inline int64_t conv_volume(const int64_t sizes[CONV_AXES]) {
    return sizes[0] * sizes[1] * sizes[2];
}

static inline bool conv_is_planar(const conv_params *p) {
    return p->in[0] == 1 && p->out[0] == 1 && p->window[0] == 1 && p->pad[0] == 0;
}

/* Splits a row-major position into its coordinates. */
static inline void conv_locate(int64_t at[CONV_AXES], int64_t position,
                               const int64_t sizes[CONV_AXES]) {
    at[0] = position / sizes[2] / sizes[1];
    at[1] = position / sizes[2] % sizes[1];
    at[2] = position % sizes[2];
}

#endif
