#include "base/unpack.h"

/* The parser notes 32 bytes for each element of a list that is not packed, in a few ever larger
 * slabs, which it frees as the list's message ends. Those are given back. */
enum { LARGE_BYTES = 32 * REGION_BLOCK_BYTES, REMEMBERED = 32 };

typedef struct {
    region *memory;
    void *large[REMEMBERED]; /* the latest such allocations */
    size_t large_count;
} parse_memory;

static void *allocate(void *context, size_t size) {
    parse_memory *self = context;
    void *made = region_alloc(self->memory, 1, size);
    if (size >= LARGE_BYTES)
        self->large[self->large_count++ % REMEMBERED] = made;
    return made;
}

static void release(void *context, void *pointer) {
    parse_memory *self = context;
    for (size_t i = 0; i < REMEMBERED; i++)
        if (pointer && self->large[i] == pointer) {
            self->large[i] = NULL;
            region_release(self->memory, pointer);
        }
}

void *region_unpack(region *memory, size_t limit, const ProtobufCMessageDescriptor *type,
                    const void *bytes, size_t size) {
    ProtobufCAllocator allocator = {allocate, release, &(parse_memory){.memory = memory}};
    size_t own_limit = memory->limit;
    memory->limit = limit;
    void *message = protobuf_c_message_unpack(type, &allocator, size, bytes);
    memory->limit = own_limit;
    return message;
}
