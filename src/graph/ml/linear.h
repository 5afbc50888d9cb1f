/* Linear models that exporters write with ONNX's own operators. */
#ifndef CASTOR_GRAPH_ML_LINEAR_H
#define CASTOR_GRAPH_ML_LINEAR_H

#include "graph/graph.h"

/* The rewrite of MatMul. LinearRegressor has no float64 form, so skl2onnx writes a product of the
 * raw features instead. This turns it back. */
castor_status linear_recognize(graph *g, graph_node *node);

#endif
