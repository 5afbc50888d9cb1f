/* Rehearses a model's plan in the clear beside float64, a slice of the batch at a time. */
#include "graph/check/check.h"

#include <math.h>
#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/check/json.h"
#include "graph/check/reference.h"
#include "plan/fixed.h"
#include "runtime/simulation.h"

/* The float64 results of all nodes are kept while a slice is checked. */
enum { SLICE_ELEMENTS = 1 << 24 };

typedef struct {
    findings found;
    region memory;
    backend *cpu;
    weight_set *weights;
    const castor_array *inputs;

    /* Of the slice in hand. */
    castor_shape *shapes;
    castor_array *slice;
    const double **slice_values;
    lowering lowered;
    plan *plan;
    reference exact;
} checker;

/* ---- Comparing ---- */

/* The plan holds a stand-in for a mask constant, with or without a score added to it. */
static bool is_mask(double exact) {
    return exact <= PUBLIC_MASK_THRESHOLD * 0.99;
}

static void measure_size(finding *out, const double *exact, int64_t count, bool skip_masks) {
    double largest = out->largest;
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(exact[i]) <= largest) && !(skip_masks && is_mask(exact[i]))) {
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
            !(skip_masks && is_mask(exact[i])))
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
    int64_t count = castor_shape_count(&self->lowered.values[edge->id]->shape);
    measure_size(found, exact, count, found->real);
    found->outgrown |= found->whole && !dtype_holds(found->dtype, exact, count);
    double limit = found->real ? fixed_limit(self->found.model->graph->frac_bits) : INTEGER_LIMIT;
    if (found->largest > 0)
        note_headroom(self, (int32_t)label, log2(limit / found->largest));
}

static void survey(checker *self) {
    const castor_model *model = self->found.model;
    for (size_t label = 0; label < model->node_count; label++)
        for (size_t i = 0; i < model->nodes[label]->out_count; i++)
            survey_result(self, label, model->nodes[label]->out[i]);
}

/* ---- One slice ---- */

static void drop_plan(checker *self) {
    builder_free(self->lowered.builder);
    plan_free(self->plan);
    self->lowered.builder = NULL;
    self->plan = NULL;
}

static void mark(checker *self, const graph_edge *edge) {
    value *x = edge ? self->lowered.values[edge->id] : NULL;
    if (!x || x->known)
        return;
    finding *found = &self->found.edges[edge->id];
    found->dtype = x->dtype;
    found->real = dtype_is_float(x->dtype);
    found->whole = !found->real;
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
    drop_plan(self);
    TRY(lowering_run(&self->lowered, model, self->shapes, 0));
    mark_needed(self);
    for (const graph_edge *edge = model->graph->edges; edge; edge = edge->next)
        if (edge->kind == EDGE_RESULT && finding_is_secret(&self->found.edges[edge->id]))
            v_probe(self->lowered.values[edge->id], (int32_t)edge->id);
    return builder_finish(&self->plan, self->lowered.builder);
}

/* Takes the whole batch if `rows` is 0. */
static castor_status take_slice(checker *self, int64_t first, int64_t rows) {
    bool resized = !self->plan || (rows && self->shapes[0].dims[0] != rows);
    for (size_t i = 0; i < self->found.model->graph->input_count; i++) {
        castor_array *part = &self->slice[i];
        *part = self->inputs[i];
        if (rows) {
            part->shape.dims[0] = rows;
            part->values += first * shape_span(&part->shape, 1, part->shape.rank);
        }
        self->shapes[i] = part->shape;
        self->slice_values[i] = part->values;
    }
    return resized ? make_plan(self) : CASTOR_OK;
}

static castor_status check_slice(checker *self) {
    castor_status status =
        reference_run(&self->exact, self->found.model, &self->lowered, self->slice);
    simulation with = {self->weights, self->slice_values, note_headroom,
                       note_probe,    note_output,        .context = self};
    if (status == CASTOR_OK) {
        survey(self);
        status = plan_simulate(self->plan, self->cpu, &with);
    }
    reference_free(&self->exact);
    return status;
}

/* ---- The whole batch ---- */

/* On the whole arrays, so that a position in the message is the user's own. */
static castor_status check_inputs(const checker *self) {
    for (size_t i = 0; i < self->plan->input_count; i++) {
        plan_port port = self->plan->inputs[i];
        port.shape = self->inputs[port.index].shape;
        castor_status status = fixed_encode_input(NULL, self->inputs[port.index].values, &port);
        if (status != CASTOR_OK)
            return FAIL(status, "input '%s': %s",
                        self->found.model->graph->inputs[port.index].port.name, castor_error());
    }
    return CASTOR_OK;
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

/* The plan's largest tensor stands for what an operator needs inside, such as a tree's paths. */
static int64_t rows_at_once(const checker *self) {
    int64_t elements = 1;
    for (size_t i = 0; i < self->plan->probe_count; i++)
        elements += castor_shape_count(&self->plan->probes[i].shape);
    for (size_t i = 0; i < self->plan->tensor_count; i++)
        if (self->plan->tensors[i].source == FROM_STEP)
            elements = MAX(elements, 8 * self->plan->tensors[i].count);
    return MAX(SLICE_ELEMENTS / elements, 1);
}

static castor_status check_batch(checker *self) {
    const castor_model *model = self->found.model;
    bool sliced = model->graph->input_count && self->shapes[0].rank &&
                  self->shapes[0].dims[0] > 1 && model_rows_independent(model, self->shapes);
    int64_t all_rows = sliced ? self->shapes[0].dims[0] : 0;
    TRY(take_slice(self, 0, sliced));
    TRY(check_inputs(self));
    TRY(load_weights(self));
    if (!sliced)
        return check_slice(self);
    for (int64_t first = 0, rows = rows_at_once(self); first < all_rows; first += rows) {
        TRY(take_slice(self, first, MIN(rows, all_rows - first)));
        TRY(check_slice(self));
    }
    return CASTOR_OK;
}

static castor_status prepare(checker *self, size_t input_count) {
    const castor_model *model = self->found.model;
    const graph *g = model->graph;
    region *memory = &self->memory;
    self->found.edges = region_alloc(memory, g->edge_count, sizeof(finding));
    self->found.outputs = region_alloc(memory, g->output_count, sizeof(finding));
    self->found.headroom = region_alloc(memory, model->node_count, sizeof(double));
    self->shapes = region_alloc(memory, input_count, sizeof *self->shapes);
    self->slice = region_alloc(memory, input_count, sizeof *self->slice);
    self->slice_values = region_alloc(memory, input_count, sizeof *self->slice_values);
    if (!self->found.edges || !self->found.outputs || !self->found.headroom || !self->shapes ||
        !self->slice || !self->slice_values)
        return CASTOR_NO_MEMORY;
    for (size_t label = 0; label < model->node_count; label++)
        self->found.headroom[label] = INFINITY;
    for (size_t i = 0; i < input_count; i++)
        self->shapes[i] = self->inputs[i].shape;
    return model_accepts(model, self->shapes, input_count);
}

static castor_status check(char **json, checker *self, size_t input_count) {
    TRY(prepare(self, input_count));
    TRY(check_batch(self));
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
    drop_plan(&work);
    weight_set_free(work.weights, work.cpu);
    backend_close(work.cpu);
    region_free(&work.memory);
    return status;
}
