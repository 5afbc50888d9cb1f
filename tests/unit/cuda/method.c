/* Products on a cuBLASLt that is missing, refuses or is wrong. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#include "tests/unit/cuda/common.h"

TestSuite(cuda_method, .timeout = 300);

static struct {
    int reports, firsts;
    char text[FALLBACK_TEXT_BYTES];
} heard;

static void hear(void *context, const char *text, bool first) {
    (void)context;
    heard.reports++;
    heard.firsts += first;
    snprintf(heard.text, sizeof heard.text, "%s", text);
}

static backend *opened_with(const char *fault) {
    set_fault(fault);
    backend *gpu = opened(0);
    gpu->fallbacks.hear = hear;
    return gpu;
}

/* Of a product that must be right. */
static uint64_t blas_calls_for(backend *gpu, int64_t batches, int64_t m, int64_t n, int64_t k) {
    uint64_t before = double_counts_now().blas_calls;
    cr_expect(multiplies_rightly(gpu, batches, m, n, k));
    return double_counts_now().blas_calls - before;
}

Test(cuda_method, a_shape_is_tried_once_and_then_takes_eleven_launches) {
    backend *gpu = opened_with("");
    cr_expect_str_eq(gpu->description, "CUDA test double, int8 tensor cores (cuBLASLt 13.1.0)");
    cr_expect_eq(blas_calls_for(gpu, 1, 64, 64, 64), 2 * 8);
    backend_close(gpu);
    gpu = opened_with("");
    double_counts before = double_counts_now();
    cr_expect_eq(blas_calls_for(gpu, 1, 64, 64, 64), 8);
    cr_expect_eq(double_counts_now().kernels - before.kernels, 1 + 3);
    cr_expect_eq(double_counts_now().allocations - before.allocations, 1, "the matrices");
    cr_expect_eq(heard.reports, 0);
    backend_close(gpu);
}

static void expect_plain_kernels(const char *fault, const char *reason) {
    for (int opening = 0; opening < 2; opening++) {
        backend *gpu = opened_with(fault);
        cr_expect(strstr(gpu->description, "plain kernels: ") && strstr(gpu->description, reason),
                  "%s", gpu->description);
        cr_expect_eq(blas_calls_for(gpu, 1, 64, 64, 64), 0);
        backend_close(gpu);
    }
    cr_expect(heard.reports == 2 && heard.firsts == 1 && strstr(heard.text, reason));
}

Test(cuda_method, plain_kernels_stand_in_for_a_missing_library) {
    expect_plain_kernels("no-blas", "cannot load libcublasLt.so.13");
}

Test(cuda_method, plain_kernels_stand_in_for_a_library_of_another_version) {
    expect_plain_kernels("old-blas", "cuBLASLt 12.9.1 is not of version 13");
}

Test(cuda_method, plain_kernels_stand_in_for_a_library_that_rounds) {
    expect_plain_kernels("wrong-blas", "cuBLASLt computes wrongly");
}

Test(cuda_method, plain_kernels_stand_in_for_a_library_that_refuses_everything) {
    expect_plain_kernels("refusing-blas", "cuBLASLt refuses int8 products");
}

/* The first run finds the method, which the second and a shape that is spared must show. */
static void expect_fallback(const char *fault, int64_t batches, uint64_t calls, const char *text) {
    backend *gpu = opened_with(fault);
    cr_expect(strstr(gpu->description, "tensor cores"), "%s", gpu->description);
    blas_calls_for(gpu, batches, 90, 70, 100);
    cr_expect_eq(blas_calls_for(gpu, batches, 90, 70, 100), calls);
    cr_expect_eq(blas_calls_for(gpu, 1, 48, 48, 64), 2 * 8);
    cr_expect(heard.reports == 2 && heard.firsts == 1);
    cr_expect_str_eq(heard.text, text);
    backend_close(gpu);
}

Test(cuda_method, a_refused_batch_runs_unbatched) {
    expect_fallback("unbatched-blas", 3, 3L * 8,
                    "cuBLASLt 13.1.0 refuses products of 3 x [90, 100] by [100, 70], so they run "
                    "unbatched");
}

Test(cuda_method, a_product_that_is_too_wide_runs_in_narrower_tiles) {
    expect_fallback("narrow-blas", 3, 2L * 8,
                    "cuBLASLt 13.1.0 refuses products of 3 x [90, 100] by [100, 70], so they run "
                    "in narrower tiles");
}

Test(cuda_method, one_wrong_bit_sends_that_shape_alone_to_the_plain_kernel) {
    expect_fallback("corrupt-blas", 2, 0,
                    "cuBLASLt 13.1.0 is wrong on products of 2 x [90, 100] by [100, 70], so they "
                    "run on the plain kernel");
}

Test(cuda_method, a_shape_that_adds_to_stale_results_goes_to_the_plain_kernel) {
    expect_fallback("adding-blas", 2, 0,
                    "cuBLASLt 13.1.0 is wrong on products of 2 x [90, 100] by [100, 70], so they "
                    "run on the plain kernel");
}

Test(cuda_method, a_shape_that_rounds_is_caught_after_the_device_has_passed) {
    backend *gpu = opened_with("");
    set_fault("wrong-blas");
    cr_expect(multiplies_rightly(gpu, 1, 32, 32, 400));
    cr_expect(strstr(heard.text, "is wrong on"), "%s", heard.text);
    backend_close(gpu);
}

Test(cuda_method, a_shape_that_is_refused_after_its_trial_finds_another_method) {
    backend *gpu = opened_with("");
    cr_expect(multiplies_rightly(gpu, 3, 64, 64, 64));
    set_fault("unbatched-blas");
    cr_expect(multiplies_rightly(gpu, 3, 64, 64, 64));
    cr_expect(strstr(heard.text, "unbatched"), "%s", heard.text);
    set_fault("refusing-blas");
    cr_expect(multiplies_rightly(gpu, 3, 64, 64, 64));
    cr_expect(strstr(heard.text, "on the plain kernel"), "%s", heard.text);
    cr_expect_eq(heard.firsts, 2);
    backend_close(gpu);
}

Test(cuda_method, a_trial_that_could_not_run_decides_nothing) {
    backend *failing = opened_with(""), *sound = opened_with("");
    uint64_t *memory = NULL;
    const gemm_params square = {{1, 1}, 64, 64, 64, {0, 0, 64, 1}, {0, 0, 64, 1}};
    cr_assert_eq(failing->ops->alloc(failing, (void **)&memory, 1 << 16), CASTOR_OK);
    set_fault("failing-launch");
    failing->ops->gemm(failing, memory + 4096, &(factors){{memory}, {memory}}, &square);
    set_fault("");
    cr_expect_eq(blas_calls_for(sound, 1, 64, 64, 64), 2 * 8);
    cr_expect_eq(heard.reports, 0);
    failing->ops->release(failing, memory, 1 << 16);
    backend_close(failing);
    backend_close(sound);
}
