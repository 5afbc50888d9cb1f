#include "client/stream/stream.h"

#include <stdlib.h>

#include "base/options.h"
#include "base/process/fork.h"
#include "base/util.h"
#include "client/job_calls.h"
#include "graph/texts.h"

castor_status castor_stream_open(castor_stream **out, castor_client *client, const char *name,
                                 const castor_stream_options *options) {
    REFUSE_NULL_OUT(out);
    REFUSE_NULL(client);
    TRY(model_name_check(name));
    castor_stream_options read;
    TRY(options_read(&read, sizeof read, options));
    if (read.max_context < 0)
        return FAIL(CASTOR_INVALID, "the longest context cannot be negative");
    if (!(read.idle_seconds >= 0 && read.idle_seconds <= CASTOR_STREAM_IDLE_SECONDS))
        return FAIL(CASTOR_INVALID, "a stream may be idle for at most %d s",
                    CASTOR_STREAM_IDLE_SECONDS);
    castor_stream *self = *out = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->client = client;
    self->options = read;
    (void)snprintf(self->name, sizeof self->name, "%s", name);
    return CASTOR_OK;
}

/* The parties wipe the state when the connections go. */
static castor_status break_off(castor_stream *self, castor_status failure) {
    call_name_job(&self->call, failure, self->id);
    self->ended = call_hang_up(&self->call, failure);
    self->why = error_save();
    return failure;
}

static castor_status begin_call(castor_stream *self) {
    REFUSE_NULL(self);
    TRY(client_begin_call(self->client));
    if (self->ended != CASTOR_OK)
        return FAIL(self->ended, "the stream has ended: %s", self->why.text);
    castor_status status = self->steps_done > 0 ? call_continue(&self->call) : CASTOR_OK;
    return status == CASTOR_OK ? status : break_off(self, status);
}

static castor_status take_inputs(castor_stream *self, step_inputs *given) {
    TRY(inputs_check_arrays(given->arrays, given->count));
    TRY(texts_digest(&given->arrays, &given->memory, given->arrays, given->count));
    if (self->steps_done > 0)
        return stream_accept(self, given);
    castor_status status = stream_start(self, given);
    return status == CASTOR_OK ? status : call_hang_up(&self->call, status);
}

/* A decoder takes a long prompt in pieces, and later ids one at a time. */
static castor_status run_steps(job_result **out, castor_stream *self, step_inputs *accepted) {
    int64_t start = self->tokens_seen;
    do {
        const castor_array *inputs = NULL;
        castor_result_free((castor_result *)*out);
        *out = NULL;
        TRY(stream_next_inputs(&inputs, self, accepted, self->tokens_seen - start));
        TRY(stream_exchange(out, self, inputs));
    } while (self->decodes && self->tokens_seen - start < accepted->arrays->shape.dims[1]);
    return CASTOR_OK;
}

/* The parties report their totals, and `latest` is to have what it has added to them. */
static void count_costs(castor_result *spent, castor_result *latest) {
    latest->rounds -= spent->rounds;
    spent->rounds += latest->rounds;
    for (int party = 0; party < latest->parties; party++) {
        latest->party_bytes[party] -= spent->party_bytes[party];
        spent->party_bytes[party] += latest->party_bytes[party];
    }
    spent->seconds += latest->seconds;
    spent->setup_seconds += latest->setup_seconds;
}

static castor_status take_step(job_result **out, castor_stream *self, step_inputs *given) {
    double called = clock_seconds();
    int64_t steps_before = self->steps_done;
    TRY(take_inputs(self, given));
    double started = clock_seconds();
    castor_status status = run_steps(out, self, given);
    if (status != CASTOR_OK)
        return break_off(self, status);
    castor_result *shown = &(*out)->shown;
    shown->setup_seconds = started - called;
    shown->seconds = clock_seconds() - started;
    shown->slices = (uint64_t)(self->steps_done - steps_before);
    shown->dealer_device = "";
    count_costs(&self->spent, shown);
    /* The connections stay as they are, so the parties do not see the verdict. */
    return result_judge(*out, &self->ports.alarm, self->options.strict);
}

castor_status castor_stream_step(castor_result **out, castor_stream *self,
                                 const castor_array *inputs, size_t input_count) {
    REFUSE_NULL_OUT(out);
    TRY(begin_call(self));
    step_inputs given = {inputs, input_count, {0}};
    job_result *result = NULL;
    castor_status status = take_step(&result, self, &given);
    call_pause(self->client);
    region_free(&given.memory);
    if (status == CASTOR_OK)
        *out = &result->shown;
    else
        castor_result_free((castor_result *)result);
    return status;
}

castor_status castor_stream_finish(castor_result **out, castor_stream *self) {
    REFUSE_NULL_OUT(out);
    TRY(begin_call(self));
    if (self->steps_done == 0)
        return FAIL(CASTOR_INVALID, "the stream has run no step");
    job_result *result = NULL;
    castor_status status = stream_end(&result, self);
    if (status != CASTOR_OK) {
        castor_result_free((castor_result *)result);
        return break_off(self, status);
    }
    call_hang_up(&self->call, CASTOR_OK);
    self->ended = CASTOR_INVALID;
    self->why = (saved_error){"it was finished"};
    result->shown.seconds = self->spent.seconds;
    result->shown.setup_seconds = self->spent.setup_seconds;
    result->shown.slices = (uint64_t)self->steps_done;
    result->shown.doubtful = self->ports.alarm.doubtful;
    *out = &result->shown;
    return CASTOR_OK;
}

void castor_stream_close(castor_stream *self) {
    if (!self || fork_inherited_network())
        return;
    saved_error why = error_save();
    castor_result *totals = NULL;
    if (self->steps_done > 0 && self->ended == CASTOR_OK)
        (void)castor_stream_finish(&totals, self);
    castor_result_free(totals);
    stream_forget(self);
    cache_release((cache_entry *)self->known);
    free(self);
    error_restore(&why);
}
