/* Readers of one line of a product's operand. Each divides once to find its place, and then
 * gives the terms in order. Only `next` touches memory. */
#ifndef CASTOR_KERNELS_CUDA_PRODUCT_OPERAND_CUH
#define CASTOR_KERNELS_CUDA_PRODUCT_OPERAND_CUH

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/product/product.h"

struct matrix_reader {
    typedef matrix_layout layout;
    int64_t at;

    __device__ matrix_reader(const layout &m, int64_t batch, int64_t line, int64_t term) {
        int64_t inner = peel(batch, m.inner_batches);
        at = batch * m.outer + inner * m.inner + line * m.line + term * m.term;
    }

    __device__ uint64_t next(const layout &m, const uint64_t *words) {
        uint64_t word = words[at];
        at += m.term;
        return word;
    }
};

/* A batch is a group, a line is a position in one image, and a term is a channel and a tap. */
struct patch_reader {
    typedef conv_params layout;
    int64_t channel; /* counted through all images */
    int64_t corner[CONV_AXES], tap[CONV_AXES];

    __device__ patch_reader(const layout &c, int64_t batch, int64_t line, int64_t term) {
        for (int axis = CONV_AXES - 1; axis >= 0; axis--) {
            corner[axis] = peel(line, c.out[axis]) * c.stride[axis] - c.pad[axis];
            tap[axis] = peel(term, c.window[axis]);
        }
        channel = line * c.channels + batch * (c.channels / c.groups) + term;
    }

    __device__ uint64_t next(const layout &c, const uint64_t *words) {
        uint64_t at = channel;
        bool inside = true;
        for (int axis = 0; axis < CONV_AXES; axis++) {
            uint64_t position = corner[axis] + tap[axis] * c.dilation[axis];
            inside &= position < (uint64_t)c.in[axis];
            at = at * c.in[axis] + position;
        }
        bool carry = true;
        for (int axis = CONV_AXES - 1; axis >= 0; axis--) {
            tap[axis] += carry;
            carry = tap[axis] == c.window[axis];
            tap[axis] = carry ? 0 : tap[axis];
        }
        channel += carry;
        return inside ? words[at] : 0;
    }
};

static __device__ inline int64_t result_index(const product_shape &shape, int64_t batch,
                                              int64_t row, int64_t col) {
    int64_t within_run = peel(col, shape.run);
    return batch * shape.batch_stride + row * shape.row_stride + col * shape.run_stride +
           within_run;
}

#endif
