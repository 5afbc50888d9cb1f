/* How much each element kernel reads and writes. The bodies and the host code both go by this. */
#ifndef CASTOR_KERNELS_ELEMENT_LAYOUT_H
#define CASTOR_KERNELS_ELEMENT_LAYOUT_H

#include "kernels/element/args.h"

#ifdef __CUDACC__
#define LAYOUT static inline __host__ __device__
#else
#define LAYOUT static inline
#endif

enum {
    MAX_DIGIT_BITS = 4,
    FAN_IN = 4,     /* of a comparison's tree */
    WAVE_BITS = 21, /* fractional bits of dealt sines and of their coefficients */
    WAVE_BYTES = 6, /* a sum of waves is right modulo 2^48 */
};

LAYOUT size_t word_rows(int64_t count) {
    return ((size_t)count + ROW_LANES - 1) / ROW_LANES;
}

LAYOUT size_t plane_rows(int64_t count) {
    return ((size_t)count + PLANE_ELEMENTS - 1) / PLANE_ELEMENTS;
}

LAYOUT size_t opened_bytes(const element_params *p) {
    return p->width ? (size_t)p->width / 8 : 8;
}

/* A rescaled value is off by 2^(width - shift) when its opening wrapped, so the shares of the
 * mask's top bit need only the bits above that. */
LAYOUT size_t wrap_bytes(const element_params *p) {
    return (size_t)(64 - (p->width - p->shift) + 7) / 8;
}

/* Wider digits cost the dealer more, and keep every tree within two levels. */
LAYOUT int64_t digit_bits(int64_t bits) {
    return bits <= (int64_t)3 * FAN_IN * FAN_IN ? 3 : MAX_DIGIT_BITS;
}

LAYOUT int64_t digit_count(int64_t bits) {
    return (bits + digit_bits(bits) - 1) / digit_bits(bits);
}

/* A level of the tree joins its nodes in groups of nearly equal size. */
LAYOUT int64_t group_count(int64_t nodes) {
    return (nodes + FAN_IN - 1) / FAN_IN;
}

LAYOUT int64_t group_size(int64_t nodes, int64_t group) {
    return nodes / group_count(nodes) + (group < nodes % group_count(nodes));
}

/* Every node opens `less` and `equal`, but for the lowest `equal` and each group's top `less`. */
LAYOUT int64_t opened_planes(int64_t nodes) {
    return 2 * nodes - group_count(nodes) - 1;
}

#ifdef __cplusplus
extern "C" {
#endif

/* These are the same for both halves of a kernel. */
size_t element_rows(element_kernel kernel, const element_params *p);
size_t element_record_bytes(element_kernel kernel, const element_params *p);

#ifdef __cplusplus
}
#endif

#endif
