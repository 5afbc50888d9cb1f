/* A model's ports, and its split into a public graph and stored weights. */
#include "graph/model.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/passes/passes.h"
#include "plan/fixed.h"
#include "protocol/product.h"
#include "runtime/weights.h"

static void note_weight(castor_model *self, graph_edge *edge) {
    if (!edge || edge->secrecy != SECRECY_SECRET ||
        self->weights[edge->weight] == edge) /* an edge starts with weight 0 */
        return;
    edge->weight = (int64_t)self->weight_count;
    self->weights[self->weight_count++] = edge;
}

castor_status model_index(castor_model **out, graph *source, bool public_weights) {
    size_t node_count = 0;
    for (const graph_node *node = source->first; node; node = node->next)
        node_count++;
    castor_model *self = graph_alloc(source, 1, sizeof *self);
    graph_edge **weights = graph_alloc(source, source->edge_count + 1, sizeof(graph_edge *));
    graph_node **nodes = graph_alloc(source, node_count, sizeof(graph_node *));
    TRY(graph_status(source));
    *self = (castor_model){source, public_weights, .weights = weights, .nodes = nodes};
    for (graph_node *node = source->first; node; node = node->next) {
        nodes[self->node_count++] = node;
        for (size_t i = 0; i < node->in_count; i++)
            note_weight(self, node->in[i]);
    }
    for (size_t i = 0; i < source->output_count; i++)
        note_weight(self, source->outputs[i].edge);
    note_weight(self, source->least_output);
    *out = self;
    return CASTOR_OK;
}

int64_t model_weight_words(const castor_model *self, size_t index) {
    return castor_shape_count(&self->weights[index]->constant.shape);
}

castor_status model_stored_bytes(uint64_t *out, const castor_model *self, int parties) {
    int64_t *counts = calloc(self->weight_count + 1, sizeof *counts);
    uint8_t *sided = calloc(self->weight_count + 1, sizeof *sided);
    castor_status status = counts && sided ? CASTOR_OK : FAIL_NO_MEMORY();
    for (size_t i = 0; status == CASTOR_OK && i < self->weight_count; i++) {
        counts[i] = model_weight_words(self, i);
        sided[i] = self->weights[i]->sided && has_sides(parties);
    }
    if (status == CASTOR_OK)
        *out = weight_set_bytes(
            &(weight_layout){counts, self->weight_count, true, NULL, !self->public_weights, sided});
    free(counts);
    free(sided);
    return status;
}

castor_status model_encode_weight(uint64_t *words, const castor_model *self, size_t index,
                                  size_t first, size_t count) {
    const graph *g = self->graph;
    const graph_edge *edge = self->weights[index];
    if (!edge->constant.values)
        return FAIL(CASTOR_INVALID, "only the model's owner has its weights");
    castor_array part = {edge->constant.dtype, *SHAPE((int64_t)count),
                         edge->constant.values + first};
    bool whole = (int64_t)count == model_weight_words(self, index);
    castor_status status =
        fixed_encode_weight(words, whole ? &edge->constant : &part, edge->frac, g->frac_bits,
                            g->calibrated ? edge->size : fixed_limit(g->frac_bits));
    if (status == CASTOR_OK)
        return CASTOR_OK;
    bool too_large = !g->calibrated && dtype_is_float(edge->constant.dtype) &&
                     fixed_largest_weight(&part, g->frac_bits, 0) > fixed_limit(g->frac_bits);
    const char *advice = too_large ? ", unless the model is calibrated (--calibrate)" : "";
    if (whole)
        return FAIL(status, "weight '%s': %s%s", edge->name, castor_error(), advice);
    return FAIL(status, "weight '%s', counting from its element %zu: %s%s", edge->name, first,
                castor_error(), advice);
}

castor_status model_encode_weights(const castor_model *self, weight_taker take, void *context) {
    enum { CHUNK_WORDS = 1 << 20 };
    uint64_t *words = malloc(CHUNK_WORDS * sizeof *words);
    if (!words)
        return FAIL_NO_MEMORY();
    castor_status status = CASTOR_OK;
    size_t used = 0;
    for (size_t i = 0; i < self->weight_count; i++) {
        size_t count = (size_t)model_weight_words(self, i);
        used = MAX(used, MIN(count, CHUNK_WORDS));
        for (size_t first = 0; first < count && status == CASTOR_OK; first += CHUNK_WORDS) {
            size_t piece = MIN(count - first, CHUNK_WORDS);
            status = model_encode_weight(words, self, i, first, piece);
            if (status == CASTOR_OK && take)
                status = take(context, i, first, words, piece);
        }
    }
    sodium_memzero(words, used * sizeof *words);
    free(words);
    return status;
}

static castor_status split(castor_model **out, graph *g, unsigned flags) {
    if (flags &
        ~(unsigned)(CASTOR_PUBLIC_WEIGHTS | CASTOR_ALLOW_UNSUPPORTED | CASTOR_WILL_CALIBRATE))
        return FAIL(CASTOR_INVALID, "unknown flags %#x", flags);
    TRY(graph_status(g));
    g->to_calibrate = flags & CASTOR_WILL_CALIBRATE;
    graph_prune(g);
    if (graph_is_supported(g))
        TRY(graph_run_passes(g));
    else if (!(flags & CASTOR_ALLOW_UNSUPPORTED))
        return graph_require_supported(g);
    if (!(flags & CASTOR_PUBLIC_WEIGHTS))
        TRY(graph_side_weights(g));
    castor_model *self = NULL;
    TRY(model_index(&self, g, flags & CASTOR_PUBLIC_WEIGHTS));
    self->has_weights = true;
    /* So that a weight out of range is refused on loading, not halfway through an upload. */
    if (!(flags & CASTOR_WILL_CALIBRATE))
        TRY(model_encode_weights(self, NULL, NULL));
    *out = self;
    return CASTOR_OK;
}

castor_status model_from_graph(castor_model **out, graph *source, unsigned flags) {
    *out = NULL;
    castor_status status = split(out, source, flags);
    if (status != CASTOR_OK)
        graph_free(source);
    return status;
}

/* The model lives in its graph's memory. */
void castor_model_free(castor_model *self) {
    if (self)
        graph_free(self->graph);
}

size_t castor_model_input_count(const castor_model *self) {
    return self->graph->input_count;
}

size_t castor_model_output_count(const castor_model *self) {
    return self->graph->output_count;
}

const castor_port *castor_model_input(const castor_model *self, size_t index) {
    return index < self->graph->input_count ? &self->graph->inputs[index].port : NULL;
}

const castor_port *castor_model_output(const castor_model *self, size_t index) {
    return index < self->graph->output_count ? &self->graph->outputs[index].port : NULL;
}

size_t castor_model_node_count(const castor_model *self) {
    return self->node_count;
}

const char *castor_model_node_type(const castor_model *self, size_t index) {
    return index < self->node_count ? self->nodes[index]->type : NULL;
}

const char *castor_model_node_name(const castor_model *self, size_t index) {
    return index < self->node_count ? self->nodes[index]->name : NULL;
}

/* Such as "[batch, 3, ?, ?]". */
static shape_text format_declared(const castor_port *port) {
    shape_text out = {"["};
    size_t used = 1;
    for (int axis = 0; axis < port->shape.rank; axis++) {
        char size[21];
        if (port->shape.dims[axis] == CASTOR_FREE)
            snprintf(size, sizeof size, "%s", port->dim_names[axis] ? port->dim_names[axis] : "?");
        else
            snprintf(size, sizeof size, "%" PRId64, port->shape.dims[axis]);
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%s", axis ? ", " : "",
                                 size);
    }
    out.text[used] = ']';
    return out;
}

static bool port_takes(const castor_port *port, const castor_shape *shape) {
    bool fits = port->shape.rank == CASTOR_FREE || port->shape.rank == shape->rank;
    for (int axis = 0; fits && axis < port->shape.rank; axis++)
        fits = port->shape.dims[axis] == CASTOR_FREE || port->shape.dims[axis] == shape->dims[axis];
    return fits;
}

/* Axes with one name have one size. Compares this one with the first that has its name. */
static castor_status check_named_size(const graph *g, const castor_shape *shapes, size_t input,
                                      int axis) {
    const char *name = g->inputs[input].port.dim_names[axis];
    for (size_t i = 0; name && strcmp(name, "?") != 0 && i < input; i++)
        for (int other = 0; other < g->inputs[i].port.shape.rank; other++) {
            const char *other_name = g->inputs[i].port.dim_names[other];
            if (!other_name || strcmp(name, other_name) != 0)
                continue;
            if (shapes[i].dims[other] == shapes[input].dims[axis])
                return CASTOR_OK;
            return FAIL(CASTOR_INVALID,
                        "input '%s': expected %s = %" PRId64 ", as in '%s', but found shape %s",
                        g->inputs[input].port.name, name, shapes[i].dims[other],
                        g->inputs[i].port.name, shape_format(&shapes[input]).text);
        }
    return CASTOR_OK;
}

castor_status model_accepts(const castor_model *self, const castor_shape *shapes, size_t count) {
    const graph *g = self->graph;
    if (count != g->input_count)
        return FAIL(CASTOR_INVALID, "expected %zu input%s, but found %zu", g->input_count,
                    g->input_count == 1 ? "" : "s", count);
    for (size_t i = 0; i < count; i++) {
        const castor_port *port = &g->inputs[i].port;
        if (castor_shape_count(&shapes[i]) < 0)
            return FAIL(CASTOR_INVALID, "input '%s': shape %s is invalid or too large", port->name,
                        shape_format(&shapes[i]).text);
        if (!port_takes(port, &shapes[i]))
            return FAIL(CASTOR_INVALID, "input '%s': expected shape %s, but found %s", port->name,
                        format_declared(port).text, shape_format(&shapes[i]).text);
        for (int axis = 0; axis < port->shape.rank; axis++)
            TRY(check_named_size(g, shapes, i, axis));
    }
    return CASTOR_OK;
}

castor_status model_check_values(const castor_model *self, const plan *p,
                                 const castor_array *inputs) {
    for (const plan_port *port = p->inputs; port < p->inputs + p->input_count; port++) {
        const castor_array *input = &inputs[port->index];
        castor_status status =
            fixed_encode_form(NULL, input, port, 0, fixed_form_count(input, port));
        if (status != CASTOR_OK)
            return FAIL(status, "input '%s': %s", self->graph->inputs[port->index].port.name,
                        castor_error());
    }
    return CASTOR_OK;
}
