#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/status.h"
#include "kernels/cpu/internal.h"

/* From this size on, memory is a mapping of its own, which goes back to the system when freed. */
enum { MAPPED_BYTES = 256 << 10, ALIGNMENT = 64, GRAIN_BYTES = 1 << 20, POPULATED_BYTES = 8 << 20 };

static void *map(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, bytes, MADV_HUGEPAGE);
    madvise(memory, bytes, MADV_DONTDUMP);
    return memory;
}

castor_status cpu_reserve(void **out, size_t bytes) {
    *out = bytes >= MAPPED_BYTES ? map(bytes)
                                 : aligned_alloc(ALIGNMENT, round_up(MAX(bytes, 1), ALIGNMENT));
    if (!*out)
        return FAIL(CASTOR_NO_MEMORY, "cpu: out of memory for %zu MB", bytes / 1000000 + 1);
    return CASTOR_OK;
}

/* As on a GPU, the memory is there when this returns, so no step stalls on a page fault. It
 * comes in pieces, since each call keeps all other threads from mapping memory: a link's reader
 * that waited for gigabytes would take its peer for silent. */
castor_status cpu_alloc(backend *self, void **out, size_t bytes) {
    (void)self;
    TRY(cpu_reserve(out, bytes));
    for (size_t at = 0; bytes >= MAPPED_BYTES && at < bytes; at += POPULATED_BYTES)
        madvise((uint8_t *)*out + at, MIN(bytes - at, POPULATED_BYTES), MADV_POPULATE_WRITE);
    return CASTOR_OK;
}

void cpu_free(void *memory, size_t bytes) {
    if (memory && bytes >= MAPPED_BYTES)
        munmap(memory, bytes);
    else
        free(memory);
}

void cpu_release(backend *self, void *memory, size_t bytes) {
    (void)self;
    if (memory)
        sodium_memzero(memory, bytes);
    cpu_free(memory, bytes);
}

typedef struct {
    uint8_t *out;
    const uint8_t *in; /* NULL for zeros */
} copy_task;

static void copy_bytes(const void *context, size_t first, size_t end, size_t slot) {
    (void)slot;
    const copy_task *task = context;
    if (task->in)
        memcpy(task->out + first, task->in + first, end - first);
    else
        memset(task->out + first, 0, end - first);
}

void cpu_copy(backend *self, void *out, const void *in, size_t bytes) {
    (void)self;
    if (out != in)
        pool_for(bytes, GRAIN_BYTES, copy_bytes, &(copy_task){out, in});
}

void cpu_zero(backend *self, void *out, size_t bytes) {
    cpu_copy(self, out, NULL, bytes);
}
