/* Reading the protocol buffers of ONNX files and public graphs. */
#ifndef CASTOR_GRAPH_PROTO_H
#define CASTOR_GRAPH_PROTO_H

#include "base/unpack.h"

/* A tree ensemble, whose lists are not packed, takes up to 25 times its size to parse. */
static inline size_t proto_budget(size_t size) {
    return 40 * size + (16 << 20);
}

static inline void *proto_parse(region *memory, const ProtobufCMessageDescriptor *type,
                                const void *bytes, size_t size) {
    return region_unpack(memory, proto_budget(size), type, bytes, size);
}

static inline const char *proto_text(const char *optional) {
    return optional ? optional : "";
}

#endif
