#include "kernels/cpu/cpu.h"
#include "kernels/cpu/internal.h"

enum { BURSTS_PER_THREAD = 256 };

typedef struct {
    const cpu_loops *loops;
    atomic_bool *wrong;
} peak_task;

static void run_bursts(const void *context, size_t first, size_t end, size_t slot) {
    (void)slot;
    const peak_task *task = context;
    for (uint64_t burst = first; burst < end; burst++) {
        uint64_t x = 0x9e3779b97f4a7c15 + burst, y = ~x;
        if (task->loops->peak(x, y) != x * y * PEAK_MULTIPLY_ADDS)
            *task->wrong = true;
    }
}

double cpu_saturate(backend *self) {
    atomic_bool wrong = false;
    size_t bursts = BURSTS_PER_THREAD * pool_threads();
    pool_for(bursts, 1, run_bursts, &(peak_task){cpu_of(self)->loops, &wrong});
    return wrong ? 0 : (double)bursts * PEAK_MULTIPLY_ADDS;
}
