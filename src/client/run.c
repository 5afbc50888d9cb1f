/* A client's side of a job. It lowers the stored graph only to learn the ports: the parties make
 * their own plans, and get nothing from it but shapes, a hash to compare, and shares. */
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/status.h"
#include "base/util.h"
#include "client/client.h"
#include "client/ports.h"
#include "client/result.h"
#include "plan/fixed.h"
#include "store/model_file.h"

typedef struct {
    client_call call;
    const char *name;
    const castor_array *inputs;
    size_t input_count;
    castor_run_options options;
    job_result *result;
    ProtobufCBinaryData upload;
    slicing cut;
    client_ports ports;
} client_job;

static castor_status open_model(slice_limits *limits, client_job *self) {
    client_call *call = &self->call;
    int64_t rows = self->options.time_shares ? CASTOR_MAX_ELEMENTS : self->options.slice_rows;
    *limits = (slice_limits){call->count, UINT64_MAX, rows};
    for (int party = 0; party < call->count; party++)
        TRY(call_ask(call, party, MESSAGE(OPEN, .open = (char *)self->name)));
    for (int party = 0; party < call->count; party++) {
        Wire__Message *reply = NULL;
        TRY(call_reply(&reply, call, party, WIRE__MESSAGE__BODY_OPENED));
        const Wire__Opened *opened = reply->opened;
        limits->bytes = MIN(limits->bytes, opened->slice_bytes);
        if (party == 0) {
            self->upload = opened->upload;
            TRY(model_unpack(&self->result->model, opened->graph.data, opened->graph.len));
        }
    }
    self->result->shown.model = self->result->model;
    return CASTOR_OK;
}

static castor_status check_values(const client_job *self) {
    const plan *chosen = self->cut.plan;
    for (size_t i = 0; i < chosen->input_count; i++) {
        plan_port whole = slicing_whole_port(&self->cut, &chosen->inputs[i]);
        castor_status status = fixed_encode_input(NULL, self->inputs[whole.index].values, &whole);
        if (status != CASTOR_OK)
            return FAIL(status, "input '%s': %s",
                        castor_model_input(self->result->model, (size_t)whole.index)->name,
                        castor_error());
    }
    return CASTOR_OK;
}

static castor_status request_run(client_job *self) {
    client_call *call = &self->call;
    uint8_t nonce[NONCE_BYTES], hash[PLAN_HASH_BYTES];
    TRY(plan_hash(hash, self->cut.plan));
    randombytes_buf(nonce, sizeof nonce);
    Wire__Shape *shapes = region_alloc(&call->memory, self->input_count + 1, sizeof *shapes);
    Wire__Run run = WIRE__RUN__INIT;
    run.shapes = region_alloc(&call->memory, self->input_count + 1, sizeof *run.shapes);
    if (!shapes || !run.shapes)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < self->input_count; i++) {
        wire__shape__init(&shapes[i]);
        shapes[i].n_dims = (size_t)self->cut.shapes[i].rank;
        shapes[i].dims = self->cut.shapes[i].dims;
        run.shapes[i] = &shapes[i];
    }
    run.n_shapes = self->input_count;
    run.upload = self->upload;
    run.nonce = message_bytes(nonce, sizeof nonce);
    run.plan_hash = message_bytes(hash, sizeof hash);
    run.slices = (uint64_t)self->cut.slices;
    run.profile = self->options.profile;
    run.time_shares = self->options.time_shares;
    for (int party = 0; party < call->count; party++)
        TRY(message_send(call->links[party], MESSAGE(RUN, .run = &run)));
    return CASTOR_OK;
}

static void show_progress(const client_job *self, int64_t slice, double done) {
    client_progress(self->call.client, CASTOR_COMPUTING,
                    ((double)slice + done) / (double)self->cut.slices);
}

static castor_status follow_slice(client_job *self, int64_t slice) {
    channel *leader = self->call.links[0];
    for (bool computed = false; !computed;) {
        region memory = {0};
        Wire__Message *news = NULL;
        castor_status status = message_receive(&news, &memory, leader, SMALL_MESSAGE_BYTES);
        if (status == CASTOR_OK) {
            computed = news->body_case == WIRE__MESSAGE__BODY_SIGNAL &&
                       news->signal == WIRE__SIGNAL__COMPUTED;
            if (!computed && news->body_case != WIRE__MESSAGE__BODY_PROGRESS)
                status = message_reject(leader);
            else
                show_progress(self, slice, computed ? 1 : MIN(MAX(news->progress, 0), 1));
        }
        region_free(&memory);
        TRY(status);
    }
    return call_await(&self->call, 1, self->call.count, WIRE__SIGNAL__COMPUTED);
}

static castor_status start_clock(double *started, client_job *self) {
    show_progress(self, 0, 0);
    *started = clock_seconds();
    for (int party = 0; party < self->call.count; party++)
        TRY(signal_send(self->call.links[party], WIRE__SIGNAL__START));
    return CASTOR_OK;
}

static castor_status run_slices(double *started, client_job *self) {
    TRY(start_clock(started, self));
    for (int64_t slice = 0; slice < self->cut.slices; slice++) {
        TRY(client_ports_send(&self->ports, self->inputs, slice));
        TRY(follow_slice(self, slice));
        TRY(client_ports_receive(self->result->outputs, &self->ports, slice));
    }
    self->result->shown.seconds = clock_seconds() - *started;
    return CASTOR_OK;
}

static castor_status run_timing_shares(double *started, client_job *self) {
    TRY(client_ports_send(&self->ports, self->inputs, 0));
    TRY(call_await(&self->call, 0, self->call.count, WIRE__SIGNAL__READY));
    TRY(start_clock(started, self));
    TRY(follow_slice(self, 0));
    self->result->shown.seconds = clock_seconds() - *started;
    return client_ports_receive(self->result->outputs, &self->ports, 0);
}

static castor_status prepare(client_job *self, castor_client *client) {
    slice_limits limits;
    TRY(call_dial(&self->call, client, client->cluster->parties));
    TRY(open_model(&limits, self));
    TRY(slicing_choose(&self->cut, self->result->model, self->inputs, self->input_count, &limits));
    TRY(check_values(self));
    if (self->options.profile &&
        (uint64_t)self->cut.slices * self->cut.plan->step_count > MAX_SPANS)
        return FAIL(CASTOR_INVALID, "a profile holds at most %d steps; try fewer rows", MAX_SPANS);
    TRY(request_run(self));
    TRY(result_allocate_outputs(self->result, &self->cut));
    self->ports =
        (client_ports){.links = self->call.links, .parties = self->call.count, .cut = &self->cut};
    TRY(client_ports_begin(&self->ports, &self->call.memory));
    client_progress(client, CASTOR_WAITING, 0);
    return call_await(&self->call, 0, self->call.count, WIRE__SIGNAL__READY);
}

static castor_status run(client_job *self, castor_client *client) {
    castor_result *shown = &self->result->shown;
    channel **links = self->call.links;
    double called = clock_seconds(), started = 0;
    TRY(prepare(self, client));
    TRY(self->options.time_shares ? run_timing_shares(&started, self) : run_slices(&started, self));
    shown->setup_seconds = started - called;
    shown->slices = (uint64_t)self->cut.slices;
    shown->parties = self->call.count;

    for (int party = 0; party < shown->parties; party++)
        TRY(result_take_report(self->result, links[party], party, self->cut.plan));
    return result_take_report(self->result, links[0], ROLE_DEALER, self->cut.plan);
}

/* Only after hanging up, so that no party learns whether they pass. */
static castor_status check_outputs(const job_result *result) {
    const graph *g = result->model->graph;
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

castor_status castor_client_run(castor_result **out, castor_client *self, const char *name,
                                const castor_array *inputs, size_t input_count,
                                const castor_run_options *options) {
    client_job job = {.name = name, .inputs = inputs, .input_count = input_count};
    *out = NULL;
    TRY(model_name_check(name));
    TRY(options_read(&job.options, sizeof job.options, options));
    if (job.options.slice_rows < 0)
        return FAIL(CASTOR_INVALID, "the rows to a slice cannot be negative");
    job.result = calloc(1, sizeof *job.result);
    if (!job.result)
        return FAIL_NO_MEMORY();
    castor_status status = call_hang_up(&job.call, run(&job, self));
    client_ports_end(&job.ports);
    slicing_free(&job.cut);
    if (status == CASTOR_OK)
        status = check_outputs(job.result);
    if (status == CASTOR_OK)
        *out = &job.result->shown;
    else
        castor_result_free(&job.result->shown);
    return status;
}
