/* A client's side of a job. It lowers the stored graph only to learn the ports: the parties make
 * their own plans, and get nothing from it but shapes, a hash to compare, and shares. */
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "mpc/fixed.h"
#include "node/client.h"
#include "node/record.h"
#include "node/result.h"

typedef struct {
    client_call call;
    const char *name;
    const castor_array *inputs;
    size_t input_count;
    castor_run_options options;
    job_result *result;
    ProtobufCBinaryData upload;
    slicing cut;
    uint64_t *words, *share; /* any one port, and a piece of it; in the call's memory */
} client_job;

static size_t port_words(const plan_port *port) {
    return (size_t)castor_shape_count(&port->shape);
}

static castor_status open_model(slice_limits *limits, client_job *self) {
    client_call *call = &self->call;
    *limits = (slice_limits){call->count, UINT64_MAX, self->options.slice_rows};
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

static castor_status allocate_words(client_job *self) {
    const plan *chosen = self->cut.plan;
    size_t most = 1;
    for (size_t i = 0; i < chosen->input_count; i++)
        most = MAX(most, port_words(&chosen->inputs[i]));
    for (size_t i = 0; i < chosen->output_count; i++)
        most = MAX(most, port_words(&chosen->outputs[i]));
    self->words = region_alloc(&self->call.memory, most, sizeof(uint64_t));
    self->share = region_alloc(&self->call.memory, MIN(most, PIECE_WORDS), sizeof(uint64_t));
    return self->words && self->share ? CASTOR_OK : CASTOR_NO_MEMORY;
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
    for (int party = 0; party < call->count; party++)
        TRY(message_send(call->links[party], MESSAGE(RUN, .run = &run)));
    return CASTOR_OK;
}

/* A short last slice is filled up with copies of its first row, which are known to be in range. */
static castor_status encode_port(client_job *self, const plan_port *port, int64_t slice) {
    size_t first = 0;
    plan_port part = slicing_part(&first, &self->cut, port, slice);
    size_t real = port_words(&part), all = port_words(port), row = all / (size_t)self->cut.rows;
    TRY(fixed_encode_input(self->words, self->inputs[port->index].values + first, &part));
    for (size_t place = real; place < all; place += row)
        memcpy(self->words + place, self->words, row * sizeof *self->words);
    return CASTOR_OK;
}

static castor_status send_shares(client_job *self, size_t total) {
    channel **links = self->call.links;
    int last = self->call.count - 1;
    for (size_t first = 0; first < total; first += PIECE_WORDS) {
        size_t count = MIN(total - first, PIECE_WORDS);
        for (int party = 0; party < last; party++) {
            fixed_split(self->share, self->words + first, count);
            TRY(channel_write(links[party], self->share, count * sizeof(uint64_t), true));
        }
        TRY(channel_write(links[last], self->words + first, count * sizeof(uint64_t), true));
    }
    return CASTOR_OK;
}

static castor_status sum_shares(client_job *self, size_t total) {
    channel **links = self->call.links;
    for (size_t first = 0; first < total; first += PIECE_WORDS) {
        size_t count = MIN(total - first, PIECE_WORDS);
        TRY(channel_read(links[0], self->words + first, count * sizeof(uint64_t)));
        for (int party = 1; party < self->call.count; party++) {
            TRY(channel_read(links[party], self->share, count * sizeof(uint64_t)));
            for (size_t i = 0; i < count; i++)
                self->words[first + i] += self->share[i];
        }
    }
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
    return CASTOR_OK;
}

static castor_status run_slice(client_job *self, int64_t slice) {
    const plan *chosen = self->cut.plan;
    for (size_t i = 0; i < chosen->input_count; i++) {
        TRY(encode_port(self, &chosen->inputs[i], slice));
        TRY(send_shares(self, port_words(&chosen->inputs[i])));
    }
    TRY(follow_slice(self, slice));
    for (size_t i = 0; i < chosen->output_count; i++) {
        size_t first = 0;
        plan_port part = slicing_part(&first, &self->cut, &chosen->outputs[i], slice);
        TRY(sum_shares(self, port_words(&chosen->outputs[i])));
        fixed_decode_output(self->result->outputs[part.index].values + first, self->words, &part);
    }
    return CASTOR_OK;
}

static castor_status prepare(client_job *self, castor_client *client) {
    slice_limits limits;
    TRY(call_begin(&self->call, client, client->cluster->parties));
    TRY(open_model(&limits, self));
    TRY(slicing_choose(&self->cut, self->result->model, self->inputs, self->input_count, &limits));
    TRY(check_values(self));
    if (self->options.profile &&
        (uint64_t)self->cut.slices * self->cut.plan->step_count > MAX_SPANS)
        return FAIL(CASTOR_INVALID, "a profile holds at most %d steps; try fewer rows", MAX_SPANS);
    TRY(request_run(self));
    TRY(result_allocate_outputs(self->result, &self->cut));
    TRY(allocate_words(self));
    client_progress(client, CASTOR_WAITING, 0);
    return call_await(&self->call, 0, self->call.count, WIRE__SIGNAL__READY);
}

static castor_status run(client_job *self, castor_client *client) {
    castor_result *shown = &self->result->shown;
    channel **links = self->call.links;
    double called = clock_seconds();
    TRY(prepare(self, client));

    show_progress(self, 0, 0);
    double started = clock_seconds();
    TRY(signal_send(links[0], WIRE__SIGNAL__START));
    for (int64_t slice = 0; slice < self->cut.slices; slice++)
        TRY(run_slice(self, slice));
    shown->seconds = clock_seconds() - started;
    shown->setup_seconds = started - called;
    shown->slices = (uint64_t)self->cut.slices;
    shown->parties = self->call.count;

    for (int party = 0; party < shown->parties; party++)
        TRY(result_take_report(self->result, links[party], party, self->cut.plan));
    return result_take_report(self->result, links[0], ROLE_DEALER, self->cut.plan);
}

castor_status castor_client_run(castor_result **out, castor_client *self, const char *name,
                                const castor_array *inputs, size_t input_count,
                                const castor_run_options *options) {
    client_job job = {.name = name, .inputs = inputs, .input_count = input_count};
    *out = NULL;
    TRY(model_name_check(name));
    if (options)
        memcpy(&job.options, options, MIN(options->size, sizeof job.options));
    if (job.options.slice_rows < 0)
        return FAIL(CASTOR_INVALID, "the rows to a slice cannot be negative");
    job.result = calloc(1, sizeof *job.result);
    if (!job.result)
        return FAIL_NO_MEMORY();
    castor_status status = call_end(&job.call, run(&job, self));
    slicing_free(&job.cut);
    if (status == CASTOR_OK)
        *out = &job.result->shown;
    else
        castor_result_free(&job.result->shown);
    return status;
}
