/* The double must catch each mistake that would break on a GPU, and pass the same code without it.
 */
#include <criterion/criterion.h>
#include <cublasLt.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernels/backend.h"
#include "tests/cuda_double/double.h"
#include "tests/cuda_double/launch.h"

enum { BYTES = 1 << 16 };

static cudaStream_t stream;
static uint8_t *memory, *other, *pinned;

static void set_up(void) {
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMalloc((void **)&memory, BYTES);
    cudaMalloc((void **)&other, BYTES);
    cudaMallocHost((void **)&pinned, BYTES);
}

TestSuite(cuda_double, .init = set_up, .timeout = 300);

/* Runs `call` in a child, which must die of `signal_number` and print `rule`. */
#define EXPECT_DEATH(call, signal_number, rule)                \
    do {                                                       \
        int errors = -1;                                       \
        pid_t child = start_child(&errors);                    \
        if (child == 0) {                                      \
            call;                                              \
            _exit(0);                                          \
        }                                                      \
        expect_end(child, errors, signal_number, rule, #call); \
    } while (0)
#define EXPECT_FAULT(call) EXPECT_DEATH(call, SIGSEGV, "")
#define EXPECT_RULE(call, rule) EXPECT_DEATH(call, SIGABRT, rule)

static pid_t start_child(int *errors) {
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    pid_t child = fork();
    cr_assert_geq(child, 0);
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        dup2(ends[1], STDERR_FILENO);
    }
    close(ends[1]);
    *errors = ends[0];
    return child;
}

static void expect_end(pid_t child, int errors, int signal_number, const char *rule,
                       const char *call) {
    char text[512] = "";
    cr_assert_geq(read(errors, text, sizeof text - 1), 0);
    close(errors);
    int status = 0;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_expect(WIFSIGNALED(status) && WTERMSIG(status) == signal_number, "%s survived", call);
    cr_expect(strstr(text, rule), "%s printed '%s'", call, text);
}

static void start(void (*thread)(const void *), uint8_t *target, unsigned blocks,
                  unsigned threads) {
    double_launch launch = {.grid = {blocks, 1, 1},
                            .block = {threads, 1, 1},
                            .thread = thread,
                            .closure = &target,
                            .closure_bytes = sizeof target,
                            .pointers = {target},
                            .pointer_count = 1};
    double_launch_kernel(&launch, stream);
}

static void run(void (*thread)(const void *), uint8_t *target) {
    start(thread, target, 1, 1);
    cudaStreamSynchronize(stream);
}

static uint8_t *target_of(const void *closure) {
    return *(uint8_t *const *)closure;
}

static void write_first(const void *closure) {
    target_of(closure)[0] = 7;
}

static void write_unlisted(const void *closure) {
    other[0] = target_of(closure)[0];
}

/* Left out of ASan's view, which would otherwise be the first to object. */
__attribute__((no_sanitize("address"))) static void write_second(const void *closure) {
    target_of(closure)[1] = 7;
}

static const uint8_t *fetched(void) {
    cudaMemcpyAsync(pinned, memory, BYTES, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    return pinned;
}

Test(cuda_double, new_memory_is_poisoned) {
    memset(pinned, 0, BYTES);
    cr_expect_eq(fetched()[BYTES - 1], DOUBLE_POISON);
}

Test(cuda_double, host_code_faults_on_device_memory) {
    EXPECT_FAULT((void)*(volatile uint8_t *)memory);
    run(write_first, memory);
    cr_expect_eq(fetched()[0], 7);
    EXPECT_FAULT(*(volatile uint8_t *)memory = 1);
}

Test(cuda_double, kernels_stay_within_their_memory) {
    EXPECT_FAULT(run(write_unlisted, memory));
    run(write_second, memory + BYTES - 2);
    EXPECT_FAULT(run(write_second, memory + BYTES - 1));
    uint8_t *small = NULL;
    cudaMalloc((void **)&small, 1);
    run(write_second, small);
    EXPECT_RULE(cudaFree(small), "outside an allocation");
}

Test(cuda_double, kernels_get_no_host_or_freed_memory) {
    uint64_t words[1] = {0}, *out = (uint64_t *)memory;
    backend *gpu = NULL;
    cr_assert_eq(backend_open(&gpu, "cuda"), CASTOR_OK);
    EXPECT_RULE(gpu->ops->combine(gpu, out, words, NULL, &(combine_params){0}), "device memory");
    factors second_pair = {{out, out}, {out, words}};
    EXPECT_RULE(gpu->ops->multiply(gpu, out, &second_pair, &(walk){0}), "device memory");
    EXPECT_RULE(gpu->ops->element(gpu, ELEMENT_mask, &(element_args){.sent = pinned}, 1),
                "device memory");
    backend_close(gpu);
    cudaFree(memory);
    EXPECT_RULE(run(write_first, memory), "device memory");
    EXPECT_RULE(cudaFree(memory), "can be freed");
}

static void note_turn(const void *closure) {
    uint8_t *turns = target_of(closure);
    turns[1 + blockIdx.x * 10 + threadIdx.x] = turns[0]++;
}

Test(cuda_double, threads_run_once_each_and_out_of_order) {
    cudaMemsetAsync(memory, 0, BYTES, stream);
    start(note_turn, memory, 20, 10);
    const uint8_t *turns = fetched() + 1;
    cr_assert_eq(pinned[0], 200);
    int total = 0, threads_in_order = 0, blocks_in_order = 0;
    for (int i = 0; i < 200; i++) {
        total += turns[i];
        threads_in_order += turns[i] % 10 == i % 10;
        blocks_in_order += turns[i] / 10 == i / 10;
    }
    cr_expect_eq(total, 199 * 200 / 2);
    cr_expect_lt(threads_in_order, 100);
    cr_expect_lt(blocks_in_order, 100);
}

Test(cuda_double, work_waits_until_it_is_waited_for) {
    cudaStream_t second = NULL;
    cudaEvent_t filled = NULL;
    cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&filled, cudaEventDisableTiming);
    cudaMemsetAsync(memory, 2, 1, second);
    cudaEventRecord(filled, second);
    cudaMemsetAsync(memory, 3, 1, second);
    cr_expect_eq(cudaEventQuery(filled), cudaErrorNotReady);
    cr_expect_eq(fetched()[0], DOUBLE_POISON, "another stream does not see the work");

    cudaStreamWaitEvent(stream, filled, 0);
    cr_expect_eq(fetched()[0], 2, "unless it follows an event, and then sees no more");
    cr_expect_eq(cudaEventQuery(filled), cudaSuccess);
    EXPECT_RULE(cudaStreamDestroy(second), "waited for");
    cudaStreamSynchronize(second);
    cr_expect_eq(fetched()[0], 3);
    cudaEventDestroy(filled);
}

static void change_and_wait(size_t at) {
    pinned[at] ^= 1;
    cudaStreamSynchronize(stream);
}

Test(cuda_double, a_source_must_not_be_reused_before_its_copy_has_finished) {
    cudaMemcpyAsync(memory, pinned, 100, cudaMemcpyHostToDevice, stream);
    EXPECT_RULE(change_and_wait(99), "must not change before its copy has finished");
    change_and_wait(100);
    change_and_wait(99);
}

__attribute__((no_sanitize("address"))) static uint8_t read_pinned(size_t at) {
    return ((volatile uint8_t *)pinned)[at];
}

Test(cuda_double, a_target_must_not_be_read_before_its_copy_has_finished) {
    cudaMemsetAsync(memory, 3, BYTES, stream);
    fetched();
    cudaMemcpyAsync(pinned + 8, memory, BYTES - 8, cudaMemcpyDeviceToHost, stream);
    EXPECT_FAULT(read_pinned(BYTES - 1));
    cr_expect_eq(read_pinned(8), DOUBLE_POISON, "a part of a page cannot fault");
    EXPECT_RULE(cudaMemcpyAsync(other, pinned, 9, cudaMemcpyHostToDevice, stream), "has filled it");
    cudaStreamSynchronize(stream);
    cr_expect(read_pinned(8) == 3 && read_pinned(BYTES - 1) == 3);
}

static void stop_some_at_the_barrier(const void *closure) {
    if (threadIdx.x > 0 && !double_stops_at_barrier())
        write_first(closure);
}

Test(cuda_double, a_barrier_needs_the_whole_block) {
    start(stop_some_at_the_barrier, memory, 1, 2);
    EXPECT_RULE(cudaStreamSynchronize(stream), "must come to its barrier");
}

Test(cuda_double, launches_have_limits) {
    start(write_first, memory, 1, 1024);
    EXPECT_RULE(start(write_first, memory, 1, 1025), "1024 threads");
    EXPECT_RULE(start(write_first, memory, 0, 1), "blocks");
    EXPECT_RULE(start(write_first, memory, 1U << 31, 1), "blocks");
    double_launch bulky = {{1, 1, 1}, {1, 1, 1}, write_first, pinned, .closure_bytes = 4097};
    EXPECT_RULE(double_launch_kernel(&bulky, stream), "4096 bytes");
}

Test(cuda_double, copies_are_checked) {
    uint8_t pageable[8] = {0};
    const enum cudaMemcpyKind up = cudaMemcpyHostToDevice;
    EXPECT_RULE(cudaMemcpyAsync(memory, pageable, 8, up, stream), "pinned");
    EXPECT_RULE(cudaMemcpyAsync(pinned, memory, 8, up, stream), "pinned");
    EXPECT_RULE(cudaMemcpyAsync(memory + 1, pinned, BYTES, up, stream), "one allocation");
    EXPECT_RULE(cudaMemsetAsync(memory, 0, 8, NULL), "default stream");
}

Test(cuda_double, the_current_device_matters) {
    cudaSetDevice(1);
    EXPECT_RULE(cudaStreamSynchronize(stream), "stream must be on the current device");
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    EXPECT_RULE(run(write_first, memory), "memory must be on the current device");
}

Test(cuda_double, everything_is_counted) {
    run(write_first, memory);
    cudaMemcpyAsync(other, pinned, 100, cudaMemcpyHostToDevice, stream);
    fetched();
    cudaFree(memory);
    cudaMemsetAsync(other, 0, BYTES, stream);
    cudaFree(other);
    double_counts found = double_counts_now();
    double_counts expected = {.kernels = 1,
                              .memsets = 1,
                              .copies = 2,
                              .bytes_to_device = 100,
                              .bytes_to_host = BYTES,
                              .waits = 2,
                              .allocations = 2,
                              .pinned_allocations = 1,
                              .held_bytes = BYTES,
                              .unwiped_frees = 1};
    cr_expect_arr_eq(&found, &expected, sizeof found);
}

/* How a product of 4 x 4 x 4 differs from a valid one. */
typedef struct {
    bool untransposed, unsigned_type, in_place;
    int more_m, more_k, more_ld, misaligned, misaligned_workspace, more_batches;
    bool other_algorithm;
} blas_mistake;

static void multiply(blas_mistake change) {
    const int32_t one = 1, zero = 0, transpose = change.untransposed ? CUBLAS_OP_N : CUBLAS_OP_T;
    const int32_t batches = 1 + change.more_batches;
    const int m = 4 + change.more_m, k = 4 + change.more_k, ld = (k + 3) / 4 * 4 + change.more_ld;
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, d;
    cublasLtCreate(&handle);
    cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32I, CUDA_R_32I);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &transpose, 4);
    cublasLtMatrixLayoutCreate(&a, change.unsigned_type ? CUDA_R_8U : CUDA_R_8I, k, m, ld);
    cublasLtMatrixLayoutCreate(&b, CUDA_R_8I, k, 4, ld);
    cublasLtMatrixLayoutCreate(&d, CUDA_R_32I, m, 4, 8);
    cublasLtMatrixLayoutSetAttribute(a, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches, 4);
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulHeuristicResult_t best;
    cublasLtMatmulPreferenceCreate(&preference);
    cublasLtMatmulAlgoGetHeuristic(handle, operation, a, b, d, d, preference, 1, &best, &(int){0});
    cublasLtMatmulPreferenceDestroy(preference);
    best.algo.data[0] += change.other_algorithm;
    uint8_t *out = change.in_place ? other : memory;
    cublasLtMatmul(handle, operation, &one, other + change.misaligned, a, other, b, &zero, out, d,
                   out, d, &best.algo, memory + 1024 + change.misaligned_workspace, 1024, stream);
    cublasLtMatrixLayoutDestroy(a);
    cublasLtMatrixLayoutDestroy(b);
    cublasLtMatrixLayoutDestroy(d);
    cublasLtMatmulDescDestroy(operation);
    cublasLtDestroy(handle);
}

Test(cuda_double, blas_keeps_its_documented_rules) {
    cudaMemsetAsync(other, -3, BYTES, stream);
    multiply((blas_mistake){0});
    cr_expect_eq(*(const int32_t *)fetched(), 4 * 9);

    EXPECT_RULE(multiply((blas_mistake){.untransposed = true}), "transposed");
    EXPECT_RULE(multiply((blas_mistake){.unsigned_type = true}), "signed int8");
    EXPECT_RULE(multiply((blas_mistake){.in_place = true}), "overlap nothing");
    EXPECT_RULE(multiply((blas_mistake){.more_m = 1}), "m and k");
    EXPECT_RULE(multiply((blas_mistake){.more_k = 1}), "m and k");
    EXPECT_RULE(multiply((blas_mistake){.more_k = 131068}), "overflow");
    EXPECT_RULE(multiply((blas_mistake){.more_k = BYTES}), "within device memory");
    EXPECT_RULE(multiply((blas_mistake){.more_ld = 2}), "strides");
    EXPECT_RULE(multiply((blas_mistake){.misaligned = 2}), "aligned to 4");
    EXPECT_RULE(multiply((blas_mistake){.misaligned = 16}), "as the heuristic was told");
    EXPECT_RULE(multiply((blas_mistake){.other_algorithm = true}), "for this shape");
    EXPECT_RULE(multiply((blas_mistake){.misaligned_workspace = 16}), "aligned to 256");
    EXPECT_RULE(multiply((blas_mistake){.more_batches = 1}), "batch counts");
}
