/* Parsing protocol buffers within a budget, since a small message can ask for much memory. */
#ifndef CASTOR_BASE_UNPACK_H
#define CASTOR_BASE_UNPACK_H

#include <protobuf-c/protobuf-c.h>

#include "base/region.h"

/* The message lives in `memory`, which may grow to `limit` bytes, and which the caller frees in
 * any case. NULL if the bytes are malformed or that is not enough. */
void *region_unpack(region *memory, size_t limit, const ProtobufCMessageDescriptor *type,
                    const void *bytes, size_t size);

#endif
