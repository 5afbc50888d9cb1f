#include "client/result.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/ml/columns/encoders.h"
#include "plan/fixed.h"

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
    /* An output for which the plan has no port stays empty. */
    for (size_t i = 0; i < count; i++)
        self->outputs[i] =
            (castor_array){castor_model_output(self->shown.model, i)->dtype, *SHAPE(0), NULL};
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

void result_name_job(job_result *self, int replica, const uint8_t id[JOB_NAME_BYTES]) {
    sodium_bin2hex(self->job, sizeof self->job, id, JOB_NAME_BYTES);
    self->part = (castor_part){replica, self->job};
    self->parts[0] = &self->part;
    self->shown.replica = replica;
    self->shown.parts = self->parts;
    self->shown.part_count = 1;
}

/* The dealer's plan has no labels, so nodes are looked up in our own. */
static castor_status add_span(job_result *self, const Wire__Span *given, int role,
                              const plan *ran) {
    castor_span *span = region_alloc(&self->memory, 1, sizeof *span);
    const castor_span **spans =
        region_grow(&self->memory, (void *)self->spans, self->shown.span_count, sizeof span);
    if (!span || !spans)
        return CASTOR_NO_MEMORY;
    const sequence_phase *phase = ran ? NULL : sequence_phase_at(self->phases, (int64_t)given->run);
    ran = phase ? phase->plan : ran;
    *span = (castor_span){
        .role = role,
        .node = ran && given->step < ran->step_count ? ran->steps[given->step].node : -1,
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

static castor_status check_alarm(const job_result *self, const alarm_state *alarm, bool strict) {
    const graph *g = self->shown.model->graph;
    const char *advice =
        g->calibrated ? "these inputs are unlike the samples that it was calibrated on"
                      : "its owner can find the node with 'castor check', or use --calibrate";
    if (alarm->failed && encoders_refuse_unknown(g))
        return FAIL(CASTOR_INVALID,
                    "a cell holds a category that the model refuses, or a value left its range, so "
                    "there is no answer; %s",
                    advice);
    if (alarm->failed)
        return FAIL(CASTOR_INVALID,
                    "a value in the model left its range, or an integer its type, so there is no "
                    "answer; %s",
                    advice);
    if (alarm->doubtful && (strict || g->strict || g->calibrated))
        return FAIL(CASTOR_INVALID,
                    "a value in the model came near the end of its range or was too small to be "
                    "exact, so the answer is refused; %s",
                    advice);
    return CASTOR_OK;
}

static castor_status check_outputs(const job_result *result) {
    const graph *g = result->shown.model->graph;
    for (size_t i = 0; i < g->output_count; i++) {
        const castor_array *output = &result->outputs[i];
        if (!dtype_holds(output->dtype, output->values, castor_shape_count(&output->shape)))
            return FAIL(CASTOR_INVALID,
                        "output '%s' does not fit in %s on these inputs; its owner can find the "
                        "node with 'castor check'",
                        g->outputs[i].port.name, castor_dtype_name(output->dtype));
    }
    return CASTOR_OK;
}

castor_status result_judge(job_result *self, const alarm_state *alarm, bool strict) {
    self->shown.doubtful = alarm->doubtful;
    TRY(check_alarm(self, alarm, strict));
    return check_outputs(self);
}

static castor_status join_output(job_result *const *parts, size_t count, size_t index) {
    castor_array *first = &parts[0]->outputs[index], joined;
    castor_shape shape = first->shape;
    for (size_t i = 1; i < count; i++) {
        const castor_shape *later = &parts[i]->outputs[index].shape;
        if (shape.rank == 0 || later->rank != shape.rank ||
            memcmp(later->dims + 1, shape.dims + 1, (size_t)(shape.rank - 1) * sizeof(int64_t)) !=
                0)
            return FAIL(CASTOR_INVALID, "the replicas' outputs could not be joined");
        shape.dims[0] += later->dims[0];
    }
    TRY(castor_array_zeros(&joined, first->dtype, &shape));
    for (size_t i = 0, place = 0; i < count; i++) {
        castor_array *piece = &parts[i]->outputs[index];
        size_t size = (size_t)castor_shape_count(&piece->shape);
        if (size > 0)
            memcpy(joined.values + place, piece->values, size * sizeof(double));
        place += size;
        castor_array_free(piece);
    }
    *first = joined;
    return CASTOR_OK;
}

/* Both lists hold pointers. */
static void *join_lists(region *memory, const void *one, size_t count, const void *other,
                        size_t more) {
    void **both = (void **)region_alloc(memory, count + more + 1, sizeof *both);
    if (both && count > 0)
        memcpy((void *)both, one, count * sizeof *both);
    if (both && more > 0)
        memcpy((void *)(both + count), other, more * sizeof *both);
    return (void *)both;
}

static castor_status add_costs(job_result *self, const castor_result *part) {
    castor_result *sum = &self->shown;
    sum->slices += part->slices;
    sum->rounds += part->rounds;
    for (int party = 0; party < sum->parties; party++)
        sum->party_bytes[party] += part->party_bytes[party];
    sum->dealer_bytes += part->dealer_bytes;
    sum->peak_device_bytes = MAX(sum->peak_device_bytes, part->peak_device_bytes);
    sum->doubtful |= part->doubtful;
    self->parts[sum->part_count++] = part->parts[0];
    sum->fallbacks =
        (const char **)join_lists(&self->memory, (const void *)sum->fallbacks, sum->fallback_count,
                                  (const void *)part->fallbacks, part->fallback_count);
    sum->fallback_count += part->fallback_count;
    return sum->fallbacks ? CASTOR_OK : CASTOR_NO_MEMORY;
}

castor_status result_join(job_result *const *parts, size_t count) {
    for (size_t i = 1; i < count; i++)
        parts[i - 1]->next = parts[i];
    for (size_t i = 1; i < count; i++)
        TRY(add_costs(parts[0], &parts[i]->shown));
    for (size_t index = 0; index < parts[0]->shown.output_count; index++)
        TRY(join_output(parts, count, index));
    return CASTOR_OK;
}

void castor_result_free(castor_result *self) {
    job_result *whole = (job_result *)self;
    if (!whole)
        return;
    for (size_t i = 0; i < self->output_count; i++)
        castor_array_free(&whole->outputs[i]);
    castor_result_free((castor_result *)whole->next);
    castor_model_free(whole->own);
    cache_release(&whole->known->entry);
    region_free(&whole->memory);
    free(whole);
}
