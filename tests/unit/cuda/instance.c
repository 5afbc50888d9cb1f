/* Opening, failing and closing, on a double that is made to go wrong. */
#include <criterion/criterion.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/cuda.h"
#include "tests/cuda_double/double.h"

enum { SIDE = 64, WORDS = SIDE * SIDE, BYTES = WORDS * 8 };

TestSuite(cuda_instance, .timeout = 300);

static void set_fault(const char *name) {
    setenv("CUDA_DOUBLE_FAULT", name, 1);
}

static backend *opened(int index) {
    backend *gpu = NULL;
    cr_assert_eq(cuda_backend_open(&gpu, index), CASTOR_OK, "%s", castor_error());
    return gpu;
}

static void expect_refusal(int index, const char *reason) {
    backend *gpu = &(backend){0};
    cr_expect_eq(cuda_backend_open(&gpu, index), CASTOR_DEVICE);
    cr_expect_null(gpu);
    cr_expect(strstr(castor_error(), reason), "%s", castor_error());
    cr_expect_eq(double_counts_now().held_bytes, 0);
}

/* Squares a matrix that holds one word throughout, large enough for the tensor cores. */
static bool squares_rightly(backend *gpu) {
    const uint64_t word = 0x8182838485868789;
    uint64_t *memory = NULL, found[WORDS];
    if (gpu->ops->alloc(gpu, (void **)&memory, 2 * (size_t)BYTES) != CASTOR_OK)
        return false;
    combine_params fill = {{.rank = 1, .dims = {WORDS}, .out = {1}}, .constant = word};
    gemm_params square = {{1, 1}, SIDE, SIDE, SIDE, {0, 0, SIDE, 1}, {0, 0, SIDE, 1}};
    gpu->ops->combine(gpu, memory, NULL, NULL, &fill);
    gpu->ops->gemm(gpu, memory + WORDS, &(factors){{memory}, {memory}}, &square);
    bool right = gpu->ops->download(gpu, found, memory + WORDS, BYTES) == CASTOR_OK;
    for (size_t i = 0; i < WORDS && right; i++)
        right = found[i] == SIDE * word * word;
    gpu->ops->release(gpu, memory, 2 * (size_t)BYTES);
    return right;
}

Test(cuda_instance, a_missing_device_has_a_reason) {
    expect_refusal(2, "cuda:2 is not available: this host has 2 GPUs");
    expect_refusal(-1, "this host has 2 GPUs");
    set_fault("old-device");
    expect_refusal(0, "compute capability 7.0, and castor needs 8.0");
    set_fault("no-device");
    expect_refusal(0, "sees no GPU");
    set_fault("old-driver");
    expect_refusal(0, "supports CUDA 12.4, and this castor needs 13");
    set_fault("no-driver");
    expect_refusal(0, "no NVIDIA driver is installed");
    int count = 7;
    cr_expect_eq(cuda_device_count(&count), CASTOR_DEVICE);
    cr_expect_eq(count, 0);
}

Test(cuda_instance, a_device_that_computes_wrongly_stays_refused) {
    set_fault("wrong-kernel");
    expect_refusal(0, "differ from the CPU's");
    set_fault("");
    expect_refusal(0, "differ from the CPU's");
    backend *next = NULL;
    cr_assert_eq(backend_open(&next, "auto"), CASTOR_OK);
    cr_expect_str_eq(next->name, "cuda:1");
    backend_close(next);
}

Test(cuda_instance, a_check_that_could_not_run_is_tried_again) {
    set_fault("failing-launch");
    expect_refusal(0, "too many resources");
    set_fault("");
    backend_close(opened(0));
}

Test(cuda_instance, a_device_is_checked_once) {
    backend_close(opened(0));
    double_counts first = double_counts_now();
    cr_expect_gt(first.kernels, ELEMENT_KERNEL_COUNT);
    cr_expect_gt(first.blas_calls, 0);
    backend_close(opened(0));
    cr_expect_eq(double_counts_now().kernels, first.kernels);
}

Test(cuda_instance, a_product_takes_eleven_launches_and_no_memory) {
    backend *gpu = opened(0);
    cr_expect_str_eq(gpu->description, "CUDA test double, int8 tensor cores");
    double_counts before = double_counts_now();
    cr_expect(squares_rightly(gpu));
    double_counts after = double_counts_now();
    cr_expect_eq(after.blas_calls - before.blas_calls, 8);
    cr_expect_eq(after.kernels - before.kernels, 1 + 3);
    cr_expect_eq(after.allocations - before.allocations, 1, "the matrices themselves");
    backend_close(gpu);
}

static void expect_plain_kernels(const char *fault, const char *description) {
    set_fault(fault);
    for (int opening = 0; opening < 2; opening++) {
        backend *gpu = opened(0);
        cr_expect(strstr(gpu->description, description), "%s", gpu->description);
        uint64_t calls = double_counts_now().blas_calls;
        cr_expect(squares_rightly(gpu));
        cr_expect_eq(double_counts_now().blas_calls, calls);
        backend_close(gpu);
    }
}

Test(cuda_instance, plain_kernels_stand_in_for_a_missing_library) {
    expect_plain_kernels("no-blas", "plain kernels: cannot load libcublasLt.so.13");
}

Test(cuda_instance, plain_kernels_stand_in_for_a_library_that_rounds) {
    expect_plain_kernels("wrong-blas", "plain kernels: cuBLASLt computes wrongly");
}

Test(cuda_instance, plain_kernels_stand_in_for_a_library_that_refuses) {
    expect_plain_kernels("refusing-blas", "plain kernels: cuBLASLt refuses int8 products");
}

Test(cuda_instance, a_product_that_is_refused_later_is_still_right) {
    backend *gpu = opened(0);
    set_fault("refusing-blas");
    cr_expect(squares_rightly(gpu));
    backend_close(gpu);
}

Test(cuda_instance, nothing_reaches_the_host_after_a_mask_fails) {
    backend *gpu = opened(0);
    const uint8_t seed[SEED_BYTES] = {1};
    uint64_t *memory = NULL, found = 5;
    cr_assert_eq(gpu->ops->alloc(gpu, (void **)&memory, BYTES), CASTOR_OK);
    set_fault("failing-launch");
    gpu->ops->prg(gpu, memory, BYTES, seed, 0, 0);
    set_fault("");
    for (int attempt = 0; attempt < 2; attempt++) {
        cr_expect_eq(gpu->ops->download(gpu, &found, memory, sizeof found), CASTOR_DEVICE);
        cr_expect_eq(found, 5);
        cr_expect(strstr(castor_error(), "cuda:0 failed while starting a kernel: too many"));
    }
    gpu->ops->release(gpu, memory, BYTES);
    backend_close(gpu);
    cr_expect_eq(double_counts_now().held_bytes, 0);
    cr_expect_eq(double_counts_now().unwiped_frees, 0);
}

Test(cuda_instance, running_out_of_memory_does_no_harm) {
    backend *gpu = opened(0);
    void *memory = gpu;
    cr_expect_eq(gpu->ops->alloc(gpu, &memory, (size_t)1 << 40), CASTOR_NO_MEMORY);
    cr_expect_null(memory);
    cr_expect(strstr(castor_error(), "cuda:0 is out of memory"), "%s", castor_error());
    cr_expect(squares_rightly(gpu));
    backend_close(gpu);
}

/* Sizes on both sides of where staging fills up, and of where pinned memory skips it. */
Test(cuda_instance, a_source_may_be_reused_as_soon_as_it_is_uploaded) {
    const size_t sizes[] = {1, 100000, 100000, 7, 300000, 131072, 600001, 64}, total = 1231145;
    backend *gpu = opened(0);
    uint8_t *memory = NULL, *pinned = NULL, *pageable = malloc(total);
    cr_assert_eq(gpu->ops->alloc(gpu, (void **)&memory, total), CASTOR_OK);
    cr_assert_eq(gpu->ops->alloc_host(gpu, (void **)&pinned, total), CASTOR_OK);
    for (int pass = 0; pass < 2; pass++) {
        uint8_t *host = pass ? pinned : pageable;
        for (size_t i = 0, at = 0; at < total; at += sizes[i++]) {
            for (size_t byte = 0; byte < sizes[i]; byte++)
                host[byte] = (at + byte + pass) % 251;
            gpu->ops->upload(gpu, memory + at, host, sizes[i]);
        }
        memset(host, 0, total);
        cr_assert_eq(gpu->ops->download(gpu, host, memory, total), CASTOR_OK);
        size_t right = 0;
        while (right < total && host[right] == (right + pass) % 251)
            right++;
        cr_expect_eq(right, total);
    }
    gpu->ops->release(gpu, memory, total);
    gpu->ops->release_host(gpu, pinned, total);
    free(pageable);
    backend_close(gpu);
}

static void *use_both_devices(void *first) {
    backend *gpus[2] = {NULL, NULL};
    bool right = cuda_backend_open(&gpus[0], *(int *)first) == CASTOR_OK &&
                 cuda_backend_open(&gpus[1], !*(int *)first) == CASTOR_OK &&
                 squares_rightly(gpus[0]) && squares_rightly(gpus[1]);
    backend_close(gpus[0]);
    if (!right)
        backend_close(gpus[1]);
    return right ? gpus[1] : NULL;
}

Test(cuda_instance, any_thread_may_use_any_device) {
    pthread_t threads[4];
    int firsts[4] = {0, 1, 0, 1};
    for (int i = 0; i < 4; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, use_both_devices, &firsts[i]), 0);
    for (int i = 0; i < 4; i++) {
        void *handed_over = NULL;
        pthread_join(threads[i], &handed_over);
        cr_assert_not_null(handed_over);
        cr_expect(squares_rightly(handed_over));
        backend_close(handed_over);
    }
    cr_expect_eq(double_counts_now().held_bytes, 0);
    cr_expect_eq(double_counts_now().unwiped_frees, 0);
}
