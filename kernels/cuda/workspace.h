/* The device memory that all the instances on one GPU share, and take turns in.
 *
 * A turn only queues work. The area's lock is held while it does, and the area's event then makes
 * the next user's stream wait for that work, so no thread waits for the device. */
#ifndef CASTOR_KERNELS_CUDA_WORKSPACE_H
#define CASTOR_KERNELS_CUDA_WORKSPACE_H

#include <pthread.h>

#include "kernels/cuda/instance.h"

enum { TRANSIT_AREAS = 4 };

typedef struct {
    pthread_mutex_t lock;
    cudaEvent_t vacated;
    uint8_t *memory;
    size_t written; /* its first bytes, which may hold something since the last wipe */
} cuda_area;

typedef struct cuda_workspace {
    cuda_area products;               /* a tile's panels and diagonals, then cuBLASLt's scratch */
    cuda_area transit[TRANSIT_AREAS]; /* a chunk each, on its way to or from the host */
    size_t bytes;
    int users;
} cuda_workspace;

static inline size_t cuda_scratch_bytes(const cuda_instance *self) {
    return self->tile_bytes / 16; /* cuBLASLt asks for 32 MiB on Hopper */
}

/* Sets self->workspace. The first instance on a device makes it, and the last one wipes it. */
castor_status cuda_workspace_join(cuda_instance *self);
void cuda_workspace_leave(cuda_instance *self);

/* What is queued on `stream` between these two has the area to itself. If that cannot be arranged,
 * the first fails the instance and returns false, and the second must still follow. */
bool cuda_area_take(cuda_instance *self, cuda_area *area, cudaStream_t stream);
void cuda_area_give(cuda_instance *self, cuda_area *area, cudaStream_t stream);

#endif
