/* Choosing a model's scales from a float64 run on samples. */
#include <math.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/check/reference.h"
#include "graph/check/slices.h"
#include "graph/passes/fused.h"
#include "graph/passes/passes.h"
#include "graph/stream/prompt_samples.h"
#include "graph/texts.h"
#include "plan/fixed.h"

typedef struct {
    castor_model *model;
    region memory;
    double *edges;            /* by edge: the largest magnitude so far */
    inner_sizes *nodes;       /* by label */
    castor_shape *shapes;     /* of the last slice */
    int *given_fracs, *fracs; /* by weight: as loaded, and as the plan would have them */
} calibration;

static void note_largest(double *largest, const double *values, const castor_shape *shape) {
    *largest = fmax(*largest, largest_finite(values, castor_shape_count(shape)));
}

static castor_status measure_slice(void *context, const slice *part) {
    calibration *self = context;
    const graph *g = self->model->graph;
    reference exact;
    castor_status status =
        reference_run(&exact, self->model, &part->lowered, part->arrays, self->nodes);
    for (const graph_edge *edge = g->edges; edge && status == CASTOR_OK; edge = edge->next) {
        value *x = part->lowered.values[edge->id];
        if (x && !x->known && edge->kind != EDGE_CONSTANT && dtype_is_float(x->dtype))
            note_largest(&self->edges[edge->id], exact.values[edge->id], &x->shape);
    }
    reference_free(&exact);
    for (size_t i = 0; i < g->input_count; i++)
        self->shapes[i] = part->shapes[i];
    return status;
}

static bool has_softmax(const graph *g) {
    const graph_node *node = g->first;
    while (node && !strstr(node->type, "Softmax") && !strstr(node->type, "Attention") &&
           strcmp(node->type, "MayHoldMask") != 0)
        node = node->next;
    return node;
}

/* How low a weight's numbers go before they are masks. They are numbers if no softmax could use a
 * mask, or if the weight goes about as high. */
static double lowest_number(const castor_array *weight, bool may_mask) {
    bool high = false;
    for (int64_t i = 0, count = castor_shape_count(&weight->shape); may_mask && i < count; i++)
        high |= weight->values[i] >= -PUBLIC_ATTENTION_MASK_THRESHOLD;
    return may_mask && !high ? 0 : 1e30;
}

/* A scale that an operator has asked for stays unless the weight is too large for it, or tiny: such
 * a weight is exact there, or is compared with a value of that scale. */
static void size_weight(graph_edge *weight, int frac_bits, bool may_mask) {
    if (!dtype_is_float(weight->constant.dtype))
        return;
    double largest = fixed_largest_weight(&weight->constant, frac_bits,
                                          lowest_number(&weight->constant, may_mask));
    weight->size = largest > 0 ? size_above(largest) : 1;
    if (weight->frac == WEIGHT_FRAC_BITS || weight->sided ||
        largest > fixed_largest(weight->frac) || weight->size < 0x1p-12)
        weight->frac = frac_for_size(weight->size);
}

static void set_sizes(castor_model *model, const double *edges, const inner_sizes *nodes) {
    for (graph_edge *edge = model->graph->edges; edge; edge = edge->next)
        if (edge->kind != EDGE_CONSTANT)
            edge->size = edges ? size_above(edges[edge->id]) : 1;
    for (size_t label = 0; label < model->node_count; label++)
        model->nodes[label]->sizes =
            nodes ? inner_sizes_rounded(&nodes[label]) : (inner_sizes){{1, 1, 1, 1, 1, 1, 1}};
}

/* The secret scalar that this edge alone holds as shares, or NULL. */
static graph_edge *scalar_behind(const graph_edge *edge) {
    const graph_node *node = edge && edge->uses == 1 ? edge->producer : NULL;
    bool shared =
        node && strcmp(node->domain, FUSED_DOMAIN) == 0 && strcmp(node->type, "Shares") == 0;
    return shared && node->in[0]->uses == 1 && node->in[0]->kind == EDGE_CONSTANT ? node->in[0]
                                                                                  : NULL;
}

/* A limit such as 1e30 would take all the bits of the value that it is compared with. It does the
 * same at the end of that value's range. */
static void bring_limits_in_reach(const graph_node *node, int frac_bits) {
    if (!node_is(node, "Clip Equal Greater GreaterOrEqual Less LessOrEqual Max Min") ||
        (node->in_count != 2 && !node_is(node, "Clip")))
        return;
    for (size_t i = 0; i < node->in_count; i++) {
        graph_edge *scalar = scalar_behind(node->in[i]);
        const graph_edge *other = node_input(node, i == 0);
        if (!scalar || !other || other->size == 0)
            continue;
        double end = fixed_largest(frac_for_size(other->size));
        if (fabs(scalar->constant.values[0]) <= end || node->out[0]->size > end)
            continue;
        scalar->constant.values[0] = copysign(end, scalar->constant.values[0]);
        scalar->frac = WEIGHT_FRAC_BITS;
        size_weight(scalar, frac_bits, false);
        node->in[i]->size = scalar->size;
    }
}

static castor_status calibrate(calibration *self, const castor_array *samples, size_t count) {
    castor_model *model = self->model;
    graph *g = model->graph;
    TRY(texts_digest(&samples, &self->memory, samples, count));
    g->calibrated = true;
    bool may_mask = has_softmax(g);
    for (size_t i = 0; i < model->weight_count; i++)
        size_weight(model->weights[i], g->frac_bits, may_mask);
    /* The run takes only its shapes from the plan, for which any sizes will do. */
    set_sizes(model, NULL, NULL);
    for (size_t first = 0; first < MAX(count, 1); first += MAX(g->input_count, 1))
        TRY(slices_visit(model, samples + first, g->input_count, measure_slice, self));
    set_sizes(model, self->edges, self->nodes);
    for (const graph_node *node = g->first; node; node = node->next)
        bring_limits_in_reach(node, g->frac_bits);
    TRY(lowering_weight_fracs(self->fracs, model, self->shapes));
    for (size_t i = 0; i < model->weight_count; i++)
        model->weights[i]->frac = self->fracs[i];
    return model_encode_weights(model, NULL, NULL);
}

static castor_status prepare(calibration *self, size_t count) {
    const castor_model *model = self->model;
    const graph *g = model->graph;
    TRY(graph_require_supported(g));
    if (g->calibrated)
        return FAIL(CASTOR_INVALID, "the model is calibrated already");
    if (!model->has_weights)
        return FAIL(CASTOR_INVALID, "only the model's owner can calibrate it");
    if (g->input_count ? count == 0 || count % g->input_count : count != 0)
        return FAIL(CASTOR_INVALID, "expected samples of %zu input%s, but found %zu arrays",
                    g->input_count, g->input_count == 1 ? "" : "s", count);
    region *memory = &self->memory;
    self->edges = region_alloc(memory, g->edge_count, sizeof *self->edges);
    self->nodes = region_alloc(memory, model->node_count, sizeof *self->nodes);
    self->shapes = region_alloc(memory, g->input_count, sizeof *self->shapes);
    self->fracs = region_alloc(memory, model->weight_count, sizeof *self->fracs);
    self->given_fracs = region_alloc(memory, model->weight_count, sizeof *self->given_fracs);
    if (!self->edges || !self->nodes || !self->shapes || !self->fracs || !self->given_fracs)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < model->weight_count; i++)
        self->given_fracs[i] = model->weights[i]->frac;
    return CASTOR_OK;
}

castor_status castor_model_calibrate(castor_model *self, const castor_array *samples,
                                     size_t count) {
    if (!self || (!samples && count))
        return FAIL(CASTOR_INVALID, "calibrating needs a model and its samples");
    calibration work = {.model = self};
    castor_status status = prompt_as_samples(&samples, &count, &work.memory, self, true);
    if (status == CASTOR_OK)
        status = prepare(&work, count);
    if (status == CASTOR_OK) {
        status = calibrate(&work, samples, count);
        self->graph->calibrated = status == CASTOR_OK;
        self->graph->strict |= status == CASTOR_OK;
        for (size_t i = 0; status != CASTOR_OK && i < self->weight_count; i++)
            self->weights[i]->frac = work.given_fracs[i];
    }
    region_free(&work.memory);
    return status;
}
