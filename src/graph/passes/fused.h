/* Operators that only the owner's passes make. No file can ask for them. */
#ifndef CASTOR_GRAPH_PASSES_FUSED_H
#define CASTOR_GRAPH_PASSES_FUSED_H

#include "graph/op.h"

#define FUSED_DOMAIN "castor"

/* The opset of every node that the passes make, in any domain. */
enum { FUSED_OPSET = 20 };

/* NULL past the end. */
const op_row *fused_row_at(size_t index);

#endif
