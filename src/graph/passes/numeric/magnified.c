/* A large weight magnifies the rounding of the value that it multiplies. That spoils an output
 * unless the output is large too. So the owner stores, as one more secret, the least magnitude that
 * an output should have, and the range alarm doubts a job whose outputs fall short of it. */
#include <math.h>

#include "base/util.h"
#include "graph/passes/passes.h"
#include "plan/fixed.h"

/* The first two inputs of these are multiplied, by each other or by what is made of the other. */
static const char products[] =
    "Mul MatMul Gemm Conv ConvTranspose Einsum PRelu LSTM GRU RNN LayerNormalization "
    "RMSNormalization GroupNormalization InstanceNormalization Scale Normalize ChannelAffine";

static const graph_edge *float_weight(const graph_edge *edge) {
    while (edge && edge->producer && edge->producer->in_count == 1)
        edge = edge->producer->in[0];
    bool stored = edge && edge->kind == EDGE_CONSTANT && edge->secrecy == SECRECY_SECRET;
    return stored && dtype_is_float(edge->constant.dtype) ? edge : NULL;
}

static double largest_factor(const castor_array *weight) {
    double largest = 0;
    for (int64_t i = 0, count = castor_shape_count(&weight->shape); i < count; i++)
        if (weight->values[i] > ATTENTION_MASK_THRESHOLD)
            largest = MAX(largest, fabs(weight->values[i]));
    return largest;
}

/* Whether there is such a secret depends only on the nodes, and never on a weight's values. */
castor_status graph_limit_magnification(graph *g) {
    double largest = -1;
    for (const graph_node *node = g->first; node && !g->to_calibrate; node = node->next)
        for (size_t i = 0; i < 2 && name_listed(products, node->type); i++) {
            const graph_edge *weight = float_weight(node_input(node, i));
            if (weight)
                largest = fmax(largest, largest_factor(&weight->constant));
        }
    if (largest < 0)
        return CASTOR_OK;
    /* A client can search for it, but finds only a power of two. */
    double least = fixed_least_exact(ldexp(largest, -g->frac_bits), g->frac_bits);
    g->least_output = graph_add_constant(g, "the least exact output", CASTOR_FLOAT64, SCALAR_SHAPE,
                                         &least, SECRECY_SECRET);
    return graph_status(g);
}
