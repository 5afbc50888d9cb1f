/* Opening, failing and closing, on a double that is made to go wrong. */
#include <criterion/criterion.h>
#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/cuda.h"
#include "kernels/cuda/workspace.h"
#include "tests/unit/cuda/common.h"

enum { BYTES = 1 << 15 };

TestSuite(cuda_instance, .timeout = 300);

static void expect_refusal(int index, const char *reason) {
    backend *gpu = &(backend){0};
    cr_expect_eq(cuda_backend_open(&gpu, index), CASTOR_DEVICE);
    cr_expect_null(gpu);
    cr_expect(strstr(castor_error(), reason), "%s", castor_error());
    cr_expect_eq(double_counts_now().held_bytes, 0);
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

Test(cuda_instance, a_sticky_error_fails_every_instance_on_its_device) {
    enum { LARGE = 1 << 20 };
    backend *gpu = opened(0), *idle = opened(0), *other = opened(1), *late = NULL;
    uint64_t *memory = NULL;
    cr_assert_eq(gpu->ops->alloc(gpu, (void **)&memory, LARGE), CASTOR_OK);
    set_fault("illegal-address");
    gpu->ops->combine(
        gpu, memory, NULL, NULL,
        &(combine_params){{.rank = 1, .dims = {LARGE / 8}, .out = {1}}, .constant = 1});
    cr_expect_eq(gpu->ops->await(gpu, gpu->ops->mark(gpu)), CASTOR_DEVICE);
    set_fault("");
    cr_expect_eq(idle->ops->sync(idle), CASTOR_DEVICE);
    cr_expect(strstr(castor_error(), "cuda:0 failed while computing: an illegal memory access"));
    cr_expect_eq(cuda_backend_open(&late, 0), CASTOR_DEVICE);
    cr_expect(squares_rightly(other));
    gpu->ops->release(gpu, memory, LARGE);
    backend_close(gpu);
    backend_close(idle);
    backend_close(other);
}

Test(cuda_instance, instances_share_one_workspace) {
    backend *first = opened(0);
    double_counts before = double_counts_now();
    backend *second = opened(0);
    cr_expect_eq(double_counts_now().allocations, before.allocations);
    cr_expect_eq(second->workspace_bytes + 2 * second->chunk_bytes, before.held_bytes);
    backend_close(first);
    cr_expect(squares_rightly(second));
    backend_close(second);
    cr_expect_eq(double_counts_now().held_bytes, 0);
    cr_expect_eq(double_counts_now().unwiped_frees, 0);
}

static bool workspace_is_clear(backend *gpu, uint8_t *host) {
    const cuda_workspace *shared = cuda_instance_of(gpu)->workspace;
    cr_assert_eq(gpu->ops->download(gpu, host, shared->products.memory, shared->bytes), CASTOR_OK);
    return sodium_is_zero(host, shared->bytes);
}

Test(cuda_instance, a_wipe_leaves_nothing_of_a_job_in_the_workspace_or_the_staging) {
    backend *gpu = opened(0);
    const cuda_instance *inside = cuda_instance_of(gpu);
    uint8_t *host = NULL, *memory = NULL;
    cr_assert_eq(gpu->ops->alloc_host(gpu, (void **)&host, gpu->workspace_bytes), CASTOR_OK);
    cr_assert_eq(gpu->ops->alloc(gpu, (void **)&memory, BYTES), CASTOR_OK);
    gpu->ops->zero(gpu, inside->workspace->products.memory, gpu->workspace_bytes);
    memset(inside->staging.memory, 0, 2 * gpu->chunk_bytes);
    gpu->ops->start_upload(gpu, memory, host, BYTES);
    cr_expect(multiplies_rightly(gpu, 1, 200, 90, 40));
    cr_expect_not(workspace_is_clear(gpu, host));
    cr_expect_eq(backend_wipe(gpu), CASTOR_OK);
    cr_expect(sodium_is_zero(inside->staging.memory, 2 * gpu->chunk_bytes));
    cr_expect(workspace_is_clear(gpu, host));
    gpu->ops->release(gpu, memory, BYTES);
    gpu->ops->release_host(gpu, host, gpu->workspace_bytes);
    backend_close(gpu);
}

Test(cuda_instance, a_job_that_has_failed_still_wipes_the_workspace) {
    backend *failing = opened(0), *next = opened(0);
    uint8_t *host = NULL, *memory = NULL;
    cr_assert_eq(next->ops->alloc_host(next, (void **)&host, next->workspace_bytes), CASTOR_OK);
    cr_assert_eq(next->ops->alloc(next, (void **)&memory, BYTES), CASTOR_OK);
    next->ops->zero(next, cuda_instance_of(next)->workspace->products.memory,
                    next->workspace_bytes);
    cr_assert(workspace_is_clear(next, host));
    cr_expect(squares_rightly(failing));
    set_fault("failing-launch");
    failing->ops->prg(failing, memory, BYTES, (uint8_t[SEED_BYTES]){1}, 0, 0);
    set_fault("");
    cr_expect_not(workspace_is_clear(next, host));
    cr_expect_eq(backend_wipe(failing), CASTOR_DEVICE);
    cr_expect(workspace_is_clear(next, host));
    next->ops->release(next, memory, BYTES);
    next->ops->release_host(next, host, next->workspace_bytes);
    backend_close(failing);
    backend_close(next);
}

Test(cuda_instance, pinned_memory_is_wiped_and_kept_for_the_next_job) {
    backend *gpu = opened(0);
    uint8_t *host = NULL;
    uint64_t before = double_counts_now().pinned_allocations;
    for (int job = 0; job < 3; job++) {
        cr_assert_eq(gpu->ops->alloc_host(gpu, (void **)&host, BYTES), CASTOR_OK);
        cr_expect_eq(host[BYTES - 1], job ? 0 : DOUBLE_POISON);
        memset(host, 7, BYTES);
        gpu->ops->release_host(gpu, host, BYTES);
    }
    cr_expect_eq(double_counts_now().pinned_allocations - before, 1);
    backend_close(gpu);
    cr_expect_eq(double_counts_now().held_bytes, 0);
}

/* Two instances send pieces up, change them and fetch them, all through one buffer each and through
 * the same transit areas, and are waited for in the opposite order. */
Test(cuda_instance, started_copies_keep_their_place_and_nobody_waits) {
    enum { PIECES = 80, MOST_WORDS = 20000, ALL_WORDS = 2 * PIECES * MOST_WORDS };
    const int64_t sizes[] = {MOST_WORDS, 3, 5000, 16384};
    backend *gpus[] = {opened(0), opened(0)};
    uint64_t *host = NULL, *buffers = NULL;
    work_mark marks[PIECES];
    cr_assert_eq(gpus[0]->ops->alloc_host(gpus[0], (void **)&host, 8L * ALL_WORDS), CASTOR_OK);
    cr_assert_eq(gpus[0]->ops->alloc(gpus[0], (void **)&buffers, 16L * MOST_WORDS), CASTOR_OK);
    for (size_t i = 0; i < ALL_WORDS / 2; i++)
        host[i] = i;
    uint64_t waits = double_counts_now().waits, *results = host + ALL_WORDS / 2;
    for (size_t piece = 0; piece < PIECES; piece++) {
        backend *gpu = gpus[piece % 7 == 0];
        uint64_t *buffer = buffers + (piece % 7 == 0 ? MOST_WORDS : 0);
        int64_t words = sizes[piece % 4];
        gpu->ops->start_upload(gpu, buffer, host + piece * MOST_WORDS, words * 8);
        gpu->ops->combine(gpu, buffer, buffer, NULL,
                          &(combine_params){{1, {words}, {1}, .a = {1}}, .a_times = 3});
        gpu->ops->start_download(gpu, results + piece * MOST_WORDS, buffer, words * 8);
        marks[piece] = gpu->ops->mark(gpu);
        cr_assert_not(gpu->ops->reached(gpu, marks[piece]));
    }
    cr_expect_eq(double_counts_now().waits, waits);
    for (size_t turn = 0; turn < PIECES; turn++) {
        size_t piece = (turn + 30) % PIECES, first = piece * MOST_WORDS, at = first;
        backend *gpu = gpus[piece % 7 == 0];
        cr_assert_eq(gpu->ops->await(gpu, marks[piece]), CASTOR_OK);
        cr_assert(gpu->ops->reached(gpu, marks[piece]));
        while (at < first + sizes[piece % 4] && results[at] == 3 * at)
            at++;
        cr_assert_eq(at, first + sizes[piece % 4], "piece %zu", piece);
    }
    gpus[0]->ops->release_host(gpus[0], host, 8L * ALL_WORDS);
    gpus[0]->ops->release(gpus[0], buffers, 16L * MOST_WORDS);
    backend_close(gpus[0]);
    backend_close(gpus[1]);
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
