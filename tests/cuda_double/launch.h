/* A kernel launch with its types erased, as include/cuda_runtime.h hands it to the double. */
#ifndef CASTOR_TESTS_CUDA_DOUBLE_LAUNCH_H
#define CASTOR_TESTS_CUDA_DOUBLE_LAUNCH_H

#include <cuda_runtime_api.h>
#include <stdbool.h>

enum { DOUBLE_MOST_POINTERS = 16 };

typedef struct uint3 {
    unsigned x, y, z;
} uint3;

/* Of the thread that is running. */
extern uint3 blockIdx, threadIdx;

/* True unless all the threads of the block have come to the barrier. */
bool double_stops_at_barrier(void);

typedef struct {
    uint3 grid, block;
    void (*thread)(const void *closure);
    const void *closure; /* the kernel and its parameters; copied by the launch */
    size_t closure_bytes;
    const void *pointers[DOUBLE_MOST_POINTERS];
    size_t pointer_count;
} double_launch;

cudaError_t double_launch_kernel(const double_launch *launch, cudaStream_t stream);

#endif
