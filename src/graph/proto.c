#include "graph/proto.h"

/* A tree ensemble, whose lists are not packed, takes about 25 times its size to parse. */
enum { BYTES_PER_BYTE = 40, SPARE_BYTES = 16 << 20 };

static void *allocate(void *memory, size_t size) {
    return region_alloc(memory, 1, size);
}

static void keep(void *memory, void *pointer) {
    (void)memory;
    (void)pointer;
}

void *proto_parse(region *memory, const ProtobufCMessageDescriptor *type, const void *bytes,
                  size_t size) {
    memory->limit = BYTES_PER_BYTE * size + SPARE_BYTES;
    ProtobufCAllocator allocator = {allocate, keep, memory};
    return protobuf_c_message_unpack(type, &allocator, size, bytes);
}
