/* Reading and setting a node's attributes. */
#include <string.h>

#include "graph/graph.h"

const graph_attribute *node_attribute(const graph_node *node, const char *name) {
    const graph_attribute *attribute = node ? node->attributes : NULL;
    while (attribute && strcmp(attribute->name, name) != 0)
        attribute = attribute->next;
    return attribute;
}

static const graph_attribute *single(const graph_node *node, const char *name,
                                     attribute_kind kind) {
    const graph_attribute *attribute = node_attribute(node, name);
    return attribute && attribute->kind == kind && attribute->count == 1 ? attribute : NULL;
}

int64_t node_int(const graph_node *node, const char *name, int64_t fallback) {
    const graph_attribute *attribute = single(node, name, ATTRIBUTE_INTS);
    return attribute ? attribute->ints[0] : fallback;
}

double node_float(const graph_node *node, const char *name, double fallback) {
    const graph_attribute *attribute = single(node, name, ATTRIBUTE_FLOATS);
    return attribute ? attribute->floats[0] : fallback;
}

const char *node_text(const graph_node *node, const char *name, const char *fallback) {
    const graph_attribute *attribute = single(node, name, ATTRIBUTE_TEXTS);
    return attribute ? attribute->texts[0] : fallback;
}

static void set(graph *self, graph_node *node, const char *name, graph_attribute fresh) {
    fresh.name = graph_text(self, name);
    graph_attribute *copy = graph_copy(self, &fresh, 1, sizeof fresh);
    if (!node || self->status != CASTOR_OK)
        return;
    graph_attribute **place = &node->attributes;
    while (*place && strcmp((*place)->name, name) != 0)
        place = &(*place)->next;
    copy->next = *place ? (*place)->next : NULL;
    *place = copy;
}

void node_set_ints(graph *self, graph_node *node, const char *name, const int64_t *ints,
                   size_t count) {
    ints = graph_copy(self, ints, count, sizeof *ints);
    set(self, node, name, (graph_attribute){.kind = ATTRIBUTE_INTS, .count = count, .ints = ints});
}

void node_set_floats(graph *self, graph_node *node, const char *name, const double *floats,
                     size_t count) {
    floats = graph_copy(self, floats, count, sizeof *floats);
    set(self, node, name,
        (graph_attribute){.kind = ATTRIBUTE_FLOATS, .count = count, .floats = floats});
}

void node_set_texts(graph *self, graph_node *node, const char *name, const char *const *texts,
                    size_t count) {
    const char **copies = graph_alloc(self, count, sizeof *copies);
    for (size_t i = 0; copies && i < count; i++)
        copies[i] = graph_text(self, texts[i]);
    set(self, node, name,
        (graph_attribute){.kind = ATTRIBUTE_TEXTS, .count = count, .texts = copies});
}

void node_set_tensor(graph *self, graph_node *node, const char *name, const castor_array *tensor) {
    size_t count = (size_t)castor_shape_count(&tensor->shape);
    graph_attribute fresh = {.kind = ATTRIBUTE_TENSOR, .count = count, .tensor = *tensor};
    fresh.tensor.values = graph_copy(self, tensor->values, count, sizeof(double));
    set(self, node, name, fresh);
}
