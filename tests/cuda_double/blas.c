/* The double's cuBLASLt: int8 products, under the conditions that its manual sets for tensor cores.
 * The manual does not say what an overflow does, so no call may be able to cause one. */
#include <cublasLt.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tests/cuda_double/internal.h"

enum { MOST_TERMS = INT32_MAX / (128 * 128), MOST_BATCHES = 65535, LINES_AT_ONCE = 8 };
enum { LEAST_IDLE_RESULTS = 4096 };

struct cublasLtContext {
    int device;
};

struct cublasLtMatmulDescOpaque {
    int32_t transpose_a;
};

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
    bool through_floats;
} matmul;

cublasStatus_t cublasLtCreate(cublasLtHandle_t *out) {
    *out = double_new(sizeof **out);
    (*out)->device = double_current_device;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *out, cublasComputeType_t compute,
                                        cudaDataType scale) {
    REQUIRE(compute == CUBLAS_COMPUTE_32I && scale == CUDA_R_32I, "sums and scales must be int32");
    *out = double_new(sizeof **out);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t set_attribute(void *field, size_t size, const void *value, size_t bytes) {
    REQUIRE(bytes == size, "an attribute must have its documented size");
    memcpy(field, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
    REQUIRE(attribute == CUBLASLT_MATMUL_DESC_TRANSA, "the attribute must be known");
    return set_attribute(&operation->transpose_a, sizeof(int32_t), value, bytes);
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
    free(operation);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *out, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
    REQUIRE(rows > 0 && cols > 0 && cols <= INT32_MAX && ld <= INT32_MAX,
            "sizes must be positive int32s");
    REQUIRE(ld > 0 && rows <= (uint64_t)ld, "columns must not overlap");
    *out = double_new(sizeof **out);
    **out = (layout){type, (int64_t)rows, (int64_t)cols, ld, .batches = 1};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matrix,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void *value, size_t bytes) {
    if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
        return set_attribute(&matrix->batches, sizeof(int32_t), value, bytes);
    return set_attribute(&matrix->batch_step, sizeof(int64_t), value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matrix) {
    free(matrix);
    return CUBLAS_STATUS_SUCCESS;
}

/* Compilers turn a sum of products of int16s into their fastest integer instruction. */
static void widen(int16_t *out, const int8_t *line, int64_t terms) {
    for (int64_t i = 0; i < terms; i++)
        out[i] = (int16_t)line[i];
}

static int32_t dot(const int16_t *a, const int16_t *b, int64_t terms) {
    int32_t total = 0;
    for (int64_t i = 0; i < terms; i++)
        total += a[i] * b[i];
    return total;
}

static void multiply_batch(const matmul *job, int64_t batch, int16_t *wide) {
    const int8_t *a = job->a + batch * job->a_layout.batch_step;
    const int8_t *b = job->b + batch * job->b_layout.batch_step;
    int32_t *d = job->d + batch * job->d_layout.batch_step;
    int64_t terms = job->a_layout.rows;
    for (int64_t first = 0; first < job->d_layout.cols; first += LINES_AT_ONCE) {
        int64_t lines = MIN(LINES_AT_ONCE, job->d_layout.cols - first);
        for (int64_t j = 0; j < lines; j++)
            widen(wide + (j + 1) * terms, b + (first + j) * job->b_layout.ld, terms);
        for (int64_t i = 0; i < job->d_layout.rows; i++) {
            widen(wide, a + i * job->a_layout.ld, terms);
            for (int64_t j = 0; j < lines; j++) {
                int32_t sum = dot(wide, wide + (j + 1) * terms, terms);
                d[(first + j) * job->d_layout.ld + i] =
                    job->through_floats ? (int32_t)(float)sum : sum;
            }
        }
    }
}

static void run_matmul(void *data) {
    const matmul *job = data;
    int16_t *wide = double_new((LINES_AT_ONCE + 1) * job->a_layout.rows * sizeof *wide);
    for (int64_t batch = 0; batch < job->d_layout.batches; batch++)
        multiply_batch(job, batch, wide);
    free(wide);
}

typedef struct {
    uintptr_t start, end;
} span;

static span device_span(const void *pointer, size_t bytes) {
    REQUIRE(double_find(pointer, bytes, cudaMemoryTypeDevice),
            "matrices and the workspace must each lie within device memory");
    return (span){(uintptr_t)pointer, (uintptr_t)pointer + bytes};
}

static span matrix_span(const void *pointer, const layout *matrix, cudaDataType type) {
    REQUIRE(matrix->type == type, "operands must be signed int8, and results int32");
    REQUIRE((uintptr_t)pointer % 4 == 0, "matrices must be aligned to 4 bytes");
    REQUIRE(matrix->ld % 4 == 0 && matrix->batch_step % 4 == 0, "strides must be multiples of 4");
    int64_t count =
        (matrix->batches - 1) * matrix->batch_step + (matrix->cols - 1) * matrix->ld + matrix->rows;
    return device_span(pointer, count * (type == CUDA_R_32I ? sizeof(int32_t) : 1));
}

static bool apart(span a, span b) {
    return a.end <= b.start || b.end <= a.start;
}

static void check_shapes(const layout *a, const layout *b, const layout *d) {
    REQUIRE(a->rows == b->rows && d->rows == a->cols && d->cols == b->cols, "shapes must agree");
    REQUIRE(a->batches == d->batches && b->batches == d->batches && d->batches >= 1 &&
                d->batches <= MOST_BATCHES,
            "batch counts must agree, and fit a grid");
    REQUIRE(d->batches == 1 || d->batch_step >= d->cols * d->ld, "results must not overlap");
    REQUIRE(d->rows % 4 == 0 && a->rows % 4 == 0, "m and k must be multiples of 4");
    REQUIRE(a->rows <= MOST_TERMS, "an int32 sum must not be able to overflow");
}

static void check_memory(const matmul *job, const void *workspace, size_t workspace_bytes) {
    REQUIRE((uintptr_t)workspace % 256 == 0, "the workspace must be aligned to 256 bytes");
    span a = matrix_span(job->a, &job->a_layout, CUDA_R_8I);
    span b = matrix_span(job->b, &job->b_layout, CUDA_R_8I);
    span d = matrix_span(job->d, &job->d_layout, CUDA_R_32I);
    span scratch = device_span(workspace, workspace_bytes);
    REQUIRE(apart(d, a) && apart(d, b) && apart(scratch, a) && apart(scratch, b) &&
                apart(scratch, d),
            "the result and the workspace must overlap nothing");
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t a_layout,
                              const void *b, cublasLtMatrixLayout_t b_layout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
    LOCKED;
    REQUIRE(handle->device == double_current_device, "a handle must be on the current device");
    REQUIRE(operation->transpose_a == CUBLAS_OP_T, "A must be transposed, and B not");
    REQUIRE(*(const int32_t *)alpha == 1 && *(const int32_t *)beta == 0 && c == d &&
                c_layout == d_layout && !algorithm,
            "the double computes only a plain product");
    matmul job = {a, b, d, *a_layout, *b_layout, *d_layout, double_has_fault("wrong-blas")};
    check_shapes(a_layout, b_layout, d_layout);
    check_memory(&job, workspace, workspace_bytes);
    if (double_has_fault("refusing-blas"))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    if (double_has_fault("idle") && d_layout->rows * d_layout->cols >= LEAST_IDLE_RESULTS)
        job.d_layout.batches = 0;
    double_counted->blas_calls++;
    const void *pointers[] = {a, b, d};
    double_enqueue(stream, run_matmul, &job, sizeof job, pointers, COUNT_OF(pointers));
    return CUBLAS_STATUS_SUCCESS;
}

typedef struct {
    const char *name;
    void *function;
} symbol;

#define SYMBOL(name) \
    { #name, name }
static symbol symbols[] = {
    SYMBOL(cublasLtCreate),
    SYMBOL(cublasLtDestroy),
    SYMBOL(cublasLtMatmulDescCreate),
    SYMBOL(cublasLtMatmulDescSetAttribute),
    SYMBOL(cublasLtMatmulDescDestroy),
    SYMBOL(cublasLtMatrixLayoutCreate),
    SYMBOL(cublasLtMatrixLayoutSetAttribute),
    SYMBOL(cublasLtMatrixLayoutDestroy),
    SYMBOL(cublasLtMatmul),
};

void *double_dlopen(const char *file, int mode) {
    (void)mode;
    return strcmp(file, "libcublasLt.so.13") == 0 && !double_has_fault("no-blas") ? symbols : NULL;
}

void *double_dlsym(void *handle, const char *name) {
    REQUIRE(handle == symbols, "the library must be open");
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        if (strcmp(symbols[i].name, name) == 0)
            return symbols[i].function;
    return NULL;
}
