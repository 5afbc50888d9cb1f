/* Sums along an axis. A part takes every parts-th term, so neighbouring threads read neighbouring
 * words whatever the shape. */
#include "kernels/cuda/launch.cuh"

static __global__ void sum(int64_t items, uint64_t *out, const uint64_t *in, axis_params axis,
                           int64_t parts) {
    int64_t item = thread_item();
    if (item >= items)
        return;
    int64_t inner = peel(item, axis.inner), part = peel(item, parts), outer = item;
    uint64_t total = 0;
    for (int64_t at = part; at < axis.length; at += parts)
        total += in[(outer * axis.length + at) * axis.inner + inner];
    store_part(&out[outer * axis.inner + inner], total, parts);
}

void cuda_sum(backend *self, uint64_t *out, const uint64_t *in, const axis_params *params) {
    int64_t sums = params->outer * params->inner;
    int64_t parts = cuda_parts(cuda_instance_of(self), sums, params->length);
    if (parts > 1)
        cuda_zero(self, out, sums * sizeof *out);
    launch(self, sum, sums * parts, out, in, *params, parts);
}
