/* What the files of the CUDA backend share. Kernels are in .cu files, and all else is C.
 *
 * An instance owns its streams and staging, and one thread uses it at a time. Any thread
 * may be that one, so every call into the runtime follows cuda_enter. */
#ifndef CASTOR_KERNELS_CUDA_INSTANCE_H
#define CASTOR_KERNELS_CUDA_INSTANCE_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "base/util.h"
#include "kernels/backend.h"

enum { MOST_DEVICES = 64, MARK_EVENTS = 64, IDLE_BLOCKS = 4 };

/* Two chunks of pinned memory: one is filled while the device reads the other. */
typedef struct {
    uint8_t *memory;
    int half;
    size_t used;       /* of the current half */
    size_t written;    /* its first bytes, which may hold something since the last wipe */
    work_mark emptied; /* follows the last copy out of the other half */
} cuda_staging;

/* Wiped, and still pinned for the next job: pinning is slow, and unpinning stalls every stream. */
typedef struct {
    void *memory;
    size_t bytes;
} cuda_idle_block;

typedef struct {
    backend base;
    int device;
    int64_t multiprocessors;

    cudaStream_t stream;             /* for kernels and small copies */
    cudaStream_t uploads, downloads; /* for large copies */
    bool downloading;                /* `downloads` has had work since the last sync */
    cudaEvent_t handover, marks[MARK_EVENTS];
    work_mark marked, reached;

    cuda_staging staging;
    cuda_idle_block idle_blocks[IDLE_BLOCKS];
    size_t evictions;
    struct cuda_workspace *workspace;
    size_t transits; /* copies that have passed through it */

    struct cuda_blas *blas;  /* NULL if the plain kernel does every product */
    int64_t least_blas_work; /* multiply-adds below which the plain kernel is quicker */
    size_t tile_bytes;       /* the most that a product's tile may take */

    /* The first failure. It is never cleared: after a mask has failed to be made, nothing that
     * was computed from it may reach the host. */
    cudaError_t failure;
    const char *failed_task;
} cuda_instance;

static inline cuda_instance *cuda_instance_of(backend *self) {
    return (cuda_instance *)self;
}

/* Keeps `result` if it is the first failure. True if the instance has had none. */
static inline bool cuda_note(cuda_instance *self, cudaError_t result, const char *task) {
    if (self->failure == cudaSuccess) {
        self->failure = result;
        self->failed_task = task;
    }
    return self->failure == cudaSuccess;
}

/* Makes the instance's device the calling thread's. False if the instance has failed. */
static inline bool cuda_enter(cuda_instance *self) {
    return cuda_note(self, cudaSetDevice(self->device), "selecting the device");
}

/* Into how many parts to cut each of `sums` sums of `terms` terms, so that a few long sums still
 * fill the device. The parts meet by atomic addition, which in a ring is exact in any order. */
static inline int64_t cuda_parts(const cuda_instance *self, int64_t sums, int64_t terms) {
    enum { THREADS_PER_MULTIPROCESSOR = 2048, LEAST_TERMS = 32 };
    int64_t wanted = self->multiprocessors * THREADS_PER_MULTIPROCESSOR / MAX(sums, 1);
    return MAX(1, MIN(wanted, terms / LEAST_TERMS));
}

/* The first failure, as an error. */
castor_status cuda_failure(const cuda_instance *self);

/* After a failure, cuda_streams_close frees what was made. */
castor_status cuda_streams_open(cuda_instance *self);
void cuda_streams_close(cuda_instance *self);

/* A failure leaves *out as it was, and dropping accepts NULL. */
void cuda_make_event(cuda_instance *self, cudaEvent_t *out);
void cuda_drop_event(cudaEvent_t event);

/* Makes what is queued on `later` from now on wait for what `earlier` has so far. */
void cuda_follow(cuda_instance *self, cudaStream_t later, cudaStream_t earlier);

/* Waits for all the instance's work, even after a failure. */
void cuda_finish(cuda_instance *self);

void cuda_free_idle_blocks(cuda_instance *self);

/* Queues a wipe even after a failure, which may have left secrets there. False if it cannot. */
bool cuda_erase(cuda_instance *self, void *memory, size_t bytes);

/* Tells the listener why the device has no cuBLASLt. */
void cuda_report_no_blas(cuda_instance *self);

/* The operations of kernels/backend.h. */
void cuda_wipe(backend *self);
castor_status cuda_alloc(backend *self, void **out, size_t bytes);
void cuda_release(backend *self, void *memory, size_t bytes);
castor_status cuda_alloc_host(backend *self, void **host, size_t bytes);
void cuda_release_host(backend *self, void *host, size_t bytes);
void cuda_upload(backend *self, void *out, const void *host, size_t bytes);
castor_status cuda_download(backend *self, void *host, const void *in, size_t bytes);
castor_status cuda_sync(backend *self);
void cuda_zero(backend *self, void *out, size_t bytes);
void cuda_start_upload(backend *self, void *out, const void *host, size_t bytes);
void cuda_start_download(backend *self, void *host, const void *in, size_t bytes);
work_mark cuda_mark(backend *self);
bool cuda_reached(backend *self, work_mark mark);
castor_status cuda_await(backend *self, work_mark mark);
void cuda_prg(backend *self, void *out, size_t bytes, const uint8_t host_seed[SEED_BYTES],
              uint64_t stream, uint64_t offset);
void cuda_combine(backend *self, uint64_t *out, const uint64_t *a, const uint64_t *b,
                  const combine_params *params);
void cuda_multiply(backend *self, uint64_t *out, const factors *in, const walk *steps);
void cuda_gemm(backend *self, uint64_t *out, const factors *in, const gemm_params *params);
void cuda_conv(backend *self, uint64_t *out, const factors *in, const conv_params *params);
void cuda_sum(backend *self, uint64_t *out, const uint64_t *in, const axis_params *params);
void cuda_take(backend *self, uint64_t *out, const uint64_t *in, const uint64_t *indices,
               int64_t count, const axis_params *params);
void cuda_element(backend *self, element_kernel kernel, const element_args *args, size_t rows);

/* cuda_element, for the two halves of a comparison's digits. */
void cuda_digits(backend *self, element_kernel kernel, const element_args *args, size_t rows);

#ifdef __cplusplus
}
#endif

#endif
