/* A few rows by a large matrix, as in a decoder's step. Memory is the limit, so each word of the
 * matrix is read once, for all the rows, and neighbouring threads read neighbouring words: of
 * different columns if its rows are dense, and else as several lanes down one column. */
#include "kernels/cuda/product/operand.cuh"

enum { COLUMN_LANES = 8, TERMS_IN_FLIGHT = 4 };

struct thin_cut {
    int64_t lanes, parts, part_terms;
};

template <int ROWS>
static __global__ void thin_product(int64_t items, uint64_t *out, factors in, product_shape shape,
                                    matrix_layout left, matrix_layout right, thin_cut cut) {
    int64_t item = thread_item();
    if (item >= items)
        return;
    int64_t lane = peel(item, cut.lanes), col = peel(item, shape.cols);
    int64_t first = peel(item, cut.parts) * cut.part_terms, batch = item;
    int64_t end = MIN(first + cut.part_terms, shape.k);

    uint64_t totals[ROWS] = {};
    for (int pair = 0; pair < (in.a[1] ? 2 : 1); pair++) {
        const uint64_t *a = (pair ? in.a[1] : in.a[0]) + matrix_reader(left, batch, 0, 0).at;
        const uint64_t *b = (pair ? in.b[1] : in.b[0]) + matrix_reader(right, batch, col, 0).at;
        for (int64_t term = first + lane; term < end; term += TERMS_IN_FLIGHT * cut.lanes) {
            uint64_t words[TERMS_IN_FLIGHT];
            for (int i = 0; i < TERMS_IN_FLIGHT; i++)
                words[i] = term + i * cut.lanes < end ? b[(term + i * cut.lanes) * right.term] : 0;
            for (int i = 0; i < TERMS_IN_FLIGHT; i++) {
                int64_t at = MIN(term + i * cut.lanes, end - 1) * left.term;
                for (int row = 0; row < ROWS; row++)
                    totals[row] += a[MIN(row, shape.rows - 1) * left.line + at] * words[i];
            }
        }
    }
    for (int row = 0; row < ROWS; row++)
        if (row < shape.rows)
            store_part(&out[result_index(shape, batch, row, col)], totals[row],
                       cut.lanes * cut.parts);
}

void cuda_thin_product(backend *self, uint64_t *out, const product *in) {
    const product_shape &shape = in->shape;
    thin_cut cut = {};
    cut.lanes = in->right.term == 1 && shape.k >= COLUMN_LANES * TERMS_IN_FLIGHT ? COLUMN_LANES : 1;
    int64_t threads = shape.batches * shape.cols * cut.lanes;
    cut.parts = cuda_parts(cuda_instance_of(self), threads, shape.k / cut.lanes);
    cut.part_terms = (int64_t)round_up(ceil_div(shape.k, cut.parts), cut.lanes);
    if (cut.lanes * cut.parts > 1)
        cuda_zero(self, out, shape.batches * shape.rows * shape.cols * sizeof *out);
    launch(self, shape.rows == 1 ? thin_product<1> : thin_product<LEAST_LINES - 1>,
           threads * cut.parts, out, in->in, shape, in->left, in->right, cut);
}
