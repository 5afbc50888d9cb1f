/* The double's cuBLASLt: int8 products, under the conditions that its manual sets for tensor cores.
 * The manual does not say what an overflow does, so no call may be able to cause one. */
#include <cublasLt.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tests/cuda_double/internal.h"
#include "tests/cuda_double/matmul.h"

enum { MOST_TERMS = INT32_MAX / (128 * 128), MOST_BATCHES = 65535 };
enum { LEAST_LARGE_RESULTS = 4096, MOST_NARROW_N = 48 };

struct cublasLtContext {
    int device;
};

struct cublasLtMatmulDescOpaque {
    int32_t transpose_a;
};

struct cublasLtMatmulPreferenceOpaque {
    uint64_t workspace_bytes;
    uint32_t alignments[4]; /* of A, B, C and D */
};

/* It works for one shape alone, and needs all that the preference allowed it. */
typedef struct {
    int64_t m, n, k, batches, ld;
    struct cublasLtMatmulPreferenceOpaque needs;
} algorithm;

_Static_assert(sizeof(algorithm) == sizeof(cublasLtMatmulAlgo_t), "it is handed out as one");

size_t cublasLtGetVersion(void) {
    return double_has_fault("old-blas") ? 120901 : 130100;
}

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

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *out) {
    *out = double_new(sizeof **out);
    for (size_t i = 0; i < COUNT_OF((*out)->alignments); i++)
        (*out)->alignments[i] = 256;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t bytes) {
    if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
        return set_attribute(&preference->workspace_bytes, sizeof(uint64_t), value, bytes);
    size_t matrix = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    return set_attribute(&preference->alignments[matrix], sizeof(uint32_t), value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    free(preference);
    return CUBLAS_STATUS_SUCCESS;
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

static algorithm algorithm_for(const layout *a, const layout *d) {
    return (algorithm){d->rows, d->cols, a->rows, d->batches, .ld = a->ld};
}

cublasStatus_t
cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                               cublasLtMatrixLayout_t a_layout, cublasLtMatrixLayout_t b_layout,
                               cublasLtMatrixLayout_t c_layout, cublasLtMatrixLayout_t d_layout,
                               cublasLtMatmulPreference_t preference, int wanted,
                               cublasLtMatmulHeuristicResult_t results[], int *count) {
    REQUIRE(handle->device == double_current_device, "a handle must be on the current device");
    REQUIRE(operation->transpose_a == CUBLAS_OP_T, "A must be transposed, and B not");
    REQUIRE(c_layout == d_layout && wanted > 0, "the double knows only a plain product");
    check_shapes(a_layout, b_layout, d_layout);
    if (double_has_fault("unbatched-blas") && d_layout->batches > 1)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    algorithm found = algorithm_for(a_layout, d_layout);
    found.needs = *preference;
    memcpy(&results[0].algo, &found, sizeof found);
    results[0].state = CUBLAS_STATUS_SUCCESS;
    *count = 1;
    return CUBLAS_STATUS_SUCCESS;
}

static void check_algorithm(const cublasLtMatmulAlgo_t *chosen, const matmul *job,
                            size_t workspace_bytes) {
    algorithm given, fitting = algorithm_for(&job->a_layout, &job->d_layout);
    memcpy(&given, chosen, sizeof given);
    REQUIRE(memcmp(&given, &fitting, offsetof(algorithm, needs)) == 0,
            "an algorithm must be the heuristic's for this shape");
    REQUIRE(workspace_bytes >= given.needs.workspace_bytes, "an algorithm must get its workspace");
    const void *matrices[] = {job->a, job->b, job->d, job->d};
    for (size_t i = 0; i < COUNT_OF(matrices); i++)
        REQUIRE((uintptr_t)matrices[i] % given.needs.alignments[i] == 0,
                "matrices must be aligned as the heuristic was told");
}

static bool is_refused(const layout *d) {
    return double_has_fault("refusing-blas") ||
           (double_has_fault("unbatched-blas") && d->batches > 1) ||
           (double_has_fault("narrow-blas") && d->cols > MOST_NARROW_N);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t a_layout,
                              const void *b, cublasLtMatrixLayout_t b_layout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *chosen,
                              void *workspace, size_t workspace_bytes, cudaStream_t stream) {
    LOCKED;
    REQUIRE(handle->device == double_current_device, "a handle must be on the current device");
    REQUIRE(operation->transpose_a == CUBLAS_OP_T, "A must be transposed, and B not");
    REQUIRE(*(const int32_t *)alpha == 1 && *(const int32_t *)beta == 0 && c == d &&
                c_layout == d_layout,
            "the double computes only a plain product");
    bool large = d_layout->rows * d_layout->cols >= LEAST_LARGE_RESULTS;
    matmul job = {a,
                  b,
                  d,
                  *a_layout,
                  *b_layout,
                  *d_layout,
                  double_has_fault("wrong-blas"),
                  large && double_has_fault("corrupt-blas"),
                  large && double_has_fault("adding-blas")};
    check_shapes(a_layout, b_layout, d_layout);
    check_memory(&job, workspace, workspace_bytes);
    if (chosen)
        check_algorithm(chosen, &job, workspace_bytes);
    if (double_errors[handle->device] != cudaSuccess)
        return CUBLAS_STATUS_EXECUTION_FAILED;
    if (is_refused(d_layout))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    if (double_idles(large))
        job.d_layout.batches = 0;
    double_counted->blas_calls++;
    const void *pointers[] = {a, b, d};
    double_enqueue(stream, double_run_matmul, &job, sizeof job, pointers, COUNT_OF(pointers));
    return CUBLAS_STATUS_SUCCESS;
}

typedef struct {
    const char *name;
    void *function;
} symbol;

#define SYMBOL(name) \
    { #name, name }
static symbol symbols[] = {
    SYMBOL(cublasLtGetVersion),
    SYMBOL(cublasLtCreate),
    SYMBOL(cublasLtDestroy),
    SYMBOL(cublasLtMatmulDescCreate),
    SYMBOL(cublasLtMatmulDescSetAttribute),
    SYMBOL(cublasLtMatmulDescDestroy),
    SYMBOL(cublasLtMatrixLayoutCreate),
    SYMBOL(cublasLtMatrixLayoutSetAttribute),
    SYMBOL(cublasLtMatrixLayoutDestroy),
    SYMBOL(cublasLtMatmulPreferenceCreate),
    SYMBOL(cublasLtMatmulPreferenceSetAttribute),
    SYMBOL(cublasLtMatmulPreferenceDestroy),
    SYMBOL(cublasLtMatmulAlgoGetHeuristic),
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
