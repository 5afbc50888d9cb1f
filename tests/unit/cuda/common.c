#include "tests/unit/cuda/common.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/cuda.h"

void set_fault(const char *name) {
    setenv("CUDA_DOUBLE_FAULT", name, 1);
}

backend *opened(int index) {
    backend *gpu = NULL;
    cr_assert_eq(cuda_backend_open(&gpu, index), CASTOR_OK, "%s", castor_error());
    return gpu;
}

/* The caller frees the results, which are NULL after a failure. */
static uint64_t *product_on(backend *device, const gemm_params *p, size_t result_bytes) {
    size_t a_words = p->batch[1] * p->m * p->k, words = a_words + p->batch[1] * p->k * p->n;
    uint64_t *memory = NULL, *found = malloc(result_bytes);
    castor_status status = device->ops->alloc(device, (void **)&memory, 8 * words + result_bytes);
    if (status == CASTOR_OK) {
        device->ops->prg(device, memory, 8 * words, (const uint8_t[SEED_BYTES]){1}, 0, 0);
        device->ops->gemm(device, memory + words, &(factors){{memory}, {memory + a_words}}, p);
        status = device->ops->download(device, found, memory + words, result_bytes);
    }
    device->ops->release(device, memory, 8 * words + result_bytes);
    if (status == CASTOR_OK)
        return found;
    free(found);
    return NULL;
}

bool multiplies_rightly(backend *gpu, int64_t batches, int64_t m, int64_t n, int64_t k) {
    const gemm_params params = {{1, batches}, m, n, k, {0, m * k, k, 1}, {0, k * n, n, 1}};
    size_t bytes = batches * m * n * sizeof(uint64_t);
    backend *cpu = NULL;
    if (backend_open(&cpu, "cpu") != CASTOR_OK)
        return false;
    uint64_t *expected = product_on(cpu, &params, bytes), *found = product_on(gpu, &params, bytes);
    bool right = expected && found && memcmp(expected, found, bytes) == 0;
    free(expected);
    free(found);
    backend_close(cpu);
    return right;
}

bool squares_rightly(backend *gpu) {
    return multiplies_rightly(gpu, 1, 64, 64, 64);
}
