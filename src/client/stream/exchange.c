/* A client's end of daemon/job/stream.h. */
#include "base/status.h"
#include "client/job_calls.h"
#include "client/replicas/choice.h"
#include "client/stream/stream.h"

typedef struct {
    castor_stream *stream;
    step_inputs *given;
    const castor_array *arrays; /* as the caller gave them */
    size_t count;
} first_step;

void stream_forget(castor_stream *self) {
    client_ports_end(&self->ports);
    sequence_free(self->phases);
    self->phases = NULL;
    region_free(&self->memory);
}

static castor_status request_stream(castor_stream *self) {
    uint8_t hash[PLAN_HASH_BYTES];
    TRY(sequence_hash(hash, self->phases));
    Wire__Stream terms = WIRE__STREAM__INIT;
    terms.context = self->terms.context;
    terms.idle_seconds = self->options.idle_seconds;
    Wire__Run run = WIRE__RUN__INIT;
    run.name = self->name;
    run.job = message_bytes(self->id, sizeof self->id);
    run.upload = message_bytes(self->known->upload, UPLOAD_ID_BYTES);
    run.plan_hash = message_bytes(hash, sizeof hash);
    run.profile = self->options.profile;
    run.stream = &terms;
    return call_request_run(&self->call, run, self->terms.shapes, self->terms.shape_count);
}

static castor_status begin_ports(castor_stream *self) {
    self->cut = (slicing){.slices = 1, .rows = 1, .all_rows = 1};
    TRY(sequence_all_ports(&self->cut.plan, &self->memory, self->phases));
    self->ports =
        (client_ports){.links = self->call.links, .parties = self->call.count, .cut = &self->cut};
    return client_ports_begin(&self->ports, &self->memory);
}

static castor_status start_on_replica(void *context) {
    const first_step *first = context;
    castor_stream *self = first->stream;
    client_call *call = &self->call;
    stream_forget(self);
    first->given->arrays = first->arrays;
    first->given->count = first->count;
    TRY(call_dial(call, self->client, self->client->cluster->parties));
    TRY(call_open_model(&self->known, call, self->name, self->id));
    TRY(stream_plan(self, first->given));
    TRY(stream_accept(self, first->given));
    TRY(request_stream(self));
    TRY(begin_ports(self));
    client_progress(self->client, CASTOR_WAITING, 0);
    return call_await(call, 0, call->count, WIRE__SIGNAL__READY);
}

castor_status stream_start(castor_stream *self, step_inputs *given) {
    randombytes_buf(self->id, sizeof self->id);
    if (!self->known)
        self->known = known_model_find(&self->client->known, self->name);
    first_step first = {self, given, given->arrays, given->count};
    return call_any_replica(&self->call, self->client, start_on_replica, &first);
}

static castor_status tell_parties(castor_stream *self, Wire__Signal signal, bool flush) {
    for (int party = 0; party < self->call.count; party++)
        TRY(signal_write(self->call.links[party], signal, flush));
    return CASTOR_OK;
}

static castor_status begin_result(job_result **out, const castor_stream *self) {
    TRY(result_create(out, self->known));
    result_name_job(*out, self->call.replica, self->id);
    (*out)->shown.parties = self->call.count;
    (*out)->phases = self->phases;
    return CASTOR_OK;
}

static castor_status take_parties_reports(job_result *result, castor_stream *self) {
    for (int party = 0; party < self->call.count; party++)
        TRY(result_take_report(result, self->call.links[party], party, NULL));
    return CASTOR_OK;
}

castor_status stream_exchange(job_result **out, castor_stream *self, const castor_array *inputs) {
    const sequence_phase *phase = sequence_phase_at(self->phases, self->steps_done);
    self->cut.plan = (plan *)&phase->shown;
    TRY(begin_result(out, self));
    TRY(tell_parties(self, WIRE__SIGNAL__STEP, false));
    TRY(client_ports_send(&self->ports, inputs, 0));
    TRY(result_allocate_outputs(*out, &self->cut));
    TRY(call_follow_slice(&self->call, 0, 1));
    TRY(client_ports_receive((*out)->outputs, &self->ports, 0));
    self->steps_done++;
    self->tokens_seen += phase->tokens;
    return take_parties_reports(*out, self);
}

castor_status stream_end(job_result **out, castor_stream *self) {
    TRY(begin_result(out, self));
    TRY(tell_parties(self, WIRE__SIGNAL__DONE, true));
    TRY(take_parties_reports(*out, self));
    return result_take_report(*out, self->call.links[0], ROLE_DEALER, NULL);
}
