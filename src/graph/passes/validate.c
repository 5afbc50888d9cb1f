/* Holding a graph to the table of operators. */
#include <stdio.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/ml/columns/text.h"
#include "graph/ml/columns/trace.h"
#include "graph/op.h"
#include "graph/passes/passes.h"

bool graph_is_supported(const graph *g) {
    for (const graph_node *node = g->first; node; node = node->next)
        if (!node->row)
            return false;
    return true;
}

static bool known_at_another_opset(const graph_node *node) {
    const op_row *row = NULL;
    for (size_t i = 0; (row = op_row_at(i)); i++)
        if (strcmp(row->name, node->type) == 0 &&
            op_find(node->domain, node->type, row->first_opset))
            return true;
    return false;
}

json_t *graph_unsupported(const graph *g) {
    enum { MOST_NAMES = 256 };
    json_t *names = json_object();
    for (const graph_node *node = g->first; node; node = node->next) {
        char name[160];
        if (node->row || json_object_size(names) == MOST_NAMES)
            continue;
        int length = snprintf(name, sizeof name, "%.60s%s%.60s", node->domain,
                              *node->domain ? "." : "", node->type);
        if (known_at_another_opset(node))
            snprintf(name + length, sizeof name - (size_t)length, " at opset %d", node->opset);
        json_object_set_new_nocheck(names, name, json_null());
    }
    return names;
}

castor_status graph_require_supported(const graph *g) {
    if (graph_is_supported(g))
        return CASTOR_OK;
    json_t *names = graph_unsupported(g);
    error_set("unsupported operator%s", json_object_size(names) == 1 ? "" : "s");
    const char *separator = ":";
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        error_set("%s%s %s", castor_error(), separator, json_object_iter_key(at));
        separator = ",";
    }
    json_decref(names);
    return CASTOR_INVALID;
}

static castor_status check_attributes(const graph_node *node, const char *also_allowed) {
    for (const graph_attribute *each = node->attributes; each; each = each->next)
        if (!name_listed(node->row->attributes, each->name) &&
            !name_listed(also_allowed, each->name))
            return FAIL(CASTOR_INVALID, "attribute %s is not supported", each->name);
    return CASTOR_OK;
}

static void drop_attributes(graph_node *node, const char *names) {
    for (graph_attribute **place = &node->attributes; *place;)
        if (name_listed(names, (*place)->name))
            *place = (*place)->next;
        else
            place = &(*place)->next;
}

static castor_status rewrite_node(graph *g, graph_node *node) {
    TRY(check_attributes(node, node->row->private_attributes));
    text_trace(g, node);
    const op_row *row = node->row;
    table_trace(g, node);
    if (row->rewrite && node_input(node, 0))
        TRY(row->rewrite(g, node));
    drop_attributes(node, row->private_attributes);
    return graph_status(g);
}

/* The producer's own input has been through this already. */
static graph_edge *past_identity(graph_edge *edge) {
    bool copy = edge && node_is(edge->producer, "Identity") && node_input(edge->producer, 0);
    graph_edge *source = copy ? edge->producer->in[0] : edge;
    if (copy && !source->table)
        source->table = edge->table;
    return source;
}

castor_status graph_rewrite(graph *g) {
    table_trace_inputs(g);
    for (size_t i = 0; i < g->input_count; i++)
        g->inputs[i].edge->is_text = g->inputs[i].port.dtype == CASTOR_TEXT;
    for (graph_node *node = g->first; node; node = node->next) {
        for (size_t i = 0; i < node->in_count; i++)
            node->in[i] = past_identity(node->in[i]);
        TRY(node_blame(node, rewrite_node(g, node)));
    }
    for (size_t i = 0; i < g->output_count; i++)
        g->outputs[i].edge = past_identity(g->outputs[i].edge);
    return CASTOR_OK;
}

castor_status node_validate(const graph_node *node) {
    const op_row *row = node->row;
    if (node->in_count > (size_t)row->max_inputs)
        return FAIL(CASTOR_INVALID, "it has %zu inputs, and takes at most %d", node->in_count,
                    row->max_inputs);
    size_t required = (size_t)row->min_inputs;
    if (row->max_inputs == OP_VARIADIC)
        required = MAX(required, node->in_count);
    for (size_t i = 0; i < required; i++)
        if (!node_input(node, i))
            return FAIL(CASTOR_INVALID, "input %zu is missing", i);
    for (size_t i = (size_t)MAX(row->max_outputs, 1); i < node->out_count; i++)
        if (node->out[i] && node->out[i]->uses)
            return FAIL(CASTOR_INVALID, "output %zu is not supported", i);
    return check_attributes(node, NULL);
}

static castor_status check_ports(const graph_port *ports, size_t count, const char *side) {
    for (size_t i = 0; i < count; i++) {
        const castor_port *port = &ports[i].port;
        if (!castor_dtype_name(port->dtype))
            return FAIL(CASTOR_INVALID, "%s '%s' is not a tensor of a supported type", side,
                        port->name);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(ports[earlier].port.name, port->name) == 0)
                return FAIL(CASTOR_INVALID, "two %ss are named '%s'", side, port->name);
    }
    return CASTOR_OK;
}

castor_status graph_validate(graph *g) {
    TRY(graph_require_supported(g));
    if (g->output_count == 0)
        return FAIL(CASTOR_INVALID, "it has no outputs");
    TRY(check_ports(g->inputs, g->input_count, "input"));
    TRY(check_ports(g->outputs, g->output_count, "output"));
    TRY(text_check_uses(g));
    for (const graph_node *node = g->first; node; node = node->next)
        TRY(node_blame(node, node->refusal ? FAIL(CASTOR_INVALID, "%s", node->refusal)
                                           : node_validate(node)));
    return CASTOR_OK;
}
