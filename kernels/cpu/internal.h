/* What the files of the CPU backend share. The operations are those of backend_ops. */
#ifndef CASTOR_KERNELS_CPU_INTERNAL_H
#define CASTOR_KERNELS_CPU_INTERNAL_H

#include <openssl/evp.h>
#include <stdatomic.h>

#include "base/pool.h"
#include "base/util.h"
#include "kernels/cpu/loops.h"

enum {
    /* The least work that repays waking another thread: some tens of microseconds. */
    GRAIN_WORDS = 1 << 16,
    GRAIN_MULTIPLY_ADDS = 1 << 20,
    WORKSPACE_WORDS = 1 << 20,
};

/* What the thread in one slot of the pool has to itself during an operation. */
typedef struct {
    EVP_CIPHER_CTX *cipher;
    uint64_t *words; /* WORKSPACE_WORDS of them */
    size_t used;     /* the words that may hold something, so that a small job is quick to wipe */
} cpu_slot;

typedef struct {
    backend base;
    const cpu_loops *loops;
    atomic_bool failed; /* the cipher has refused, so some mask is not random */
    cpu_slot slots[];   /* pool_threads() of them */
} cpu_backend;

static inline cpu_backend *cpu_of(backend *self) {
    return (cpu_backend *)self;
}

/* The caller writes only the first `words`. */
static inline uint64_t *cpu_workspace(cpu_backend *self, size_t slot, int64_t words) {
    self->slots[slot].used = MAX(self->slots[slot].used, MIN((size_t)words, WORKSPACE_WORDS));
    return self->slots[slot].words;
}

/* How many items of `cost` each make up `grain`. */
static inline size_t cpu_grain(size_t grain, int64_t cost) {
    return ceil_div(grain, (size_t)MAX(cost, 1));
}

static inline int cpu_pairs(const factors *in) {
    return in->a[1] ? 2 : 1;
}

/* Both pairs, `a` and `b` words further on. */
static inline factors cpu_factors_at(const factors *in, int64_t a, int64_t b) {
    if (!in->a[1])
        return (factors){{in->a[0] + a}, {in->b[0] + b}};
    return (factors){{in->a[0] + a, in->a[1] + a}, {in->b[0] + b, in->b[1] + b}};
}

/* The operands of one matrix of a batch. */
static inline factors cpu_matrix_of(const factors *in, const gemm_params *p, int64_t matrix) {
    int64_t outer = matrix / p->batch[1], inner = matrix % p->batch[1];
    return cpu_factors_at(in, outer * p->a[0] + inner * p->a[1], outer * p->b[0] + inner * p->b[1]);
}

castor_status cpu_alloc(backend *self, void **out, size_t bytes);
void cpu_release(backend *self, void *memory, size_t bytes);
/* Like cpu_alloc, but a page takes room only once it is touched. */
castor_status cpu_reserve(void **out, size_t bytes);
/* Frees, without wiping, what either gave. */
void cpu_free(void *memory, size_t bytes);
void cpu_copy(backend *self, void *out, const void *in, size_t bytes);
void cpu_zero(backend *self, void *out, size_t bytes);

/* Replaces the seed and the key stream that the cipher holds. False if it refuses. */
bool cpu_prg_forget(EVP_CIPHER_CTX *cipher);
void cpu_prg(backend *self, void *out, size_t bytes, const uint8_t seed[SEED_BYTES],
             uint64_t stream, uint64_t offset);
void cpu_combine(backend *self, uint64_t *out, const uint64_t *a, const uint64_t *b,
                 const combine_params *params);
void cpu_multiply(backend *self, uint64_t *out, const factors *in, const walk *path);
void cpu_gemm(backend *self, uint64_t *out, const factors *in, const gemm_params *params);
void cpu_conv(backend *self, uint64_t *out, const factors *in, const conv_params *params);
void cpu_sum(backend *self, uint64_t *out, const uint64_t *in, const axis_params *params);
void cpu_take(backend *self, uint64_t *out, const uint64_t *in, const uint64_t *indices,
              int64_t count, const axis_params *params);

#endif
