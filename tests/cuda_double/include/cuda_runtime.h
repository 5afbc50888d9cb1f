/* CUDA C++ as plain C++: a kernel is a function, which the double calls once for each thread.
 * Warp intrinsics are left out, so that their use does not compile.
 *
 * A kernel may have one barrier, in its own body. A block's threads each stop there, and then each
 * run again from the start and pass it, so what comes before it must bear being done twice. */
#ifndef CASTOR_DOUBLE_CUDA_RUNTIME_H
#define CASTOR_DOUBLE_CUDA_RUNTIME_H

#include <cuda_runtime_api.h>

extern "C" {
#include "kernels/backend.h"
#include "tests/cuda_double/launch.h"
}

#define __global__
#define __device__
#define __grid_constant__
#define __shared__ static
#define __syncthreads()            \
    if (double_stops_at_barrier()) \
    return

struct dim3 : uint3 {
    dim3(unsigned across = 1, unsigned down = 1, unsigned deep = 1) : uint3{across, down, deep} {}
};

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    cudaStream_t stream;
};

inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) {
    return {x, y, z, w};
}

inline unsigned long long atomicAdd(unsigned long long *word, unsigned long long value) {
    unsigned long long old = *word;
    *word += value;
    return old;
}

/* Lists the pointers among a kernel's parameters. A kernel faults on memory that is not listed, so
 * a further struct that holds pointers needs an overload here. */
template <typename T> void list_pointers(double_launch &, const T &) {}

template <typename T> void list_pointers(double_launch &launch, T *pointer) {
    launch.pointers[launch.pointer_count++] = pointer;
}

template <typename... T> void list_all_pointers(double_launch &launch, const T &...values);

inline void list_pointers(double_launch &launch, const factors &in) {
    list_all_pointers(launch, in.a[0], in.b[0], in.a[1], in.a[1] ? in.b[1] : nullptr);
}

inline void list_pointers(double_launch &launch, const element_args &k) {
    list_all_pointers(launch, k.out[0], k.out[1], k.records, k.sent);
    for (const uint64_t *tensor : k.in)
        list_all_pointers(launch, tensor);
}

template <typename... T> void list_all_pointers(double_launch &launch, const T &...values) {
    (list_pointers(launch, values), ...);
}

template <typename... Params, typename... Args>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Params...),
                               const Args &...args) {
    return [&](Params... params) {
        auto thread = [=] { kernel(params...); };
        double_launch launch = {};
        launch.grid = config->gridDim;
        launch.block = config->blockDim;
        launch.thread = [](const void *closure) { (*(const decltype(thread) *)closure)(); };
        launch.closure = &thread;
        launch.closure_bytes = sizeof thread;
        list_all_pointers(launch, params...);
        return double_launch_kernel(&launch, config->stream);
    }(args...);
}

#endif
