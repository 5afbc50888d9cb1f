/* The CUDA backend against the CPU. These tests know nothing of the double, since scripts/gpu-check
 * also runs them on real devices. */
#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "tests/support/compare.h"
#include "tests/support/trial.h"

TestSuite(cuda_compare, .timeout = 300);

Test(cuda_compare, memory) {
    compare_memory("cuda");
}

Test(cuda_compare, prg) {
    compare_prg("cuda");
}

Test(cuda_compare, walks) {
    compare_walks("cuda");
}

Test(cuda_compare, axes) {
    compare_axes("cuda");
}

Test(cuda_compare, gemm) {
    compare_gemm("cuda");
}

Test(cuda_compare, conv) {
    compare_conv("cuda");
}

Test(cuda_compare, elements) {
    compare_elements("cuda");
}

Test(cuda_compare, tensor_cores_are_in_use) {
    trial_pair pair = trial_open("cuda");
    cr_expect(strstr(pair.subject->description, "tensor cores"), "%s", pair.subject->description);
    trial_close(&pair);
}

/* For products that pass the workspace, which is `scale` times as large as the double's. They are
 * too slow for the portable kernels, so the CPU's best ones are the reference. */
static trial_pair open_large(int64_t *scale) {
    trial_pair pair = trial_open("cuda");
    backend_close(pair.reference);
    cr_assert_eq(backend_open(&pair.reference, "cpu"), CASTOR_OK);
    *scale = (int64_t)(pair.subject->chunk_bytes >> 17);
    return pair;
}

static void run_gemm(backend *device, uint64_t *const buffers[TRIAL_BUFFERS], const void *params) {
    factors in = {{buffers[1], buffers[3]}, {buffers[2], buffers[4]}};
    device->ops->gemm(device, buffers[0], &in, params);
}

static void run_conv(backend *device, uint64_t *const buffers[TRIAL_BUFFERS], const void *params) {
    factors in = {{buffers[1], buffers[3]}, {buffers[2], buffers[4]}};
    device->ops->conv(device, buffers[0], &in, params);
}

static void try_gemm(trial_pair *pair, int64_t batches, int64_t m, int64_t n, int64_t k,
                     trial_fill fill) {
    gemm_params params = {{1, batches}, m, n, k, {0, m * k, k, 1}, {0, k * n, n, 1}};
    size_t out = batches * m * n, a = batches * m * k, b = batches * k * n;
    trial_run(pair, &(trial){"gemm", run_gemm, &params, {out, a, b, a, b}, .fill = fill});
}

Test(cuda_compare, gemm_in_many_tiles) {
    int64_t scale = 0;
    trial_pair pair = open_large(&scale);
    int64_t side = (int64_t)(560 * sqrt((double)scale));
    try_gemm(&pair, 1, side + 3, side + 21, 16, FILL_RANDOM);
    try_gemm(&pair, 40 * scale, 70, 67, 17, FILL_RANDOM);
    try_gemm(&pair, 3, 9, 10, 17000, FILL_RANDOM);
    trial_close(&pair);
}

/* On an H100 there are results enough that the depth is not sliced, and sums come near 2^31. */
Test(cuda_compare, gemm_at_the_greatest_depth) {
    int64_t scale = 0;
    trial_pair pair = open_large(&scale);
    try_gemm(&pair, 1, 24 * scale - 15, 24 * scale - 15, 16368, FILL_WORST_LIMB);
    trial_close(&pair);
}

Test(cuda_compare, conv_in_many_tiles) {
    int64_t scale = 0;
    trial_pair pair = open_large(&scale);
    conv_params params = {.images = 3 * scale,
                          .channels = 6,
                          .filters = 18,
                          .groups = 2,
                          .in = {1, 59, 61},
                          .out = {1, 59, 61},
                          .window = {1, 3, 3},
                          .stride = {1, 1, 1},
                          .dilation = {1, 1, 1},
                          .pad = {0, 1, 1}};
    size_t area = params.images * 59 * 61, a = area * params.channels, b = params.filters * 27;
    trial_run(&pair,
              &(trial){"conv", run_conv, &params, .words = {area * params.filters, a, b, a, b}});
    trial_close(&pair);
}
