/* The two operations that follow a walk: combine and multiply. */
#include "kernels/cuda/launch.cuh"

struct walk_offsets {
    int64_t out, a, b;
};

static __device__ inline walk_offsets locate(const walk &steps, int64_t item) {
    walk_offsets at = {0, 0, 0};
    for (int64_t axis = steps.rank - 1; axis >= 0; axis--) {
        int64_t position = axis > 0 ? peel(item, steps.dims[axis]) : item;
        at.out += position * steps.out[axis];
        at.a += position * steps.a[axis];
        at.b += position * steps.b[axis];
    }
    return at;
}

static int64_t step_count(const walk &steps) {
    int64_t count = 1;
    for (int64_t axis = 0; axis < steps.rank; axis++)
        count *= steps.dims[axis];
    return count;
}

static __global__ void combine(int64_t items, uint64_t *out, const uint64_t *a, const uint64_t *b,
                               const __grid_constant__ combine_params params) {
    int64_t item = thread_item();
    if (item >= items)
        return;
    walk_offsets at = locate(params.walk, item);
    out[at.out] =
        (a ? params.a_times * a[at.a] : 0) + (b ? params.b_times * b[at.b] : 0) + params.constant;
}

static __global__ void multiply(int64_t items, uint64_t *out, factors in,
                                const __grid_constant__ walk steps) {
    int64_t item = thread_item();
    if (item >= items)
        return;
    walk_offsets at = locate(steps, item);
    out[at.out] = in.a[0][at.a] * in.b[0][at.b] + (in.a[1] ? in.a[1][at.a] * in.b[1][at.b] : 0);
}

void cuda_combine(backend *self, uint64_t *out, const uint64_t *a, const uint64_t *b,
                  const combine_params *params) {
    launch(self, combine, step_count(params->walk), out, a, b, *params);
}

void cuda_multiply(backend *self, uint64_t *out, const factors *in, const walk *steps) {
    launch(self, multiply, step_count(*steps), out, *in, *steps);
}
