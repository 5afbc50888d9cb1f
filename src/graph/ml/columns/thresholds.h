/* Comparisons of the client's columns with learnt thresholds, as Binarizer and KBinsDiscretizer
 * make them. They compare orders, and so are exact for numbers of any size. */
#ifndef CASTOR_GRAPH_ML_COLUMNS_THRESHOLDS_H
#define CASTOR_GRAPH_ML_COLUMNS_THRESHOLDS_H

#include "graph/op.h"

/* What the ONNX operator `comparison` gives for x and `thresholds`, from new nodes ahead of
 * `before`. NULL unless x holds only the client's columns, and the thresholds apply to each row. */
graph_edge *thresholds_compare(graph *g, graph_node *before, const char *comparison,
                               const graph_edge *x, const castor_array *thresholds);

/* The rewrite of Less, Greater and the like. */
castor_status thresholds_recognize(graph *g, graph_node *node);

enum { THRESHOLD_INPUTS = 8 };
value *thresholds_function(op_context *op);

#endif
