/* Products in 64-bit integers: for small, narrow and depthwise shapes, and for all of them when
 * there is no working cuBLASLt. A thread sums one run of the terms of one result. */
#include "kernels/cuda/product/operand.cuh"

template <typename Reader>
static __global__ void plain_product(int64_t items, uint64_t *out, factors in, product_shape shape,
                                     matrix_layout left, typename Reader::layout right,
                                     int64_t parts, int64_t part_terms) {
    int64_t item = thread_item();
    if (item >= items)
        return;
    int64_t col = peel(item, shape.cols), row = peel(item, shape.rows);
    int64_t first = peel(item, parts) * part_terms, batch = item;
    int64_t terms = MIN(part_terms, shape.k - first);

    uint64_t total = 0;
    for (int pair = 0; pair < (in.a[1] ? 2 : 1); pair++) {
        const uint64_t *a = pair ? in.a[1] : in.a[0], *b = pair ? in.b[1] : in.b[0];
        matrix_reader across(left, batch, row, first);
        Reader down(right, batch, col, first);
        for (int64_t term = 0; term < terms; term++)
            total += across.next(left, a) * down.next(right, b);
    }
    store_part(&out[result_index(shape, batch, row, col)], total, parts);
}

void cuda_plain_product(backend *self, uint64_t *out, const product *in) {
    const product_shape &shape = in->shape;
    int64_t results = shape.batches * shape.rows * shape.cols;
    int64_t parts = cuda_parts(cuda_instance_of(self), results, shape.k);
    int64_t part_terms = (int64_t)ceil_div(shape.k, parts);
    if (parts > 1)
        cuda_zero(self, out, results * sizeof *out);
    if (in->conv)
        launch(self, plain_product<patch_reader>, results * parts, out, in->in, shape, in->left,
               *in->conv, parts, part_terms);
    else
        launch(self, plain_product<matrix_reader>, results * parts, out, in->in, shape, in->left,
               in->right, parts, part_terms);
}
