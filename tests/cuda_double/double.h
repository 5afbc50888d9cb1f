/* A strict stand-in for CUDA's runtime and cuBLASLt, on which kernels/cuda runs with no GPU.
 *
 * It has two devices, and takes the worst course that CUDA allows. New memory is poisoned, and
 * faults when host code touches it. Work runs only when something waits for it. Threads run one at
 * a time, shuffled. A call that breaks a rule prints the rule and aborts.
 *
 * CUDA_DOUBLE_SIZE=h100 gives the devices an H100's memory and multiprocessors. They are otherwise
 *     tiny, so that small tests reach the tensor cores, the tiling and the cutting of streams.
 * CUDA_DOUBLE_COUNTS=DIR keeps each process's double_counts, live, in the file DIR/<pid>.
 * CUDA_DOUBLE_FAULT is read at each call, and is one of: no-driver, old-driver, no-device,
 *     old-device, failing-launch, wrong-kernel, no-blas, refusing-blas, wrong-blas, idle.
 *     With "idle", work larger than the known-answer check's is counted and not done. */
#ifndef CASTOR_TESTS_CUDA_DOUBLE_DOUBLE_H
#define CASTOR_TESTS_CUDA_DOUBLE_DOUBLE_H

#include <stdint.h>

enum { DOUBLE_DEVICES = 2, DOUBLE_POISON = 0xa5 };

/* Since the process began. tests/e2e/cuda_counts.py has the same fields. */
typedef struct {
    uint64_t kernels, blas_calls, memsets;
    uint64_t copies, bytes_to_device, bytes_to_host, waits;
    uint64_t allocations, pinned_allocations;
    uint64_t held_bytes;    /* of both kinds, now */
    uint64_t unwiped_frees; /* of memory that was not all zeros */
} double_counts;

double_counts double_counts_now(void);

#endif
