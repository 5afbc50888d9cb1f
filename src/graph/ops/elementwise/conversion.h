/* The rounding that QuantizeLinear shares with Cast. */
#ifndef CASTOR_GRAPH_OPS_ELEMENTWISE_CONVERSION_H
#define CASTOR_GRAPH_OPS_ELEMENTWISE_CONVERSION_H

#include "graph/op.h"
#include "io/elements.h"

/* x as the narrow type with this number has it, held as float32. Follows the node's `saturate`. */
value *conversion_to_narrow_float(op_context *op, value *x, int64_t number);

#endif
