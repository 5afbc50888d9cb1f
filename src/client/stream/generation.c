#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/status.h"
#include "base/util.h"
#include "client/stream/sampling.h"
#include "client/stream/stream.h"

struct castor_generation {
    castor_generation_options options;
    castor_stream *stream;
    castor_array input; /* the prompt, and then the newest tokens */
    castor_result *step;
    castor_tokens tokens;
    int64_t *ids;
    bool *stopped;
    size_t running; /* prompts that have not stopped */
    int64_t drawn;  /* tokens for each prompt */
    candidate *scratch;
    region memory;
};

static castor_status read_options(castor_generation *self, const castor_generation_options *given) {
    castor_generation_options *options = &self->options;
    TRY(options_read(options, sizeof *options, given));
    if (options->max_tokens < 1)
        return FAIL(CASTOR_INVALID, "the most new tokens must be given, and be at least 1");
    if (options->stop_id_count == 0)
        return sampling_check(options);
    REFUSE_NULL(options->stop_ids);
    options->stop_ids =
        region_copy(&self->memory, options->stop_ids, options->stop_id_count, sizeof(int64_t));
    return options->stop_ids ? sampling_check(options) : CASTOR_NO_MEMORY;
}

static castor_status take_prompt(castor_generation *self, const castor_array *prompt) {
    TRY(prompt_as_matrix(&self->input, prompt));
    size_t prompts = self->running = (size_t)self->input.shape.dims[0];
    self->input.values = region_copy(&self->memory, prompt->values,
                                     (size_t)castor_shape_count(&prompt->shape), sizeof(double));
    self->ids = region_alloc(&self->memory, prompts, sizeof *self->ids);
    self->stopped = region_alloc(&self->memory, prompts, sizeof *self->stopped);
    self->tokens = (castor_tokens){prompts, self->ids, NULL};
    return self->input.values && self->ids && self->stopped ? CASTOR_OK : CASTOR_NO_MEMORY;
}

/* The last new token is never an input. */
static castor_status open_stream(castor_generation *self, castor_client *client, const char *name) {
    int64_t fed = MIN(self->options.max_tokens - 1, CASTOR_MAX_CONTEXT);
    castor_stream_options options = {sizeof options, self->options.profile, self->options.strict,
                                     self->input.shape.dims[1] + fed, self->options.idle_seconds};
    TRY(castor_stream_open(&self->stream, client, name, &options));
    self->stream->needs_decoder = true;
    return CASTOR_OK;
}

castor_status castor_generation_open(castor_generation **out, castor_client *client,
                                     const char *name, const castor_array *prompt,
                                     const castor_generation_options *options) {
    REFUSE_NULL_OUT(out);
    REFUSE_NULL(prompt);
    castor_generation *self = calloc(1, sizeof *self);
    castor_status status = self ? read_options(self, options) : FAIL_NO_MEMORY();
    if (status == CASTOR_OK)
        status = take_prompt(self, prompt);
    if (status == CASTOR_OK)
        status = open_stream(self, client, name);
    if (status == CASTOR_OK)
        *out = self;
    else
        castor_generation_close(self);
    return status;
}

static bool is_stop(const castor_generation_options *options, int64_t id) {
    for (size_t i = 0; i < options->stop_id_count; i++)
        if (options->stop_ids[i] == id)
            return true;
    return false;
}

static castor_status draw_tokens(castor_generation *self, const castor_array *logits) {
    size_t prompts = self->tokens.count, count = (size_t)castor_shape_count(&logits->shape);
    size_t width = count / prompts;
    if (width == 0 || logits->shape.rank < 1 ||
        (size_t)logits->shape.dims[logits->shape.rank - 1] * prompts != count)
        return FAIL(CASTOR_INVALID, "the model's logits have shape %s, not a row for each prompt",
                    shape_format(&logits->shape).text);
    if (!self->scratch)
        self->scratch = region_alloc(&self->memory, width, sizeof *self->scratch);
    if (!self->scratch)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < prompts; i++) {
        if (self->stopped[i])
            continue;
        double uniform = sampling_uniform(&self->options, (uint64_t)self->drawn * prompts + i);
        self->ids[i] = sampling_draw(self->scratch, logits->values + i * width, width,
                                     &self->options, uniform);
        self->input.values[i] = (double)self->ids[i];
        self->stopped[i] = is_stop(&self->options, self->ids[i]);
        self->running -= self->stopped[i];
    }
    self->input.shape.dims[1] = 1;
    self->drawn++;
    return CASTOR_OK;
}

castor_status castor_generation_next(const castor_tokens **out, castor_generation *self) {
    REFUSE_NULL_OUT(out);
    REFUSE_NULL(self);
    if (self->running == 0 || self->drawn == self->options.max_tokens)
        return CASTOR_OK;
    castor_result_free(self->step);
    TRY(castor_stream_step(&self->step, self->stream, &self->input, 1));
    TRY(draw_tokens(self, &self->step->outputs[self->stream->decoder.logits]));
    self->tokens.step = self->step;
    *out = &self->tokens;
    return CASTOR_OK;
}

castor_status castor_generation_finish(castor_result **out, castor_generation *self) {
    return castor_stream_finish(out, self ? self->stream : NULL);
}

void castor_generation_close(castor_generation *self) {
    if (!self)
        return;
    castor_result_free(self->step);
    castor_stream_close(self->stream);
    region_free(&self->memory);
    free(self);
}
