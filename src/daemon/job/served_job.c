#include "daemon/job/served_job.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/status.h"
#include "base/util.h"
#include "plan/cost.h"

static const double PROGRESS_SECONDS = 0.1;

void served_job_begin(served_job *out, request *served) {
    *out = (served_job){.request = served,
                        .daemon = served->daemon,
                        .peers = {.self = &served->daemon->identity, .group = served->group},
                        .arrived = clock_seconds()};
}

castor_status served_job_name(served_job *self, const char *name) {
    TRY(model_name_check(name));
    (void)snprintf(self->model, sizeof self->model, "%s", name);
    return CASTOR_OK;
}

castor_status served_job_borrow(served_job *self, const uint8_t *id) {
    return store_borrow(&self->lease, self->daemon->store, self->model, id);
}

castor_status served_job_admit(served_job *self, const plan *next) {
    castor_daemon *daemon = self->daemon;
    uint64_t bytes = 0;
    TRY(plan_device_bytes(&bytes, next, capacity_device(daemon->capacity), daemon->cluster->parties,
                          daemon->role));
    return capacity_admit(&self->reservation, daemon->capacity, self->peers.group,
                          &self->lease.header, bytes);
}

void served_job_terms(uint8_t terms[TERMS_BYTES], const served_job *self,
                      const uint8_t asked[TERMS_BYTES], ProtobufCBinaryData packed_plan) {
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, TERMS_BYTES);
    crypto_generichash_update(&state, asked, TERMS_BYTES);
    crypto_generichash_update(&state, self->lease.header.manifest.id, UPLOAD_ID_BYTES);
    crypto_generichash_update(&state, packed_plan.data, packed_plan.len);
    crypto_generichash_final(&state, terms, TERMS_BYTES);
}

/* Encryption happens inside the waits, so it is taken out of them in proportion. */
static void split_phases(double seconds[CASTOR_PHASES], served_job *self, const job_event *event) {
    double cipher_so_far = mesh_cipher_seconds(&self->peers.mesh);
    double peers = event->seconds[PHASE_PEERS], dealer = event->seconds[PHASE_DEALER];
    double cipher = MIN(cipher_so_far - self->cipher_seconds, peers + dealer);
    double waiting = peers + dealer > 0 ? 1 - cipher / (peers + dealer) : 0;
    bool deals = self->daemon->role == ROLE_DEALER;
    self->cipher_seconds = cipher_so_far;
    seconds[CASTOR_PHASE_COMPUTE] = event->seconds[PHASE_COMPUTE];
    seconds[CASTOR_PHASE_PRG] = event->seconds[PHASE_PRG];
    seconds[CASTOR_PHASE_ENCRYPTION] = cipher;
    seconds[CASTOR_PHASE_PEERS] = waiting * (deals ? peers + dealer : peers);
    seconds[CASTOR_PHASE_DEALER] = deals ? 0 : waiting * dealer;
}

static castor_status record_span(served_job *self, const job_event *event) {
    region *memory = &self->request->memory;
    if (self->span_count == MAX_SPANS)
        return FAIL(CASTOR_INVALID, "a profile holds at most %d steps", MAX_SPANS);
    Wire__Span *span = region_alloc(memory, 1, sizeof *span);
    double *seconds = region_alloc(memory, CASTOR_PHASES, sizeof *seconds);
    Wire__Span **spans = region_grow(memory, (void *)self->spans, self->span_count, sizeof span);
    if (!span || !seconds || !spans)
        return CASTOR_NO_MEMORY;
    split_phases(seconds, self, event);
    wire__span__init(span);
    span->name = (char *)event->name;
    span->step = (uint32_t)self->next_step;
    span->start = event->start - self->started;
    span->n_seconds = CASTOR_PHASES;
    span->seconds = seconds;
    spans[self->span_count++] = span;
    self->spans = spans;
    self->next_step = event->steps_done;
    return CASTOR_OK;
}

static castor_status observe(void *context, const job_event *event) {
    served_job *self = context;
    TRY(channel_group_check(self->peers.group));
    if (self->profile)
        TRY(record_span(self, event));
    if (!self->watcher || clock_seconds() < self->last_progress + PROGRESS_SECONDS)
        return CASTOR_OK;
    self->last_progress = clock_seconds();
    double done = (double)event->steps_done / (double)event->step_count;
    return message_send(self->watcher, MESSAGE(PROGRESS, .progress = done));
}

static castor_status load_from_store(weight_set **out, backend *device, void *lease) {
    return store_load(out, device, lease);
}

castor_status served_job_start(served_job *self, const uint8_t terms[TERMS_BYTES]) {
    TRY(peers_agree(&self->peers, terms));
    capacity_pass(self->daemon->capacity, &self->reservation);
    if (self->lease.entry)
        TRY(capacity_weights(&self->weights, &self->reservation, load_from_store, &self->lease));
    job_config config = {.device = self->reservation.device,
                         .observe = observe,
                         .context = self,
                         .profile = self->profile};
    return peers_start_job(&self->job, &self->peers, &config);
}

castor_status served_job_run(served_job *self) {
    if (self->started == 0)
        self->started = self->last_progress = clock_seconds();
    self->next_step = 0;
    self->cipher_seconds = mesh_cipher_seconds(&self->peers.mesh);
    return job_run(self->job);
}

castor_status served_job_report(served_job *self, channel *to) {
    job_totals spent = job_spent(self->job);
    weight_layout layout = upload_header_layout(&self->lease.header, NULL);
    Wire__Report report = WIRE__REPORT__INIT;
    report.device = self->reservation.device->name;
    report.rounds = spent.rounds;
    report.sent_bytes = spent.sent_bytes;
    report.device_bytes = spent.device_bytes + weight_set_bytes(&layout);
    report.n_spans = self->span_count;
    report.spans = self->spans;
    return message_send(to, MESSAGE(REPORT, .report = &report));
}

static void log_job(served_job *self, castor_status outcome) {
    enum { SHOWN_ID_BYTES = 6 };
    char id[2 * SHOWN_ID_BYTES + 1] = "-";
    if (!sodium_is_zero(self->peers.id, JOB_ID_BYTES))
        sodium_bin2hex(id, sizeof id, self->peers.id, SHOWN_ID_BYTES);
    job_totals spent = self->job ? job_spent(self->job) : (job_totals){0};
    double now = clock_seconds(), started = self->started > 0 ? self->started : now;
    const char *result = outcome == CASTOR_OK          ? "ok"
                         : outcome == CASTOR_CANCELLED ? "cancelled"
                                                       : "failed: ";
    daemon_log(self->daemon,
               "job %s model=%s user=%s waited=%.3fs ran=%.3fs rounds=%" PRIu64 " sent=%" PRIu64
               " %s%s",
               id, self->model[0] ? self->model : "-", self->user[0] ? self->user : "-",
               started - self->arrived, now - started, spent.rounds, spent.sent_bytes, result,
               outcome == CASTOR_OK || outcome == CASTOR_CANCELLED ? "" : castor_error());
}

void served_job_end(served_job *self, castor_status outcome) {
    log_job(self, outcome);
    request_close(self->request, outcome);
    job_free(self->job);
    capacity_leave(self->daemon->capacity, &self->reservation);
    store_return(self->daemon->store, &self->lease);
}
