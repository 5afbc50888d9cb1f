/* `library` is written once, under `loading`, and stays loaded until the process ends. */
#include "kernels/cuda/blas.h"

#include <cublasLt.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/status.h"

#define QUOTED(text) #text
#define FILE_OF(version) "libcublasLt.so." QUOTED(version)
#define LIBRARY_FILE FILE_OF(CUBLAS_VER_MAJOR)

#define FUNCTIONS(X)            \
    X(Create)                   \
    X(Destroy)                  \
    X(MatmulDescCreate)         \
    X(MatmulDescSetAttribute)   \
    X(MatmulDescDestroy)        \
    X(MatrixLayoutCreate)       \
    X(MatrixLayoutSetAttribute) \
    X(MatrixLayoutDestroy)      \
    X(Matmul)

static struct {
#define X(name) __typeof__(cublasLt##name) *(name);
    FUNCTIONS(X)
#undef X
    bool complete;
} library;

static pthread_once_t loading = PTHREAD_ONCE_INIT;

struct cuda_blas {
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    void *scratch;
    size_t scratch_bytes;
};

static void load(void) {
    void *handle = dlopen(LIBRARY_FILE, RTLD_NOW | RTLD_LOCAL);
    if (!handle) /* not every install of the toolkit tells the loader where it is */
        handle = dlopen("/usr/local/cuda/lib64/" LIBRARY_FILE, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return;
    library.complete = true;
#define X(name)                                     \
    library.name = dlsym(handle, "cublasLt" #name); \
    library.complete &= library.name != NULL;
    FUNCTIONS(X)
#undef X
}

castor_status cuda_blas_open(cuda_blas **out, void *scratch, size_t scratch_bytes) {
    *out = NULL;
    pthread_once(&loading, load);
    if (!library.complete)
        return FAIL(CASTOR_DEVICE, "cannot load " LIBRARY_FILE);
    cuda_blas *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->scratch = scratch;
    self->scratch_bytes = scratch_bytes;

    /* Tensor cores take int8 only with both operands contiguous in depth: A^T B, to cuBLASLt. */
    const int32_t transposed = CUBLAS_OP_T;
    cublasStatus_t status = library.Create(&self->handle);
    if (status == CUBLAS_STATUS_SUCCESS)
        status = library.MatmulDescCreate(&self->operation, CUBLAS_COMPUTE_32I, CUDA_R_32I);
    if (status == CUBLAS_STATUS_SUCCESS)
        status = library.MatmulDescSetAttribute(self->operation, CUBLASLT_MATMUL_DESC_TRANSA,
                                                &transposed, sizeof transposed);
    if (status != CUBLAS_STATUS_SUCCESS) {
        cuda_blas_close(self);
        return FAIL(CASTOR_DEVICE, "cuBLASLt failed with status %d", (int)status);
    }
    *out = self;
    return CASTOR_OK;
}

void cuda_blas_close(cuda_blas *self) {
    if (!self)
        return;
    if (self->operation)
        library.MatmulDescDestroy(self->operation);
    if (self->handle)
        library.Destroy(self->handle);
    free(self);
}

/* Batches of `lines` lines, each `length` long and `step` apart. To cuBLASLt a line is a column. */
static bool describe(cublasLtMatrixLayout_t *out, cudaDataType type, int32_t batches, int64_t lines,
                     int64_t length, int64_t step) {
    int64_t batch_step = lines * step;
    return library.MatrixLayoutCreate(out, type, length, lines, step) == CUBLAS_STATUS_SUCCESS &&
           library.MatrixLayoutSetAttribute(*out, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches,
                                            sizeof batches) == CUBLAS_STATUS_SUCCESS &&
           library.MatrixLayoutSetAttribute(*out, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                            &batch_step,
                                            sizeof batch_step) == CUBLAS_STATUS_SUCCESS;
}

/* cuBLASLt writes columns, so it is asked for the transpose: right^T left. */
bool cuda_blas_multiply(cuda_blas *self, int32_t *out, const int8_t *left, const int8_t *right,
                        const blas_shape *shape, cudaStream_t stream) {
    const int32_t one = 1, zero = 0, batches = (int32_t)shape->batches;
    cublasLtMatrixLayout_t a = NULL, b = NULL, c = NULL;
    bool queued = describe(&a, CUDA_R_8I, batches, shape->cols, shape->depth, shape->line_bytes) &&
                  describe(&b, CUDA_R_8I, batches, shape->rows, shape->depth, shape->line_bytes) &&
                  describe(&c, CUDA_R_32I, batches, shape->rows, shape->cols, shape->cols) &&
                  library.Matmul(self->handle, self->operation, &one, right, a, left, b, &zero, out,
                                 c, out, c, NULL, self->scratch, self->scratch_bytes,
                                 stream) == CUBLAS_STATUS_SUCCESS;
    cublasLtMatrixLayout_t layouts[] = {a, b, c};
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i])
            library.MatrixLayoutDestroy(layouts[i]);
    return queued;
}
