/* Products of raw features and learned factors. Features run from 1e-3 to 1e6 and their factors the
 * other way, and no one pair of scales serves both ends. So a factor is stored in parts, from its
 * leading bits to its last, and each part meets the features at a scale of its own. The scales are
 * the same whatever the values. */
#ifndef CASTOR_GRAPH_ML_FACTOR_H
#define CASTOR_GRAPH_ML_FACTOR_H

#include "graph/op.h"

enum { FACTOR_PARTS = 3 };

/* Makes the parts of `factors` the node's inputs from `first` on. They add up to it exactly. */
void factor_store(graph *g, graph_node *node, size_t first, const char *name,
                  const castor_array *factors);

/* The product of x and the factors whose parts are the inputs from `first` on. `product` is
 * v_mul or v_matmul. */
value *factor_apply(op_context *op, value *x, size_t first, value *(*product)(value *x, value *y));

#endif
