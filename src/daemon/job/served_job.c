#include "daemon/job/served_job.h"

#include <stdio.h>
#include <string.h>

#include "base/saved_error.h"
#include "base/util.h"
#include "daemon/serve/limits.h"
#include "net/channel_poll.h"

static const double PROGRESS_SECONDS = 0.1;

/* A user who has memory already leaves one part in so many to the others. */
enum { SPARE_PARTS = 4 };

void served_job_begin(served_job *out, request *served) {
    *out = (served_job){.request = served,
                        .daemon = served->daemon,
                        .peers = &served->peers,
                        .ticket = &served->ticket,
                        .arrived = clock_seconds()};
}

castor_status served_job_name(served_job *self, const char *name, ProtobufCBinaryData id) {
    TRY(model_name_check(name));
    (void)snprintf(self->model, sizeof self->model, "%s", name);
    scheduler_name(self->ticket, name, id);
    return CASTOR_OK;
}

castor_status served_job_borrow(served_job *self, const uint8_t *id) {
    TRY(store_borrow(&self->lease, self->daemon->store, self->model, id));
    if (self->daemon->role == ROLE_DEALER)
        return CASTOR_OK;
    return limits_check_run(&self->limits, self->daemon, &self->lease, self->request->user.name);
}

/* The owner may have changed them while the job waited. They may also be gone with the upload. */
static castor_status take_limits(served_job *self, const store_lease *upload) {
    model_access now;
    castor_status status = limits_check_run(&now, self->daemon, upload, self->request->user.name);
    if (status == CASTOR_IO)
        return CASTOR_OK;
    model_access_free(&self->limits);
    self->limits = now;
    return status;
}

/* A job keeps its upload, but is under the limits of the one that has replaced it. A stream could
 * outlast its model for ever, so party 0, which decides on removals, ends it. */
static castor_status refresh_limits(served_job *self) {
    const manifest *own = &self->lease.manifest;
    store_lease current;
    castor_status found = store_borrow(&current, self->daemon->store, self->model, NULL);
    bool kept = found == CASTOR_OK && memcmp(current.manifest.owner, own->owner, KEY_BYTES) == 0;
    bool removed = !kept && found != CASTOR_IO;
    /* A party that has not yet heard of a commit still has the upload before it. */
    bool follows = kept && current.manifest.stored_at >= own->stored_at;
    castor_status status = removed && self->state && self->daemon->role == 0
                               ? FAIL(CASTOR_DENIED, "model %s has been removed", self->model)
                               : take_limits(self, follows ? &current : &self->lease);
    store_return(self->daemon->store, &current);
    return status;
}

castor_status served_job_count_rows(served_job *self, uint64_t rows) {
    TRY(refresh_limits(self));
    int64_t day = self->limits.quota ? usage_today() : 0;
    if (day)
        TRY(store_count_rows(self->daemon->store, &self->lease, self->request->user.name, day, rows,
                             self->limits.quota));
    self->counted_on = day;
    self->rows += rows;
    return CASTOR_OK;
}

void served_job_return_rows(served_job *self, uint64_t rows) {
    self->rows -= rows;
    if (!self->counted_on || rows == 0)
        return;
    saved_error why = error_save();
    (void)store_return_rows(self->daemon->store, &self->lease, self->request->user.name,
                            self->counted_on, rows);
    error_restore(&why);
}

bool served_job_find_plan(served_job *self, const cache_key *key) {
    self->plan = (job_plan *)capacity_find_plan(self->daemon->capacity, key);
    return self->plan != NULL;
}

castor_status served_job_lower(served_job *self, const cache_key *key, const plan_terms *terms) {
    TRY(served_job_pass(self, GATE_LOWERING));
    if (!served_job_find_plan(self, key))
        TRY(job_plan_lower(&self->plan, self->daemon, key, &self->lease, terms));
    scheduler_give(self->ticket, GATE_LOWERING);
    return CASTOR_OK;
}

/* By the smallest budget, so that a job seldom holds GATE_MEMORY while it waits elsewhere. */
static uint64_t spare_bytes(served_job *self) {
    if (self->daemon->role != 0 || !scheduler_user_has_memory(self->ticket))
        return 0;
    uint64_t least = self->peers->least.budget;
    return self->daemon->identity.limits.budget - (least - least / SPARE_PARTS);
}

castor_status served_job_reserve(served_job *self) {
    TRY(store_read_header(&self->header, &self->lease));
    castor_status status = CASTOR_BUSY;
    while (status == CASTOR_BUSY) {
        TRY(served_job_pass(self, GATE_MEMORY));
        job_needs needs = {&self->header, &self->plan->entry, self->plan->device_bytes,
                           spare_bytes(self)};
        status = capacity_reserve(&self->reservation, self->daemon->capacity, &needs);
        scheduler_memory_tried(self->ticket, status == CASTOR_OK);
    }
    return status;
}

castor_status served_job_agree(served_job *self, const uint8_t asked[TERMS_BYTES],
                               const uint8_t packed_hash[PLAN_HASH_BYTES], uint64_t runs) {
    uint8_t terms[TERMS_BYTES];
    crypto_generichash_state state;
    crypto_generichash_init(&state, asked, TERMS_BYTES, TERMS_BYTES);
    crypto_generichash_update(&state, self->lease.manifest.id, UPLOAD_ID_BYTES);
    crypto_generichash_update(&state, packed_hash, PLAN_HASH_BYTES);
    crypto_generichash_update(&state, (const uint8_t *)&runs, sizeof runs);
    crypto_generichash_final(&state, terms, TERMS_BYTES);
    return peers_agree(&self->config, self->id, self->peers, terms);
}

/* Encryption happens inside the waits, so it is taken out of them in proportion. */
static void split_phases(double seconds[CASTOR_PHASES], served_job *self, const job_event *event) {
    double cipher_so_far = mesh_cipher_seconds(&self->peers->mesh);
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
    span->run = self->runs_done;
    span->start = event->start - self->started;
    span->n_seconds = CASTOR_PHASES;
    span->seconds = seconds;
    spans[self->span_count++] = span;
    self->spans = spans;
    self->next_step = event->steps_done;
    return CASTOR_OK;
}

/* The job has a place, so a client that is behind gets none, and one that blocks it has stalled. */
static castor_status tell_progress(served_job *self, double done) {
    if (!channel_writable(self->watcher))
        return CASTOR_OK;
    scheduler_set_idle(self->ticket, true);
    TRY(message_send(self->watcher, MESSAGE(PROGRESS, .progress = done)));
    scheduler_set_idle(self->ticket, false);
    return CASTOR_OK;
}

static castor_status observe(void *context, const job_event *event) {
    served_job *self = context;
    TRY(channel_group_check(self->peers->group));
    if (self->profile)
        TRY(record_span(self, event));
    if (!self->watcher || clock_seconds() < self->last_progress + PROGRESS_SECONDS)
        return CASTOR_OK;
    self->last_progress = clock_seconds();
    return tell_progress(self, (double)event->steps_done / (double)event->step_count);
}

static void hear_fallback(void *context, const char *text, bool first) {
    served_job *self = context;
    if (first)
        daemon_log(self->daemon, "%s: %s", self->reservation.device->name, text);
    for (size_t i = 0; i < self->fallback_count; i++)
        if (strcmp(self->fallbacks[i], text) == 0)
            return;
    char *kept =
        self->fallback_count < MAX_FALLBACKS ? region_text(&self->request->memory, text) : NULL;
    if (kept)
        self->fallbacks[self->fallback_count++] = kept;
}

static castor_status load_from_store(weight_set **out, backend *device, void *lease) {
    return store_load(out, device, lease);
}

castor_status served_job_start(served_job *self) {
    scheduler_give(self->ticket, GATE_MEMORY);
    if (self->lease.entry)
        TRY(capacity_weights(&self->weights, &self->reservation, load_from_store, &self->lease));
    self->config.device = self->reservation.device;
    self->config.device->fallbacks = (fallback_listener){hear_fallback, self};
    self->config.observe = observe;
    self->config.context = self;
    self->config.profile = self->profile;
    TRY(peers_start_job(&self->job, &self->config, self->peers));
    if (self->plan && self->plan->phases)
        TRY(state_create(&self->state, self->job, self->plan->phases, self->weights));
    else if (self->plan)
        TRY(job_load(self->job, self->plan->plan, self->weights));
    scheduler_set_idle(self->ticket, true);
    return CASTOR_OK;
}

castor_status served_job_run(served_job *self) {
    if (self->started == 0)
        self->started = self->last_progress = clock_seconds();
    self->next_step = 0;
    self->cipher_seconds = mesh_cipher_seconds(&self->peers->mesh);
    TRY(job_run(self->job));
    self->runs_done++;
    return CASTOR_OK;
}

static Wire__Report totals(served_job *self) {
    job_totals spent = job_spent(self->job);
    weight_layout layout = upload_header_layout(&self->header, NULL);
    Wire__Report report = WIRE__REPORT__INIT;
    report.device = self->reservation.device->name;
    report.rounds = spent.rounds;
    report.sent_bytes = spent.sent_bytes;
    report.device_bytes = spent.device_bytes + weight_set_bytes(&layout);
    return report;
}

castor_status served_job_report_totals(served_job *self, channel *to) {
    Wire__Report report = totals(self);
    return message_send(to, MESSAGE(REPORT, .report = &report));
}

castor_status served_job_report(served_job *self, channel *to, bool flush) {
    Wire__Report report = totals(self);
    report.n_spans = self->span_count;
    report.spans = self->spans;
    report.n_fallbacks = self->fallback_count;
    report.fallbacks = self->fallbacks;
    return message_write(to, MESSAGE(REPORT, .report = &report), flush);
}

job_totals served_job_spent(const served_job *self) {
    job_totals spent = self->job ? job_spent(self->job) : (job_totals){0};
    spent.rounds += self->spent.rounds;
    spent.sent_bytes += self->spent.sent_bytes;
    return spent;
}

void served_job_unload(served_job *self) {
    self->spent = served_job_spent(self);
    sodium_memzero(&self->config, sizeof self->config);
    state_free(self->state);
    job_free(self->job);
    if (self->reservation.device)
        self->reservation.device->fallbacks = (fallback_listener){0};
    capacity_leave(self->daemon->capacity, &self->reservation);
    scheduler_memory_freed(self->daemon->scheduler);
    cache_release(self->plan ? &self->plan->entry : NULL);
    upload_header_free(&self->header);
    self->state = NULL;
    self->job = NULL;
    self->plan = NULL;
    self->weights = NULL;
    self->fallback_count = 0;
    self->reservation = (reservation){0};
    self->header = (upload_header){0};
}

castor_status served_job_end(served_job *self, castor_status outcome) {
    castor_daemon *daemon = self->daemon;
    if (!self->withdrawn) {
        served_job_record(self, outcome);
        daemon->finished_jobs++;
    }
    if (outcome != CASTOR_OK)
        request_close(self->request, outcome);
    served_job_unload(self);
    model_access_free(&self->limits);
    store_return(daemon->store, &self->lease);
    return outcome;
}
