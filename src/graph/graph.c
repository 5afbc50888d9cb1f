#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/op.h"
#include "io/text.h"
#include "plan/fixed.h"

castor_status graph_create(graph **out, int frac_bits) {
    *out = NULL;
    if (frac_bits < MIN_FRAC_BITS || frac_bits > MAX_FRAC_BITS)
        return FAIL(CASTOR_INVALID, "the fractional bits must be from %d to %d, not %d",
                    MIN_FRAC_BITS, MAX_FRAC_BITS, frac_bits);
    graph *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->frac_bits = frac_bits;
    self->output_bits = DEFAULT_OUTPUT_BITS;
    self->memory.limit = GRAPH_MAX_BYTES;
    *out = self;
    return CASTOR_OK;
}

void graph_free(graph *self) {
    if (!self)
        return;
    for (graph_edge *edge = self->edges; edge; edge = edge->next)
        castor_array_free(&edge->constant);
    region_free(&self->memory);
    free(self);
}

castor_status graph_status(const graph *self) {
    return self->status;
}

static void *fail(graph *self, castor_status status) {
    if (self->status == CASTOR_OK)
        self->status = status;
    return NULL;
}

static void *checked(graph *self, void *memory) {
    return memory ? memory : fail(self, FAIL(CASTOR_INVALID, "its graph: %s", castor_error()));
}

void *graph_alloc(graph *self, size_t count, size_t size) {
    return checked(self, region_alloc(&self->memory, count, size));
}

void *graph_copy(graph *self, const void *items, size_t count, size_t size) {
    return checked(self, region_copy(&self->memory, items, count, size));
}

const char *graph_text(graph *self, const char *text) {
    return text ? checked(self, region_text(&self->memory, text)) : NULL;
}

graph_edge *graph_add_edge(graph *self, const char *name) {
    graph_edge *edge = graph_alloc(self, 1, sizeof *edge);
    const char *copy = graph_text(self, name);
    if (!edge || !copy)
        return NULL;
    *edge = (graph_edge){.next = self->edges, .id = self->edge_count++, .name = copy};
    self->edges = edge;
    return edge;
}

static void add_port(graph *self, graph_port **ports, size_t *count, const castor_port *port,
                     graph_edge *edge) {
    if (*count == GRAPH_MAX_PORTS) {
        fail(self, FAIL(CASTOR_INVALID, "it has over %d inputs or outputs", GRAPH_MAX_PORTS));
        return;
    }
    graph_port *grown = checked(self, region_grow(&self->memory, *ports, *count, sizeof **ports));
    graph_port added = {.port = *port, .edge = edge};
    added.port.name = graph_text(self, port->name);
    for (int axis = 0; axis < CASTOR_MAX_RANK; axis++)
        added.port.dim_names[axis] = graph_text(self, port->dim_names[axis]);
    if (!grown || !edge || !added.port.name)
        return;
    grown[(*count)++] = added;
    *ports = grown;
}

graph_edge *graph_add_input(graph *self, const castor_port *port) {
    graph_edge *edge = graph_add_edge(self, port->name);
    if (edge)
        edge->kind = EDGE_INPUT;
    add_port(self, &self->inputs, &self->input_count, port, edge);
    return edge;
}

void graph_add_output(graph *self, const castor_port *port, graph_edge *edge) {
    add_port(self, &self->outputs, &self->output_count, port, edge);
}

void port_name_columns(graph *self, graph_port *port, const char *const *names, size_t count) {
    const char **copies = count ? graph_alloc(self, count, sizeof *copies) : NULL;
    for (size_t i = 0; copies && i < count; i++)
        copies[i] = graph_text(self, names[i]);
    port->columns = copies;
    port->column_count = copies ? count : 0;
}

castor_status graph_fits(const graph *self, const castor_shape *shape) {
    size_t most = (size_t)sysconf(_SC_PHYS_PAGES) / 4 * 3 * (size_t)sysconf(_SC_PAGESIZE);
    size_t bytes = (size_t)MAX(castor_shape_count(shape), 0) * sizeof(double);
    if (self->constant_bytes + bytes > most)
        return FAIL(CASTOR_NO_MEMORY, "its constants need over %zu MB, too much for this host",
                    most / 1000000);
    return CASTOR_OK;
}

static size_t array_bytes(const castor_array *array) {
    return array->values ? (size_t)castor_shape_count(&array->shape) * sizeof(double) : 0;
}

void edge_set_constant(graph *self, graph_edge *edge, castor_array *array, edge_secrecy secrecy) {
    edge->kind = EDGE_CONSTANT;
    edge->producer = NULL;
    edge->constant = *array;
    edge->secrecy = secrecy;
    edge->frac = dtype_is_float(array->dtype) ? WEIGHT_FRAC_BITS : 0;
    self->constant_bytes += array_bytes(array);
    *array = (castor_array){0};
}

void edge_drop_values(graph *self, graph_edge *edge) {
    self->constant_bytes -= array_bytes(&edge->constant);
    castor_array_free(&edge->constant);
}

graph_edge *graph_add_constant(graph *self, const char *name, castor_dtype dtype,
                               const castor_shape *shape, const double *values,
                               edge_secrecy secrecy) {
    graph_edge *edge = graph_add_edge(self, name);
    if (!edge)
        return NULL;
    castor_array array;
    castor_status status = graph_fits(self, shape);
    if (status == CASTOR_OK)
        status = castor_array_zeros(&array, dtype, shape);
    if (status != CASTOR_OK)
        return fail(self, status);
    if (values)
        memcpy(array.values, values, array_bytes(&array));
    edge_set_constant(self, edge, &array, secrecy);
    return edge;
}

graph_edge *graph_add_texts(graph *self, const char *name, const char *const *texts, size_t count) {
    int64_t longest = 1;
    for (size_t i = 0; i < count; i++)
        longest = MAX(longest, (int64_t)utf8_decode(NULL, texts[i]));
    graph_edge *edge = graph_add_constant(self, name, CASTOR_TEXT, SHAPE((int64_t)count, longest),
                                          NULL, SECRECY_SECRET);
    for (size_t i = 0; edge && i < count; i++)
        utf8_decode(edge->constant.values + i * (size_t)longest, texts[i]);
    return edge;
}

void graph_insert_node(graph *self, graph_node *node, graph_node *before) {
    node->next = before;
    node->previous = before ? before->previous : self->last;
    *(node->previous ? &node->previous->next : &self->first) = node;
    *(before ? &before->previous : &self->last) = node;
}

void graph_remove_node(graph *self, graph_node *node) {
    if (!node)
        return;
    *(node->previous ? &node->previous->next : &self->first) = node->next;
    *(node->next ? &node->next->previous : &self->last) = node->previous;
}

graph_node *graph_add_node(graph *self, graph_node *before, const char *domain, const char *type,
                           int opset, graph_edge *const *in, size_t in_count, size_t out_count) {
    graph_node *node = graph_alloc(self, 1, sizeof *node);
    if (!node)
        return NULL;
    node_become(self, node, domain, type, opset);
    node->name = before ? before->name : node->type;
    node_set_inputs(self, node, in, in_count);
    node->out = graph_alloc(self, out_count, sizeof(graph_edge *));
    node->out_count = out_count;
    for (size_t i = 0; i < out_count && self->status == CASTOR_OK; i++) {
        node->out[i] = graph_add_edge(self, "");
        if (node->out[i])
            node->out[i]->producer = node;
    }
    if (self->status != CASTOR_OK)
        return NULL;
    graph_insert_node(self, node, before);
    return node;
}

void node_become(graph *self, graph_node *node, const char *domain, const char *type, int opset) {
    if (!node)
        return;
    domain = domain ? domain : "";
    node->domain = graph_text(self, domain);
    node->type = graph_text(self, type);
    node->opset = opset;
    node->row = op_find(domain, type, opset);
    node->attributes = NULL;
}

void node_set_input(graph *self, graph_node *node, size_t index, graph_edge *edge) {
    if (!node)
        return;
    if (index >= node->in_count) {
        graph_edge **longer = graph_alloc(self, index + 1, sizeof(graph_edge *));
        if (!longer)
            return;
        memcpy(longer, node->in, node->in_count * sizeof(graph_edge *));
        node->in = longer;
        node->in_count = index + 1;
    }
    node->in[index] = edge;
}

void node_set_inputs(graph *self, graph_node *node, graph_edge *const *in, size_t count) {
    graph_edge **copy = graph_copy(self, in, count, sizeof(graph_edge *));
    if (node && copy) {
        node->in = copy;
        node->in_count = count;
    }
}

graph_edge *node_input(const graph_node *node, size_t index) {
    return node && index < node->in_count ? node->in[index] : NULL;
}

bool name_listed(const char *names, const char *name) {
    size_t length = strlen(name);
    for (const char *at = names ? names : ""; *at; at += strspn(at, " ")) {
        size_t word = strcspn(at, " ");
        if (word == length && memcmp(at, name, length) == 0)
            return true;
        at += word;
    }
    return false;
}

bool node_is(const graph_node *node, const char *types) {
    return node && !node->domain[0] && name_listed(types, node->type);
}

castor_status node_blame(const graph_node *node, castor_status status) {
    if (status == CASTOR_OK)
        return CASTOR_OK;
    return FAIL(status, "node '%s' (%s): %s", node->name, node->type, castor_error());
}

void graph_absorb(graph *self, graph_node *first, graph_node *second) {
    first->out[0] = second->out[0];
    first->out[0]->producer = first;
    graph_remove_node(self, second);
}

static void clear_uses(graph *self) {
    for (graph_edge *edge = self->edges; edge; edge = edge->next)
        edge->uses = 0;
    for (size_t i = 0; i < self->output_count; i++)
        self->outputs[i].edge->uses++;
    if (self->least_output)
        self->least_output->uses++;
}

static void count_inputs(const graph_node *node) {
    for (size_t i = 0; i < node->in_count; i++)
        if (node->in[i])
            node->in[i]->uses++;
}

void graph_prune(graph *self) {
    clear_uses(self);
    for (graph_node *node = self->last; node; node = node->previous) {
        bool needed = false;
        for (size_t i = 0; i < node->out_count; i++)
            needed |= node->out[i] && node->out[i]->uses;
        if (needed)
            count_inputs(node);
        else
            graph_remove_node(self, node);
    }
    for (graph_edge *edge = self->edges; edge; edge = edge->next)
        if (!edge->uses)
            edge_drop_values(self, edge);
}
