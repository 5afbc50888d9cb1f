/* From ring words to panels of int8 limbs, and from int32 diagonals back. See product.h. */
#include "kernels/cuda/product/operand.cuh"

/* A warp packs 8 units of each of 4 lines. It then uses whole 32-byte sectors of the operand,
 * whether its lines or its terms are contiguous, and writes 128 bytes at a time. */
enum { LINES_TOGETHER = 4 };

/* One side of a tile. */
struct panel_shape {
    int64_t first_line, lines; /* of the panel */
    int64_t real_lines, k;     /* of the operand */
    int64_t first_run, run_step;
};

/* The bytes of the result, read as signed and weighed by powers of 256, sum to `word`. */
static __device__ inline uint64_t signed_limbs(uint64_t word) {
    const uint64_t halves = 0x8080808080808080;
    return (word + halves) ^ halves;
}

static __device__ inline uint32_t limb_of_four(const uint64_t *words, int limb) {
    uint32_t packed = 0;
    for (int i = 0; i < 4; i++)
        packed |= (uint32_t)(words[i] >> 8 * limb & 0xff) << 8 * i;
    return packed;
}

/* A thread packs PANEL_UNIT terms of one line. `second` is NULL if there is one pair. */
template <typename Reader>
static __global__ void pack(int64_t items, uint4 *panel, const uint64_t *first,
                            const uint64_t *second, typename Reader::layout layout,
                            panel_shape side, product_tile tile) {
    int64_t item = thread_item();
    if (item >= items)
        return;
    int64_t units = tile.depth / PANEL_UNIT;
    int64_t line = peel(item, LINES_TOGETHER), unit = peel(item, units);
    line += peel(item, side.lines / LINES_TOGETHER) * LINES_TOGETHER;
    uint4 *runs = panel + (item * side.lines + line) * LIMBS * units + unit;
    int64_t term = tile.first_depth + peel(item, tile.slices) * tile.depth + unit * PANEL_UNIT;

    const uint64_t *operand = term < side.k ? first : second;
    if (term >= side.k)
        term -= (side.k + PANEL_UNIT - 1) / PANEL_UNIT * PANEL_UNIT;
    line += side.first_line;
    int64_t terms = operand && line < side.real_lines ? side.k - term : 0;

    Reader reader(layout, tile.first_batch + item, line, term);
    uint64_t words[PANEL_UNIT];
#pragma unroll
    for (int i = 0; i < PANEL_UNIT; i++)
        words[i] = i < terms ? reader.next(layout, operand) : 0;
    for (int i = 0; i < PANEL_UNIT; i++)
        words[i] = signed_limbs(words[i]);
#pragma unroll
    for (int limb = 0; limb < LIMBS; limb++)
        runs[(side.first_run + limb * side.run_step) * units] =
            make_uint4(limb_of_four(words, limb), limb_of_four(words + 4, limb),
                       limb_of_four(words + 8, limb), limb_of_four(words + 12, limb));
}

template <typename Reader>
static void pack_side(backend *self, int8_t *panel, const uint64_t *first, const uint64_t *second,
                      const typename Reader::layout &layout, const panel_shape &side,
                      const product_tile &tile) {
    int64_t items = tile.batches * tile.slices * side.lines * (tile.depth / PANEL_UNIT);
    launch(self, pack<Reader>, items, (uint4 *)panel, first, second, layout, side, tile);
}

void cuda_pack_left(backend *self, int8_t *panel, const product *in, const product_tile *tile) {
    panel_shape side = {tile->first_row, tile->rows, in->shape.rows, in->shape.k, 0, 1};
    pack_side<matrix_reader>(self, panel, in->in.a[0], in->in.a[1], in->left, side, *tile);
}

void cuda_pack_right(backend *self, int8_t *panel, const product *in, const product_tile *tile) {
    panel_shape side = {tile->first_col, tile->cols, in->shape.cols, in->shape.k, LIMBS - 1, -1};
    if (in->conv)
        pack_side<patch_reader>(self, panel, in->in.b[0], in->in.b[1], *in->conv, side, *tile);
    else
        pack_side<matrix_reader>(self, panel, in->in.b[0], in->in.b[1], in->right, side, *tile);
}

static __global__ void join(int64_t items, uint64_t *out, const int32_t *diagonals,
                            product_shape shape, product_tile tile) {
    int64_t item = thread_item();
    if (item >= items)
        return;
    int64_t area = tile.rows * tile.cols, at = peel(item, area), batch = item;
    const int32_t *sums = diagonals + batch * tile.slices * area + at;
    int64_t col = tile.first_col + peel(at, tile.cols), row = tile.first_row + at;
    if (row >= shape.rows || col >= shape.cols)
        return;

    uint64_t *result = out + result_index(shape, tile.first_batch + batch, row, col);
    uint64_t total = tile.first_depth > 0 ? *result : 0;
    for (int64_t slice = 0; slice < tile.slices; slice++)
        for (int d = 0; d < LIMBS; d++)
            total += (uint64_t)(int64_t)sums[d * items * tile.slices + slice * area] << 8 * d;
    *result = total;
}

void cuda_join_diagonals(backend *self, uint64_t *out, const int32_t *diagonals,
                         const product_shape *shape, const product_tile *tile) {
    launch(self, join, tile->batches * tile->rows * tile->cols, out, diagonals, *shape, *tile);
}
