/* Running a Scan's body once on all its slices, where no run needs another. */
#ifndef CASTOR_GRAPH_ONNX_BATCHING_H
#define CASTOR_GRAPH_ONNX_BATCHING_H

#include "graph/onnx/static_values.h"

/* One run of a body, on the first slices. It has the graph's last nodes and edges. */
typedef struct {
    const graph_node *before;      /* the node ahead of its first */
    size_t first_edge, edge_count; /* the slices are among these */
    graph_edge **stacked; /* by edge from that one: its value in all runs, along a new axis 0 */
    /* What the body declares of its arguments, since operators of ai.onnx.ml give no shape yet. */
    ValueInfoProto *const *declared;
    graph_edge *const *arguments;
    size_t argument_count;
    int64_t *ranks; /* by edge, as `stacked`: one more than its rank, or 0 */
} first_run;

/* Fills in `stacked` for all that depends on the slices, whose entries the caller has set. False
 * unless those nodes are all elementwise or reductions. */
bool batch_run(const resolver *r, first_run *run);

/* NULL if the edge is the same in every run. */
graph_edge *stacked_of(const first_run *run, const graph_edge *edge);

#endif
