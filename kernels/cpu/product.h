/* The blocked, threaded matrix product under both gemm and conv. The left matrix is read in place.
 * The right one is packed into a thread's workspace, a block at a time, by the operation. Both
 * pairs are summed in the workspace, and the operation then stores each word once. */
#ifndef CASTOR_KERNELS_CPU_PRODUCT_H
#define CASTOR_KERNELS_CPU_PRODUCT_H

#include "kernels/cpu/internal.h"

/* A rectangle of one matrix, and where its dense rows lie in the workspace. */
typedef struct {
    int64_t matrix, row, rows, column, columns;
    uint64_t *words;
    int64_t stride;
} cpu_panel;

typedef struct cpu_product cpu_product;

/* The first member of an operation's own struct. No size is zero. */
struct cpu_product {
    cpu_backend *cpu;
    int pairs;
    int64_t matrices, rows, columns, depth;
    cpu_strides left_strides;
    const uint64_t *(*left)(const cpu_product *self, int64_t matrix, int pair);
    void (*pack)(const cpu_product *self, const cpu_panel *right, int pair);
    /* What `pack` would read, if that is worth fetching early. May be NULL. */
    cpu_runs (*source)(const cpu_product *self, const cpu_panel *right, int pair);
    void (*store)(const cpu_product *self, const cpu_panel *result);
};

void cpu_product_run(const cpu_product *self);

/* The size of the fewest equal parts of `size`, each a multiple of `unit` and at most `most`. */
static inline int64_t cpu_part_size(int64_t size, int64_t most, int64_t unit) {
    return (int64_t)round_up(ceil_div((size_t)size, ceil_div((size_t)size, (size_t)most)),
                             (size_t)unit);
}

static inline int64_t cpu_parts(int64_t size, int64_t part) {
    return (size + part - 1) / part;
}

#endif
