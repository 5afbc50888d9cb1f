/* Parsing protocol buffers within a budget, since a small file can ask for much memory. */
#ifndef CASTOR_GRAPH_PROTO_H
#define CASTOR_GRAPH_PROTO_H

#include <protobuf-c/protobuf-c.h>

#include "base/region.h"

/* The message lives in `memory`, an empty region that the caller frees in any case. NULL if the
 * bytes are malformed or the budget runs out. */
void *proto_parse(region *memory, const ProtobufCMessageDescriptor *type, const void *bytes,
                  size_t size);

static inline const char *proto_text(const char *optional) {
    return optional ? optional : "";
}

#endif
