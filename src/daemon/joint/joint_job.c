#include "daemon/joint/joint_job.h"

#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "daemon/joint/joint_ports.h"

enum { RELAY_BYTES = 1 << 18 };

/* What a provider may take over each id in one turn of the matching, which is about ten times what
 * one core needs. */
static const double SECONDS_PER_ID = 1e-3;

typedef struct {
    served_job *served;
    seat *host;
    bool leads;
    int users;
    uint8_t hash[ROSTER_HASH_BYTES]; /* also the join id of the links */
    castor_model *model;
    roster roster;
    joint_stages stages;
    const Wire__Terms *terms;
    castor_shape *shapes; /* of a slice */
    joint_ports ports;
} joint_job;

castor_status joint_read_model(castor_model **out, uint8_t graph_hash[ROSTER_HASH_BYTES],
                               const served_job *served) {
    upload_header stored;
    TRY(store_read_header(&stored, &served->lease));
    roster_hash_graph(graph_hash, message_bytes(stored.graph, stored.manifest.graph_bytes));
    castor_status status = model_unpack(out, stored.graph, stored.manifest.graph_bytes);
    upload_header_free(&stored);
    return status;
}

castor_status joint_check_current(const served_job *served) {
    store_lease current;
    TRY(store_borrow(&current, served->daemon->store, served->model, NULL));
    bool same = memcmp(current.manifest.id, served->lease.manifest.id, UPLOAD_ID_BYTES) == 0;
    store_return(served->daemon->store, &current);
    if (same)
        return CASTOR_OK;
    return FAIL(CASTOR_INVALID,
                "model %s has been replaced since the job began; read its policy again with "
                "'castor model show'",
                served->model);
}

static region *memory_of(const joint_job *self) {
    return &self->served->request->memory;
}

static castor_status tell_users(joint_job *self, const Wire__Message *message) {
    for (int user = 0; user < self->users; user++)
        TRY(message_send(self->host->links[user], message));
    return CASTOR_OK;
}

static castor_status signal_users(joint_job *self, Wire__Signal signal) {
    return tell_users(self, MESSAGE(SIGNAL, .signal = signal));
}

/* `work` is what `castor jobs` shows meanwhile, or NULL. */
static void allow_users(joint_job *self, double seconds, const char *work) {
    for (int user = 0; user < self->users; user++) {
        channel_set_timeout(self->host->links[user], seconds);
        scheduler_waits_for(self->host->seats[user]->job->ticket, work);
    }
}

/* ---- Before any share moves ---- */

static castor_status list_arrivals(Wire__Roster *message, joint_job *self) {
    uint8_t *nonce = region_alloc(memory_of(self), NONCE_BYTES, 1);
    message->arrivals = region_alloc(memory_of(self), (size_t)self->users, sizeof(Wire__Arrival *));
    if (!nonce || !message->arrivals)
        return CASTOR_NO_MEMORY;
    randombytes_buf(nonce, NONCE_BYTES);
    message->nonce = message_bytes(nonce, NONCE_BYTES);
    for (int user = 0; user < self->users; user++)
        message->arrivals[message->n_arrivals++] = self->host->seats[user]->arrival;
    return CASTOR_OK;
}

static castor_status read_roster(joint_job *self, Wire__Roster *message) {
    served_job *own = self->served;
    uint8_t graph_hash[ROSTER_HASH_BYTES];
    if (self->leads)
        TRY(list_arrivals(message, self));
    TRY(roster_hash(self->hash, message));
    TRY(served_job_pass(own, GATE_LOWERING));
    TRY(joint_read_model(&self->model, graph_hash, own));
    TRY(roster_read(&self->roster, memory_of(self), self->model, message));
    TRY(roster_find_stages(&self->stages, memory_of(self), &self->roster));
    scheduler_give(own->ticket, GATE_LOWERING);
    return CASTOR_OK;
}

static castor_status relay(channel *to, channel *from, uint8_t *buffer, size_t bytes) {
    for (size_t done = 0; done < bytes; done += RELAY_BYTES) {
        size_t now = MIN(bytes - done, RELAY_BYTES);
        TRY(channel_read(from, buffer, now));
        TRY(channel_write(to, buffer, now, done + now == bytes));
    }
    return CASTOR_OK;
}

/* It passes on the protocol's lengths and no more, so providers cannot use it for anything else. */
static castor_status relay_matching(joint_job *self) {
    match_sides sides = roster_sides(&self->roster, &self->stages);
    channel *const *links = self->host->links;
    uint8_t *buffer = region_alloc(memory_of(self), RELAY_BYTES, 1);
    if (!buffer)
        return CASTOR_NO_MEMORY;
    for (int number = 0; number < MATCH_TURNS; number++) {
        match_turn turn = private_id_turn(number, sides.rows);
        TRY(relay(links[sides.users[!turn.sender]], links[sides.users[turn.sender]], buffer,
                  turn.bytes + SEALING_BYTES));
    }
    return CASTOR_OK;
}

static bool terms_fit(const joint_job *self, const Wire__Terms *terms) {
    int64_t least = self->stages.whole ? 0 : 1, most = least * self->stages.all_rows;
    return terms->slice_rows >= least && terms->slice_rows <= most &&
           terms->plan_hashes.len == (size_t)self->stages.count * PLAN_HASH_BYTES;
}

/* Each user says how it has cut the rows, and for which plans it encodes and decodes. */
static castor_status read_terms(joint_job *self) {
    for (int user = 0; user < self->users; user++) {
        channel *link = self->host->links[user];
        Wire__Message *message = NULL;
        TRY(message_expect(&message, memory_of(self), link, WIRE__MESSAGE__BODY_TERMS,
                           SMALL_MESSAGE_BYTES));
        const Wire__Terms *terms = message->terms;
        if (!terms_fit(self, terms))
            return message_reject(link);
        self->terms = user == 0 ? terms : self->terms;
        if (terms->slice_rows != self->terms->slice_rows ||
            memcmp(terms->plan_hashes.data, self->terms->plan_hashes.data,
                   terms->plan_hashes.len) != 0)
            return FAIL(CASTOR_NETWORK, "the users' plans for the job differ; are they the same "
                                        "version of castor?");
    }
    self->shapes = roster_slice_shapes(&self->roster, memory_of(self), self->terms->slice_rows);
    return self->shapes ? CASTOR_OK : CASTOR_NO_MEMORY;
}

static castor_status count_rows(joint_job *self) {
    for (int user = 0; user < self->users; user++)
        TRY(served_job_count_rows(self->host->seats[user]->job,
                                  (uint64_t)roster_rows_of(&self->roster, user)));
    return CASTOR_OK;
}

/* Each user's own job is what the log and its quota know of. */
static void settle_with_users(joint_job *self) {
    const served_job *own = self->served;
    for (int user = 0; user < self->users; user++) {
        served_job *each = self->host->seats[user]->job;
        each->started = own->started;
        if (own->runs_done == 0)
            served_job_return_rows(each, each->rows);
    }
}

static castor_status prepare(joint_job *self, Wire__Roster *message) {
    TRY(read_roster(self, message));
    TRY(count_rows(self));
    TRY(self->leads ? tell_users(self, MESSAGE(ROSTER, .roster = message))
                    : signal_users(self, WIRE__SIGNAL__ACCEPTED));
    /* Only party 0 sees the turns, so the others wait for all of them at once. */
    double turn = CLIENT_SECONDS + SECONDS_PER_ID * (double)self->roster.all_rows;
    if (self->roster.by_id)
        allow_users(self, self->leads ? turn : MATCH_TURNS * turn, "the matching of ids");
    if (self->roster.by_id && self->leads)
        TRY(relay_matching(self));
    TRY(read_terms(self));
    allow_users(self, CLIENT_SECONDS, NULL);
    return CASTOR_OK;
}

/* ---- The stages ---- */

/* Of all that the stage's plan depends on, as this party has found it. */
static cache_key plan_key(const joint_job *self, int stage) {
    const int64_t terms[] = {stage, self->stages.by_id, self->stages.all_rows, self->stages.whole};
    cache_key key;
    memcpy(key.upload, self->served->lease.manifest.id, sizeof key.upload);
    crypto_generichash(key.digest, sizeof key.digest, (const uint8_t *)self->shapes,
                       self->model->graph->input_count * sizeof *self->shapes,
                       (const uint8_t *)terms, sizeof terms);
    return key;
}

static castor_status obtain_plan(joint_job *self, int stage) {
    served_job *own = self->served;
    cache_key key = plan_key(self, stage);
    plan_terms terms = {self->shapes, .stages = &self->stages, .stage = stage};
    if (!served_job_find_plan(own, &key))
        TRY(served_job_lower(own, &key, &terms));
    const uint8_t *expected = self->terms->plan_hashes.data + (size_t)stage * PLAN_HASH_BYTES;
    return job_plan_expect(own->plan, expected);
}

static castor_status admit_stage(joint_job *self, int stage, int64_t runs) {
    served_job *own = self->served;
    if (self->leads) {
        TRY(joint_check_current(own));
        TRY(served_job_book(own, self->hash, (uint64_t)runs));
    }
    if (self->leads && stage == 0)
        TRY(served_job_pass(own, GATE_ADMISSION));
    TRY(served_job_connect(own, self->hash));
    TRY(obtain_plan(self, stage));
    TRY(served_job_gather(own));
    if (!self->leads)
        TRY(signal_expect(peers_link(own->peers, 0), WIRE__SIGNAL__ADMIT));
    return served_job_admit(own, self->hash, (uint64_t)runs);
}

static castor_status run_slice(joint_job *self, int64_t slice, bool last) {
    TRY(joint_ports_receive(&self->ports, slice));
    TRY(served_job_take_turn(self->served));
    for (int user = 0; user < self->users; user++)
        scheduler_set_started(self->host->seats[user]->job->ticket);
    TRY(served_job_run(self->served));
    served_job_give_place(self->served);
    TRY(signal_users(self, WIRE__SIGNAL__COMPUTED));
    return joint_ports_send(&self->ports, last);
}

static castor_status report(joint_job *self) {
    served_job *own = self->served;
    for (int user = 0; user < self->users; user++)
        TRY(served_job_report(own, self->host->links[user], true));
    if (!self->leads)
        return CASTOR_OK;
    Wire__Message *dealers = NULL;
    TRY(message_expect(&dealers, memory_of(self), peers_link(own->peers, ROLE_DEALER),
                       WIRE__MESSAGE__BODY_REPORT, SMALL_MESSAGE_BYTES));
    return tell_users(self, dealers);
}

static castor_status run_stage(joint_job *self, int stage) {
    served_job *own = self->served;
    int64_t runs = stages_runs(&self->stages, stage, self->terms->slice_rows);
    TRY(admit_stage(self, stage, runs));
    TRY(served_job_start(own));
    TRY(joint_ports_begin_stage(&self->ports, own->job, own->plan->plan, own->reservation.device));
    TRY(signal_users(self, WIRE__SIGNAL__READY));
    for (int64_t slice = 0; slice < runs; slice++)
        TRY(run_slice(self, slice, slice == runs - 1));
    TRY(report(self));
    served_job_unload(own);
    return CASTOR_OK;
}

castor_status joint_job_perform(seat *host, Wire__Roster *message) {
    const castor_daemon *daemon = host->job->daemon;
    joint_job self = {
        host->job, host, daemon->role == 0, .users = __builtin_popcount(host->all),
        .ports = {&self.roster, host->links, daemon->role, .parties = daemon->cluster->parties}};
    castor_status status = prepare(&self, message);
    for (int stage = 0; status == CASTOR_OK && stage < self.stages.count; stage++)
        status = run_stage(&self, stage);
    settle_with_users(&self);
    joint_ports_end(&self.ports);
    castor_model_free(self.model);
    return status;
}
