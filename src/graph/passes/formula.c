#include "graph/passes/formula.h"

#include <math.h>

#include "graph/passes/fused.h"

graph_edge *formula_apply(const formula *self, const char *type, graph_edge *const *in,
                          size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!in[i])
            return NULL;
    const char *domain = op_find("", type, FUSED_OPSET) ? "" : FUSED_DOMAIN;
    graph_node *node = graph_add_node(self->g, self->node, domain, type, FUSED_OPSET, in, count, 1);
    return node ? node->out[0] : NULL;
}

graph_edge *formula_repeat_as(const formula *self, const graph_node *node, const char *type,
                              graph_edge *first) {
    graph_node *copy = first ? graph_add_node(self->g, self->node, node->domain, type, node->opset,
                                              node->in, node->in_count, 1)
                             : NULL;
    if (!copy)
        return NULL;
    copy->attributes = node->attributes;
    copy->in[0] = first;
    return copy->out[0];
}

graph_edge *formula_repeat(const formula *self, const graph_node *node, graph_edge *first) {
    return formula_repeat_as(self, node, node->type, first);
}

graph_edge *formula_cast(const formula *self, graph_edge *x, castor_dtype dtype) {
    graph_edge *result = APPLY(self, "Cast", x);
    if (result)
        node_set_ints(self->g, result->producer, "to", &(int64_t){dtype}, 1);
    return result;
}

graph_edge *formula_number(const formula *self, double number) {
    return graph_add_constant(self->g, "", CASTOR_FLOAT32, SCALAR_SHAPE, &number, SECRECY_PUBLIC);
}

void formula_finish(const formula *self, graph_edge *result) {
    bool last = result && result->producer && result->producer == self->node->previous;
    result = last && !result->uses ? result : APPLY(self, "Identity", result);
    if (result)
        graph_absorb(self->g, result->producer, self->node);
}

bool node_casts_to_float(const graph_node *node) {
    return node_is(node, "Cast") && dtype_is_float((castor_dtype)node_int(node, "to", 0));
}

bool edge_is_scalar(const graph_edge *edge) {
    return edge && edge->kind == EDGE_CONSTANT && edge->constant.shape.rank <= 1 &&
           castor_shape_count(&edge->constant.shape) == 1;
}

static double number_of(const graph_edge *edge, edge_secrecy also) {
    if (edge && node_is(edge->producer, "CastLike"))
        edge = edge->producer->in[0];
    bool readable =
        edge_is_scalar(edge) && (edge->secrecy == SECRECY_PUBLIC || edge->secrecy == also);
    return readable ? edge->constant.values[0] : NAN;
}

double edge_number(const graph_edge *edge) {
    return number_of(edge, SECRECY_PUBLIC);
}

double edge_unit_number(const graph_edge *edge) {
    return number_of(edge, SECRECY_UNDECIDED);
}
