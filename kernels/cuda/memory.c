/* Memory on the device, and copies to and from it.
 *
 * Copies involve only pinned memory, the caller's or the instance's staging. The driver would
 * pass any other through buffers of its own, which nobody wipes. */
#include <sodium.h>
#include <string.h>

#include "base/status.h"
#include "kernels/cuda/instance.h"

/* A smaller upload is quicker to stage than to wait for, even from pinned memory. */
enum { LEAST_DIRECT_BYTES = 256 << 10 };

static castor_status kept_failure(const cuda_instance *self) {
    if (self->failure == cudaSuccess)
        return CASTOR_OK;
    return FAIL(CASTOR_DEVICE, "%s failed while %s: %s", self->base.name, self->failed_task,
                cudaGetErrorString(self->failure));
}

/* Running out of memory is the one failure that leaves the instance usable. */
static castor_status allocate(cuda_instance *self, void **out, size_t bytes,
                              cudaError_t (*allocator)(void **, size_t), const char *kind) {
    *out = NULL;
    if (!cuda_enter(self))
        return kept_failure(self);
    void *memory = NULL;
    cudaError_t result = allocator(&memory, MAX(bytes, 1));
    if (result == cudaErrorMemoryAllocation)
        return FAIL(CASTOR_NO_MEMORY, "%s is out of %s: %zu more bytes are needed", self->base.name,
                    kind, bytes);
    if (cuda_note(self, result, "allocating"))
        *out = memory;
    return kept_failure(self);
}

castor_status cuda_alloc(backend *self, void **out, size_t bytes) {
    return allocate(cuda_instance_of(self), out, bytes, cudaMalloc, "memory");
}

castor_status cuda_alloc_host(backend *self, void **host, size_t bytes) {
    return allocate(cuda_instance_of(self), host, bytes, cudaMallocHost, "pinned host memory");
}

static bool finish(cuda_instance *self) {
    self->staging.used = 0;
    return cuda_note(self, cudaStreamSynchronize(self->stream), "computing");
}

/* Both kinds of release go ahead on a failed instance, whose memory may still hold secrets. */
void cuda_release(backend *self, void *memory, size_t bytes) {
    if (!memory)
        return;
    cuda_instance *gpu = cuda_instance_of(self);
    cuda_enter(gpu);
    cuda_note(gpu, cudaMemsetAsync(memory, 0, bytes, gpu->stream), "wiping memory");
    finish(gpu);
    cuda_note(gpu, cudaFree(memory), "freeing memory");
}

void cuda_release_host(backend *self, void *host, size_t bytes) {
    if (!host)
        return;
    cuda_instance *gpu = cuda_instance_of(self);
    cuda_enter(gpu);
    finish(gpu);
    sodium_memzero(host, bytes);
    cuda_note(gpu, cudaFreeHost(host), "freeing memory");
}

castor_status cuda_sync(backend *self) {
    cuda_instance *gpu = cuda_instance_of(self);
    if (cuda_enter(gpu))
        finish(gpu);
    return kept_failure(gpu);
}

void cuda_zero(backend *self, void *out, size_t bytes) {
    cuda_instance *gpu = cuda_instance_of(self);
    if (bytes > 0 && cuda_enter(gpu))
        cuda_note(gpu, cudaMemsetAsync(out, 0, bytes, gpu->stream), "clearing memory");
}

castor_status cuda_staging_open(cuda_instance *self, size_t half_bytes) {
    cuda_staging *staging = &self->staging;
    staging->half_bytes = half_bytes;
    TRY(cuda_alloc_host(&self->base, (void **)&staging->memory, 2 * half_bytes));
    for (int half = 0; half < 2; half++)
        cuda_note(self, cudaEventCreateWithFlags(&staging->emptied[half], cudaEventDisableTiming),
                  "making an event");
    return kept_failure(self);
}

void cuda_staging_close(cuda_instance *self) {
    cuda_staging *staging = &self->staging;
    cuda_release_host(&self->base, staging->memory, 2 * staging->half_bytes);
    for (int half = 0; half < 2; half++)
        if (staging->emptied[half])
            cudaEventDestroy(staging->emptied[half]);
}

/* Room for at most a half's bytes, which no copy in flight touches. */
static uint8_t *staging_reserve(cuda_instance *self, size_t bytes) {
    cuda_staging *staging = &self->staging;
    if (staging->used + bytes > staging->half_bytes) {
        cuda_note(self, cudaEventRecord(staging->emptied[staging->half], self->stream), "copying");
        staging->half ^= 1;
        staging->used = 0;
        cuda_note(self, cudaEventSynchronize(staging->emptied[staging->half]), "computing");
    }
    uint8_t *room = staging->memory + staging->half * staging->half_bytes + staging->used;
    staging->used += round_up(bytes, 64);
    return room;
}

static bool is_pinned(const void *host) {
    struct cudaPointerAttributes attributes;
    return cudaPointerGetAttributes(&attributes, host) == cudaSuccess &&
           attributes.type == cudaMemoryTypeHost;
}

static bool start_copy(cuda_instance *self, void *to, const void *from, size_t bytes,
                       enum cudaMemcpyKind kind) {
    return self->failure == cudaSuccess &&
           cuda_note(self, cudaMemcpyAsync(to, from, bytes, kind, self->stream), "copying");
}

void cuda_upload(backend *self, void *out, const void *host, size_t bytes) {
    cuda_instance *gpu = cuda_instance_of(self);
    if (!cuda_enter(gpu))
        return;
    if (bytes >= LEAST_DIRECT_BYTES && is_pinned(host)) {
        start_copy(gpu, out, host, bytes, cudaMemcpyHostToDevice);
        finish(gpu); /* the caller may reuse `host` at once */
        return;
    }
    for (size_t done = 0; done < bytes; done += gpu->staging.half_bytes) {
        size_t piece = MIN(bytes - done, gpu->staging.half_bytes);
        uint8_t *room = staging_reserve(gpu, piece);
        memcpy(room, (const uint8_t *)host + done, piece);
        if (!start_copy(gpu, (uint8_t *)out + done, room, piece, cudaMemcpyHostToDevice))
            return;
    }
}

castor_status cuda_download(backend *self, void *host, const void *in, size_t bytes) {
    cuda_instance *gpu = cuda_instance_of(self);
    if (bytes == 0 || !cuda_enter(gpu))
        return cuda_sync(self);
    if (is_pinned(host)) {
        start_copy(gpu, host, in, bytes, cudaMemcpyDeviceToHost);
        return cuda_sync(self);
    }
    for (size_t done = 0; done < bytes; done += gpu->staging.half_bytes) {
        size_t piece = MIN(bytes - done, gpu->staging.half_bytes);
        uint8_t *room = staging_reserve(gpu, piece);
        start_copy(gpu, room, (const uint8_t *)in + done, piece, cudaMemcpyDeviceToHost);
        TRY(cuda_sync(self));
        memcpy((uint8_t *)host + done, room, piece);
    }
    return CASTOR_OK;
}
