/* A client's side of a job. It lowers the stored graph only to learn the ports: the parties make
 * their own plans, and get nothing from it but shapes, a hash to compare, and shares. */
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/saved_error.h"
#include "base/util.h"
#include "client/job_calls.h"
#include "client/ports.h"
#include "client/replicas/choice.h"
#include "client/replicas/spread.h"
#include "client/result.h"
#include "graph/texts.h"
#include "store/model_file.h"

typedef struct {
    client_call call;
    const char *name;
    const castor_array *inputs;
    size_t input_count;
    castor_run_options options;
    uint8_t id[JOB_NAME_BYTES];
    known_model *known; /* the model as it was last heard of */
    bool may_spread;
    spread *spread; /* the other parts, once `inputs` are only the first rows */

    /* For that model, and so made again if it has been replaced. */
    known_plan *planned;
    const slicing *cut;
    job_result *result;
    client_ports ports;
} client_job;

static void drop_preparations(client_job *self) {
    client_ports_end(&self->ports);
    cache_release((cache_entry *)self->planned);
    castor_result_free((castor_result *)self->result);
    self->planned = NULL;
    self->result = NULL;
}

static castor_status request_run(client_job *self) {
    Wire__Run run = WIRE__RUN__INIT;
    run.name = (char *)self->name;
    run.job = message_bytes(self->id, sizeof self->id);
    run.upload = message_bytes(self->known->upload, UPLOAD_ID_BYTES);
    run.plan_hash = message_bytes(self->planned->hash, PLAN_HASH_BYTES);
    run.slices = (uint64_t)self->cut->slices;
    run.padding = (uint64_t)(self->cut->slices * self->cut->rows - self->cut->all_rows);
    run.profile = self->options.profile;
    run.time_shares = self->options.time_shares;
    return call_request_run(&self->call, run, self->cut->shapes, self->input_count);
}

/* Unless the inputs have been sent, START shares a frame with them. */
static castor_status start_clock(double *started, client_job *self) {
    client_progress(self->call.client, CASTOR_COMPUTING, 0);
    *started = clock_seconds();
    for (int party = 0; party < self->call.count; party++)
        TRY(signal_write(self->call.links[party], WIRE__SIGNAL__START, self->options.time_shares));
    return CASTOR_OK;
}

static castor_status run_slices(double *started, client_job *self) {
    TRY(start_clock(started, self));
    for (int64_t slice = 0; slice < self->cut->slices; slice++) {
        TRY(client_ports_send(&self->ports, self->inputs, slice));
        TRY(call_follow_slice(&self->call, slice, self->cut->slices));
        TRY(client_ports_receive(self->result->outputs, &self->ports, slice));
    }
    self->result->shown.seconds = clock_seconds() - *started;
    return CASTOR_OK;
}

static castor_status run_timing_shares(double *started, client_job *self) {
    TRY(client_ports_send(&self->ports, self->inputs, 0));
    TRY(call_await(&self->call, 0, self->call.count, WIRE__SIGNAL__READY));
    TRY(start_clock(started, self));
    TRY(call_follow_slice(&self->call, 0, self->cut->slices));
    self->result->shown.seconds = clock_seconds() - *started;
    return client_ports_receive(self->result->outputs, &self->ports, 0);
}

/* Sends nothing. */
static castor_status plan_job(client_job *self) {
    client_call *call = &self->call;
    int64_t rows = self->options.time_shares ? CASTOR_MAX_ELEMENTS : self->options.slice_rows;
    drop_preparations(self);
    TRY(texts_check(self->known->model, self->inputs, self->input_count));
    slice_limits limits = {call->count, 0, rows};
    TRY(call_slice_bytes(&limits.bytes, call, self->known->model));
    TRY(known_plan_obtain(&self->planned, &call->client->known, self->known, self->inputs,
                          self->input_count, &limits));
    self->cut = &self->planned->cut;
    TRY(model_check_values(self->known->model, self->cut->plan, self->inputs));
    if (self->options.profile &&
        (uint64_t)self->cut->slices * self->cut->plan->step_count > MAX_SPANS)
        return FAIL(CASTOR_INVALID, "a profile holds at most %d steps; try fewer rows", MAX_SPANS);
    return CASTOR_OK;
}

/* Returns once the parties are ready for the inputs, or with *replaced set. */
static castor_status await_turn(bool *replaced, client_job *self) {
    client_call *call = &self->call;
    TRY(request_run(self));
    TRY(result_create(&self->result, self->known));
    TRY(result_allocate_outputs(self->result, self->cut));
    self->ports = (client_ports){.links = call->links, .parties = call->count, .cut = self->cut};
    TRY(client_ports_begin(&self->ports, &call->memory));
    client_progress(call->client, CASTOR_WAITING, 0);
    Wire__Signal answer = WIRE__SIGNAL__NONE;
    TRY(signal_receive(&answer, call->links[0]));
    if (answer == WIRE__SIGNAL__REPLACED && replaced) {
        *replaced = true;
        return CASTOR_OK;
    }
    return answer == WIRE__SIGNAL__READY ? call_await(call, 1, call->count, WIRE__SIGNAL__READY)
                                         : message_reject(call->links[0]);
}

static spread_request spread_terms(const client_job *self) {
    return (spread_request){self->call.client, self->call.replica, self->name,
                            self->known,       self->cut,          self->input_count};
}

/* A profile is the timeline of one job. */
static bool will_spread(const client_job *self) {
    spread_request terms = spread_terms(self);
    return self->may_spread && !self->spread && !self->options.profile &&
           spread_is_possible(&terms);
}

/* The daemons' logs get the kind of failure, and never the words, which may quote an input. */
static castor_status plan_opened_job(client_job *self) {
    castor_status status = plan_job(self);
    if (status == CASTOR_INVALID) {
        saved_error why = error_save();
        channel_group_fail(self->call.group, status, "the client's inputs do not suit the model");
        error_restore(&why);
    }
    return status;
}

static castor_status open_and_await_turn(client_job *self) {
    TRY(call_open_model(&self->known, &self->call, self->name, self->id));
    TRY(plan_opened_job(self));
    if (will_spread(self)) {
        spread_request terms = spread_terms(self);
        TRY(spread_begin(&self->spread, &self->inputs, &self->options, &terms));
        TRY(plan_job(self));
    }
    return await_turn(NULL, self);
}

/* Inputs that the known graph refuses may be right for one that has replaced it. */
static castor_status prepare_on_kept_connections(client_job *self) {
    TRY(client_check_cancelled(self->call.client));
    if (self->known && plan_job(self) == CASTOR_OK && !will_spread(self)) {
        bool replaced = false;
        TRY(await_turn(&replaced, self));
        if (!replaced)
            return CASTOR_OK;
    }
    return open_and_await_turn(self);
}

/* A daemon may have restarted, or closed an idle connection, without our having seen it. No share
 * has left yet, so it is safe to begin again. */
static castor_status prepare(void *context) {
    client_job *self = context;
    castor_client *client = self->call.client;
    if (call_resume(&self->call, client)) {
        castor_status status = prepare_on_kept_connections(self);
        if (status != CASTOR_NETWORK)
            return status;
        call_hang_up(&self->call, status);
    }
    TRY(call_dial(&self->call, client, client->cluster->parties));
    return open_and_await_turn(self);
}

static castor_status run(client_job *self, castor_client *client) {
    channel **links = self->call.links;
    double called = clock_seconds(), started = 0;
    TRY(call_any_replica(&self->call, client, prepare, self));
    result_name_job(self->result, self->call.replica, self->id);
    castor_result *shown = &self->result->shown;
    TRY(self->options.time_shares ? run_timing_shares(&started, self) : run_slices(&started, self));
    shown->setup_seconds = started - called;
    shown->slices = (uint64_t)self->cut->slices;
    shown->parties = self->call.count;

    for (int party = 0; party < shown->parties; party++)
        TRY(result_take_report(self->result, links[party], party, self->cut->plan));
    return result_take_report(self->result, links[0], ROLE_DEALER, self->cut->plan);
}

static castor_status check_arguments(const client_job *self) {
    TRY(model_name_check(self->name));
    if (self->options.slice_rows < 0)
        return FAIL(CASTOR_INVALID, "the rows to a slice cannot be negative");
    return inputs_check_arrays(self->inputs, self->input_count);
}

/* Sets *mixed, and gives no result, if the parts of a spread batch met different uploads. */
static castor_status run_once(castor_result **out, bool *mixed, castor_client *self,
                              client_job job) {
    double called = clock_seconds();
    randombytes_buf(job.id, sizeof job.id);
    job.known = known_model_find(&self->known, job.name);
    castor_status status = run(&job, self);
    if (status == CASTOR_OK) {
        call_keep(&job.call);
        /* Only now, so that nothing that a party sees depends on the outputs or the alarm. */
        status = result_judge(job.result, &job.ports.alarm, job.options.strict);
    } else {
        call_hang_up(&job.call, status);
    }
    if (status != CASTOR_OK && job.result)
        call_name_job(&job.call, status, job.id);
    if (job.spread) {
        status = spread_end(mixed, job.result, job.spread, status);
        if (status == CASTOR_OK && job.result)
            job.result->shown.seconds = clock_seconds() - called - job.result->shown.setup_seconds;
    }
    if (status == CASTOR_OK && !*mixed) {
        *out = &job.result->shown;
        job.result = NULL;
    }
    drop_preparations(&job);
    cache_release((cache_entry *)job.known);
    return status;
}

static castor_status run_digested(castor_result **out, castor_client *self, client_job job) {
    bool mixed = false, again = false;
    job.may_spread = !self->runs_a_part;
    TRY(run_once(out, &mixed, self, job));
    job.may_spread = false;
    return mixed ? run_once(out, &again, self, job) : CASTOR_OK;
}

castor_status client_run(castor_result **out, castor_client *self, const char *name,
                         const castor_array *inputs, size_t input_count,
                         const castor_run_options *options) {
    client_job job = {.name = name, .inputs = inputs, .input_count = input_count};
    TRY(options_read(&job.options, sizeof job.options, options));
    TRY(check_arguments(&job));
    region digests = {0};
    castor_status status = texts_digest(&job.inputs, &digests, inputs, input_count);
    if (status == CASTOR_OK)
        status = run_digested(out, self, job);
    region_free(&digests);
    return status;
}

castor_status castor_client_run(castor_result **out, castor_client *self, const char *name,
                                const castor_array *inputs, size_t input_count,
                                const castor_run_options *options) {
    REFUSE_NULL_OUT(out);
    TRY(client_begin_call(self));
    return client_run(out, self, name, inputs, input_count, options);
}
