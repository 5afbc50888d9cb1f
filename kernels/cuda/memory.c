/* Memory on the device, and pinned memory on the host. */
#include <sodium.h>

#include "base/status.h"
#include "kernels/cuda/instance.h"

enum { MOST_IDLE_CHUNKS = 16 };

/* Running out of memory is the one failure that leaves the instance usable. */
static castor_status allocate(cuda_instance *self, void **out, size_t bytes,
                              cudaError_t (*allocator)(void **, size_t), const char *kind) {
    *out = NULL;
    if (!cuda_enter(self))
        return cuda_failure(self);
    void *memory = NULL;
    cudaError_t result = allocator(&memory, MAX(bytes, 1));
    if (result == cudaErrorMemoryAllocation)
        return FAIL(CASTOR_NO_MEMORY, "%s is out of %s: %zu more bytes are needed", self->base.name,
                    kind, bytes);
    if (cuda_note(self, result, "allocating"))
        *out = memory;
    return cuda_failure(self);
}

castor_status cuda_alloc(backend *self, void **out, size_t bytes) {
    return allocate(cuda_instance_of(self), out, bytes, cudaMalloc, "memory");
}

castor_status cuda_alloc_host(backend *self, void **host, size_t bytes) {
    cuda_instance *gpu = cuda_instance_of(self);
    for (cuda_idle_block *block = gpu->idle_blocks; block < gpu->idle_blocks + IDLE_BLOCKS; block++)
        if (block->memory && block->bytes == bytes) {
            *host = block->memory;
            block->memory = NULL;
            return CASTOR_OK;
        }
    return allocate(gpu, host, bytes, cudaMallocHost, "pinned host memory");
}

bool cuda_erase(cuda_instance *self, void *memory, size_t bytes) {
    cudaError_t result = cudaMemsetAsync(memory, 0, bytes, self->stream);
    cuda_note(self, result, "wiping memory");
    return result == cudaSuccess;
}

/* Both kinds of release go ahead on a failed instance, whose memory may still hold secrets. */
void cuda_release(backend *self, void *memory, size_t bytes) {
    if (!memory)
        return;
    cuda_instance *gpu = cuda_instance_of(self);
    cuda_enter(gpu);
    cuda_erase(gpu, memory, bytes);
    cuda_finish(gpu);
    cuda_note(gpu, cudaFree(memory), "freeing memory");
}

static void unpin(cuda_instance *self, void *host) {
    if (host)
        cuda_note(self, cudaFreeHost(host), "freeing memory");
}

/* The first empty place, or else each in turn. */
static cuda_idle_block *place_for_block(cuda_instance *self) {
    for (cuda_idle_block *block = self->idle_blocks; block < self->idle_blocks + IDLE_BLOCKS;
         block++)
        if (!block->memory)
            return block;
    return &self->idle_blocks[self->evictions++ % IDLE_BLOCKS];
}

void cuda_release_host(backend *self, void *host, size_t bytes) {
    if (!host)
        return;
    cuda_instance *gpu = cuda_instance_of(self);
    cuda_enter(gpu);
    cuda_finish(gpu);
    sodium_memzero(host, bytes);
    if (bytes > MOST_IDLE_CHUNKS * self->chunk_bytes) {
        unpin(gpu, host);
        return;
    }
    cuda_idle_block *place = place_for_block(gpu);
    unpin(gpu, place->memory);
    *place = (cuda_idle_block){host, bytes};
}

void cuda_free_idle_blocks(cuda_instance *self) {
    for (size_t i = 0; i < IDLE_BLOCKS; i++)
        unpin(self, self->idle_blocks[i].memory);
}

void cuda_zero(backend *self, void *out, size_t bytes) {
    cuda_instance *gpu = cuda_instance_of(self);
    if (bytes > 0 && cuda_enter(gpu))
        cuda_note(gpu, cudaMemsetAsync(out, 0, bytes, gpu->stream), "clearing memory");
}
