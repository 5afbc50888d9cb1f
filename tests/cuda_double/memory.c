/* The double's memory. Each allocation is a mapping of its own between two guard pages, and lies as
 * near to the upper one as its alignment lets it. The slack around it must keep its poison. */
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/cuda_double/internal.h"

enum { ALIGNMENT = 256 };

struct allocation {
    LIST_ENTRY(allocation) link;
    enum cudaMemoryType type;
    int device;
    bool exposed;
    uint8_t *pages, *start; /* the pages exclude the guards */
    size_t page_bytes, bytes;
};

static LIST_HEAD(, allocation) allocations;
static size_t device_held[DOUBLE_DEVICES];

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void set_exposed(allocation *memory, bool exposed) {
    int access = exposed ? PROT_READ | PROT_WRITE : PROT_NONE;
    if (memory->exposed != exposed)
        REQUIRE(mprotect(memory->pages, memory->page_bytes, access) == 0, "mprotect must work");
    memory->exposed = exposed;
}

void double_expose(allocation *memory) {
    set_exposed(memory, true);
}

void double_hide_all(void) {
    for (allocation *each = LIST_FIRST(&allocations); each; each = LIST_NEXT(each, link))
        if (each->type == cudaMemoryTypeDevice)
            set_exposed(each, false);
}

static allocation *holder(const void *pointer, size_t bytes) {
    for (allocation *each = LIST_FIRST(&allocations); each; each = LIST_NEXT(each, link)) {
        size_t offset = (uintptr_t)pointer - (uintptr_t)each->start;
        if (offset <= each->bytes && bytes <= each->bytes - offset)
            return each;
    }
    return NULL;
}

allocation *double_find(const void *pointer, size_t bytes, enum cudaMemoryType type) {
    allocation *found = holder(pointer, bytes);
    if (!found || found->type != type)
        return NULL;
    REQUIRE(type == cudaMemoryTypeHost || found->device == double_current_device,
            "memory must be on the current device");
    return found;
}

static cudaError_t allocate(void **out, size_t bytes, enum cudaMemoryType type) {
    REQUIRE(bytes > 0, "an allocation must not be empty");
    size_t *held = &device_held[double_current_device];
    if (bytes > double_device_bytes() - (type == cudaMemoryTypeDevice ? *held : 0))
        return cudaErrorMemoryAllocation;
    size_t page_bytes = round_up(bytes, page_size());
    uint8_t *mapping =
        mmap(NULL, page_bytes + 2 * page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return cudaErrorMemoryAllocation;

    allocation *memory = double_new(sizeof *memory);
    *memory = (allocation){.type = type,
                           .device = double_current_device,
                           .pages = mapping + page_size(),
                           .start = mapping + page_size() + page_bytes - round_up(bytes, ALIGNMENT),
                           .page_bytes = page_bytes,
                           .bytes = bytes};
    LIST_INSERT_HEAD(&allocations, memory, link);
    double_expose(memory);
    memset(memory->pages, DOUBLE_POISON, page_bytes);
    ASAN_POISON_MEMORY_REGION(memory->pages, memory->start - memory->pages);
    ASAN_POISON_MEMORY_REGION(memory->start + bytes, round_up(bytes, ALIGNMENT) - bytes);
    double_hide_all();

    *held += type == cudaMemoryTypeDevice ? bytes : 0;
    double_counted->held_bytes += bytes;
    *out = memory->start;
    return cudaSuccess;
}

static bool is_all(const uint8_t *from, const uint8_t *to, uint8_t value) {
    return from == to || (*from == value && memcmp(from, from + 1, to - from - 1) == 0);
}

static cudaError_t deallocate(void *pointer, enum cudaMemoryType type) {
    allocation *memory = double_find(pointer, 0, type);
    REQUIRE(memory && memory->start == pointer, "only an allocation of this kind can be freed");
    double_drain_all();
    double_expose(memory);
    ASAN_UNPOISON_MEMORY_REGION(memory->pages, memory->page_bytes);
    const uint8_t *end = memory->start + memory->bytes;
    REQUIRE(is_all(memory->pages, memory->start, DOUBLE_POISON) &&
                is_all(end, memory->pages + memory->page_bytes, DOUBLE_POISON),
            "nothing may write outside an allocation");

    double_counted->unwiped_frees += !is_all(memory->start, end, 0);
    double_counted->held_bytes -= memory->bytes;
    device_held[memory->device] -= type == cudaMemoryTypeDevice ? memory->bytes : 0;
    munmap(memory->pages - page_size(), memory->page_bytes + 2 * page_size());
    LIST_REMOVE(memory, link);
    free(memory);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **out, size_t bytes) {
    ENTER;
    double_counted->allocations++;
    return allocate(out, bytes, cudaMemoryTypeDevice);
}

cudaError_t cudaMallocHost(void **out, size_t bytes) {
    ENTER;
    double_counted->pinned_allocations++;
    return allocate(out, bytes, cudaMemoryTypeHost);
}

cudaError_t cudaFree(void *memory) {
    LOCKED;
    return deallocate(memory, cudaMemoryTypeDevice);
}

cudaError_t cudaFreeHost(void *memory) {
    LOCKED;
    return deallocate(memory, cudaMemoryTypeHost);
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes,
                                     const void *pointer) {
    LOCKED;
    const allocation *memory = holder(pointer, 1);
    attributes->type = memory ? memory->type : cudaMemoryTypeUnregistered;
    return cudaSuccess;
}
