/* The innermost loops of the CPU backend. They are written once, in kernels/cpu/loops/, and
 * compiled for each instruction set. Each call runs on one thread. Strides are in words. */
#ifndef CASTOR_KERNELS_CPU_LOOPS_H
#define CASTOR_KERNELS_CPU_LOOPS_H

#include "kernels/backend.h"

typedef struct {
    int64_t row, column;
} cpu_strides;

/* The last two axes of a walk. */
typedef struct {
    int64_t rows, columns;
    cpu_strides out, a, b;
} cpu_patch;

typedef struct {
    const char *name;

    /* Neither operand is NULL. The walk in `params` is not read. */
    void (*combine)(uint64_t *out, const uint64_t *a, const uint64_t *b, const cpu_patch *patch,
                    const combine_params *params);
    void (*multiply)(uint64_t *out, const factors *in, const cpu_patch *patch);
    /* out[c] = the sum over r of in[r * stride + c]. */
    void (*sum_columns)(uint64_t *out, const uint64_t *in, int64_t rows, int64_t columns,
                        int64_t stride);
    /* out[r] = the sum over c of in[r * columns + c]. */
    void (*sum_rows)(uint64_t *out, const uint64_t *in, int64_t rows, int64_t columns);

    void (*element)(element_kernel kernel, const element_args *args, size_t first, size_t end);
} cpu_loops;

extern const cpu_loops cpu_loops_portable;
#ifdef __x86_64__
extern const cpu_loops cpu_loops_avx2, cpu_loops_avx512;
#endif

#endif
