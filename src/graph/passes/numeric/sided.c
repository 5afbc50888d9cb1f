/* Picks the weights that are stored in sided form (protocol/product.h), by shapes and uses alone.
 *
 * Such a weight halves a party's work and memory, and gives up its last bit for that. So a small
 * one, whose products cost little, stays as it is. So does one that anything but a matrix product,
 * a convolution or a look-up reads, since other products would have to mask it again in each job.
 * What reads a transposed weight reads the weight, as a tied output head does. */
#include "base/status.h"
#include "graph/ml/trees/trees.h"
#include "graph/passes/passes.h"
#include "plan/fixed.h"

/* A filter's word serves every position of an image. */
enum { LEAST_MATRIX_WORDS = 1 << 14, LEAST_FILTER_WORDS = 1 << 8 };

typedef struct {
    size_t products, lookups;
    size_t further; /* the uses of its transposes, less the transposes themselves */
} weight_uses;

static void count_use(weight_uses *uses, const graph_node *node, size_t slot) {
    const graph_edge *weight = node->in[slot];
    while (weight && node_is(weight->producer, "Transpose"))
        weight = weight->producer->in[0];
    if (!weight || weight->kind != EDGE_CONSTANT)
        return;
    weight_uses *of = &uses[weight->id];
    int64_t words = castor_shape_count(&weight->constant.shape);
    if (node_is(node, "Transpose"))
        of->further += node->out[0]->uses - 1;
    else if (node_is(node, "Conv ConvTranspose"))
        of->products += slot == 1 && words >= LEAST_FILTER_WORDS;
    else if (node_is(node, "MatMul Gemm"))
        of->products += slot <= 1 && words >= LEAST_MATRIX_WORDS;
    else if (node_is(node, "Gather"))
        of->lookups += slot == 0 && words >= LEAST_MATRIX_WORDS;
}

castor_status graph_side_weights(graph *g) {
    weight_uses *uses = graph_alloc(g, g->edge_count, sizeof *uses);
    TRY(graph_status(g));
    for (const graph_node *node = g->first; node; node = node->next) {
        forest_side_tables(node);
        for (size_t slot = 0; slot < node->in_count; slot++)
            count_use(uses, node, slot);
    }
    for (graph_edge *edge = g->edges; edge; edge = edge->next) {
        const weight_uses *of = &uses[edge->id];
        if (edge->uses == 0 || of->products + of->lookups != edge->uses + of->further ||
            edge->secrecy != SECRECY_SECRET || edge->frac != WEIGHT_FRAC_BITS)
            continue;
        edge->sided = true;
        /* The other factor of a look-up is an integer, which leaves room for the bit. */
        edge->frac -= of->products > 0;
    }
    return CASTOR_OK;
}
