/* Matrix products and convolutions, as one form: in each batch, every row of a left operand meets
 * every column of a right operand along `k` terms. Rows and columns are both called lines.
 *
 * On tensor cores a word is eight signed limbs, and of the 64 products of limbs only those with
 * i + j < 8 reach the ring. A panel holds each line as eight runs of limbs, rising on the left and
 * falling on the right. The first d + 1 runs of one and the last d + 1 of the other then pair every
 * i with j = d - i, so one int8 product gives all that has the weight 256^d: diagonal d. */
#ifndef CASTOR_KERNELS_CUDA_PRODUCT_PRODUCT_H
#define CASTOR_KERNELS_CUDA_PRODUCT_PRODUCT_H

#include "kernels/cuda/instance.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    LIMBS = 8,
    PANEL_UNIT = 16,    /* sizes on tensor cores are padded with zeros to multiples of this */
    MOST_DEPTH = 16368, /* keeps LIMBS * depth * 128^2 within an int32 */
    CUT_ATTEMPTS = 16,
};

/* Strides in words. The batch number is outer * inner_batches + inner. */
typedef struct {
    int64_t inner_batches, outer, inner, line, term;
} matrix_layout;

/* Sizes, and where results go: columns are contiguous in runs of `run`. */
typedef struct {
    int64_t batches, rows, cols, k;
    int64_t batch_stride, row_stride, run, run_stride;
} product_shape;

/* The left operands are in.a, and the right ones in.b. With one pair, a[1] and b[1] are NULL. */
typedef struct {
    product_shape shape;
    factors in;
    matrix_layout left, right;
    const conv_params *conv; /* if set, the columns are this convolution's patches, not `right` */
} product;

/* A part of a product that fits the workspace. Depth runs through the terms of the first pair,
 * padded, and then the second's. A tile covers `slices` consecutive pieces of it, each `depth`
 * long, which cuBLASLt takes as further batches. All but the batches and slices are padded. */
typedef struct {
    int64_t first_batch, first_row, first_col, first_depth;
    int64_t batches, rows, cols, slices, depth;
} product_tile;

static inline int64_t padded(int64_t size) {
    return (int64_t)round_up(size, PANEL_UNIT);
}

static inline int64_t full_depth(const product *in) {
    return padded(in->shape.k) * (in->in.a[1] ? 2 : 1);
}

static inline size_t panel_bytes(const product_tile *tile, int64_t lines) {
    return tile->batches * tile->slices * lines * LIMBS * tile->depth;
}

static inline size_t diagonal_count(const product_tile *tile) {
    return tile->batches * tile->slices * tile->rows * tile->cols;
}

static inline size_t tile_bytes(const product_tile *tile) {
    return panel_bytes(tile, tile->rows + tile->cols) +
           LIMBS * diagonal_count(tile) * sizeof(int32_t);
}

typedef struct {
    int8_t *left, *right;
    int32_t *diagonals;
} tile_memory;

/* The places of any tile that is no larger than `most`. */
static inline tile_memory tile_memory_at(uint8_t *start, const product_tile *most) {
    uint8_t *right = start + panel_bytes(most, most->rows);
    tile_memory places = {(int8_t *)start, (int8_t *)right,
                          (int32_t *)(right + panel_bytes(most, most->cols))};
    return places;
}

/* The first tile of a product that is not empty. No other is larger. Attempt 0 is the fastest cut.
 * An odd attempt is the one before it with no batches, and each even one has tiles half as wide.
 * False for an attempt that adds nothing, or whose tiles are too small for the tensor cores. */
bool cuda_cut_tile(product_tile *out, const cuda_instance *self, const product *in, int attempt);

/* Gives a tile public panels, and public noise for diagonals. */
void cuda_fill_tile(backend *self, const tile_memory *memory, const product_tile *tile);

/* Waits, and says whether the diagonals are the panels' products. Overwrites LIMBS words of
 * `scratch`. */
bool cuda_tile_is_right(backend *self, uint64_t *scratch, const tile_memory *memory,
                        const product_tile *tile);

void cuda_plain_product(backend *self, uint64_t *out, const product *in);

/* Thinner products are bound by memory, which packing only adds to. */
enum { LEAST_LINES = 8 };

/* For a matrix product of fewer rows than that. */
void cuda_thin_product(backend *self, uint64_t *out, const product *in);

/* Write panel[batch][slice][line][limb][depth]. */
void cuda_pack_left(backend *self, int8_t *panel, const product *in, const product_tile *tile);
void cuda_pack_right(backend *self, int8_t *panel, const product *in, const product_tile *tile);

/* Weighs diagonals[d][batch][slice][row][col] into `out`, adding to it past the first depth. */
void cuda_join_diagonals(backend *self, uint64_t *out, const int32_t *diagonals,
                         const product_shape *shape, const product_tile *tile);

#ifdef __cplusplus
}
#endif

#endif
