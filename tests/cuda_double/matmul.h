/* The arithmetic of the double's cuBLASLt. */
#ifndef CASTOR_TESTS_CUDA_DOUBLE_MATMUL_H
#define CASTOR_TESTS_CUDA_DOUBLE_MATMUL_H

#include <cublasLt.h>
#include <stdbool.h>

/* Column-major. */
typedef struct cublasLtMatrixLayoutOpaque {
    cudaDataType type;
    int64_t rows, cols, ld, batch_step;
    int32_t batches;
} layout;

typedef struct {
    const int8_t *a, *b;
    int32_t *d;
    layout a_layout, b_layout, d_layout;
    bool through_floats, corrupt, adding;
} matmul;

void double_run_matmul(void *job);

#endif
