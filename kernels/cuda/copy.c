/* Copies to and from the device.
 *
 * They involve only pinned memory, the caller's or the instance's staging. The driver would pass
 * any other through buffers of its own, which nobody wipes. */
#include <string.h>

#include "base/status.h"
#include "kernels/cuda/workspace.h"

enum {
    /* A smaller upload is quicker to stage than to wait for, even from pinned memory. */
    LEAST_DIRECT_BYTES = 256 << 10,
    /* A copy of less than this part of a chunk takes no longer than ordering two streams does. */
    TRANSIT_SHARE = 8,
};

static bool queue_copy(cuda_instance *self, void *to, const void *from, size_t bytes,
                       enum cudaMemcpyKind kind, cudaStream_t stream) {
    return self->failure == cudaSuccess &&
           cuda_note(self, cudaMemcpyAsync(to, from, bytes, kind, stream), "copying");
}

/* The slow half of the copy, across the bus, has a stream of its own and so runs beside the
 * kernels. The kernels' stream has only the quick half, within the device, and keeps its order. */
static void pass_through_transit(cuda_instance *self, void *to, const void *from, size_t bytes,
                                 enum cudaMemcpyKind kind) {
    const enum cudaMemcpyKind within = cudaMemcpyDeviceToDevice;
    bool upward = kind == cudaMemcpyHostToDevice;
    cudaStream_t first = upward ? self->uploads : self->stream;
    cudaStream_t second = upward ? self->stream : self->downloads;
    cuda_area *area = &self->workspace->transit[self->transits++ % TRANSIT_AREAS];
    self->downloading |= !upward;
    cuda_area_take(self, area, first);
    area->written = MAX(area->written, bytes);
    queue_copy(self, area->memory, from, bytes, upward ? kind : within, first);
    cuda_follow(self, second, first);
    queue_copy(self, to, area->memory, bytes, upward ? within : kind, second);
    cuda_area_give(self, area, second);
}

static void start_copy(cuda_instance *self, uint8_t *to, const uint8_t *from, size_t bytes,
                       enum cudaMemcpyKind kind) {
    size_t chunk = self->base.chunk_bytes;
    for (size_t done = 0; done < bytes && cuda_enter(self); done += chunk) {
        size_t piece = MIN(bytes - done, chunk);
        if (piece < chunk / TRANSIT_SHARE)
            queue_copy(self, to + done, from + done, piece, kind, self->stream);
        else
            pass_through_transit(self, to + done, from + done, piece, kind);
    }
}

void cuda_start_upload(backend *self, void *out, const void *host, size_t bytes) {
    start_copy(cuda_instance_of(self), out, host, bytes, cudaMemcpyHostToDevice);
}

void cuda_start_download(backend *self, void *host, const void *in, size_t bytes) {
    start_copy(cuda_instance_of(self), host, in, bytes, cudaMemcpyDeviceToHost);
}

/* Room for at most a chunk, which no copy in flight touches. */
static uint8_t *staging_reserve(cuda_instance *self, size_t bytes) {
    cuda_staging *staging = &self->staging;
    size_t half_bytes = self->base.chunk_bytes;
    if (staging->used + bytes > half_bytes) {
        work_mark other_emptied = staging->emptied;
        staging->emptied = cuda_mark(&self->base);
        staging->half ^= 1;
        staging->used = 0;
        (void)cuda_await(&self->base, other_emptied);
    }
    uint8_t *room = staging->memory + staging->half * half_bytes + staging->used;
    staging->used += round_up(bytes, 64);
    staging->written = MAX(staging->written, (size_t)(room - staging->memory) + bytes);
    return room;
}

static bool is_pinned(const void *host) {
    struct cudaPointerAttributes attributes;
    return cudaPointerGetAttributes(&attributes, host) == cudaSuccess &&
           attributes.type == cudaMemoryTypeHost;
}

void cuda_upload(backend *self, void *out, const void *host, size_t bytes) {
    cuda_instance *gpu = cuda_instance_of(self);
    if (!cuda_enter(gpu))
        return;
    if (bytes >= LEAST_DIRECT_BYTES && is_pinned(host)) {
        queue_copy(gpu, out, host, bytes, cudaMemcpyHostToDevice, gpu->stream);
        cuda_finish(gpu); /* the caller may reuse `host` at once */
        return;
    }
    for (size_t done = 0; done < bytes; done += self->chunk_bytes) {
        size_t piece = MIN(bytes - done, self->chunk_bytes);
        uint8_t *room = staging_reserve(gpu, piece);
        if (gpu->failure != cudaSuccess)
            return;
        memcpy(room, (const uint8_t *)host + done, piece);
        queue_copy(gpu, (uint8_t *)out + done, room, piece, cudaMemcpyHostToDevice, gpu->stream);
    }
}

castor_status cuda_download(backend *self, void *host, const void *in, size_t bytes) {
    cuda_instance *gpu = cuda_instance_of(self);
    if (bytes == 0 || !cuda_enter(gpu))
        return cuda_sync(self);
    if (is_pinned(host)) {
        queue_copy(gpu, host, in, bytes, cudaMemcpyDeviceToHost, gpu->stream);
        return cuda_sync(self);
    }
    for (size_t done = 0; done < bytes; done += self->chunk_bytes) {
        size_t piece = MIN(bytes - done, self->chunk_bytes);
        uint8_t *room = staging_reserve(gpu, piece);
        queue_copy(gpu, room, (const uint8_t *)in + done, piece, cudaMemcpyDeviceToHost,
                   gpu->stream);
        TRY(cuda_sync(self));
        memcpy((uint8_t *)host + done, room, piece);
    }
    return CASTOR_OK;
}
