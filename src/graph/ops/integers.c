#include "graph/ops/integers.h"

#include "arith/functions/spacing.h"
#include "base/status.h"

#define KEEP_OR_CHOOSE                                                                        \
    "Abs Cast CastLike Clip Concat Expand Flatten Gather Identity Max Min Neg Pad ReduceMax " \
    "ReduceMin Reshape ScatterElements ScatterND Sign Slice Split Squeeze Tile Transpose "    \
    "Unsqueeze Where"
#define TAKE_ONE "Equal Greater GreaterOrEqual Less LessOrEqual Mul"

/* 0 unless the edge holds known integers of 64 bits. An infinity that was cast to them does
 * not count: graphs make those where a Where will drop them. */
static double reach_of(value *const *values, const graph_edge *edge) {
    value *x = edge ? values[edge->id] : NULL;
    bool wide = x && x->known && (x->dtype == CASTOR_INT64 || x->dtype == CASTOR_UINT64);
    return wide ? v_largest_magnitude(x) : 0;
}

castor_status op_check_integers(value *const *values, const graph_node *node) {
    if (node_is(node, KEEP_OR_CHOOSE))
        return CASTOR_OK;
    int long_inputs = 0;
    for (size_t i = 0; i < node->in_count; i++)
        long_inputs +=
            !inputs_have(node->row->shape_only, i) && reach_of(values, node->in[i]) >= LONG_INTEGER;
    /* A product of short integers is only rounded, unless it should have wrapped around. */
    bool wrapped = node->out_count && reach_of(values, node->out[0]) > 0x1p63;
    if (long_inputs > (node_is(node, TAKE_ONE) ? 1 : 0) || wrapped)
        return FAIL(CASTOR_INVALID, "it computes with integers beyond 2^53, which are not exact");
    return CASTOR_OK;
}
