/* Runs a kernel's threads one at a time: the blocks in shuffled order, and the threads of each. */
#include <string.h>

#include "base/util.h"
#include "tests/cuda_double/internal.h"

enum { MOST_BLOCK_THREADS = 1024, MOST_PARAMETER_BYTES = 4096, LEAST_LARGE_BLOCKS = 512 };

uint3 blockIdx, threadIdx;

static unsigned at_barrier; /* threads of the running block */
static bool barrier_open;

bool double_stops_at_barrier(void) {
    at_barrier += !barrier_open;
    return !barrier_open;
}

typedef struct {
    uint3 grid, block;
    void (*thread)(const void *closure);
    bool drop_a_block;
    max_align_t closure[MOST_PARAMETER_BYTES / sizeof(max_align_t)];
} queued_kernel;

/* Visits [0, count) once, by a congruential generator of full period on the next power of two. */
typedef struct {
    uint64_t count, mask, multiplier, increment, at;
} shuffle;

static shuffle shuffle_start(uint32_t count) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (shuffle){.count = count,
                     .mask = ((uint64_t)1 << ceil_log2(count)) - 1,
                     .multiplier = (state >> 40) * 4 + 1,
                     .increment = state >> 24 | 1,
                     .at = state >> 48};
}

static unsigned shuffle_next(shuffle *self) {
    do
        self->at = (self->at * self->multiplier + self->increment) & self->mask;
    while (self->at >= self->count);
    return (unsigned)self->at;
}

static void run_threads(const queued_kernel *kernel, bool pass_barrier) {
    shuffle threads = shuffle_start(kernel->block.x);
    barrier_open = pass_barrier;
    for (unsigned thread = 0; thread < kernel->block.x; thread++) {
        threadIdx.x = shuffle_next(&threads);
        kernel->thread(kernel->closure);
    }
}

static void break_device(void *device) {
    double_errors[*(int *)device] = cudaErrorIllegalAddress;
}

static void run_kernel(void *data) {
    const queued_kernel *kernel = data;
    shuffle blocks = shuffle_start(kernel->grid.x);
    for (unsigned block = kernel->drop_a_block; block < kernel->grid.x; block++) {
        blockIdx.x = shuffle_next(&blocks);
        at_barrier = 0;
        run_threads(kernel, false);
        REQUIRE(at_barrier % kernel->block.x == 0, "all of a block must come to its barrier");
        if (at_barrier)
            run_threads(kernel, true);
    }
}

cudaError_t double_launch_kernel(const double_launch *launch, cudaStream_t stream) {
    ENTER;
    uint3 grid = launch->grid, block = launch->block;
    REQUIRE(grid.y == 1 && grid.z == 1 && block.y == 1 && block.z == 1,
            "the double runs grids of one dimension");
    REQUIRE(grid.x >= 1 && grid.x <= INT32_MAX, "a grid must have 1 to 2^31 - 1 blocks");
    REQUIRE(block.x >= 1 && block.x <= MOST_BLOCK_THREADS, "a block must have 1 to 1024 threads");
    REQUIRE(launch->closure_bytes <= MOST_PARAMETER_BYTES, "parameters must fit in 4096 bytes");
    if (double_has_fault("failing-launch"))
        return cudaErrorLaunchOutOfResources;

    queued_kernel kernel;
    kernel.grid = grid;
    kernel.block = block;
    kernel.thread = launch->thread;
    kernel.drop_a_block = double_has_fault("wrong-kernel");
    memcpy(kernel.closure, launch->closure, launch->closure_bytes);
    if (double_idles(grid.x >= LEAST_LARGE_BLOCKS))
        kernel.grid.x = 0;
    if (double_has_fault("illegal-address") && grid.x >= LEAST_LARGE_BLOCKS)
        double_enqueue(stream, break_device, &double_current_device, sizeof(int), NULL, 0);
    double_counted->kernels++;
    double_enqueue(stream, run_kernel, &kernel,
                   offsetof(queued_kernel, closure) + launch->closure_bytes, launch->pointers,
                   launch->pointer_count);
    return cudaSuccess;
}
