/* Choosing the loops, and the table of operations. */
#include "kernels/cpu/cpu.h"

#include <pthread.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/status.h"
#include "kernels/cpu/internal.h"

/* A chunk, and what is made of it, stays in a core's second-level cache. */
enum { CHUNK_BYTES = 256 << 10, BRAND_BYTES = 48 };

static const size_t workspace_bytes = WORKSPACE_WORDS * sizeof(uint64_t);

static void wipe_workspace(cpu_slot *slot) {
    if (slot->used)
        sodium_memzero(slot->words, slot->used * sizeof *slot->words);
    slot->used = 0;
}

static void cpu_wipe(backend *self) {
    for (size_t i = 0; i < pool_threads(); i++) {
        cpu_slot *slot = &cpu_of(self)->slots[i];
        wipe_workspace(slot);
        if (!cpu_prg_forget(slot->cipher))
            cpu_of(self)->failed = true;
    }
}

static void cpu_close(backend *self) {
    for (size_t i = 0; i < pool_threads(); i++) {
        cpu_slot *slot = &cpu_of(self)->slots[i];
        EVP_CIPHER_CTX_free(slot->cipher);
        wipe_workspace(slot);
        cpu_free(slot->words, workspace_bytes);
    }
    free(self);
}

static castor_status cpu_sync(backend *self) {
    return cpu_of(self)->failed ? FAIL(CASTOR_DEVICE, "cpu: OpenSSL's ChaCha20 failed") : CASTOR_OK;
}

/* All work is done when its call returns. */
static work_mark cpu_mark(backend *self) {
    (void)self;
    return 0;
}

static bool cpu_reached(backend *self, work_mark mark) {
    return mark <= cpu_mark(self);
}

static castor_status cpu_await(backend *self, work_mark mark) {
    (void)mark;
    return cpu_sync(self);
}

static castor_status cpu_download(backend *self, void *host, const void *in, size_t bytes) {
    TRY(cpu_sync(self));
    cpu_copy(self, host, in, bytes);
    return CASTOR_OK;
}

typedef struct {
    const cpu_loops *loops;
    element_kernel kernel;
    const element_args *args;
} element_task;

static void run_rows(const void *context, size_t first, size_t end, size_t slot) {
    (void)slot;
    const element_task *task = context;
    task->loops->element(task->kernel, task->args, first, end);
}

static void cpu_element(backend *self, element_kernel kernel, const element_args *args,
                        size_t rows) {
    /* The records that a row reads are the best measure of its work that all bodies share. */
    uint64_t row_words = ROW_LANES + args->record_bytes * MAX(args->streams, 1) / sizeof(uint64_t);
    pool_for(rows, cpu_grain(GRAIN_WORDS, (int64_t)row_words), run_rows,
             &(element_task){cpu_of(self)->loops, kernel, args});
}

static const backend_ops cpu_ops = {
    .close = cpu_close,
    .wipe = cpu_wipe,
    .alloc = cpu_alloc,
    .release = cpu_release,
    .alloc_host = cpu_alloc,
    .release_host = cpu_release,
    .upload = cpu_copy,
    .download = cpu_download,
    .sync = cpu_sync,
    .zero = cpu_zero,
    .start_upload = cpu_copy,
    .start_download = cpu_copy,
    .mark = cpu_mark,
    .reached = cpu_reached,
    .await = cpu_await,
    .prg = cpu_prg,
    .combine = cpu_combine,
    .multiply = cpu_multiply,
    .gemm = cpu_gemm,
    .conv = cpu_conv,
    .sum = cpu_sum,
    .take = cpu_take,
    .element = cpu_element,
};

/* The loops called `name`, or NULL if this processor cannot run them. */
static const cpu_loops *find_loops(const char *name) {
#ifdef __x86_64__
    if (strcmp(name, "avx512") == 0 && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
        return &cpu_loops_avx512;
    if (strcmp(name, "avx2") == 0 && __builtin_cpu_supports("avx2"))
        return &cpu_loops_avx2;
#endif
    return strcmp(name, "portable") == 0 ? &cpu_loops_portable : NULL;
}

static castor_status choose_loops(const cpu_loops **out, const char *wanted) {
    static const char *const best_first[] = {"avx512", "avx2", "portable"};
    for (size_t i = 0; i < COUNT_OF(best_first); i++) {
        if (wanted && strcmp(wanted, best_first[i]) != 0)
            continue;
        *out = find_loops(best_first[i]);
        if (*out)
            return CASTOR_OK;
        if (wanted)
            return FAIL(CASTOR_DEVICE, "cpu:%s: this processor lacks those instructions", wanted);
    }
    return FAIL(CASTOR_INVALID,
                "unknown device 'cpu:%.40s': expected cpu, cpu:portable, cpu:avx2 or cpu:avx512",
                wanted ? wanted : "");
}

static char brand[BRAND_BYTES + 1] = "CPU";

/* Only once, since a hypervisor takes long over each CPUID. */
static void read_brand(void) {
#ifdef __x86_64__
    unsigned words[4];
    for (unsigned i = 0; i < BRAND_BYTES / sizeof words &&
                         __get_cpuid(0x80000002 + i, &words[0], &words[1], &words[2], &words[3]);
         i++)
        memcpy(brand + i * sizeof words, words, sizeof words);
#endif
    for (size_t end = strlen(brand); end > 0 && brand[end - 1] == ' '; end--)
        brand[end - 1] = '\0';
}

static void describe(cpu_backend *self) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_brand);
    snprintf(self->base.description, sizeof self->base.description, "%s, %s, %zu thread%s",
             brand + strspn(brand, " "), self->loops->name, pool_threads(),
             pool_threads() == 1 ? "" : "s");
}

static castor_status open_slot(cpu_slot *slot) {
    slot->cipher = EVP_CIPHER_CTX_new();
    if (!slot->cipher || !EVP_EncryptInit_ex(slot->cipher, EVP_chacha20(), NULL, NULL, NULL))
        return FAIL(CASTOR_DEVICE, "cpu: OpenSSL offers no ChaCha20");
    return cpu_reserve((void **)&slot->words, workspace_bytes);
}

castor_status cpu_backend_open(backend **out, const char *loops) {
    *out = NULL;
    const cpu_loops *chosen = NULL;
    TRY(choose_loops(&chosen, loops));
    cpu_backend *self = calloc(1, sizeof *self + pool_threads() * sizeof *self->slots);
    if (!self)
        return FAIL_NO_MEMORY();
    self->base =
        (backend){.ops = &cpu_ops, .name = "cpu", .host_memory = true, .chunk_bytes = CHUNK_BYTES};
    self->loops = chosen;
    describe(self);
    for (size_t i = 0; i < pool_threads(); i++) {
        castor_status status = open_slot(&self->slots[i]);
        if (status != CASTOR_OK) {
            cpu_close(&self->base);
            return status;
        }
    }
    *out = &self->base;
    return CASTOR_OK;
}
