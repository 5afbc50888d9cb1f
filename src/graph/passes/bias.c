/* Hiding biases. One of rank 0 looks like any number in a formula, so it is known by its place: it
 * is added to something that weights had a part in. In doubt a constant is hidden. */
#include <math.h>
#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/op.h"
#include "graph/passes/passes.h"
#include "plan/fixed.h"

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

/* Of either sign, since a mask may be subtracted. No weight can be this large. */
static bool holds_mask(const castor_array *array) {
    for (int64_t i = 0, count = castor_shape_count(&array->shape); i < count; i++)
        if (dtype_is_float(array->dtype) && !(-fabs(array->values[i]) > PUBLIC_MASK_THRESHOLD))
            return true;
    return false;
}

/* One term of a bias: constants, multiplied together and spread to an input's shape. */
typedef struct {
    const hider *hider;
    graph_node *user;
    graph_edge *scalar; /* the first float of rank 0 that was hidden */
    bool scalar_is_factor, is_mask;
    int hidden_count;
} term;

static bool is_float_scalar(const castor_array *array) {
    return dtype_is_float(array->dtype) && array->shape.rank == 0;
}

/* The owner multiplies scalar factors into one, as a product of two secrets would lose bits.
 * Returns the 1 that stands in for this factor. */
static graph_edge *merged(term *self, castor_dtype dtype, double factor) {
    castor_array *scalar = &self->scalar->constant;
    scalar->values[0] *= factor;
    return graph_add_constant(self->hider->g, "one", dtype, &scalar->shape, &(double){1},
                              SECRECY_PUBLIC);
}

static graph_edge *hidden_constant(term *self, const char *name, const castor_array *array,
                                   bool is_factor) {
    graph *g = self->hider->g;
    bool scalar = is_float_scalar(array);
    if (scalar && is_factor && self->scalar_is_factor)
        return merged(self, array->dtype, array->values[0]);
    graph_edge *copy =
        graph_add_constant(g, name, array->dtype, &array->shape, array->values, SECRECY_SECRET);
    self->hidden_count++;
    if (scalar && !self->scalar) {
        self->scalar = copy;
        self->scalar_is_factor = copy && is_factor;
    } else {
        self->is_mask |= holds_mask(array);
    }
    return copy;
}

static graph_edge *hidden_filling(term *self, graph_edge *edge, bool is_factor) {
    const graph_node *node = edge->producer;
    const graph_attribute *value = node_attribute(node, "value");
    if (!value || value->kind != ATTRIBUTE_TENSOR ||
        castor_shape_count(&value->tensor.shape) != 1 || !dtype_is_float(value->tensor.dtype))
        return edge;
    castor_array filler = value->tensor;
    filler.shape.rank = 0;
    graph_edge *in[] = {hidden_constant(self, edge->name, &filler, is_factor), node->in[0]};
    graph_node *spread =
        graph_add_node(self->hider->g, self->user, "", "Expand", node->opset, in, COUNT_OF(in), 1);
    return spread ? spread->out[0] : NULL;
}

/* The result of edge's producer on other first and second inputs. */
static graph_edge *remade(graph *g, graph_node *user, graph_edge *edge, graph_edge *first,
                          graph_edge *second) {
    const graph_node *node = edge->producer;
    if (first == node->in[0] && second == node_input(node, 1))
        return edge;
    graph_node *copy =
        graph_add_node(g, user, "", node->type, node->opset, node->in, node->in_count, 1);
    if (!copy)
        return NULL;
    copy->attributes = node->attributes;
    copy->in[0] = first;
    if (second)
        copy->in[1] = second;
    return copy->out[0];
}

static bool may_round(const graph_node *node) {
    int64_t to = node_int(node, "to", 0);
    return node_is(node, "Cast CastLike") && to != CASTOR_FLOAT32 && to != CASTOR_FLOAT64;
}

/* A secret copy of a public constant, and of the nodes that scale and spread it. Any other edge
 * comes back as it is. */
static graph_edge *hidden_part(term *self, graph_edge *edge, int steps, bool is_factor) {
    if (edge->secrecy == SECRECY_PUBLIC)
        return hidden_constant(self, edge->name, &edge->constant, is_factor);
    const graph_node *node = edge->producer;
    if (steps == 0 || self->hider->origins[edge->id])
        return edge;
    if (node_is(node, "ConstantOfShape"))
        return hidden_filling(self, edge, is_factor);
    bool divides = node_is(node, "Div") && node->in[1]->secrecy == SECRECY_PUBLIC &&
                   is_float_scalar(&node->in[1]->constant);
    if (!divides && !node_is(node, "Cast CastLike Expand Tile Slice Reshape Flatten Squeeze "
                                   "Unsqueeze Transpose Neg Mul"))
        return edge;
    graph_edge *first = hidden_part(self, node->in[0], steps - 1, is_factor && !may_round(node));
    graph_edge *second = node_input(node, 1);
    if (node_is(node, "Mul"))
        second = hidden_part(self, second, steps - 1, is_factor);
    else if (divides && is_factor && self->scalar_is_factor)
        second = merged(self, second->constant.dtype, 1 / second->constant.values[0]);
    return remade(self->hider->g, self->user, edge, first, second);
}

static graph_edge *hidden(const hider *self, graph_node *user, graph_edge *edge, int steps) {
    const graph_node *node = edge->producer;
    if (steps > 0 && !self->origins[edge->id] && node_is(node, "Add")) {
        graph_edge *first = hidden(self, user, node->in[0], steps - 1);
        return remade(self->g, user, edge, first, hidden(self, user, node->in[1], steps - 1));
    }
    term whole = {.hider = self, .user = user};
    graph_edge *result = hidden_part(&whole, edge, steps, true);
    if (whole.is_mask || (whole.scalar && holds_mask(&whole.scalar->constant)))
        return edge;
    /* It may be an epsilon after all, as in log(relu(x) + 1e-8), so it gets a product's bits. That
     * would leave none for another secret factor. */
    if (whole.scalar && whole.hidden_count == 1 && node_is(user, SUMS))
        whole.scalar->frac = self->g->frac_bits + WEIGHT_FRAC_BITS;
    return result;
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
