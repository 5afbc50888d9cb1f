/* Numbers that the importer needs before any job: a loop's count, a condition, a length. They may
 * follow from integer constants and from shapes. A graph shows what it was unrolled for, so none
 * may depend on an input's values or on a constant that could be a weight. */
#ifndef CASTOR_GRAPH_ONNX_STATIC_VALUES_H
#define CASTOR_GRAPH_ONNX_STATIC_VALUES_H

#include "graph/onnx/importer.h"
#include "graph/ops/expansion.h"

/* One node that is being resolved. */
typedef struct {
    importer *importer;
    formula e;
    const char *obstacle; /* why it cannot be, such as "that depends on a secret"; or NULL */

    /* Numbers that came out the same for the free sizes that were tried. Each job tests them. */
    graph_edge **assumed;
    int64_t *expected;
    size_t assumed_count;
} resolver;

/* The one integer that the edge holds. Sets the obstacle if that cannot be told, and gives 0. */
int64_t static_value_of(resolver *self, graph_edge *edge);

/* The edge that holds the size of an axis of x. */
graph_edge *size_along(const resolver *self, graph_edge *x, int64_t axis);

/* Joins tensors along an axis, which is a new one if `stack`. Overwrites `parts`. */
graph_edge *resolver_join(resolver *self, graph_edge **parts, size_t count, int64_t axis,
                          bool stack);

/* Gives the node's outputs these results, and removes it. After an obstacle the node stays, with
 * the obstacle in its type. */
castor_status resolver_finish(resolver *self, graph_edge *const *results, size_t count);

/* Accepts NULL. */
void static_values_free(static_values *self);

#endif
