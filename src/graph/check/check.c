/* Simulates a model's plan in the clear beside float64, a slice of the batch at a time. */
#include "graph/check/check.h"

#include <math.h>
#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/check/json.h"
#include "graph/check/reference.h"
#include "graph/check/slices.h"
#include "graph/stream/prompt_samples.h"
#include "graph/texts.h"
#include "plan/fixed.h"
#include "runtime/simulation.h"

typedef struct {
    findings found;
    region memory;
    backend *cpu;
    weight_set *weights;
    const castor_array *inputs;
    const castor_array *answer; /* a job's outputs, to be judged in place of a simulation's */
    int64_t *compared;          /* by output: how many of their elements have been */

    /* Of the slice in hand. */
    const lowering *lowered;
    plan *plan;
    reference exact;
} checker;

/* ---- Comparing ---- */

/* The plan holds a stand-in for a mask constant, with or without a score added to it. */
static bool is_mask(const finding *tensor, double exact) {
    return exact <= PUBLIC_ATTENTION_MASK_THRESHOLD * 0.99 &&
           (tensor->near_attention_masks || exact < -tensor->limit);
}

static void measure_size(finding *out, const double *exact, int64_t count, bool skip_masks) {
    double largest = out->largest;
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(exact[i]) <= largest) && !(skip_masks && is_mask(out, exact[i]))) {
            out->unusable |= !isfinite(exact[i]);
            largest = isfinite(exact[i]) ? fabs(exact[i]) : largest;
        }
    out->largest = largest;
}

static void measure_error(finding *out, const double *got, const double *exact, int64_t count,
                          bool skip_masks) {
    double error = out->error;
    for (int64_t i = 0; i < count; i++)
        if (fabs(got[i] - exact[i]) > error && isfinite(exact[i]) &&
            !(skip_masks && is_mask(out, exact[i])))
            error = fabs(got[i] - exact[i]);
    out->error = error;
    out->seen = true;
}

static void note_headroom(void *context, int32_t node, double bits) {
    findings *found = &((checker *)context)->found;
    if (node >= 0 && (size_t)node < found->model->node_count)
        found->headroom[node] = MIN(found->headroom[node], bits);
}

static void note_probe(void *context, const plan_port *port, const double *values) {
    checker *self = context;
    measure_error(&self->found.edges[port->index], values, self->exact.values[port->index],
                  castor_shape_count(&port->shape), true);
}

static void note_output(void *context, const plan_port *port, const double *values) {
    checker *self = context;
    const graph_edge *edge = self->found.model->graph->outputs[port->index].edge;
    finding *output = &self->found.outputs[port->index];
    output->real = dtype_is_float(port->dtype);
    measure_size(output, self->exact.values[edge->id], castor_shape_count(&port->shape), false);
    measure_error(output, values, self->exact.values[edge->id], castor_shape_count(&port->shape),
                  false);
}

/* A value out of range may wrap around unseen, and by a simulation's luck do no harm there. So the
 * ranges are judged in float64. */
static void survey_result(checker *self, size_t label, const graph_edge *edge) {
    finding *found = edge ? &self->found.edges[edge->id] : NULL;
    if (!found || !finding_is_secret(found))
        return;
    const double *exact = self->exact.values[edge->id];
    int64_t count = castor_shape_count(&self->lowered->values[edge->id]->shape);
    measure_size(found, exact, count, found->real);
    found->outgrown |= found->whole && !dtype_holds(found->dtype, exact, count);
    if (found->largest > 0)
        note_headroom(self, (int32_t)label, log2(found->limit / found->largest));
}

static void survey(checker *self) {
    const castor_model *model = self->found.model;
    for (size_t label = 0; label < model->node_count; label++)
        for (size_t i = 0; i < model->nodes[label]->out_count; i++)
            survey_result(self, label, model->nodes[label]->out[i]);
}

/* ---- One slice ---- */

static void mark(checker *self, const graph_edge *edge) {
    value *x = edge ? self->lowered->values[edge->id] : NULL;
    if (!x || x->known)
        return;
    finding *found = &self->found.edges[edge->id];
    found->dtype = x->dtype;
    found->real = dtype_is_float(x->dtype);
    found->whole = !found->real;
    found->near_attention_masks = x->near_attention_masks;
    const graph *g = self->found.model->graph;
    found->limit = found->real ? fixed_limit(g->frac_bits) : fmax(INTEGER_LIMIT, x->bound);
    if (found->real && !x->assumed)
        found->limit = fmax(found->limit, x->bound);
    if (found->real && g->calibrated)
        found->limit =
            fmax(x->bound, edge->size > 0 ? fixed_largest(frac_for_size(edge->size)) : 0);
}

/* A secret of which only the shape is read is never computed, so its range does not matter. */
static void mark_needed(checker *self) {
    const graph *g = self->found.model->graph;
    for (size_t i = 0; i < g->output_count; i++)
        mark(self, g->outputs[i].edge);
    for (const graph_node *node = g->last; node; node = node->previous) {
        bool needed = false;
        for (size_t i = 0; i < node->out_count; i++)
            needed |= node->out[i] && finding_is_secret(&self->found.edges[node->out[i]->id]);
        for (size_t i = 0; needed && i < node->in_count; i++)
            if (!inputs_have(node->row->shape_only, i))
                mark(self, node->in[i]);
    }
}

static castor_status make_plan(checker *self) {
    const castor_model *model = self->found.model;
    plan_free(self->plan);
    self->plan = NULL;
    mark_needed(self);
    for (const graph_edge *edge = model->graph->edges; edge; edge = edge->next)
        if (edge->kind == EDGE_RESULT && finding_is_secret(&self->found.edges[edge->id]))
            v_probe(self->lowered->values[edge->id], (int32_t)edge->id);
    return builder_finish_to_simulate(&self->plan, self->lowered->builder);
}

static castor_status store_weight(void *context, size_t index, size_t first, const uint64_t *words,
                                  size_t count) {
    checker *self = context;
    return weight_set_write(self->weights, self->cpu, index, first, words, count);
}

static castor_status load_weights(checker *self) {
    const castor_model *model = self->found.model;
    int64_t *counts = region_alloc(&self->memory, model->weight_count, sizeof *counts);
    if (!counts)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < model->weight_count; i++)
        counts[i] = model_weight_words(model, i);
    TRY(backend_open(&self->cpu, "cpu"));
    TRY(weight_set_create(&self->weights, self->cpu,
                          &(weight_layout){counts, model->weight_count, .has_values = true}));
    return model_encode_weights(model, store_weight, self);
}

static castor_status check_slice(void *context, const slice *part) {
    checker *self = context;
    self->lowered = &part->lowered;
    if (part->rebuilt)
        TRY(make_plan(self));
    if (!self->cpu) {
        /* On the whole arrays, so that a position in a message is the user's own. */
        TRY(model_check_values(self->found.model, self->plan, self->inputs));
        TRY(load_weights(self));
    }
    castor_status status =
        reference_run(&self->exact, self->found.model, self->lowered, part->arrays, NULL);
    simulation with = {self->weights, part->arrays, note_headroom,     note_probe,
                       note_output,   self,         &self->found.alarm};
    if (status == CASTOR_OK) {
        survey(self);
        status = plan_simulate(self->plan, self->cpu, &with);
    }
    reference_free(&self->exact);
    return status;
}

/* An output that cannot be compared counts as wrong. */
static void compare_answer(checker *self, size_t index) {
    const graph_edge *edge = self->found.model->graph->outputs[index].edge;
    const double *exact = self->exact.values[edge->id];
    const castor_array *given = &self->answer[index];
    finding *output = &self->found.outputs[index];
    int64_t count = castor_shape_count(&self->lowered->values[edge->id]->shape);
    int64_t first = self->compared[index];
    self->compared[index] += count;
    output->real = dtype_is_float(given->dtype);
    if (count > 0 && (!exact || self->compared[index] > castor_shape_count(&given->shape))) {
        output->error = INFINITY;
    } else if (count > 0) {
        measure_size(output, exact, count, false);
        measure_error(output, given->values + first, exact, count, false);
    }
}

static castor_status compare_slice(void *context, const slice *part) {
    checker *self = context;
    self->lowered = &part->lowered;
    mark_needed(self);
    castor_status status =
        reference_run(&self->exact, self->found.model, self->lowered, part->arrays, NULL);
    if (status == CASTOR_OK)
        survey(self);
    for (size_t i = 0; status == CASTOR_OK && i < self->found.model->graph->output_count; i++)
        compare_answer(self, i);
    reference_free(&self->exact);
    return status;
}

/* ---- The whole batch ---- */

static castor_status prepare(checker *self) {
    const castor_model *model = self->found.model;
    const graph *g = model->graph;
    region *memory = &self->memory;
    self->found.edges = region_alloc(memory, g->edge_count, sizeof(finding));
    self->found.outputs = region_alloc(memory, g->output_count, sizeof(finding));
    self->found.headroom = region_alloc(memory, model->node_count, sizeof(double));
    self->compared = region_alloc(memory, g->output_count, sizeof *self->compared);
    if (!self->found.edges || !self->found.outputs || !self->found.headroom || !self->compared)
        return CASTOR_NO_MEMORY;
    for (size_t label = 0; label < model->node_count; label++)
        self->found.headroom[label] = INFINITY;
    return CASTOR_OK;
}

static castor_status check(char **json, checker *self, size_t input_count) {
    TRY(prepare(self));
    TRY(prompt_as_samples(&self->inputs, &input_count, &self->memory, self->found.model, false));
    TRY(texts_digest(&self->inputs, &self->memory, self->inputs, input_count));
    TRY(slices_visit(self->found.model, self->inputs, input_count,
                     self->answer ? compare_slice : check_slice, self));
    castor_status outcome = findings_judge(&self->found);
    if (json)
        TRY(json_finish(json, findings_json(&self->found, outcome == CASTOR_OK)));
    return outcome;
}

castor_status castor_model_check(char **json, const castor_model *self, const castor_array *inputs,
                                 size_t input_count) {
    if (json)
        *json = NULL;
    checker work = {.found.model = self, .inputs = inputs};
    castor_status status = check(json, &work, input_count);
    plan_free(work.plan);
    weight_set_free(work.weights, work.cpu);
    backend_close(work.cpu);
    region_free(&work.memory);
    return status;
}

castor_status castor_model_check_outputs(const castor_model *self, const castor_array *inputs,
                                         size_t input_count, const castor_array *outputs) {
    if (!outputs)
        return FAIL(CASTOR_INVALID, "there are no outputs to check");
    checker work = {.found.model = self, .inputs = inputs, .answer = outputs};
    castor_status status = check(NULL, &work, input_count);
    /* Only a simulation can name the node, or tell that integers differ by a tie. */
    if (status == CASTOR_INVALID)
        status = castor_model_check(NULL, self, inputs, input_count);
    if (status == CASTOR_OK)
        status = findings_judge_answer(&work.found);
    region_free(&work.memory);
    return status;
}
