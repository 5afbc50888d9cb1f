#include "client/joint/joint_run.h"

#include "base/options.h"
#include "base/status.h"
#include "base/util.h"
#include "client/job_calls.h"
#include "graph/texts.h"
#include "plan/cost.h"
#include "store/model_file.h"

enum { DEFAULT_WAIT_SECONDS = 600 };

/* ---- Plans ---- */

static castor_status lower_stages(joint_run *self, int64_t slice_rows) {
    castor_shape *shapes = roster_slice_shapes(&self->roster, &self->call.memory, slice_rows);
    if (!shapes)
        return CASTOR_NO_MEMORY;
    for (int stage = 0; stage < self->stages.count; stage++) {
        plan_free(self->plans[stage]);
        TRY(stages_lower(&self->plans[stage], &self->stages, stage, shapes, LOWERING_BYTES));
    }
    self->ports.slice_rows = slice_rows;
    return CASTOR_OK;
}

static castor_status measure(uint64_t *bytes, void *context, int64_t rows) {
    joint_run *self = context;
    *bytes = 1;
    TRY(lower_stages(self, rows));
    for (int stage = 0; stage < self->stages.count; stage++) {
        plan_cost cost;
        TRY(plan_predict(&cost, NULL, 0, self->plans[stage], self->call.count));
        *bytes = MAX(*bytes, cost.live_bytes);
    }
    return CASTOR_OK;
}

/* Every user cuts the rows alike, since the limits come from the roster. */
static castor_status make_plans(joint_run *self) {
    const roster *met = &self->roster;
    slice_limits limits = {self->call.count, met->slice_bytes, met->slice_rows};
    int64_t rows = 0;
    if (!self->stages.whole)
        TRY(slicing_rows(&rows, met->all_rows, &limits, measure, self));
    if (!self->plans[0] || rows != self->ports.slice_rows)
        TRY(lower_stages(self, rows));
    for (int stage = 0; stage < self->stages.count; stage++)
        TRY(own_ports_check(&self->ports, self->plans[stage]));
    return CASTOR_OK;
}

static castor_status send_terms(joint_run *self) {
    uint8_t hashes[MAX_STAGES][PLAN_HASH_BYTES];
    for (int stage = 0; stage < self->stages.count; stage++)
        TRY(plan_hash(hashes[stage], self->plans[stage]));
    Wire__Terms terms = WIRE__TERMS__INIT;
    terms.slice_rows = self->ports.slice_rows;
    terms.plan_hashes = message_bytes(hashes, (size_t)self->stages.count * PLAN_HASH_BYTES);
    for (int party = 0; party < self->call.count; party++)
        TRY(message_send(self->call.links[party], MESSAGE(TERMS, .terms = &terms)));
    return CASTOR_OK;
}

/* ---- Running ---- */

static castor_status add_reports(joint_run *self, const plan *ran) {
    castor_result *shown = &self->result->shown, earlier = *shown;
    shown->rounds = 0;
    for (int party = 0; party < shown->parties; party++) {
        TRY(result_take_report(self->result, self->call.links[party], party, ran));
        shown->party_bytes[party] += earlier.party_bytes[party];
    }
    TRY(result_take_report(self->result, self->call.links[0], ROLE_DEALER, ran));
    shown->dealer_bytes += earlier.dealer_bytes;
    shown->rounds += earlier.rounds;
    return CASTOR_OK;
}

static castor_status run_stage(double *started, joint_run *self, int stage) {
    client_call *call = &self->call;
    int64_t runs = stages_runs(&self->stages, stage, self->ports.slice_rows);
    TRY(own_ports_begin_stage(&self->ports, self->plans[stage]));
    TRY(call_await(call, 0, call->count, WIRE__SIGNAL__READY));
    *started = stage == 0 ? clock_seconds() : *started;
    for (int64_t slice = 0; slice < runs; slice++) {
        client_progress(call->client, CASTOR_COMPUTING,
                        (stage + (double)slice / (double)runs) / self->stages.count);
        TRY(own_ports_send(&self->ports, slice));
        TRY(call_await(call, 0, call->count, WIRE__SIGNAL__COMPUTED));
        TRY(own_ports_receive(&self->ports, slice, slice == runs - 1));
    }
    return add_reports(self, self->plans[stage]);
}

static castor_status prepare_result(joint_run *self) {
    job_result *result = self->result;
    size_t count = castor_model_output_count(result->own);
    result->outputs = region_alloc(&result->memory, count + 1, sizeof *result->outputs);
    result->has_rows = region_alloc(&result->memory, count + 1, sizeof *result->has_rows);
    if (!result->outputs || !result->has_rows)
        return CASTOR_NO_MEMORY;
    result->shown.outputs = result->outputs;
    result->shown.output_count = count;
    result->shown.parties = self->call.count;
    result_name_job(result, self->call.replica, self->id);
    return CASTOR_OK;
}

static castor_status run(joint_run *self, castor_client *client) {
    double called = clock_seconds(), started = 0;
    TRY(joint_run_meet(self, client));
    TRY(prepare_result(self));
    self->ports = (own_ports){self->call.links,      self->call.count, self->user,
                              &self->roster,         &self->stages,    .inputs = self->inputs,
                              .result = self->result};
    TRY(make_plans(self));
    if (self->roster.by_id && self->input_count > 0)
        TRY(joint_run_match(self));
    TRY(send_terms(self));
    client_progress(client, CASTOR_WAITING, 0);
    for (int stage = 0; stage < self->stages.count; stage++)
        TRY(run_stage(&started, self, stage));
    client_progress(client, CASTOR_COMPUTING, 1);
    castor_result *shown = &self->result->shown;
    shown->setup_seconds = started - called;
    shown->seconds = clock_seconds() - started;
    shown->slices = (uint64_t)stages_runs(&self->stages, 0, self->ports.slice_rows);
    return CASTOR_OK;
}

/* A lone provider's ids name its rows, and match nothing. */
static castor_status list_all_rows(joint_run *self) {
    job_result *result = self->result;
    bool any = false;
    for (size_t i = 0; i < result->shown.output_count; i++)
        any |= result->has_rows[i];
    if (self->roster.by_id || !self->joint.ids || self->input_count == 0 || !any)
        return CASTOR_OK;
    int64_t *rows = region_alloc(&result->memory, self->joint.id_count, sizeof *rows);
    for (; rows && result->row_count < self->joint.id_count; result->row_count++)
        rows[result->row_count] = (int64_t)result->row_count;
    result->rows = rows;
    return rows ? CASTOR_OK : CASTOR_NO_MEMORY;
}

/* The connections close first, so that nothing that a party sees depends on the outputs. */
static castor_status run_digested(joint_run *self, castor_client *client) {
    castor_status status = run(self, client);
    bool met = self->message != NULL;
    /* To this user, another's cancellation is a failure like any other. */
    if (status == CASTOR_CANCELLED && !client_is_cancelled(client))
        status = CASTOR_NETWORK;
    region memory = self->call.memory;
    self->call.memory = (region){0};
    if (call_hang_up(&self->call, status) != CASTOR_OK && met)
        call_name_job(&self->call, status, self->id);
    client_set_name(client, NULL);
    if (status == CASTOR_OK)
        status = own_ports_select_rows(&self->ports);
    if (status == CASTOR_OK)
        status = list_all_rows(self);
    if (status == CASTOR_OK)
        status = result_judge(self->result, &self->ports.alarm, self->options.strict);
    region_free(&memory);
    return status;
}

static castor_status check_arguments(joint_run *self) {
    castor_joint_options *joint = &self->joint;
    TRY(model_name_check(self->name));
    TRY(inputs_check_arrays(self->inputs, self->input_count));
    if (self->options.slice_rows < 0)
        return FAIL(CASTOR_INVALID, "the rows to a slice cannot be negative");
    TRY(job_label_check(joint->label));
    if (self->options.profile || self->options.time_shares)
        return FAIL(CASTOR_INVALID, "a joint job has no profile, and cannot time its shares");
    if (!(joint->wait_seconds >= 0 && joint->wait_seconds <= CASTOR_MAX_WAIT_SECONDS))
        return FAIL(CASTOR_INVALID, "a user may wait up to %d seconds", CASTOR_MAX_WAIT_SECONDS);
    joint->wait_seconds = joint->wait_seconds > 0 ? joint->wait_seconds : DEFAULT_WAIT_SECONDS;
    if (joint->ids && joint->id_count > CASTOR_MAX_JOINT_ROWS)
        return FAIL(CASTOR_INVALID, "a provider may give up to %d rows", CASTOR_MAX_JOINT_ROWS);
    return joint->ids ? private_id_check(joint->ids, joint->id_count) : CASTOR_OK;
}

castor_status castor_client_run_joint(castor_result **out, castor_client *self, const char *name,
                                      const castor_array *inputs, size_t input_count,
                                      const castor_joint_options *joint,
                                      const castor_run_options *options) {
    REFUSE_NULL_OUT(out);
    REFUSE_NULL(joint);
    TRY(client_begin_call(self));
    joint_run job = {.name = name, .inputs = inputs, .input_count = input_count};
    TRY(options_read(&job.joint, sizeof job.joint, joint));
    TRY(options_read(&job.options, sizeof job.options, options));
    TRY(check_arguments(&job));
    randombytes_buf(job.id, sizeof job.id);
    region digests = {0};
    castor_status status = texts_digest(&job.inputs, &digests, inputs, input_count);
    if (status == CASTOR_OK)
        status = run_digested(&job, self);
    if (status == CASTOR_OK)
        *out = &job.result->shown;
    else
        castor_result_free((castor_result *)job.result);
    own_ports_end(&job.ports);
    for (int stage = 0; stage < MAX_STAGES; stage++)
        plan_free(job.plans[stage]);
    key_wipe(&job.fresh);
    region_free(&digests);
    return status;
}

const int64_t *castor_result_rows(const castor_result *self, size_t *count) {
    const job_result *whole = (const job_result *)self;
    if (count)
        *count = whole ? whole->row_count : 0;
    return whole ? whole->rows : NULL;
}

bool castor_result_has_rows(const castor_result *self, size_t output) {
    const job_result *whole = (const job_result *)self;
    return whole && whole->has_rows && output < self->output_count && whole->has_rows[output];
}
