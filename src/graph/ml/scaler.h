/* Scaler, and what the owner does with the other ways in which exporters scale features. */
#ifndef CASTOR_GRAPH_ML_SCALER_H
#define CASTOR_GRAPH_ML_SCALER_H

#include "graph/ml/factor.h"

/* The inputs of a Scaler once it is rewritten. */
enum { SCALER_X, SCALER_OFFSET, SCALER_FACTOR, SCALER_INPUTS = SCALER_FACTOR + FACTOR_PARTS };

value *scaler_function(op_context *op);
castor_status scaler_rewrite(graph *g, graph_node *node);

/* (x - offset) * factors from a new Scaler ahead of `before`, for which x must be in range. */
graph_edge *scaler_add(graph *g, graph_node *before, graph_edge *x, const castor_array *offset,
                       const castor_array *factors);

/* The same for any x. The client's own columns may then be of any size. */
graph_edge *scaler_apply(graph *g, graph_node *before, graph_edge *x, const castor_array *offset,
                         const castor_array *factors);

/* The rewrite of Mul and Div: makes a Scaler of one that scales the columns of an input table. */
castor_status scaler_recognize(graph *g, graph_node *node);

#endif
