/* Hiding biases. One of rank 0 looks like any number in a formula, so it is known by its place: it
 * is added to something that weights had a part in. In doubt a constant is hidden. */
#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/op.h"
#include "graph/passes.h"
#include "mpc/fixed.h"

#define SUMS "Add Sub Sum"

enum { MOST_STEPS = 6 };
enum { FROM_INPUTS = 1, FROM_WEIGHTS = 2 };

typedef struct {
    graph *g;
    unsigned *origins; /* by edge; none for what is made of shapes and public constants */
} hider;

/* What is added to these is an epsilon or the 1 of a formula, and is worth more as a known number:
 * it keeps all its bits, and bounds the sum. */
static bool ends_a_layer(const graph_node *node) {
    return node_is(node, "Abs Pow Sqrt ReduceL1 ReduceL2 ReduceSumSquare Exp Erf Tanh Sigmoid "
                         "Softmax Sin Cos Equal Less LessOrEqual Greater GreaterOrEqual") ||
           (node_is(node, "Mul") && node->in[0] == node->in[1]);
}

static unsigned origins_of(const unsigned *origins, const graph_node *node) {
    unsigned found = 0;
    for (size_t i = 0; i < node->in_count; i++) {
        const graph_edge *in = node->in[i];
        if (in && !inputs_have(node->row->shape_only, i))
            found |= in->secrecy == SECRECY_SECRET ? FROM_WEIGHTS
                     : in->kind == EDGE_INPUT      ? FROM_INPUTS
                                                   : origins[in->id];
    }
    return found;
}

static bool holds_mask(const castor_array *array) {
    for (int64_t i = 0, count = castor_shape_count(&array->shape); i < count; i++)
        if (dtype_is_float(array->dtype) && array->values[i] <= PUBLIC_MASK_THRESHOLD)
            return true;
    return false;
}

static graph_edge *hidden_constant(graph *g, graph_edge *edge, const graph_node *user) {
    const castor_array *array = &edge->constant;
    if (holds_mask(array))
        return edge;
    graph_edge *copy = graph_add_constant(g, edge->name, array->dtype, &array->shape, array->values,
                                          SECRECY_SECRET);
    /* It may be an epsilon after all, as in log(relu(x) + 1e-8), so it gets a product's bits. */
    if (copy && dtype_is_float(array->dtype) && array->shape.rank == 0 && node_is(user, SUMS))
        copy->frac = g->frac_bits + WEIGHT_FRAC_BITS;
    return copy;
}

/* A secret copy of a public constant, and of the nodes that spread it to an input's shape. Any
 * other edge comes back as it is. */
static graph_edge *hidden(hider *self, graph_node *user, graph_edge *edge, int steps) {
    if (edge->secrecy == SECRECY_PUBLIC)
        return hidden_constant(self->g, edge, user);
    const graph_node *node = edge->producer;
    if (steps == 0 || self->origins[edge->id] ||
        !node_is(node, "Cast CastLike Expand Tile Reshape Squeeze Unsqueeze Transpose Neg Mul"))
        return edge;
    graph_edge *in[] = {hidden(self, user, node->in[0], steps - 1), node_input(node, 1)};
    if (node_is(node, "Mul"))
        in[1] = hidden(self, user, in[1], steps - 1);
    if (in[0] == node->in[0] && in[1] == node_input(node, 1))
        return edge;
    graph_node *copy = graph_add_node(self->g, user, "", node->type, node->opset, in,
                                      MIN(node->in_count, COUNT_OF(in)), 1);
    if (!copy)
        return NULL;
    copy->attributes = node->attributes;
    return copy->out[0];
}

static castor_status hide_all(hider *self) {
    for (graph_node *node = self->g->first; node; node = node->next) {
        unsigned found = origins_of(self->origins, node);
        for (size_t i = 0; i < node->out_count; i++)
            if (node->out[i])
                self->origins[node->out[i]->id] = found && ends_a_layer(node) ? FROM_INPUTS : found;
        bool adds = found & FROM_WEIGHTS && node_is(node, SUMS);
        for (size_t i = 0; i < node->in_count; i++)
            if (node->in[i] && (adds || inputs_have(node->row->biases, i)))
                node->in[i] = hidden(self, node, node->in[i], MOST_STEPS);
        TRY(graph_status(self->g));
    }
    return CASTOR_OK;
}

castor_status graph_hide_biases(graph *g) {
    hider self = {g, calloc(g->edge_count, sizeof *self.origins)};
    if (!self.origins)
        return FAIL_NO_MEMORY();
    castor_status status = hide_all(&self);
    free(self.origins);
    return status;
}
