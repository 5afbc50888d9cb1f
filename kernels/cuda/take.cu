/* Picks public positions along an axis. */
#include "kernels/cuda/launch.cuh"

static __global__ void take(int64_t items, uint64_t *out, const uint64_t *in,
                            const uint64_t *indices, int64_t count, axis_params axis) {
    int64_t item = thread_item(), rest = item;
    if (item >= items)
        return;
    int64_t inner = peel(rest, axis.inner);
    uint64_t index = indices[peel(rest, count)];
    bool inside = index < (uint64_t)axis.length;
    out[item] = inside ? in[(rest * axis.length + index) * axis.inner + inner] : 0;
}

void cuda_take(backend *self, uint64_t *out, const uint64_t *in, const uint64_t *indices,
               int64_t count, const axis_params *params) {
    launch(self, take, params->outer * count * params->inner, out, in, indices, count, *params);
}
