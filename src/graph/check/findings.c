/* Judging what a check has found, and finding the node to blame. */
#include <math.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/check/check.h"
#include "graph/check/json.h"
#include "plan/fixed.h"

/* The promised accuracy, as a share of an output's largest magnitude or of 1. */
#define MARGIN 0.002

/* A run rounds differently from its simulation, which must therefore leave some of the margin. */
#define USABLE_SHARE 0.8

/* Whoever asks for fewer fractional bits accepts that much more error. */
static double allowed_error(const findings *self, const finding *tensor) {
    int fewer = MAX(DEFAULT_FRAC_BITS - self->model->graph->frac_bits, 0);
    return tensor->real ? ldexp(USABLE_SHARE * MARGIN, fewer) * MAX(tensor->largest, 1) : 0;
}

/* So does whoever asks for coarse outputs. */
static double allowed_in_output(const findings *self, const finding *output) {
    int bits = self->model->graph->output_bits;
    bool coarse = output->real && bits < DEFAULT_OUTPUT_BITS;
    return allowed_error(self, output) + (coarse ? ldexp(0.5, -bits) : 0);
}

static bool is_wrong(const findings *self, const finding *tensor) {
    return tensor->unusable || tensor->error > allowed_error(self, tensor);
}

/* The worst of a node's outputs. */
static finding node_finding(const findings *self, const graph_node *node) {
    finding worst = {0};
    for (size_t i = 0; i < node->out_count; i++) {
        const finding *each = node->out[i] ? &self->edges[node->out[i]->id] : NULL;
        if (each && finding_is_secret(each) && !is_wrong(self, &worst) &&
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

/* An error this large is no rounding. If the alarm has gone off, something inside the node has
 * wrapped around. */
static bool is_wild(const finding *tensor) {
    return tensor->real && tensor->error > MAX(tensor->largest, 1);
}

static const char *advice(const findings *self) {
    return self->model->graph->calibrated ? "" : "; --calibrate would fit the scales to them";
}

static castor_status blame_range(const findings *self, const graph_node *node) {
    finding found = node_finding(self, node);
    if (found.unusable)
        return node_blame(node, FAIL(CASTOR_INVALID, "it gives NaN or infinity for these inputs"));
    if (found.whole && found.largest > INTEGER_LIMIT)
        return node_blame(node, FAIL(CASTOR_INVALID,
                                     "it overflows on these inputs: integers must stay within %.0f",
                                     INTEGER_LIMIT));
    return node_blame(node, FAIL(CASTOR_INVALID,
                                 "it overflows on these inputs: values must stay within %.10g and "
                                 "within the operator's own range%s",
                                 found.limit, advice(self)));
}

/* What follows a NaN or a wild value is likely to overflow too, so the first such node is named. */
static castor_status blame_overflow(const findings *self, size_t label) {
    size_t first = 0;
    for (; first < label; first++) {
        finding found = node_finding(self, self->model->nodes[first]);
        if (found.unusable || is_wild(&found))
            break;
    }
    return blame_range(self, self->model->nodes[first]);
}

/* Whether a node that has gone wrong on operands that are right is one that jumps. */
static bool flips_tie(const findings *self, const graph_node *node) {
    return node_finding(self, node).whole || strncmp(node->type, "Tree", 4) == 0 ||
           node_is(node, "Ceil Floor Hardmax Mod QuantizeLinear Round Shrink Sign ThresholdedRelu");
}

/* The first node that goes wrong, or else the one that gives the output. */
static castor_status blame_error(const findings *self, size_t output) {
    const graph_port *port = &self->model->graph->outputs[output];
    const graph_node *inexact = NULL;
    for (const graph_node *node = self->model->graph->first; node; node = node->next) {
        finding found = node_finding(self, node);
        if (found.unusable)
            return blame_range(self, node);
        if (!inexact && is_wrong(self, &found))
            inexact = node;
    }
    if (inexact && flips_tie(self, inexact))
        return node_blame(inexact, FAIL(CASTOR_INVALID,
                                        "on these inputs it decides between values that tie within "
                                        "their rounding, and output '%s' depends on which way",
                                        port->port.name));
    castor_status status =
        self->outputs[output].unusable
            ? FAIL(CASTOR_INVALID, "output '%s' would be infinite on these inputs", port->port.name)
            : FAIL(CASTOR_INVALID, "output '%s' would lose too much precision on these inputs%s",
                   port->port.name, advice(self));
    inexact = inexact ? inexact : port->edge->producer;
    return inexact ? node_blame(inexact, status) : status;
}

/* The alarm itself does not say where. */
static castor_status blame_alarm(const findings *self) {
    for (size_t label = 0; label < self->model->node_count; label++) {
        finding found = node_finding(self, self->model->nodes[label]);
        if (found.unusable || (self->alarm.failed && is_wild(&found)))
            return blame_range(self, self->model->nodes[label]);
    }
    return FAIL(CASTOR_INVALID, "on these inputs a value %s%s",
                self->alarm.failed ? "would leave its range"
                                   : "would come near the end of its range, or be too small to be "
                                     "exact, which a strict model refuses",
                advice(self));
}

static castor_status judge_types(const findings *self, const graph_node *node) {
    for (size_t i = 0; i < node->out_count; i++) {
        const finding *out = node->out[i] ? &self->edges[node->out[i]->id] : NULL;
        if (out && out->outgrown)
            return node_blame(node, FAIL(CASTOR_INVALID,
                                         "its result does not fit in %s on these inputs, and "
                                         "secret integers do not wrap around",
                                         castor_dtype_name(out->dtype)));
    }
    return CASTOR_OK;
}

castor_status findings_judge(const findings *self) {
    for (size_t label = 0; label < self->model->node_count; label++) {
        if (self->headroom[label] < 0)
            return blame_overflow(self, label);
        TRY(judge_types(self, self->model->nodes[label]));
    }
    if (self->alarm.failed)
        return blame_alarm(self);
    for (size_t i = 0; i < self->model->graph->output_count; i++) {
        const finding *output = &self->outputs[i];
        bool wrong = output->unusable || output->error > allowed_in_output(self, output);
        if (wrong && (output->real || !only_ties_differ(self)))
            return blame_error(self, i);
    }
    return self->alarm.doubtful && self->model->graph->strict ? blame_alarm(self) : CASTOR_OK;
}

castor_status findings_judge_answer(const findings *self) {
    const graph *g = self->model->graph;
    for (size_t i = 0; i < g->output_count; i++) {
        const finding *output = &self->outputs[i];
        if (output->real && output->error > allowed_in_output(self, output) / USABLE_SHARE)
            return FAIL(CASTOR_INVALID,
                        "output '%s' came out too far from its value in float64, since on these "
                        "inputs it depends on how values are rounded%s",
                        g->outputs[i].port.name, advice(self));
    }
    return CASTOR_OK;
}

static json_t *with_finding(json_t *object, const finding *found) {
    json_object_set_new(object, "largest",
                        found->seen || finding_is_secret(found) ? json_real(found->largest)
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
                                   "allowed_error", allowed_in_output(self, &self->outputs[i]));
        json_array_append_new(outputs, with_finding(output, &self->outputs[i]));
    }
    return json_pack("{s:b, s:b, s:o, s:i, s:o, s:o}", "passed", passed, "doubtful",
                     self->alarm.doubtful, "problem",
                     passed ? json_null() : json_name(castor_error()), "frac_bits", g->frac_bits,
                     "nodes", nodes, "outputs", outputs);
}
