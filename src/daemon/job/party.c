/* A party's side of a job, from the client's request to the shares of its outputs. */
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "daemon/job/stream.h"

typedef struct {
    served_job served;
    bool leads;
    port_user client;
    const Wire__Run *run;
    castor_shape *shapes;
    uint8_t request[TERMS_BYTES]; /* the first job's is also the join id of its links */
    party_ports ports;
    uint64_t rows_to_run; /* counted, and not yet computed */
} party_job;

static bool is_borrowed(const party_job *self, ProtobufCBinaryData upload) {
    return upload.len == UPLOAD_ID_BYTES &&
           memcmp(upload.data, self->served.lease.manifest.id, UPLOAD_ID_BYTES) == 0;
}

/* Party 0 says which upload the name stands for, and the client then tells the others. */
static castor_status open_model(party_job *self, const Wire__Open *open) {
    served_job *own = &self->served;
    Wire__Opened opened = WIRE__OPENED__INIT;
    opened.slice_bytes = served_job_slice_bytes(own);
    opened.room_bytes = served_job_room_bytes(own);
    if (self->leads)
        opened.upload = message_bytes(own->lease.manifest.id, UPLOAD_ID_BYTES);
    if (self->leads && !is_borrowed(self, open->known_upload))
        TRY(send_with_graph(self->client.link, opened, &own->lease));
    else
        TRY(message_send(self->client.link, MESSAGE(OPENED, .opened = &opened)));
    Wire__Message *message = NULL;
    scheduler_set_idle(own->ticket, true);
    TRY(message_expect(&message, &own->request->memory, self->client.link, WIRE__MESSAGE__BODY_RUN,
                       SMALL_MESSAGE_BYTES));
    scheduler_set_idle(own->ticket, false);
    self->run = message->run;
    return !self->leads || is_borrowed(self, self->run->upload) ? CASTOR_OK
                                                                : message_reject(self->client.link);
}

static castor_status read_shapes(party_job *self) {
    self->shapes =
        region_alloc(&self->served.request->memory, self->run->n_shapes + 1, sizeof *self->shapes);
    if (!self->shapes)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < self->run->n_shapes; i++) {
        const Wire__Shape *given = self->run->shapes[i];
        castor_shape *shape = &self->shapes[i];
        shape->rank = (int)MIN(given->n_dims, CASTOR_MAX_RANK + 1);
        for (int axis = 0; axis < MIN(shape->rank, CASTOR_MAX_RANK); axis++)
            shape->dims[axis] = given->dims[axis];
        if (castor_shape_count(shape) < 0)
            return FAIL(CASTOR_INVALID, "input %zu has an impossible shape", i);
    }
    return CASTOR_OK;
}

/* With the client's key in it, no other client can take this job's place. */
static void hash_request(party_job *self) {
    crypto_generichash_state state;
    crypto_generichash_init(&state, self->run->nonce.data, NONCE_BYTES, TERMS_BYTES);
    crypto_generichash_update(&state, channel_peer(self->client.link)->public_key, KEY_BYTES);
    crypto_generichash_update(&state, self->run->plan_hash.data, PLAN_HASH_BYTES);
    crypto_generichash_final(&state, self->request, TERMS_BYTES);
}

/* A client that knows the model's graph from an earlier job begins with its Run. */
static castor_status read_request(party_job *self) {
    served_job *own = &self->served;
    const Wire__Message *first = own->request->first;
    bool opens = first->body_case == WIRE__MESSAGE__BODY_OPEN;
    channel_set_timeout(self->client.link, CLIENT_SECONDS);
    TRY(served_job_name(own, opens ? first->open->name : first->run->name,
                        opens ? first->open->job : first->run->job));
    if (self->leads)
        TRY(served_job_borrow(own, NULL));
    if (opens)
        TRY(open_model(self, first->open));
    else
        self->run = first->run;

    const Wire__Run *run = self->run;
    if (run->upload.len != UPLOAD_ID_BYTES || run->nonce.len != NONCE_BYTES ||
        run->plan_hash.len != PLAN_HASH_BYTES || (run->slices == 0) != (run->stream != NULL) ||
        run->slices > CASTOR_MAX_ELEMENTS)
        return message_reject(self->client.link);
    own->profile = run->profile;
    hash_request(self);
    return read_shapes(self);
}

static cache_key plan_key(const party_job *self) {
    cache_key key;
    memcpy(key.upload, self->run->upload.data, sizeof key.upload);
    int64_t stream[2] = {self->run->stream != NULL,
                         self->run->stream ? self->run->stream->context : 0};
    crypto_generichash(key.digest, sizeof key.digest, (const uint8_t *)self->shapes,
                       self->run->n_shapes * sizeof *self->shapes, (const uint8_t *)stream,
                       sizeof stream);
    return key;
}

static castor_status obtain_plan(party_job *self) {
    served_job *own = &self->served;
    cache_key key = plan_key(self);
    if (!served_job_find_plan(own, &key)) {
        if (self->leads) {
            TRY(served_job_tell_parties(own, WIRE__SIGNAL__LOWER, true));
            TRY(channel_flush(peers_link(own->peers, ROLE_DEALER)));
        }
        plan_terms terms = {self->shapes, self->run->n_shapes, .stream = self->run->stream};
        TRY(served_job_lower(own, &key, &terms));
    }
    return job_plan_expect(own->plan, self->run->plan_hash.data);
}

/* The job pays for all its rows at once, so that a quota never stops it halfway. A stream,
 * whose end is not known, pays at each step. */
static castor_status count_rows(party_job *self) {
    if (self->run->stream)
        return CASTOR_OK;
    uint64_t each = self->served.plan->rows, all = 0, padding = self->run->padding;
    if (__builtin_mul_overflow(each, self->run->slices, &all) || padding >= each ||
        padding >= self->run->slices)
        return message_reject(self->client.link);
    TRY(served_job_count_rows(&self->served, all - padding));
    self->rows_to_run = all - padding;
    return CASTOR_OK;
}

/* scheduler.h says why the gates are in this order. */
static castor_status lead_admission(party_job *self) {
    served_job *own = &self->served;
    own->withdrawn = !is_borrowed(self, self->run->upload);
    if (own->withdrawn) {
        TRY(served_job_tell_parties(own, WIRE__SIGNAL__REPLACED, true));
        return signal_send(self->client.link, WIRE__SIGNAL__REPLACED);
    }
    TRY(served_job_book(own, self->request, self->run->slices));
    TRY(served_job_pass(own, GATE_ADMISSION));
    TRY(served_job_connect(own, self->request));
    TRY(obtain_plan(self));
    TRY(count_rows(self));
    return served_job_admit(own, self->request, self->run->slices);
}

static castor_status follow_admission(party_job *self) {
    served_job *own = &self->served;
    TRY(served_job_connect(own, self->request));
    channel *leader = peers_link(own->peers, 0);
    Wire__Signal word = WIRE__SIGNAL__NONE;
    TRY(signal_receive(&word, leader));
    own->withdrawn = word == WIRE__SIGNAL__REPLACED;
    if (own->withdrawn)
        return CASTOR_OK;
    if (word != WIRE__SIGNAL__LOWER && word != WIRE__SIGNAL__ADMIT)
        return message_reject(leader);
    TRY(served_job_borrow(own, self->run->upload.data));
    TRY(obtain_plan(self));
    TRY(count_rows(self));
    if (word == WIRE__SIGNAL__LOWER)
        TRY(signal_expect(leader, WIRE__SIGNAL__ADMIT));
    return served_job_admit(own, self->request, self->run->slices);
}

/* The client's clock runs from its START, so all that the dealer does is on it. */
static castor_status await_start(party_job *self) {
    channel *client = self->client.link;
    TRY(signal_send(client, WIRE__SIGNAL__READY));
    if (self->run->time_shares) {
        TRY(party_ports_receive(&self->ports, 0));
        TRY(self->ports.device->ops->sync(self->ports.device));
        TRY(signal_send(client, WIRE__SIGNAL__READY));
    }
    TRY(signal_expect(client, WIRE__SIGNAL__START));
    self->served.watcher = self->leads ? client : NULL;
    return CASTOR_OK;
}

static castor_status attach_client(party_job *self) {
    served_job *own = &self->served;
    plan *ports = own->plan->plan;
    if (own->state)
        TRY(sequence_all_ports(&ports, &own->request->memory, own->plan->phases));
    self->ports =
        (party_ports){.job = own->job,
                      .plan = ports,
                      .device = own->reservation.device,
                      .last_party = own->daemon->role == own->daemon->cluster->parties - 1};
    TRY(party_ports_begin(&self->ports, &own->request->memory));
    party_ports_attach(&self->ports, &self->client);
    return CASTOR_OK;
}

/* The last slice's outputs share a frame with the reports, unless those are long. */
static castor_status run_slices(party_job *self) {
    const Wire__Run *run = self->run;
    for (int64_t slice = 0; slice < (int64_t)run->slices; slice++) {
        if (slice > 0 || !run->time_shares)
            TRY(party_ports_receive(&self->ports, slice));
        TRY(served_job_take_turn(&self->served));
        TRY(served_job_run(&self->served));
        served_job_give_place(&self->served);
        self->ports.rows = self->served.plan->rows;
        self->ports.padding = slice + 1 == (int64_t)run->slices ? run->padding : 0;
        self->rows_to_run -= self->ports.rows - self->ports.padding;
        TRY(signal_write(self->client.link, WIRE__SIGNAL__COMPUTED, run->time_shares));
        TRY(party_ports_send(&self->ports));
        if (run->profile || slice + 1 < (int64_t)run->slices)
            TRY(channel_write(self->client.link, NULL, 0, true));
    }
    return CASTOR_OK;
}

/* The client has no link to the dealer, so party 0 passes its report on. */
static castor_status report(party_job *self) {
    served_job *own = &self->served;
    TRY(served_job_report(own, self->client.link, !self->leads));
    if (!self->leads)
        return CASTOR_OK;
    Wire__Message *dealers = NULL;
    TRY(message_expect(&dealers, &own->request->memory, peers_link(own->peers, ROLE_DEALER),
                       WIRE__MESSAGE__BODY_REPORT, LARGE_MESSAGE_BYTES));
    return message_send(self->client.link, dealers);
}

/* A job asks for memory only once every party has its Run, or a client that stalled halfway would
 * hold up all others. Making the links shows that, and on kept ones the parties say it. */
static castor_status perform(party_job *self) {
    served_job *own = &self->served;
    TRY(read_request(self));
    if (own->peers->connected)
        TRY(served_job_gather(own));
    TRY(self->leads ? lead_admission(self) : follow_admission(self));
    if (own->withdrawn)
        return CASTOR_OK;
    TRY(served_job_start(own));
    TRY(attach_client(self));
    if (self->run->stream) {
        TRY(serve_stream(own, &self->ports, &self->client, self->run->stream));
    } else {
        TRY(await_start(self));
        TRY(run_slices(self));
    }
    return report(self);
}

castor_status serve_party_job(request *self) {
    party_job job = {.leads = self->daemon->role == 0, .client.link = self->caller};
    served_job_begin(&job.served, self);
    memcpy(job.served.user, channel_peer(self->caller)->name, sizeof job.served.user);
    castor_status status = perform(&job);
    served_job_return_rows(&job.served, job.rows_to_run);
    party_ports_end(&job.ports);
    sodium_memzero(&job.client, sizeof job.client);
    return served_job_end(&job.served, status);
}
