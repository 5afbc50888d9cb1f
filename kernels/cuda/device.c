/* Finding, checking and opening devices.
 *
 * `checks` remembers what the known-answer check found for each device. `check_lock` guards it
 * and is held through a check, so that other threads wait for the result. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/status.h"
#include "kernels/cuda/cuda.h"
#include "kernels/cuda/product/method.h"
#include "kernels/cuda/workspace.h"
#include "kernels/known_answer.h"

enum {
    LEAST_MAJOR = 8,
    TILE_SHARE = 128,            /* a product's tile takes this part of the device's memory, */
    MOST_TILE_BYTES = 512 << 20, /* up to this: enough for 4096 x 2048 x 4096 */
    CHUNK_SHARE = 64,
    /* The eleven launches of a product on tensor cores take about as long as this many
     * multiply-adds take each multiprocessor in the plain kernel. */
    LEAST_BLAS_WORK = 1 << 17,
};

typedef struct {
    struct cudaDeviceProp properties;
    char fault[160];  /* why the device is refused, if it is */
    char no_blas[56]; /* why products stay off the tensor cores, if they do */
    atomic_bool no_blas_reported;
    bool known;
} device_check;

static device_check checks[MOST_DEVICES];
static pthread_mutex_t check_lock = PTHREAD_MUTEX_INITIALIZER;

castor_status cuda_device_count(int *count) {
    int found = 0, driver = 0;
    cudaError_t result = cudaGetDeviceCount(&found);
    *count = result == cudaSuccess ? MIN(found, MOST_DEVICES) : 0;
    if (*count > 0)
        return CASTOR_OK;
    if (result == cudaSuccess || result == cudaErrorNoDevice)
        return FAIL(CASTOR_DEVICE, "the NVIDIA driver sees no GPU");
    if (result != cudaErrorInsufficientDriver)
        return FAIL(CASTOR_DEVICE, "CUDA cannot start: %s", cudaGetErrorString(result));
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
        return FAIL(CASTOR_DEVICE, "no NVIDIA driver is installed");
    return FAIL(CASTOR_DEVICE, "the NVIDIA driver supports CUDA %d.%d, and this castor needs %d",
                driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
}

static void close_instance(backend *base) {
    cuda_instance *self = cuda_instance_of(base);
    cuda_enter(self);
    cuda_workspace_leave(self);
    cuda_blas_close(self->blas);
    cuda_release_host(base, self->staging.memory, 2 * base->chunk_bytes);
    cuda_free_idle_blocks(self);
    cuda_streams_close(self);
    free(self);
}

static const backend_ops cuda_ops = {
    .close = close_instance,
    .wipe = cuda_wipe,
    .alloc = cuda_alloc,
    .release = cuda_release,
    .alloc_host = cuda_alloc_host,
    .release_host = cuda_release_host,
    .upload = cuda_upload,
    .download = cuda_download,
    .sync = cuda_sync,
    .zero = cuda_zero,
    .start_upload = cuda_start_upload,
    .start_download = cuda_start_download,
    .mark = cuda_mark,
    .reached = cuda_reached,
    .await = cuda_await,
    .prg = cuda_prg,
    .combine = cuda_combine,
    .multiply = cuda_multiply,
    .gemm = cuda_gemm,
    .conv = cuda_conv,
    .sum = cuda_sum,
    .take = cuda_take,
    .element = cuda_element,
};

static castor_status read_properties(struct cudaDeviceProp *out, int device) {
    cudaError_t result = cudaGetDeviceProperties(out, device);
    if (result != cudaSuccess)
        return FAIL(CASTOR_DEVICE, "%s", cudaGetErrorString(result));
    if (out->major < LEAST_MAJOR)
        return FAIL(CASTOR_DEVICE, "%s has compute capability %d.%d, and castor needs %d.0",
                    out->name, out->major, out->minor, LEAST_MAJOR);
    return CASTOR_OK;
}

static castor_status equip(cuda_instance *self, const struct cudaDeviceProp *properties) {
    self->multiprocessors = properties->multiProcessorCount;
    self->least_blas_work = self->multiprocessors * LEAST_BLAS_WORK;
    self->tile_bytes =
        MIN(round_up(properties->totalGlobalMem / TILE_SHARE, 1 << 20), MOST_TILE_BYTES);
    self->base.chunk_bytes = self->tile_bytes / CHUNK_SHARE;
    self->base.memory_bytes = properties->totalGlobalMem;
    TRY(cuda_streams_open(self));
    TRY(cuda_alloc_host(&self->base, (void **)&self->staging.memory, 2 * self->base.chunk_bytes));
    return cuda_workspace_join(self);
}

static castor_status open_blas(cuda_instance *self) {
    return cuda_blas_open(&self->blas, self->workspace->products.memory + self->tile_bytes,
                          cuda_scratch_bytes(self));
}

/* Sends even the check's small products to cuBLASLt, and keeps it if it takes some of them and gets
 * none wrong. No other instance on the device is open yet. */
static castor_status check_blas(device_check *found, cuda_instance *self) {
    if (open_blas(self) != CASTOR_OK) {
        snprintf(found->no_blas, sizeof found->no_blas, "%s", castor_error());
        return CASTOR_OK;
    }
    const char *differing = NULL;
    int64_t least_work = self->least_blas_work;
    self->least_blas_work = 0;
    castor_status status = known_answer_products(&differing, &self->base);
    self->least_blas_work = least_work;
    unsigned kinds = cuda_forget_methods(self);
    TRY(status);
    bool wrong = differing || kinds & 1U << METHOD_WRONG;
    if (wrong || !(kinds & 1U << METHOD_TILES)) {
        snprintf(found->no_blas, sizeof found->no_blas, "cuBLASLt %s",
                 wrong ? "computes wrongly" : "refuses int8 products");
        cuda_blas_close(self->blas);
        self->blas = NULL;
    }
    return CASTOR_OK;
}

/* A failure to run the check, such as a full device, leaves the device unchecked. */
static castor_status check_answers(device_check *found, cuda_instance *self) {
    const char *differing = NULL;
    TRY(known_answer_all(&differing, &self->base));
    if (differing)
        snprintf(found->fault, sizeof found->fault, "its results for %s differ from the CPU's",
                 differing);
    else
        TRY(check_blas(found, self));
    found->known = true;
    return CASTOR_OK;
}

static castor_status open_first(device_check *found, cuda_instance *self) {
    TRY(read_properties(&found->properties, self->device));
    TRY(equip(self, &found->properties));
    return check_answers(found, self);
}

static castor_status open_checked(cuda_instance *self) {
    device_check *found = &checks[self->device];
    pthread_mutex_lock(&check_lock);
    bool first = !found->known;
    castor_status status = first ? open_first(found, self) : CASTOR_OK;
    pthread_mutex_unlock(&check_lock);
    TRY(status);

    if (*found->fault)
        return FAIL(CASTOR_DEVICE, "%s", found->fault);
    if (!first) {
        TRY(equip(self, &found->properties));
        if (!*found->no_blas)
            TRY(open_blas(self));
    }
    if (self->blas)
        snprintf(self->base.description, sizeof self->base.description,
                 "%.56s, int8 tensor cores (%.32s)", found->properties.name, cuda_blas_name());
    else
        snprintf(self->base.description, sizeof self->base.description,
                 "%.38s, plain kernels: %.55s", found->properties.name, found->no_blas);
    return CASTOR_OK;
}

void cuda_report_no_blas(cuda_instance *self) {
    device_check *found = &checks[self->device];
    if (self->base.fallbacks.hear)
        backend_report_fallback(&self->base, !atomic_exchange(&found->no_blas_reported, true),
                                "%s, so all products run on the plain kernel", found->no_blas);
}

static castor_status open_device(backend **out, int index) {
    int count = 0;
    TRY(cuda_device_count(&count));
    if (index < 0 || index >= count)
        return FAIL(CASTOR_DEVICE, "this host has %d GPU%s", count, count == 1 ? "" : "s");
    cuda_instance *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->base.ops = &cuda_ops;
    self->device = index;
    snprintf(self->base.name, sizeof self->base.name, "cuda:%d", index);
    castor_status status = open_checked(self);
    if (status == CASTOR_OK)
        *out = &self->base;
    else
        close_instance(&self->base);
    return status;
}

castor_status cuda_backend_open(backend **out, int index) {
    *out = NULL;
    castor_status status = open_device(out, index);
    if (status != CASTOR_OK)
        return FAIL(status, "cuda:%d is not available: %s", index, castor_error());
    return CASTOR_OK;
}
