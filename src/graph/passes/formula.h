/* Writing a formula as new nodes, for a pass that replaces a node by one. Whatever is made of NULL
 * is NULL, and pruning drops the nodes of a formula that was given up. */
#ifndef CASTOR_GRAPH_PASSES_FORMULA_H
#define CASTOR_GRAPH_PASSES_FORMULA_H

#include "base/util.h"
#include "graph/graph.h"

/* Operators whose result is made of elements of their first input. */
#define MOVING_OPERATORS                                                                           \
    "Expand Flatten Gather GatherElements GatherND Identity Reshape Slice Squeeze Tile Transpose " \
    "Unsqueeze"

typedef struct {
    graph *g;
    graph_node *node; /* the formula goes ahead of it */
} formula;

/* The result of a new node. `type` is an operator of ONNX's, or else of graph/passes/fused.h. */
graph_edge *formula_apply(const formula *self, const char *type, graph_edge *const *in,
                          size_t count);
#define APPLY(self, type, ...)                               \
    formula_apply(self, type, (graph_edge *[]){__VA_ARGS__}, \
                  sizeof((graph_edge *[]){__VA_ARGS__}) / sizeof(graph_edge *))

/* The first result of a copy of `node` on another first input; and of one that is another operator.
 */
graph_edge *formula_repeat(const formula *self, const graph_node *node, graph_edge *first);
graph_edge *formula_repeat_as(const formula *self, const graph_node *node, const char *type,
                              graph_edge *first);

graph_edge *formula_cast(const formula *self, graph_edge *x, castor_dtype dtype);

/* A public float. */
graph_edge *formula_number(const formula *self, double number);

/* Puts `result`, unless it is NULL, in the place of the formula's node. */
void formula_finish(const formula *self, graph_edge *result);

/* ---- Reading formulas ---- */

bool node_casts_to_float(const graph_node *node);

bool edge_is_scalar(const graph_edge *edge);

/* The value of a constant of one element, also behind a CastLike. NaN for any other edge, and for
 * a constant that is not public. */
double edge_number(const graph_edge *edge);

/* The same, but also for a scalar that is still undecided. Only for recognising a unit whose
 * constants are no secret. */
double edge_unit_number(const graph_edge *edge);

#endif
