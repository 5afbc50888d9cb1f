#include "base/unpack.h"

static void *allocate(void *memory, size_t size) {
    return region_alloc(memory, 1, size);
}

static void keep(void *memory, void *pointer) {
    (void)memory;
    (void)pointer;
}

void *region_unpack(region *memory, size_t limit, const ProtobufCMessageDescriptor *type,
                    const void *bytes, size_t size) {
    ProtobufCAllocator allocator = {allocate, keep, memory};
    size_t own_limit = memory->limit;
    memory->limit = limit;
    void *message = protobuf_c_message_unpack(type, &allocator, size, bytes);
    memory->limit = own_limit;
    return message;
}
