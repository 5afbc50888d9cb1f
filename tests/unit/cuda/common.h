/* What the tests of the CUDA backend on its double share. */
#ifndef CASTOR_TESTS_UNIT_CUDA_COMMON_H
#define CASTOR_TESTS_UNIT_CUDA_COMMON_H

#include "kernels/backend.h"
#include "tests/cuda_double/double.h"

void set_fault(const char *name);

backend *opened(int index);

/* Whether the device's product of dense, random [m, k] and [k, n] matrices has the CPU's bits. */
bool multiplies_rightly(backend *gpu, int64_t batches, int64_t m, int64_t n, int64_t k);

/* The same for one square that is large enough for the tensor cores. */
bool squares_rightly(backend *gpu);

#endif
