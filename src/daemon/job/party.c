/* A party's side of a job, from the client's request to the shares of its outputs. */
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "daemon/job/ports.h"
#include "daemon/job/served_job.h"
#include "graph/model.h"

/* How long a live client may keep a job waiting. It may itself be waiting for a slower party. */
enum { CLIENT_SECONDS = 300 };

/* Larger slices gain little, since each round already carries much. */
static const uint64_t HOST_SLICE_BYTES = 256 << 20, DEVICE_SLICE_BYTES = (uint64_t)4 << 30;

typedef struct {
    served_job served;
    channel *client;
    const Wire__Run *run;
    plan *plan;
    uint8_t request[TERMS_BYTES];
    ProtobufCBinaryData packed_plan;
    party_ports ports;
} party_job;

static uint64_t slice_bytes(capacity *room) {
    capacity_load load = capacity_now(room);
    uint64_t ceiling = capacity_device(room)->host_memory ? HOST_SLICE_BYTES : DEVICE_SLICE_BYTES;
    /* Half of the budget is left for models. */
    return MIN(ceiling, load.budget / 2 / (uint64_t)load.jobs);
}

/* Party 0 says which upload the name stands for, and the client then tells the others. */
static castor_status open_model(party_job *self) {
    served_job *own = &self->served;
    const char *name = own->request->first->open;
    const manifest *about = &own->lease.header.manifest;
    bool leads = own->daemon->role == 0;
    Wire__Opened opened = WIRE__OPENED__INIT;
    opened.slice_bytes = slice_bytes(own->daemon->capacity);
    TRY(served_job_name(own, name));
    if (leads) {
        TRY(served_job_borrow(own, NULL));
        opened.upload = message_bytes(about->id, UPLOAD_ID_BYTES);
        opened.graph = message_bytes(own->lease.header.graph, about->graph_bytes);
    }
    channel_set_timeout(self->client, CLIENT_SECONDS);
    TRY(message_send(self->client, MESSAGE(OPENED, .opened = &opened)));

    Wire__Message *message = NULL;
    TRY(message_expect(&message, &own->request->memory, self->client, WIRE__MESSAGE__BODY_RUN,
                       SMALL_MESSAGE_BYTES));
    const Wire__Run *run = self->run = message->run;
    if (run->upload.len != UPLOAD_ID_BYTES || run->nonce.len != NONCE_BYTES ||
        run->plan_hash.len != PLAN_HASH_BYTES || run->slices == 0 ||
        run->slices > CASTOR_MAX_ELEMENTS)
        return message_reject(self->client);
    own->profile = run->profile;
    return leads ? CASTOR_OK : served_job_borrow(own, run->upload.data);
}

/* With the client's key in it, no other client can take this job's place. */
static castor_status meet(party_job *self) {
    uint8_t join_id[JOIN_ID_BYTES];
    crypto_generichash(join_id, sizeof join_id, channel_peer(self->client)->public_key, KEY_BYTES,
                       self->run->nonce.data, NONCE_BYTES);
    return peers_connect(&self->served.peers, join_id, false, JOIN_SECONDS);
}

static castor_status read_shapes(castor_shape **out, party_job *self) {
    *out = region_alloc(&self->served.request->memory, self->run->n_shapes + 1, sizeof **out);
    if (!*out)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < self->run->n_shapes; i++) {
        const Wire__Shape *given = self->run->shapes[i];
        castor_shape *shape = &(*out)[i];
        shape->rank = (int)MIN(given->n_dims, CASTOR_MAX_RANK + 1);
        for (int axis = 0; axis < MIN(shape->rank, CASTOR_MAX_RANK); axis++)
            shape->dims[axis] = given->dims[axis];
        if (castor_shape_count(shape) < 0)
            return FAIL(CASTOR_INVALID, "input %zu has an impossible shape", i);
    }
    return CASTOR_OK;
}

static castor_status lower(party_job *self) {
    const upload_header *stored = &self->served.lease.header;
    castor_shape *shapes = NULL;
    castor_model *model = NULL;
    TRY(read_shapes(&shapes, self));
    TRY(model_unpack(&model, stored->graph, stored->manifest.graph_bytes));
    castor_status status = model_accepts(model, shapes, self->run->n_shapes);
    if (status == CASTOR_OK)
        status = model_lower(&self->plan, model, shapes, LOWERING_BYTES);
    castor_model_free(model);
    return status;
}

static castor_status state_terms(uint8_t terms[TERMS_BYTES], party_job *self) {
    struct {
        uint8_t client[KEY_BYTES], nonce[NONCE_BYTES], plan[PLAN_HASH_BYTES];
        uint64_t slices;
    } asked = {.slices = self->run->slices};
    memcpy(asked.client, channel_peer(self->client)->public_key, KEY_BYTES);
    memcpy(asked.nonce, self->run->nonce.data, NONCE_BYTES);
    TRY(plan_hash(asked.plan, self->plan));
    /* Other scales at the ports would give wrong numbers and no error. */
    if (memcmp(asked.plan, self->run->plan_hash.data, PLAN_HASH_BYTES) != 0)
        return FAIL(CASTOR_NETWORK, "its plan for the job is not the client's; are they the same "
                                    "version of castor?");
    crypto_generichash(self->request, TERMS_BYTES, (const uint8_t *)&asked, sizeof asked, NULL, 0);
    TRY(plan_pack(&self->packed_plan.data, &self->packed_plan.len, self->plan));
    served_job_terms(terms, &self->served, self->request, self->packed_plan);
    return CASTOR_OK;
}

static castor_status take_turn(party_job *self) {
    served_job *own = &self->served;
    if (own->daemon->role != 0) {
        TRY(signal_expect(peers_link(&own->peers, 0), WIRE__SIGNAL__ADMIT));
        return served_job_admit(own, self->plan);
    }
    TRY(served_job_admit(own, self->plan));
    for (int party = 1; party < own->daemon->cluster->parties; party++)
        TRY(signal_send(peers_link(&own->peers, party), WIRE__SIGNAL__ADMIT));
    Wire__Booking booking = WIRE__BOOKING__INIT;
    booking.name = own->model;
    booking.upload = message_bytes(own->lease.header.manifest.id, UPLOAD_ID_BYTES);
    booking.request = message_bytes(self->request, TERMS_BYTES);
    booking.plan = self->packed_plan;
    booking.profile = own->profile;
    return message_send(peers_link(&own->peers, ROLE_DEALER),
                        MESSAGE(BOOKING, .booking = &booking));
}

/* The client's clock runs from its START, so all that the dealer does is on it. */
static castor_status await_start(party_job *self) {
    Wire__Order order = WIRE__ORDER__INIT;
    order.runs = self->run->slices;
    order.report = true;
    TRY(signal_send(self->client, WIRE__SIGNAL__READY));
    if (self->run->time_shares) {
        TRY(party_ports_receive(&self->ports, 0));
        TRY(self->ports.device->ops->sync(self->ports.device));
        TRY(signal_send(self->client, WIRE__SIGNAL__READY));
    }
    TRY(signal_expect(self->client, WIRE__SIGNAL__START));
    if (self->served.daemon->role != 0)
        return CASTOR_OK;
    self->served.watcher = self->client;
    return message_send(peers_link(&self->served.peers, ROLE_DEALER),
                        MESSAGE(ORDER, .order = &order));
}

static castor_status run_slices(party_job *self) {
    served_job *own = &self->served;
    TRY(job_load(own->job, self->plan, own->weights));
    self->ports =
        (party_ports){.client = self->client,
                      .job = own->job,
                      .plan = self->plan,
                      .device = own->reservation.device,
                      .last_party = own->daemon->role == own->daemon->cluster->parties - 1};
    TRY(party_ports_begin(&self->ports));
    TRY(await_start(self));
    for (int64_t slice = 0; slice < (int64_t)self->run->slices; slice++) {
        if (slice > 0 || !self->run->time_shares)
            TRY(party_ports_receive(&self->ports, slice));
        TRY(served_job_run(own));
        TRY(signal_send(self->client, WIRE__SIGNAL__COMPUTED));
        TRY(party_ports_send(&self->ports));
    }
    return CASTOR_OK;
}

/* The client has no link to the dealer, so party 0 passes its report on. */
static castor_status relay_report(party_job *self) {
    Wire__Message *report = NULL;
    TRY(message_expect(&report, &self->served.request->memory,
                       peers_link(&self->served.peers, ROLE_DEALER), WIRE__MESSAGE__BODY_REPORT,
                       LARGE_MESSAGE_BYTES));
    return message_send(self->client, report);
}

static castor_status perform(party_job *self) {
    served_job *own = &self->served;
    uint8_t terms[TERMS_BYTES];
    TRY(open_model(self));
    TRY(meet(self));
    TRY(lower(self));
    TRY(state_terms(terms, self));
    TRY(take_turn(self));
    TRY(served_job_start(own, terms));
    TRY(run_slices(self));
    TRY(served_job_report(own, self->client));
    return own->daemon->role == 0 ? relay_report(self) : CASTOR_OK;
}

castor_status serve_party_job(request *self) {
    party_job job = {.client = self->caller};
    served_job_begin(&job.served, self);
    memcpy(job.served.user, channel_peer(self->caller)->name, sizeof job.served.user);
    castor_status status = perform(&job);
    party_ports_end(&job.ports);
    served_job_end(&job.served, status);
    plan_free(job.plan);
    free(job.packed_plan.data);
    return status;
}
