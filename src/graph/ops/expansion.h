/* Operators that the owner replaces with others, in their row's rewrite. The passes then treat
 * their constants like any others, and daemons never meet them. As in graph.h, everything here
 * accepts NULL, and expansion_finish reports the first failure. */
#ifndef CASTOR_GRAPH_OPS_EXPANSION_H
#define CASTOR_GRAPH_OPS_EXPANSION_H

#include "base/status.h"
#include "graph/ops/family.h"
#include "graph/passes/formula.h"

/* The start of a row. Its attributes are private. */
#define EXPANDED(op_name, opset, least, most, op_rewrite) \
    OP(op_name, opset, least, most, op_unexpanded), .rewrite = (op_rewrite)
#define CONTRIB(op_name, least, most, op_rewrite) \
    EXPANDED(op_name, 1, least, most, op_rewrite), .domain = CONTRIB_DOMAIN

value *op_unexpanded(op_context *op);

/* As formula_apply, for an operator of ONNX's that may have several outputs, and optional inputs
 * that are NULL. ADD gives its one result. */
graph_node *expansion_add(const formula *e, const char *type, graph_edge *const *in,
                          size_t in_count, size_t out_count);
#define EDGES(...) (graph_edge *[]){__VA_ARGS__}, COUNT_OF(((graph_edge *[]){__VA_ARGS__}))
#define ADD(e, type, ...) node_output(expansion_add(e, type, EDGES(__VA_ARGS__), 1), 0)

/* NULL if the node has no such thing. */
graph_edge *node_output(const graph_node *node, size_t index);

static inline graph_edge *expansion_input(const formula *e, size_t index) {
    return node_input(e->node, index);
}

/* These set attributes of the node that gives `result`, and return that. The last copies those of
 * the expanded node that `names` lists. */
graph_edge *with_int(const formula *e, graph_edge *result, const char *name, int64_t number);
graph_edge *with_float(const formula *e, graph_edge *result, const char *name, double number);
graph_edge *with_attributes(const formula *e, graph_edge *result, const char *names);

/* Public constants, for shapes and axes. */
graph_edge *expansion_int(const formula *e, int64_t number);
graph_edge *expansion_ints(const formula *e, const int64_t *numbers, size_t count);
#define INTS(e, ...) \
    expansion_ints(e, (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))

/* A number from an attribute. An optimiser may have put a learnt one there, so it is a constant
 * whose secrecy is undecided. */
graph_edge *expansion_number(const formula *e, const char *name, double number);

/* x times such an attribute. */
graph_edge *expansion_scaled(const formula *e, graph_edge *x, const char *name, double fallback);

/* x + term, or x if there is no term. */
graph_edge *expansion_plus(const formula *e, graph_edge *x, graph_edge *term);

/* Makes `output` a copy of `result`. */
void expansion_link(const formula *e, graph_edge *output, graph_edge *result);

/* Gives the node's outputs these results, and removes it. Refuses a node with too few or too many
 * inputs, and one whose other outputs are read. */
castor_status expansion_finish(const formula *e, graph_edge *const *results, size_t count);
#define FINISH(e, ...) expansion_finish(e, EDGES(__VA_ARGS__))

#endif
