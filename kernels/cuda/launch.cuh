/* How every kernel starts: one thread for each item, in a grid of one dimension.
 *
 * Threads cooperate only by atomic addition, or through shared memory and one barrier. With no warp
 * intrinsics, the test double can run them one at a time in any order. */
#ifndef CASTOR_KERNELS_CUDA_LAUNCH_CUH
#define CASTOR_KERNELS_CUDA_LAUNCH_CUH

#include <cuda_runtime.h>

#include "kernels/cuda/instance.h"

enum { BLOCK_THREADS = 128 };

/* The kernel's first parameter is `items`, and its threads from there on must do nothing. */
template <typename... Params, typename... Args>
static void launch(backend *self, void (*kernel)(int64_t, Params...), int64_t items,
                   const Args &...args) {
    cuda_instance *gpu = cuda_instance_of(self);
    if (items == 0 || !cuda_enter(gpu))
        return;
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3((unsigned)ceil_div(items, BLOCK_THREADS));
    config.blockDim = dim3(BLOCK_THREADS);
    config.stream = gpu->stream;
    cuda_note(gpu, cudaLaunchKernelEx(&config, kernel, items, args...), "starting a kernel");
}

static __device__ inline int64_t thread_item() {
    return (int64_t)blockIdx.x * BLOCK_THREADS + threadIdx.x;
}

/* Takes the fastest axis, of length `size`, off a flat index. */
static __device__ inline int64_t peel(int64_t &index, int64_t size) {
    int64_t rest = (int64_t)((uint64_t)index / (uint64_t)size);
    int64_t position = index - rest * size;
    index = rest;
    return position;
}

/* Stores one of the `parts` parts of a sum. If there are several, *out must start at zero. */
static __device__ inline void store_part(uint64_t *out, uint64_t value, int64_t parts) {
    if (parts == 1)
        *out = value;
    else
        atomicAdd((unsigned long long *)out, (unsigned long long)value);
}

#endif
