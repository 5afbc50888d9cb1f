/* Freivalds' test of a tile's int8 products: with a weight u for each row and v for each column,
 * u'(L R')v must equal (u'L)(R'v) modulo 2^64. The weights are odd, so one wrong result always
 * shows, and several hide each other about once in 2^32. */
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/product/product.h"

enum { RESULTS_PER_THREAD = PANEL_UNIT };

/* A bijection whose outputs look unrelated. */
static __device__ inline uint64_t scramble(uint64_t word) {
    for (int round = 0; round < 2; round++) {
        word = (word + 1) * 0x9e3779b97f4a7c15;
        word ^= word >> 32;
    }
    return word;
}

/* Every fourth line has limbs near -128, whose sums are too large for a float to hold exactly. */
static __global__ void fill(int64_t items, uint64_t *panel, int64_t line_words, uint64_t salt) {
    int64_t item = thread_item();
    if (item >= items)
        return;
    uint64_t word = scramble(salt + item);
    panel[item] = item / line_words % 4 ? word : (word & 0x0303030303030303) | 0x8080808080808080;
}

/* A real tile finds the last one's diagonals there, so zeros would hide a product that adds to what
 * it should overwrite. */
void cuda_fill_tile(backend *self, const tile_memory *memory, const product_tile *tile) {
    int64_t line_words = LIMBS * tile->depth / 8, left = panel_bytes(tile, tile->rows) / 8;
    int64_t right = panel_bytes(tile, tile->cols) / 8;
    launch(self, fill, left, (uint64_t *)memory->left, line_words, 0);
    launch(self, fill, right, (uint64_t *)memory->right, line_words, left);
    launch(self, fill, LIMBS * diagonal_count(tile) * sizeof(int32_t) / 8,
           (uint64_t *)memory->diagonals, line_words, left + right);
}

/* Lines are counted through all batches. */
static __device__ inline uint64_t weight(int64_t line, int side) {
    return scramble(2 * line + side) | 1;
}

static __device__ inline void fold(uint64_t sums[LIMBS], const int8_t *panel, int side,
                                   int64_t batch, int64_t lines, int64_t depth, int64_t term) {
    for (int run = 0; run < LIMBS; run++)
        sums[run] = 0;
    for (int64_t line = batch * lines; line < (batch + 1) * lines; line++)
        for (int run = 0; run < LIMBS; run++)
            sums[run] += weight(line, side) * (int64_t)panel[(line * LIMBS + run) * depth + term];
}

/* The first `terms` threads each add what one term should give to the diagonals' balances. The
 * others each take away what a few results of one column did give. */
static __global__ void freivalds(int64_t items, uint64_t *balances, const int8_t *left,
                                 const int8_t *right, const int32_t *diagonals, product_tile tile,
                                 int64_t terms) {
    int64_t item = thread_item(), area = tile.batches * tile.slices * tile.rows * tile.cols;
    if (item >= items)
        return;
    uint64_t sums[LIMBS] = {0};
    if (item < terms) {
        uint64_t rising[LIMBS], falling[LIMBS];
        int64_t term = peel(item, tile.depth);
        fold(rising, left, 0, item, tile.rows, tile.depth, term);
        fold(falling, right, 1, item, tile.cols, tile.depth, term);
        for (int d = 0; d < LIMBS; d++)
            for (int run = 0; run <= d; run++)
                sums[d] += rising[run] * falling[LIMBS - 1 - d + run];
    } else {
        item -= terms;
        int64_t col = peel(item, tile.cols), first = item * RESULTS_PER_THREAD;
        uint64_t across = weight(first / tile.rows * tile.cols + col, 1);
        for (int64_t row = first; row < first + RESULTS_PER_THREAD; row++)
            for (int d = 0; d < LIMBS; d++)
                sums[d] -=
                    across * weight(row, 0) * (int64_t)diagonals[d * area + row * tile.cols + col];
    }
    for (int d = 0; d < LIMBS; d++)
        atomicAdd((unsigned long long *)&balances[d], (unsigned long long)sums[d]);
}

bool cuda_tile_is_right(backend *self, uint64_t *scratch, const tile_memory *memory,
                        const product_tile *tile) {
    uint64_t balances[LIMBS];
    int64_t terms = tile->batches * tile->slices * tile->depth;
    cuda_zero(self, scratch, sizeof balances);
    launch(self, freivalds, terms + diagonal_count(tile) / RESULTS_PER_THREAD, scratch,
           memory->left, memory->right, memory->diagonals, *tile, terms);
    bool right = cuda_download(self, balances, scratch, sizeof balances) == CASTOR_OK;
    for (int d = 0; d < LIMBS && right; d++)
        right = balances[d] == 0;
    return right;
}
