/* Judging what a check has found, and finding the node to blame. */
#include <math.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/check.h"
#include "graph/json.h"
#include "mpc/fixed.h"

/* The promised accuracy, as a share of an output's largest magnitude or of 1. */
#define MARGIN 0.002

/* A run rounds differently from its rehearsal, which must therefore leave some of the margin. */
#define USABLE_SHARE 0.8

/* Whoever asks for fewer fractional bits accepts that much more error. */
static double allowed_error(const findings *self, const finding *tensor) {
    int fewer = MAX(DEFAULT_FRAC_BITS - self->model->graph->frac_bits, 0);
    return tensor->real ? ldexp(USABLE_SHARE * MARGIN, fewer) * MAX(tensor->largest, 1) : 0;
}

static bool is_wrong(const findings *self, const finding *tensor) {
    return tensor->unusable || tensor->error > allowed_error(self, tensor);
}

/* The worst of a node's outputs. */
static finding node_finding(const findings *self, const graph_node *node) {
    finding worst = {0};
    for (size_t i = 0; i < node->out_count; i++) {
        const finding *each = node->out[i] ? &self->edges[node->out[i]->id] : NULL;
        if (each && (each->real || each->whole) && !is_wrong(self, &worst) &&
            (each->real || !worst.real))
            worst = *each;
    }
    return worst;
}

/* Integers may differ where two scores tie within the margin. So it is the floats that they are
 * decided from that must be right. */
static bool only_ties_differ(const findings *self) {
    bool decides = false;
    for (const graph_node *node = self->model->graph->first; node; node = node->next) {
        bool whole = false;
        for (size_t i = 0; i < node->out_count; i++) {
            const finding *out = node->out[i] ? &self->edges[node->out[i]->id] : NULL;
            whole |= out && out->whole && (!out->seen || out->error > 0);
        }
        for (size_t i = 0; whole && i < node->in_count; i++) {
            const graph_edge *edge = node->in[i];
            const finding *in = edge ? &self->edges[edge->id] : NULL;
            if (in && in->real && is_wrong(self, in))
                return false;
            decides |= in && in->real;
        }
    }
    return decides;
}

static castor_status blame_node(const graph_node *node, const finding *found, const char *output) {
    if (found->unusable)
        return node_blame(node, FAIL(CASTOR_INVALID, "it gives NaN or infinity for these inputs"));
    return node_blame(node, FAIL(CASTOR_INVALID,
                                 "it loses too much precision on these inputs, and output '%s' "
                                 "would be wrong",
                                 output));
}

/* The first node that goes wrong, or else the one that gives the output. */
static castor_status blame_error(const findings *self, size_t output) {
    const graph *g = self->model->graph;
    const graph_port *port = &g->outputs[output];
    for (const graph_node *node = g->first; node; node = node->next) {
        finding found = node_finding(self, node);
        if (is_wrong(self, &found))
            return blame_node(node, &found, port->port.name);
    }
    if (port->edge->producer)
        return blame_node(port->edge->producer, &self->outputs[output], port->port.name);
    return FAIL(CASTOR_INVALID, "output '%s' is out of range", port->port.name);
}

/* What follows a NaN or an infinity is likely to overflow, and is not the cause. */
static castor_status blame_overflow(const findings *self, size_t label) {
    for (size_t earlier = 0; earlier <= label; earlier++) {
        finding found = node_finding(self, self->model->nodes[earlier]);
        if (found.unusable)
            return blame_node(self->model->nodes[earlier], &found, "");
    }
    return node_blame(self->model->nodes[label],
                      FAIL(CASTOR_INVALID,
                           "it overflows on these inputs: values must stay within %.0f and within "
                           "the operator's own range",
                           fixed_limit(self->model->graph->frac_bits)));
}

castor_status findings_judge(const findings *self) {
    for (size_t label = 0; label < self->model->node_count; label++)
        if (self->headroom[label] < 0)
            return blame_overflow(self, label);
    for (size_t i = 0; i < self->model->graph->output_count; i++) {
        const finding *output = &self->outputs[i];
        if (is_wrong(self, output) && (output->real || !only_ties_differ(self)))
            return blame_error(self, i);
    }
    return CASTOR_OK;
}

static json_t *with_finding(json_t *object, const finding *found) {
    json_object_set_new(object, "largest",
                        found->seen || found->real || found->whole ? json_real(found->largest)
                                                                   : json_null());
    json_object_set_new(object, "error", found->seen ? json_real(found->error) : json_null());
    return object;
}

json_t *findings_json(const findings *self, bool passed) {
    const graph *g = self->model->graph;
    json_t *nodes = json_array(), *outputs = json_array();
    for (size_t label = 0; label < self->model->node_count; label++) {
        finding found = node_finding(self, self->model->nodes[label]);
        json_t *node = with_finding(json_node(self->model->nodes[label]), &found);
        double bits = self->headroom[label];
        json_object_set_new(node, "headroom_bits", isfinite(bits) ? json_real(bits) : json_null());
        json_array_append_new(nodes, node);
    }
    for (size_t i = 0; i < g->output_count; i++) {
        json_t *output = json_pack("{s:o, s:f}", "name", json_name(g->outputs[i].port.name),
                                   "allowed_error", allowed_error(self, &self->outputs[i]));
        json_array_append_new(outputs, with_finding(output, &self->outputs[i]));
    }
    return json_pack("{s:b, s:o, s:i, s:o, s:o}", "passed", passed, "problem",
                     passed ? json_null() : json_name(castor_error()), "frac_bits", g->frac_bits,
                     "nodes", nodes, "outputs", outputs);
}
