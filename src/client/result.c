#include "client/result.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"

castor_status result_create(job_result **out, known_model *known) {
    *out = malloc(sizeof **out);
    if (!*out)
        return FAIL_NO_MEMORY();
    **out = (job_result){.shown.model = known->model, .known = known};
    known->entry.references++;
    return CASTOR_OK;
}

castor_status result_allocate_outputs(job_result *self, const slicing *cut) {
    size_t count = castor_model_output_count(self->shown.model);
    self->outputs = region_alloc(&self->memory, count + 1, sizeof *self->outputs);
    if (!self->outputs)
        return CASTOR_NO_MEMORY;
    self->shown.outputs = self->outputs;
    self->shown.output_count = count;
    for (size_t i = 0; i < plan_value_count(cut->plan); i++) {
        plan_port whole = slicing_whole_port(cut, &cut->plan->outputs[i]);
        castor_dtype dtype = castor_model_output(self->shown.model, (size_t)whole.index)->dtype;
        TRY(castor_array_zeros(&self->outputs[whole.index], dtype, &whole.shape));
        /* Takes the page faults now, while the parties make their plans. */
        explicit_bzero(self->outputs[whole.index].values,
                       (size_t)castor_shape_count(&whole.shape) * sizeof(double));
    }
    return CASTOR_OK;
}

/* The dealer's plan has no labels, so nodes are looked up in our own. */
static castor_status add_span(job_result *self, const Wire__Span *given, int role,
                              const plan *ran) {
    castor_span *span = region_alloc(&self->memory, 1, sizeof *span);
    const castor_span **spans =
        region_grow(&self->memory, (void *)self->spans, self->shown.span_count, sizeof span);
    if (!span || !spans)
        return CASTOR_NO_MEMORY;
    *span = (castor_span){.role = role,
                          .node = given->step < ran->step_count ? ran->steps[given->step].node : -1,
                          .name = given->name,
                          .start = given->start};
    for (size_t phase = 0; phase < MIN(given->n_seconds, CASTOR_PHASES); phase++)
        span->seconds[phase] = given->seconds[phase];
    spans[self->shown.span_count++] = span;
    self->shown.spans = self->spans = spans;
    return CASTOR_OK;
}

static castor_status add_fallback(job_result *self, const char *text, int role,
                                  const char *device) {
    char line[ERROR_BYTES];
    (void)snprintf(line, sizeof line, "%s on %s: %s", role_name(role), device, text);
    const char *kept = region_text(&self->memory, line);
    const char **lines = region_grow(&self->memory, (void *)self->fallbacks,
                                     self->shown.fallback_count, sizeof kept);
    if (!kept || !lines)
        return CASTOR_NO_MEMORY;
    lines[self->shown.fallback_count++] = kept;
    self->shown.fallbacks = self->fallbacks = lines;
    return CASTOR_OK;
}

castor_status result_take_report(job_result *self, channel *link, int role, const plan *ran) {
    castor_result *shown = &self->shown;
    Wire__Message *message = NULL;
    TRY(message_expect(&message, &self->memory, link, WIRE__MESSAGE__BODY_REPORT,
                       LARGE_MESSAGE_BYTES));
    const Wire__Report *report = message->report;
    if (role == ROLE_DEALER) {
        shown->dealer_bytes = report->sent_bytes;
        shown->dealer_device = report->device;
    } else {
        shown->party_bytes[role] = report->sent_bytes;
        shown->devices[role] = report->device;
        shown->rounds = MAX(shown->rounds, report->rounds);
        shown->peak_device_bytes = MAX(shown->peak_device_bytes, report->device_bytes);
    }
    for (size_t i = 0; i < report->n_fallbacks; i++)
        TRY(add_fallback(self, report->fallbacks[i], role, report->device));
    for (size_t i = 0; i < report->n_spans; i++)
        TRY(add_span(self, report->spans[i], role, ran));
    return CASTOR_OK;
}

void castor_result_free(castor_result *self) {
    job_result *whole = (job_result *)self;
    if (!whole)
        return;
    for (size_t i = 0; i < self->output_count; i++)
        castor_array_free(&whole->outputs[i]);
    cache_release(&whole->known->entry);
    region_free(&whole->memory);
    free(whole);
}
