/* Layers on quantised tensors. They are computed on the real values that those stand for, so the
 * owner dequantises the weights once. */
#ifndef CASTOR_GRAPH_OPS_QUANTIZED_LAYERS_H
#define CASTOR_GRAPH_OPS_QUANTIZED_LAYERS_H

#include "graph/ops/expansion.h"

/* The real values of three inputs of the node: levels, their scale and their zero point. A scale
 * that is a list runs along `axis`. */
graph_edge *dequantized_input(const formula *e, size_t levels, size_t scale, size_t zero, int axis);

/* Dynamic quantisation writes a layer as integers times the product of two scales, which is too
 * small to hold exactly. If this Mul ends such a layer, it is rewritten. False if it does not. */
bool quantized_layer_recognize(graph *g, graph_node *node);

#endif
