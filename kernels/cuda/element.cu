/* The element kernels: one thread runs a body for one lane of one row. */
#include "kernels/cuda/launch.cuh"

#include "protocol/all.h"

/* __grid_constant__ lets a body take the address of `args` without a copy for each thread. */
#define X(name)                                                                                   \
    static __global__ void run_##name(int64_t items, const __grid_constant__ element_args args) { \
        int64_t item = thread_item();                                                             \
        if (item < items)                                                                         \
            element_##name(&args, (size_t)item / ROW_LANES, (size_t)item % ROW_LANES);            \
    }
ELEMENT_KERNELS(X)
#undef X

void cuda_element(backend *self, element_kernel kernel, const element_args *args, size_t rows) {
#define X(name) run_##name,
    static void (*const kernels[])(int64_t, element_args) = {ELEMENT_KERNELS(X)};
#undef X
    launch(self, kernels[kernel], rows * ROW_LANES, *args);
}
