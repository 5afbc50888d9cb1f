#include "graph/stream/lower.h"

#include <stdlib.h>

#include "arith/indexing/arrange.h"
#include "arith/ports/kept.h"
#include "base/status.h"
#include "base/util.h"
#include "graph/passes/passes.h"
#include "graph/stream/cache_views.h"
#include "plan/fixed.h"

enum {
    PROMPT_PIECE = 128, /* tokens at a step, which bounds the memory of the scores */
    LEAST_WINDOW = 64,
    DEFAULT_NEW_TOKENS = 256
};

/* ---- One step ---- */

typedef struct {
    lowering_hooks hooks;
    const graph *graph;
    const castor_shape *shapes;
    const decoder_ports *decoder; /* NULL for any other model */
    bool first;
    const graph_node *head; /* the product that gives a decoder's logits, or NULL */
    cache_view *views;
    bool follows_alarm;
} step_lowering;

static kept_value kept_value_of(const step_lowering *self, size_t output) {
    const graph *g = self->graph;
    size_t input = kept_input_of(g, output);
    castor_dtype dtype = g->inputs[input].port.dtype;
    double size = MAX(g->inputs[input].edge->size, g->outputs[output].edge->size);
    return (kept_value){(int32_t)output, dtype, self->shapes[input],
                        g->calibrated && dtype_is_float(dtype) ? size : 0};
}

static value *make_input(lowering_hooks *hooks, builder *b, size_t index) {
    const step_lowering *self = (step_lowering *)hooks;
    size_t output = kept_output_of(self->graph, index);
    if (output == NO_PORT && self->decoder)
        return v_input_up_to(b, (int32_t)index, self->graph->inputs[index].port.dtype,
                             &self->shapes[index],
                             index == self->decoder->mask ? 1 : INTEGER_LIMIT);
    if (output == NO_PORT)
        return NULL;
    kept_value which = kept_value_of(self, output);
    int axis = kept_growing_axis(self->graph, output);
    if (axis == NOT_GROWING)
        return self->first
                   ? v_input_of_size(b, (int32_t)index, which.dtype, &which.shape, which.size)
                   : v_kept(b, &which);
    self->views[kept_source(self->graph, output)->id] = cache_view_start();
    return v_cache(b, &which, axis);
}

static value *last_position(const step_lowering *self, value *x) {
    int64_t tokens = self->shapes[self->decoder->ids].dims[1];
    return x->shape.rank == 3 && x->shape.dims[1] == tokens ? v_slice(x, 1, tokens - 1, 1, 1) : x;
}

static castor_status evaluate(lowering_hooks *hooks, value **values, builder *b,
                              const graph_node *node) {
    const step_lowering *self = (step_lowering *)hooks;
    if (node == self->head && values[node->in[1]->id]->shape.rank == 2)
        return node_evaluate_on(values, b, self->graph, node,
                                last_position(self, values[node->in[0]->id]));
    return cache_views_evaluate(self->views, values, b, self->graph, node);
}

static bool is_kept(lowering_hooks *hooks, size_t index) {
    return kept_input_of(((step_lowering *)hooks)->graph, index) != NO_PORT;
}

static value *make_output(lowering_hooks *hooks, size_t index, value *x) {
    step_lowering *self = (step_lowering *)hooks;
    if (is_kept(hooks, index)) {
        kept_value which = kept_value_of(self, index);
        if (kept_growing_axis(self->graph, index) == NOT_GROWING)
            v_keep(x, &which);
        return NULL;
    }
    x = self->decoder && index == self->decoder->logits ? last_position(self, x) : x;
    if (!x || x->known || self->follows_alarm)
        return x;
    self->follows_alarm = true;
    return v_after_earlier_steps(x);
}

/* Only elementwise work with scalars and vectors, such as a bias or a cap, may follow it. */
static const graph_node *find_head(const graph_edge *logits) {
    while (logits->uses == 1 && logits->producer) {
        const graph_node *node = logits->producer;
        if (node_is(node, "MatMul"))
            return node;
        bool swapped = node->row->binary && node->in[0]->kind == EDGE_CONSTANT;
        const graph_edge *other = node->row->binary ? node->in[!swapped] : NULL;
        if (other ? other->kind != EDGE_CONSTANT || other->constant.shape.rank > 1
                  : !node->row->unary && !node_is(node, "Cast"))
            break;
        logits = node->in[swapped];
    }
    return NULL;
}

static castor_status lower_step(plan **out, const castor_model *model, const castor_shape *shapes,
                                const decoder_ports *decoder, bool first, size_t memory_limit) {
    const graph *g = model->graph;
    TRY(graph_require_supported(g));
    step_lowering self = {
        {make_input, evaluate, make_output, is_kept, NULL}, g, shapes, decoder, .first = first};
    self.head = decoder ? find_head(g->outputs[decoder->logits].edge) : NULL;
    self.views = calloc(g->edge_count, sizeof *self.views);
    if (!self.views)
        return FAIL_NO_MEMORY();
    castor_status status = model_lower_with(out, model, shapes, &self.hooks, memory_limit);
    free(self.views);
    return status;
}

/* ---- The phases of a decoder ---- */

typedef struct {
    const castor_model *model;
    decoder_ports ports;
    size_t memory_limit;
    decoder_limits limits;
    int64_t prompts, length, context;
} decoder_stream;

static castor_status lower_decoder_step(plan **out, const decoder_stream *self,
                                        const decoder_step *at) {
    const graph *g = self->model->graph;
    castor_shape *shapes = calloc(g->input_count, sizeof *shapes);
    castor_status status = shapes ? decoder_shapes(shapes, g, &self->ports, at) : FAIL_NO_MEMORY();
    if (status == CASTOR_OK)
        status =
            lower_step(out, self->model, shapes, &self->ports, at->seen == 0, self->memory_limit);
    free(shapes);
    return status;
}

static castor_status begin_decoder(decoder_stream *self) {
    TRY(decoder_find(&self->ports, self->model->graph));
    self->limits = decoder_limits_of(self->model->graph, &self->ports, NULL);
    return CASTOR_OK;
}

castor_status decoder_find_limits(decoder_limits *out, const castor_model *self) {
    decoder_stream stream = {.model = self};
    TRY(begin_decoder(&stream));
    int64_t prompts = MAX(self->graph->inputs[stream.ports.ids].port.shape.dims[0], 1);
    plan *p = NULL;
    TRY(lower_decoder_step(&p, &stream, &(decoder_step){prompts, 1, 0, 0}));
    *out = decoder_limits_of(self->graph, &stream.ports, p);
    plan_free(p);
    return CASTOR_OK;
}

static castor_status settle_context(decoder_stream *self, const plan *first) {
    self->limits = decoder_limits_of(self->model->graph, &self->ports, first);
    if (self->context == 0)
        self->context = MIN(self->length + DEFAULT_NEW_TOKENS, self->limits.context);
    return decoder_check_length(&self->limits, self->length, self->context);
}

/* The step after `seen` tokens. An odd piece of the prompt comes first. */
static decoder_step step_after(const decoder_stream *self, int64_t seen) {
    int64_t piece = self->limits.one_at_a_time ? 1 : PROMPT_PIECE;
    if (seen == 0)
        return (decoder_step){self->prompts, (self->length - 1) % piece + 1, 0, 0};
    int64_t tokens = seen < self->length ? piece : 1;
    int64_t window = self->limits.pads ? self->context : seen + tokens;
    while ((window + 1) / 2 >= MAX(seen + tokens, LEAST_WINDOW))
        window = (window + 1) / 2;
    return (decoder_step){self->prompts, tokens, window - tokens, seen};
}

static castor_status lower_decoder(plan_sequence *out, decoder_stream *self) {
    for (int64_t seen = 0; seen == 0 || seen < self->context;) {
        decoder_step at = step_after(self, seen);
        int64_t end = MIN(at.past + at.tokens, at.tokens > 1 ? self->length : INT64_MAX);
        sequence_phase phase = {.steps = (end - seen) / at.tokens, .tokens = at.tokens, at.past};
        TRY(lower_decoder_step(&phase.plan, self, &at));
        TRY(sequence_add(out, phase));
        if (seen == 0)
            TRY(settle_context(self, phase.plan));
        if (self->memory_limit && out->host_bytes > self->memory_limit)
            return FAIL(CASTOR_NO_MEMORY,
                        "the stream's plans take more than %zu MB; try fewer tokens",
                        self->memory_limit / 1000000);
        seen += phase.steps * at.tokens;
    }
    return CASTOR_OK;
}

/* ---- Any stream ---- */

static castor_status lower_phases(plan_sequence *out, const castor_model *model,
                                  const stream_terms *terms, size_t memory_limit) {
    const graph *g = model->graph;
    if (graph_first_cache(g) != NO_PORT) {
        if (terms->shape_count != 1 || terms->shapes->rank != 2 ||
            castor_shape_count(terms->shapes) <= 0)
            return FAIL(CASTOR_INVALID, "a decoder takes one matrix of token ids");
        if (terms->context < 0)
            return FAIL(CASTOR_INVALID, "the longest context cannot be negative");
        decoder_stream stream = {model, .memory_limit = memory_limit,
                                 .prompts = terms->shapes->dims[0],
                                 .length = terms->shapes->dims[1], .context = terms->context};
        TRY(begin_decoder(&stream));
        return lower_decoder(out, &stream);
    }
    bool keeps = false;
    for (size_t i = 0; i < g->output_count; i++)
        keeps |= kept_input_of(g, i) != NO_PORT;
    if (!keeps)
        return FAIL(CASTOR_INVALID,
                    "the model keeps no state; its owner can name some with --keep");
    TRY(model_accepts(model, terms->shapes, terms->shape_count));
    for (int later = 0; later < 2; later++) {
        sequence_phase phase = {.steps = later ? ENDLESS_STEPS : 1};
        TRY(lower_step(&phase.plan, model, terms->shapes, NULL, !later, memory_limit));
        TRY(sequence_add(out, phase));
    }
    return CASTOR_OK;
}

castor_status model_lower_stream(plan_sequence **out, const castor_model *self,
                                 const stream_terms *terms, size_t memory_limit) {
    TRY(sequence_create(out));
    castor_status status = lower_phases(*out, self, terms, memory_limit);
    if (status != CASTOR_OK) {
        sequence_free(*out);
        *out = NULL;
    }
    return status;
}
