#include "graph/ops/expansion.h"

enum { EXPANSION_OPSET = 23 };

value *op_unexpanded(op_context *op) {
    return REFUSE(op, "only a model's owner can expand it");
}

graph_node *expansion_add(const formula *e, const char *type, graph_edge *const *in,
                          size_t in_count, size_t out_count) {
    while (in_count > 1 && !in[in_count - 1])
        in_count--;
    return graph_add_node(e->g, e->node, "", type, EXPANSION_OPSET, in, in_count, out_count);
}

graph_edge *node_output(const graph_node *node, size_t index) {
    return node && index < node->out_count ? node->out[index] : NULL;
}

graph_edge *with_int(const formula *e, graph_edge *result, const char *name, int64_t number) {
    node_set_ints(e->g, result ? result->producer : NULL, name, &number, 1);
    return result;
}

graph_edge *with_float(const formula *e, graph_edge *result, const char *name, double number) {
    node_set_floats(e->g, result ? result->producer : NULL, name, &number, 1);
    return result;
}

graph_edge *with_attributes(const formula *e, graph_edge *result, const char *names) {
    for (const graph_attribute *each = e->node->attributes; result && each; each = each->next) {
        graph_attribute *copy =
            name_listed(names, each->name) ? graph_copy(e->g, each, 1, sizeof *each) : NULL;
        if (copy) {
            copy->next = result->producer->attributes;
            result->producer->attributes = copy;
        }
    }
    return result;
}

graph_edge *expansion_int(const formula *e, int64_t number) {
    return graph_add_constant(e->g, e->node->name, CASTOR_INT64, SCALAR_SHAPE,
                              &(double){(double)number}, SECRECY_PUBLIC);
}

graph_edge *expansion_ints(const formula *e, const int64_t *numbers, size_t count) {
    graph_edge *edge = graph_add_constant(e->g, e->node->name, CASTOR_INT64, SHAPE((int64_t)count),
                                          NULL, SECRECY_PUBLIC);
    for (size_t i = 0; edge && i < count; i++)
        edge->constant.values[i] = (double)numbers[i];
    return edge;
}

graph_edge *expansion_number(const formula *e, const char *name, double number) {
    return graph_add_constant(e->g, name, CASTOR_FLOAT32, SCALAR_SHAPE, &number, SECRECY_UNDECIDED);
}

graph_edge *expansion_scaled(const formula *e, graph_edge *x, const char *name, double fallback) {
    double factor = node_float(e->node, name, fallback);
    return factor == 1 ? x : ADD(e, "Mul", x, expansion_number(e, name, factor));
}

graph_edge *expansion_plus(const formula *e, graph_edge *x, graph_edge *term) {
    return term ? ADD(e, "Add", x, term) : x;
}

void expansion_link(const formula *e, graph_edge *output, graph_edge *result) {
    graph_node *link = output && result ? expansion_add(e, "Identity", &result, 1, 1) : NULL;
    if (link) {
        link->out[0] = output;
        output->producer = link;
    }
}

castor_status expansion_finish(const formula *e, graph_edge *const *results, size_t count) {
    graph_node *node = e->node;
    TRY(graph_status(e->g));
    if (node->in_count < (size_t)node->row->min_inputs ||
        node->in_count > (size_t)node->row->max_inputs)
        return FAIL(CASTOR_INVALID, "it has %zu inputs, and takes %d to %d", node->in_count,
                    node->row->min_inputs, node->row->max_inputs);
    for (size_t i = 0; i < node->out_count; i++) {
        if (!node->out[i] || !node->out[i]->uses)
            continue;
        if (i >= count || !results[i])
            return FAIL(CASTOR_INVALID, "output %zu is not supported", i);
        expansion_link(e, node->out[i], results[i]);
    }
    graph_remove_node(e->g, node);
    return graph_status(e->g);
}
