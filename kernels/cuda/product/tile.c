/* Cuts a product to fit the workspace and to fill the device. */
#include "kernels/cuda/product/product.h"

enum {
    LEAST_SLICE_DEPTH = 256, /* shallower slices spend their time writing diagonals */
    RESULTS_PER_MULTIPROCESSOR = 128 * 128, /* a typical block of cuBLASLt's */
};

static int64_t piece_of(int64_t size, int64_t pieces) {
    return padded((int64_t)ceil_div(size, pieces));
}

static int64_t *longer_side(product_tile *tile) {
    return tile->rows > tile->cols ? &tile->rows : &tile->cols;
}

/* Cutting the depth costs a further pass over the diagonals, which is about four times what
 * cutting rows or columns costs in packing. */
static void shrink(product_tile *tile) {
    int64_t *lines = longer_side(tile);
    int64_t *size = tile->depth > 4 * *lines ? &tile->depth : lines;
    *size = piece_of(*size, 2);
}

/* Few results with many terms would leave most multiprocessors idle. */
static void slice(product_tile *tile, const cuda_instance *self) {
    while ((int64_t)diagonal_count(tile) < self->multiprocessors * RESULTS_PER_MULTIPROCESSOR &&
           tile->depth >= 2 * (int64_t)LEAST_SLICE_DEPTH) {
        product_tile finer = *tile;
        finer.slices *= 2;
        finer.depth = piece_of(tile->depth, 2);
        if (tile_bytes(&finer) > self->tile_bytes)
            return;
        *tile = finer;
    }
}

static product_tile fit(const cuda_instance *self, const product *in) {
    int64_t depth = full_depth(in);
    product_tile tile = {.batches = 1,
                         .rows = padded(in->shape.rows),
                         .cols = padded(in->shape.cols),
                         .slices = 1,
                         .depth = piece_of(depth, (int64_t)ceil_div(depth, MOST_DEPTH))};
    while (tile_bytes(&tile) > self->tile_bytes)
        shrink(&tile);
    return tile;
}

bool cuda_cut_tile(product_tile *out, const cuda_instance *self, const product *in, int attempt) {
    product_tile single = fit(self, in);
    for (int halving = 0; halving < attempt / 2; halving++) {
        int64_t *lines = longer_side(&single);
        if (*lines == PANEL_UNIT)
            return false;
        *lines = piece_of(*lines, 2);
    }
    product_tile batched = single;
    batched.batches = MIN(in->shape.batches, (int64_t)(self->tile_bytes / tile_bytes(&single)));
    slice(&batched, self);
    *out = attempt % 2 ? single : batched;
    if (attempt % 2 && batched.batches * batched.slices == 1)
        return false;
    return attempt == 0 || (int64_t)diagonal_count(out) * out->depth >= self->least_blas_work;
}
