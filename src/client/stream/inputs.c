#include <inttypes.h>

#include "base/status.h"
#include "client/stream/stream.h"
#include "graph/texts.h"

static size_t given_input_count(const graph *g) {
    size_t count = 0;
    for (size_t i = 0; i < g->input_count; i++)
        count += kept_output_of(g, i) == NO_PORT;
    return count;
}

static castor_status take_ids(step_inputs *given) {
    if (given->count != 1)
        return FAIL(CASTOR_INVALID, "a decoder takes one array of token ids, not %zu arrays",
                    given->count);
    castor_array *matrix = region_alloc(&given->memory, 1, sizeof *matrix);
    if (!matrix)
        return CASTOR_NO_MEMORY;
    TRY(prompt_as_matrix(matrix, given->arrays));
    given->arrays = matrix;
    return CASTOR_OK;
}

static castor_status zeros_of(castor_array *out, region *memory) {
    int64_t count = castor_shape_count(&out->shape);
    if (count < 0)
        return FAIL(CASTOR_INVALID, "the state is too large");
    out->values = region_alloc(memory, (size_t)count + 1, sizeof *out->values);
    return out->values ? CASTOR_OK : CASTOR_NO_MEMORY;
}

/* Puts arrays for the state among the given ones. Only the first step reads their values. */
static castor_status add_state(const castor_stream *self, step_inputs *given) {
    const graph *g = self->known->model->graph;
    bool first = self->steps_done == 0;
    size_t wanted = given_input_count(g);
    if (first && given->count == g->input_count)
        return CASTOR_OK;
    if (given->count != wanted)
        return FAIL(CASTOR_INVALID, "expected %zu input%s beside the state, but found %zu", wanted,
                    wanted == 1 ? "" : "s", given->count);
    castor_array *all = region_alloc(&given->memory, g->input_count + 1, sizeof *all);
    castor_shape *shapes = region_alloc(&given->memory, g->input_count + 1, sizeof *shapes);
    if (!all || !shapes)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0, next = 0; i < g->input_count; i++) {
        bool kept = kept_output_of(g, i) != NO_PORT;
        all[i] = kept ? (castor_array){.dtype = g->inputs[i].port.dtype} : given->arrays[next++];
        shapes[i] = all[i].shape;
    }
    for (size_t i = 0; i < g->input_count; i++) {
        if (kept_output_of(g, i) == NO_PORT)
            continue;
        if (first) {
            TRY(kept_default_shape(&all[i].shape, g, i, shapes));
            TRY(zeros_of(&all[i], &given->memory));
        } else {
            all[i].shape = self->terms.shapes[i];
        }
    }
    given->arrays = all;
    given->count = g->input_count;
    return CASTOR_OK;
}

static castor_status complete(const castor_stream *self, step_inputs *given) {
    if (self->decodes)
        return take_ids(given);
    TRY(add_state(self, given));
    return texts_check(self->known->model, given->arrays, given->count);
}

static int64_t context_of(const plan_sequence *phases) {
    int64_t tokens = 0;
    for (size_t i = 0; i < phases->phase_count; i++)
        tokens += phases->phases[i].steps * phases->phases[i].tokens;
    return tokens;
}

castor_status stream_plan(castor_stream *self, step_inputs *given) {
    const graph *g = self->known->model->graph;
    self->decodes = self->needs_decoder || graph_first_cache(g) != NO_PORT;
    if (self->decodes)
        TRY(decoder_find(&self->decoder, g));
    TRY(complete(self, given));
    castor_shape *shapes = region_alloc(&self->memory, given->count + 1, sizeof *shapes);
    if (!shapes)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < given->count; i++)
        shapes[i] = given->arrays[i].shape;
    self->terms = (stream_terms){shapes, given->count, self->options.max_context};
    TRY(model_lower_stream(&self->phases, self->known->model, &self->terms, LOWERING_BYTES));
    if (self->decodes) {
        self->limits = decoder_limits_of(g, &self->decoder, &self->phases->phases[0].shown);
        self->limits.context = context_of(self->phases);
    }
    return CASTOR_OK;
}

static castor_status accept_ids(const castor_stream *self, const castor_array *ids) {
    int64_t prompts = self->terms.shapes->dims[0];
    if (ids->shape.dims[0] != prompts)
        return FAIL(CASTOR_INVALID,
                    "the stream has %" PRId64 " prompts, but the ids have %" PRId64 " rows",
                    prompts, ids->shape.dims[0]);
    if (self->tokens_seen + ids->shape.dims[1] > self->limits.context)
        return FAIL(CASTOR_INVALID,
                    "the stream has taken %" PRId64 " tokens, and its longest context is %" PRId64,
                    self->tokens_seen, self->limits.context);
    return decoder_check_prompt(&self->limits, ids);
}

castor_status stream_accept(const castor_stream *self, step_inputs *given) {
    const castor_model *model = self->known->model;
    TRY(complete(self, given));
    if (self->decodes)
        return accept_ids(self, given->arrays);
    for (size_t i = 0; i < given->count; i++)
        if (!shape_equal(&given->arrays[i].shape, &self->terms.shapes[i]))
            return FAIL(CASTOR_INVALID, "input '%s': the stream began with shape %s, but found %s",
                        model->graph->inputs[i].port.name,
                        shape_format(&self->terms.shapes[i]).text,
                        shape_format(&given->arrays[i].shape).text);
    return model_check_values(model, &sequence_phase_at(self->phases, self->steps_done)->shown,
                              given->arrays);
}

castor_status stream_next_inputs(const castor_array **out, const castor_stream *self,
                                 step_inputs *accepted, int64_t first) {
    *out = accepted->arrays;
    if (!self->decodes)
        return CASTOR_OK;
    const sequence_phase *phase = sequence_phase_at(self->phases, self->steps_done);
    decoder_step at = {accepted->arrays->shape.dims[0], phase->tokens, phase->past,
                       self->tokens_seen};
    castor_array *made = NULL;
    TRY(decoder_inputs(&made, &accepted->memory, self->known->model->graph, &at, accepted->arrays,
                       first));
    *out = made;
    return model_check_values(self->known->model, &phase->shown, made);
}
