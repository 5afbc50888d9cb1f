/* scikit-learn's PowerTransformer. As it is exported, it computes both of its branches for every
 * cell and drops the NaNs, and its powers differ only in their last bits. Here it starts from the
 * cell's logarithm, and measures that from the column's mean. */
#ifndef CASTOR_GRAPH_ML_COLUMNS_POWER_H
#define CASTOR_GRAPH_ML_COLUMNS_POWER_H

#include "graph/ml/factor.h"

/* (x - offset) * factors from new nodes ahead of `before`, or NULL if x is no such transform. */
graph_edge *power_standardized(graph *g, graph_node *before, const graph_edge *x,
                               const castor_array *offset, const castor_array *factors);

/* The rewrite of Add, which ends a transform that no Scaler follows. */
castor_status power_recognize(graph *g, graph_node *node);

enum { POWER_INPUTS = 4 + 2 * FACTOR_PARTS };
value *power_function(op_context *op);

#endif
