/* Products of int8 matrices through cuBLASLt. It is loaded only once a device is opened, so that
 * castor starts, and computes, on hosts that lack it. */
#ifndef CASTOR_KERNELS_CUDA_PRODUCT_BLAS_H
#define CASTOR_KERNELS_CUDA_PRODUCT_BLAS_H

#include "kernels/cuda/instance.h"

typedef struct cuda_blas cuda_blas;

/* All but `batches` are multiples of 16, and `depth` is at most `line_bytes`. */
typedef struct {
    int64_t batches, rows, cols, depth, line_bytes;
} blas_shape;

/* cuBLASLt's choice for one shape. It holds for any handle on that device. */
typedef struct {
    uint64_t words[8];
} blas_algorithm;

/* For the calling thread's device. `scratch` is device memory aligned to 256 bytes, which every
 * product may use. A failure is CASTOR_DEVICE with a reason of a few words. */
castor_status cuda_blas_open(cuda_blas **out, void *scratch, size_t scratch_bytes);

/* Accepts NULL. */
void cuda_blas_close(cuda_blas *self);

/* "cuBLASLt 13.1.0", once one has been opened. */
const char *cuda_blas_name(void);

/* Asks cuBLASLt's heuristic. False if it has no algorithm for the shape. */
bool cuda_blas_choose(blas_algorithm *out, cuda_blas *self, const blas_shape *shape);

/* Queues out[batch][row][col] = left[batch][row][..depth] . right[batch][col][..depth], where lines
 * are `line_bytes` apart and pointers are aligned to 16. False if cuBLASLt will not do it. */
bool cuda_blas_multiply(cuda_blas *self, int32_t *out, const int8_t *left, const int8_t *right,
                        const blas_shape *shape, const blas_algorithm *algorithm,
                        cudaStream_t stream);

#endif
