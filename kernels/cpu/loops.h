/* The innermost loops of the CPU backend. They are written once, in kernels/cpu/loops/, and
 * compiled for each instruction set. Each call runs on one thread. Strides are in words. */
#ifndef CASTOR_KERNELS_CPU_LOOPS_H
#define CASTOR_KERNELS_CPU_LOOPS_H

#include "kernels/backend.h"

enum { BLOCK_LANES = 8, BLOCK_COLUMNS = 128, THIN_ROWS = 4, PEAK_MULTIPLY_ADDS = 3 << 20 };

/* The sides of the squares of kernels/cpu/karatsuba.c. */
enum { TILE_SIDE = 3, TILE_INPUT = 5, TILE_TERMS = 6, TILE_PRODUCTS = TILE_TERMS * TILE_TERMS };

typedef struct {
    int64_t row, column;
} cpu_strides;

/* The last two axes of a walk. */
typedef struct {
    int64_t rows, columns;
    cpu_strides out, a, b;
} cpu_patch;

/* `count` runs of `words` each, `stride` apart. */
typedef struct {
    const uint64_t *first;
    int64_t count, words, stride;
} cpu_runs;

/* out[rows][columns] = a[rows][depth] * b[depth][columns], added to `out` if `add` is set. The rows
 * of `out` and `b` are dense, `stride` apart, and padded to a multiple of BLOCK_LANES words. */
typedef struct {
    uint64_t *out;
    const uint64_t *a, *b;
    int64_t rows, columns, depth; /* columns <= BLOCK_COLUMNS */
    int64_t stride;
    cpu_strides a_strides;
    bool add;
    cpu_runs ahead; /* what is wanted next, to be fetched from main memory meanwhile */
} cpu_block;

/* out[rows][columns] += a[rows][depth] * b[depth][columns], with each read where it lies. */
typedef struct {
    uint64_t *out;
    int64_t out_stride;
    const uint64_t *a, *b;
    int64_t rows, columns, depth;
    cpu_strides a_strides;
    int64_t b_stride; /* between its dense lines */
} cpu_thin;

/* Lines that are weighted and summed. Line t is in[offsets[t] + i * step]. */
typedef struct {
    const uint64_t *weights;
    const int64_t *offsets;
    int64_t taps, step;
} cpu_stencil;

/* The words of a square that has `count` of them at each place, `stride` apart. */
typedef struct {
    int64_t count, stride;                    /* count >= BLOCK_LANES */
    int64_t offsets[TILE_INPUT * TILE_INPUT]; /* row by row; negative outside the image */
} cpu_square;

typedef struct {
    const char *name;

    /* `in` goes by the strides of `a`, and is `out` itself or does not overlap it. */
    void (*copy)(uint64_t *out, const uint64_t *in, const cpu_patch *patch);
    /* Neither operand is NULL. The walk in `params` is not read. */
    void (*combine)(uint64_t *out, const uint64_t *a, const uint64_t *b, const cpu_patch *patch,
                    const combine_params *params);
    void (*multiply)(uint64_t *out, const factors *in, const cpu_patch *patch);
    /* out[c] = the sum over r of in[r * stride + c]. */
    void (*sum_columns)(uint64_t *out, const uint64_t *in, int64_t rows, int64_t columns,
                        int64_t stride);
    /* out[r] = the sum over c of in[r * columns + c]. */
    void (*sum_rows)(uint64_t *out, const uint64_t *in, int64_t rows, int64_t columns);

    /* For at most THIN_ROWS rows, and a `b` whose rows are dense. */
    void (*thin_by_rows)(const cpu_thin *thin);
    /* For a `b` whose columns are dense, as the rows of `a` are. */
    void (*thin_by_columns)(const cpu_thin *thin);
    /* Adds `count` words of the weighted sum to `out`. */
    void (*stencil)(uint64_t *out, const uint64_t *in, int64_t count, const cpu_stencil *stencil);

    void (*block)(const cpu_block *block);
    /* Sums x * y PEAK_MULTIPLY_ADDS times, in as many registers as keep the multipliers busy. */
    uint64_t (*peak)(uint64_t x, uint64_t y);

    /* Writes the terms of a tile of the image: out[product][channel]. */
    void (*spread_pixels)(uint64_t *const out[TILE_PRODUCTS], const uint64_t *in,
                          const cpu_square *square);
    /* Writes out[product * apart + channel * stride + filter] from the windows at
     * in[filter * filter_stride + channel * 9]. */
    void (*spread_weights)(uint64_t *out, int64_t apart, int64_t stride, const uint64_t *in,
                           int64_t channels, int64_t filters, int64_t filter_stride);
    /* Writes a tile of the output from in[product][filter]. */
    void (*join_products)(uint64_t *out, uint64_t *const in[TILE_PRODUCTS],
                          const cpu_square *square);

    void (*element)(element_kernel kernel, const element_args *args, size_t first, size_t end);
} cpu_loops;

extern const cpu_loops cpu_loops_portable;
#ifdef __x86_64__
extern const cpu_loops cpu_loops_avx2, cpu_loops_avx512;
#endif

#endif
