/* The CUDA backend against the CPU. These tests know nothing of the double, since scripts/gpu-check
 * also runs them on real devices. */
#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "tests/support/compare.h"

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
    backend_pair pair = pair_open("cuda");
    cr_expect(strstr(pair.subject->description, "tensor cores"), "%s", pair.subject->description);
    pair_close(&pair);
}

/* The products below pass the workspace, so they grow with it. The double's scale is 1. */
static int64_t workspace_scale(void) {
    backend_pair pair = pair_open("cuda");
    int64_t scale = (int64_t)(pair.subject->chunk_bytes >> 17);
    pair_close(&pair);
    return scale;
}

static void try_gemm(int64_t batches, int64_t m, int64_t n, int64_t k, word_fill fill) {
    gemm_params params = {{1, batches}, m, n, k, {0, m * k, k, 1}, {0, k * n, n, 1}};
    compare_one_gemm("cuda", &params, fill);
}

Test(cuda_compare, gemm_in_many_tiles) {
    int64_t scale = workspace_scale(), side = (int64_t)(560 * sqrt((double)scale));
    try_gemm(1, side + 3, side + 21, 16, FILL_RANDOM);
    try_gemm(40 * scale, 70, 67, 17, FILL_RANDOM);
    try_gemm(3, 9, 10, 17000, FILL_RANDOM);
}

/* On an H100 there are results enough that the depth is not sliced, and sums come near 2^31. */
Test(cuda_compare, gemm_at_the_greatest_depth) {
    int64_t side = 24 * workspace_scale() - 15;
    try_gemm(1, side, side, 16368, FILL_WORST_LIMB);
}

Test(cuda_compare, conv_in_many_tiles) {
    conv_params params = {.images = 3 * workspace_scale(),
                          .channels = 6,
                          .filters = 18,
                          .groups = 2,
                          .in = {1, 59, 61},
                          .out = {1, 59, 61},
                          .window = {1, 3, 3},
                          .stride = {1, 1, 1},
                          .dilation = {1, 1, 1},
                          .pad = {0, 1, 1}};
    compare_one_conv("cuda", &params);
}
