/* `library` is written once, under `loading`, and stays loaded until the process ends. */
#include "kernels/cuda/product/blas.h"

#include <cublasLt.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"

#define QUOTED(text) #text
#define FILE_OF(version) "libcublasLt.so." QUOTED(version)
#define LIBRARY_FILE FILE_OF(CUBLAS_VER_MAJOR)

enum { ALIGNMENT = 16 };

#define FUNCTIONS(X)                \
    X(GetVersion)                   \
    X(Create)                       \
    X(Destroy)                      \
    X(MatmulDescCreate)             \
    X(MatmulDescSetAttribute)       \
    X(MatmulDescDestroy)            \
    X(MatrixLayoutCreate)           \
    X(MatrixLayoutSetAttribute)     \
    X(MatrixLayoutDestroy)          \
    X(MatmulPreferenceCreate)       \
    X(MatmulPreferenceSetAttribute) \
    X(MatmulPreferenceDestroy)      \
    X(MatmulAlgoGetHeuristic)       \
    X(Matmul)

static struct {
#define X(name) __typeof__(cublasLt##name) *(name);
    FUNCTIONS(X)
#undef X
    bool complete;
    unsigned major;
    char name[32];
} library;

_Static_assert(sizeof(blas_algorithm) == sizeof(cublasLtMatmulAlgo_t), "it is kept as its bytes");

static pthread_once_t loading = PTHREAD_ONCE_INIT;

struct cuda_blas {
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatmulPreference_t preference;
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
    unsigned version = library.complete ? (unsigned)library.GetVersion() : 0;
    library.major = version / 10000;
    snprintf(library.name, sizeof library.name, "cuBLASLt %u.%u.%u", library.major,
             version / 100 % 100, version % 100);
}

const char *cuda_blas_name(void) {
    return library.name;
}

/* The heuristic would otherwise count on no scratch, and on matrices aligned to 256 bytes. */
static cublasStatus_t state_preference(cuda_blas *self) {
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    const uint64_t scratch = self->scratch_bytes;
    const uint32_t alignment = ALIGNMENT;
    cublasStatus_t status = library.MatmulPreferenceCreate(&self->preference);
    if (status == CUBLAS_STATUS_SUCCESS)
        status = library.MatmulPreferenceSetAttribute(
            self->preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &scratch, sizeof scratch);
    for (size_t i = 0; i < COUNT_OF(alignments) && status == CUBLAS_STATUS_SUCCESS; i++)
        status = library.MatmulPreferenceSetAttribute(self->preference, alignments[i], &alignment,
                                                      sizeof alignment);
    return status;
}

castor_status cuda_blas_open(cuda_blas **out, void *scratch, size_t scratch_bytes) {
    *out = NULL;
    pthread_once(&loading, load);
    if (!library.complete)
        return FAIL(CASTOR_DEVICE, "cannot load " LIBRARY_FILE);
    /* Enumerations and structs may change with the major version, whatever the file is called. */
    if (library.major != CUBLAS_VER_MAJOR)
        return FAIL(CASTOR_DEVICE, "%s is not of version %d", library.name, CUBLAS_VER_MAJOR);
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
    if (status == CUBLAS_STATUS_SUCCESS)
        status = state_preference(self);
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
    if (self->preference)
        library.MatmulPreferenceDestroy(self->preference);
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

typedef struct {
    cublasLtMatrixLayout_t a, b, c;
} layouts;

/* cuBLASLt writes columns, so it is asked for the transpose: right^T left. */
static bool describe_all(layouts *out, const blas_shape *shape) {
    const int32_t batches = (int32_t)shape->batches;
    *out = (layouts){0};
    return describe(&out->a, CUDA_R_8I, batches, shape->cols, shape->depth, shape->line_bytes) &&
           describe(&out->b, CUDA_R_8I, batches, shape->rows, shape->depth, shape->line_bytes) &&
           describe(&out->c, CUDA_R_32I, batches, shape->rows, shape->cols, shape->cols);
}

static void destroy_all(const layouts *self) {
    cublasLtMatrixLayout_t all[] = {self->a, self->b, self->c};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i])
            library.MatrixLayoutDestroy(all[i]);
}

bool cuda_blas_choose(blas_algorithm *out, cuda_blas *self, const blas_shape *shape) {
    layouts of;
    cublasLtMatmulHeuristicResult_t best = {0};
    int count = 0;
    bool found = describe_all(&of, shape) &&
                 library.MatmulAlgoGetHeuristic(self->handle, self->operation, of.a, of.b, of.c,
                                                of.c, self->preference, 1, &best,
                                                &count) == CUBLAS_STATUS_SUCCESS &&
                 count > 0 && best.state == CUBLAS_STATUS_SUCCESS;
    destroy_all(&of);
    memcpy(out, &best.algo, sizeof *out);
    return found;
}

bool cuda_blas_multiply(cuda_blas *self, int32_t *out, const int8_t *left, const int8_t *right,
                        const blas_shape *shape, const blas_algorithm *algorithm,
                        cudaStream_t stream) {
    const int32_t one = 1, zero = 0;
    layouts of;
    cublasLtMatmulAlgo_t chosen;
    memcpy(&chosen, algorithm, sizeof chosen);
    bool queued = describe_all(&of, shape) &&
                  library.Matmul(self->handle, self->operation, &one, right, of.a, left, of.b,
                                 &zero, out, of.c, out, of.c, &chosen, self->scratch,
                                 self->scratch_bytes, stream) == CUBLAS_STATUS_SUCCESS;
    destroy_all(&of);
    return queued;
}
