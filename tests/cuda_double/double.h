/* A strict stand-in for CUDA's runtime and cuBLASLt, on which kernels/cuda runs with no GPU.
 *
 * It has two devices, and takes the worst course that CUDA allows. New memory is poisoned, and
 * faults when host code touches it. Work runs only when something waits for it. Threads run one at
 * a time, shuffled. A call that breaks a rule prints the rule and aborts.
 *
 * CUDA_DOUBLE_SIZE=h100 gives the devices an H100's memory and multiprocessors. They are otherwise
 *     tiny, so that small tests reach the tensor cores, the tiling and the cutting of streams.
 * CUDA_DOUBLE_COUNTS=DIR keeps each process's double_counts, live, in the file DIR/<pid>.
 * CUDA_DOUBLE_PACE=quick has work done as soon as the host asks whether it is.
 * CUDA_DOUBLE_FAULT is read at each call, and is one of these. Work is large if it is larger than
 *     any in the known-answer check.
 *     no-driver, old-driver, no-device, old-device, failing-launch, wrong-kernel
 *     illegal-address  a large kernel breaks the device, for good
 *     no-blas, old-blas, refusing-blas
 *     wrong-blas       sums are rounded to floats
 *     unbatched-blas   the heuristic has nothing for a batch
 *     narrow-blas      a product is refused, though not by the heuristic, if its n is above a limit
 *     corrupt-blas     one bit of a large product's results is wrong
 *     adding-blas      a large product is added to what it should overwrite
 *     idle             from the first large kernel or product on, they are counted and not done */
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
