#include "graph/stream/kept.h"

#include <string.h>

#include "base/status.h"
#include "castor/stream.h"

/* ---- Pairs ---- */

/* The port whose name is `start` and then `rest`. */
static size_t find_port(const graph_port *ports, size_t count, const char *start,
                        const char *rest) {
    for (size_t i = 0; i < count; i++)
        if (strncmp(ports[i].port.name, start, strlen(start)) == 0 &&
            strcmp(ports[i].port.name + strlen(start), rest) == 0)
            return i;
    return NO_PORT;
}

static size_t named_output_of(const graph *g, size_t input) {
    for (size_t i = 0; i < g->output_count; i++)
        if (g->outputs[i].kept_as == input + 1)
            return i;
    return NO_PORT;
}

castor_status graph_keep_numbered(graph *g, size_t output, size_t input) {
    if (input >= g->input_count)
        return FAIL(CASTOR_INVALID, "an output is kept in an input that it does not have");
    const castor_port *from = &g->outputs[output].port, *to = &g->inputs[input].port;
    if (g->outputs[output].kept_as || named_output_of(g, input) != NO_PORT)
        return FAIL(CASTOR_INVALID, "output '%s' or input '%s' is kept twice", from->name,
                    to->name);
    if (from->dtype != to->dtype || from->dtype == CASTOR_TEXT)
        return FAIL(CASTOR_INVALID, "output '%s' (%s) cannot be kept as input '%s' (%s)",
                    from->name, castor_dtype_name(from->dtype), to->name,
                    castor_dtype_name(to->dtype));
    g->outputs[output].kept_as = input + 1;
    return CASTOR_OK;
}

static castor_status keep_pair(graph *g, const castor_kept *pair) {
    if (!pair->output || !pair->input)
        return FAIL(CASTOR_INVALID, "the name of a kept output or input is NULL");
    size_t output = find_port(g->outputs, g->output_count, "", pair->output);
    size_t input = find_port(g->inputs, g->input_count, "", pair->input);
    if (output == NO_PORT)
        return FAIL(CASTOR_INVALID, "it has no output '%s' to keep", pair->output);
    if (input == NO_PORT)
        return FAIL(CASTOR_INVALID, "it has no input '%s' to keep an output in", pair->input);
    return graph_keep_numbered(g, output, input);
}

castor_status graph_keep(graph *g, const castor_kept *pairs, size_t count) {
    if (count > 0 && !pairs)
        return FAIL(CASTOR_INVALID, "the list of kept outputs is NULL");
    for (size_t i = 0; i < count; i++)
        TRY(keep_pair(g, &pairs[i]));
    if (count > 0 && count == g->output_count)
        return FAIL(CASTOR_INVALID, "all its outputs are kept, so a step would have no result");
    return CASTOR_OK;
}

#define PRESENT "present."
#define PAST "past_key_values."

size_t kept_input_of(const graph *g, size_t output) {
    const graph_port *port = &g->outputs[output];
    if (port->kept_as)
        return port->kept_as - 1;
    if (strncmp(port->port.name, PRESENT, strlen(PRESENT)) != 0)
        return NO_PORT;
    size_t input = find_port(g->inputs, g->input_count, PAST, port->port.name + strlen(PRESENT));
    return input != NO_PORT && named_output_of(g, input) == NO_PORT ? input : NO_PORT;
}

size_t kept_output_of(const graph *g, size_t input) {
    size_t output = named_output_of(g, input);
    const char *name = g->inputs[input].port.name;
    if (output == NO_PORT && strncmp(name, PAST, strlen(PAST)) == 0)
        output = find_port(g->outputs, g->output_count, PRESENT, name + strlen(PAST));
    return output != NO_PORT && kept_input_of(g, output) == input ? output : NO_PORT;
}

const graph_edge *kept_source(const graph *g, size_t output) {
    const graph_edge *edge = g->outputs[output].edge;
    while (node_is(edge->producer, "Cast") &&
           node_int(edge->producer, "to", 0) == g->outputs[output].port.dtype)
        edge = edge->producer->in[0];
    return edge;
}

int kept_growing_axis(const graph *g, size_t output) {
    enum { ATTENTION_AXIS = 2, ATTENTION_PAST = 3 };
    size_t input = kept_input_of(g, output);
    const graph_edge *present = kept_source(g, output);
    const graph_node *node = present->producer;
    if (input == NO_PORT || !node)
        return NOT_GROWING;
    const graph_edge *past = g->inputs[input].edge;
    int64_t rank = g->inputs[input].port.shape.rank, axis = NOT_GROWING;
    if (node_is(node, "Concat") && node->in_count == 2 && node->in[0] == past) {
        axis = node_int(node, "axis", rank);
        axis += axis < 0 ? rank : 0;
    }
    for (size_t i = 1; node_is(node, "Attention") && i < node->out_count; i++)
        if (node->out[i] == present && node_input(node, ATTENTION_PAST + i) == past)
            axis = ATTENTION_AXIS;
    return axis >= 0 && axis < rank ? (int)axis : NOT_GROWING;
}

size_t graph_first_cache(const graph *g) {
    for (size_t i = 0; i < g->output_count; i++)
        if (kept_growing_axis(g, i) != NOT_GROWING)
            return i;
    return NO_PORT;
}

castor_status graph_allows_runs(const graph *g) {
    for (size_t i = 0; i < g->output_count; i++)
        if (g->outputs[i].kept_as)
            return FAIL(CASTOR_INVALID,
                        "its owner keeps output '%s' with the parties, so the model runs only in a "
                        "stream or with 'castor generate'",
                        g->outputs[i].port.name);
    return CASTOR_OK;
}

bool castor_model_keeps_input(const castor_model *self, size_t index) {
    return self && index < self->graph->input_count &&
           kept_output_of(self->graph, index) != NO_PORT;
}

bool castor_model_keeps_output(const castor_model *self, size_t index) {
    return self && index < self->graph->output_count &&
           kept_input_of(self->graph, index) != NO_PORT;
}

/* The size that an input which is not kept has along an axis of this name, or else 1. */
static int64_t size_named(const graph *g, const castor_shape *shapes, const char *name) {
    for (size_t i = 0; name && i < g->input_count; i++) {
        const castor_port *port = &g->inputs[i].port;
        for (int axis = 0; axis < port->shape.rank; axis++)
            if (port->dim_names[axis] && strcmp(port->dim_names[axis], name) == 0 &&
                kept_output_of(g, i) == NO_PORT && axis < shapes[i].rank)
                return shapes[i].dims[axis];
    }
    return 1;
}

castor_status kept_default_shape(castor_shape *out, const graph *g, size_t input,
                                 const castor_shape *shapes) {
    const castor_port *port = &g->inputs[input].port;
    if (port->shape.rank == CASTOR_FREE)
        return FAIL(CASTOR_INVALID, "the kept input '%s' has no shape, and so needs a first value",
                    port->name);
    *out = port->shape;
    for (int axis = 0; axis < out->rank; axis++)
        if (out->dims[axis] == CASTOR_FREE)
            out->dims[axis] = size_named(g, shapes, port->dim_names[axis]);
    return CASTOR_OK;
}
