/* How a user of a joint job finds the others. daemon/joint/arrival.c has the parties' side. */
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "client/job_calls.h"
#include "client/joint/joint_run.h"
#include "client/replicas/survey.h"
#include "graph/texts.h"

/* Users who judge a slow replica differently would not meet. */
static const double SURVEY_GRACE = 10;

/* The pinned one, or else the first that is well. */
static int meeting_replica(const castor_client *client) {
    replica_report found[MAX_REPLICAS] = {0};
    int count = client->cluster->replicas;
    for (int replica = 0; !client->pinned && count > 1 && replica < count; replica++) {
        survey_replicas(found, client, replica_bit(replica), SURVEY_GRACE, NULL);
        if (found[replica].well)
            return replica;
    }
    return client->replica;
}

static castor_status learn_part(joint_run *self, const Wire__Opened *opened) {
    castor_client *client = self->call.client;
    known_model *known = NULL;
    if (opened->upload.len != UPLOAD_ID_BYTES)
        return message_reject(self->call.links[0]);
    TRY(known_model_add(&known, &client->known, self->name, opened));
    castor_status status = result_create(&self->result, known);
    cache_release(&known->entry);
    TRY(status);
    char upload[UPLOAD_TEXT_BYTES];
    sodium_bin2hex(upload, sizeof upload, known->upload, UPLOAD_ID_BYTES);
    TRY(upload_check(self->name, upload, self->joint.upload));
    const joint_policy *policy = known->model->graph->policy;
    TRY(policy_find_user(&self->user, policy, NULL, client->key.public_key));
    client_set_name(client, policy->users[self->user].name);
    TRY(policy_part(&self->result->own, known->model, self->user));
    self->result->shown.model = self->result->own;
    return CASTOR_OK;
}

static castor_status open_model(uint8_t graph_hash[ROSTER_HASH_BYTES], joint_run *self) {
    client_call *call = &self->call;
    Wire__Meet meet = WIRE__MEET__INIT;
    meet.name = (char *)self->name;
    meet.label = (char *)self->joint.label;
    meet.job = message_bytes(self->id, sizeof self->id);
    for (int party = 0; party < call->count; party++)
        TRY(call_ask(call, party, MESSAGE(MEET, .meet = &meet)));
    call->slice_bytes = call->room_bytes = UINT64_MAX;
    for (int party = 0; party < call->count; party++) {
        Wire__Message *reply = NULL;
        TRY(call_reply(&reply, call, party, WIRE__MESSAGE__BODY_OPENED));
        call->slice_bytes = MIN(call->slice_bytes, reply->opened->slice_bytes);
        call->room_bytes = MIN(call->room_bytes, reply->opened->room_bytes);
        if (party == 0) {
            roster_hash_graph(graph_hash, reply->opened->graph);
            TRY(learn_part(self, reply->opened));
        }
    }
    return CASTOR_OK;
}

/* All that the user can find wrong by itself, so that the others need not start again. */
static castor_status check_inputs(joint_run *self) {
    const castor_model *own = self->result->own;
    castor_shape *shapes = region_alloc(&self->call.memory, self->input_count + 1, sizeof *shapes);
    if (!shapes)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < self->input_count; i++)
        shapes[i] = self->inputs[i].shape;
    TRY(texts_check(own, self->inputs, self->input_count));
    TRY(model_accepts(own, shapes, self->input_count));
    for (size_t i = 0; self->joint.ids && i < self->input_count; i++)
        if (shapes[i].rank == 0 || shapes[i].dims[0] != (int64_t)self->joint.id_count)
            return FAIL(CASTOR_INVALID, "input '%s' does not have one row for each of the %zu ids",
                        own->graph->inputs[i].port.name, self->joint.id_count);
    bool by_id = self->joint.ids && self->input_count > 0;
    return by_id ? policy_check_matching(self->result->known->model->graph->policy) : CASTOR_OK;
}

static castor_status arrive(Wire__Arrival *arrival, joint_run *self) {
    client_call *call = &self->call;
    Wire__Shape *shapes = region_alloc(&call->memory, self->input_count + 1, sizeof *shapes);
    arrival->shapes = region_alloc(&call->memory, self->input_count + 1, sizeof *arrival->shapes);
    if (!shapes || !arrival->shapes)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < self->input_count; i++) {
        wire__shape__init(&shapes[i]);
        shapes[i].n_dims = (size_t)self->inputs[i].shape.rank;
        shapes[i].dims = (int64_t *)self->inputs[i].shape.dims;
        arrival->shapes[arrival->n_shapes++] = &shapes[i];
    }
    key_generate(&self->fresh);
    arrival->by_id = self->joint.ids != NULL;
    arrival->fresh_key = message_bytes(self->fresh.public_key, KEY_BYTES);
    TRY(call_slice_bytes(&arrival->slice_bytes, call, self->result->known->model));
    arrival->slice_rows = self->options.slice_rows;
    arrival->wait_seconds = self->joint.wait_seconds;
    return message_send(call->links[0], MESSAGE(ARRIVAL, .arrival = arrival));
}

/* The roster must be as it would be with what this user knows put in its place. */
static castor_status check_roster(joint_run *self, Wire__Arrival *sent,
                                  const uint8_t graph_hash[ROSTER_HASH_BYTES]) {
    Wire__Roster expected = *self->message;
    uint8_t hash[ROSTER_HASH_BYTES];
    if (expected.n_arrivals <= (size_t)self->user)
        return message_reject(self->call.links[0]);
    TRY(roster_hash(self->hash, self->message));
    expected.label = (char *)self->joint.label;
    expected.upload = message_bytes(self->result->known->upload, UPLOAD_ID_BYTES);
    expected.graph_hash = message_bytes(graph_hash, ROSTER_HASH_BYTES);
    expected.arrivals = region_copy(&self->call.memory, (void *)expected.arrivals,
                                    expected.n_arrivals, sizeof sent);
    if (!expected.arrivals)
        return CASTOR_NO_MEMORY;
    expected.arrivals[self->user] = sent;
    TRY(roster_hash(hash, &expected));
    return memcmp(hash, self->hash, sizeof hash) == 0 ? CASTOR_OK
                                                      : message_reject(self->call.links[0]);
}

castor_status joint_run_meet(joint_run *self, castor_client *client) {
    client_call *call = &self->call;
    uint8_t graph_hash[ROSTER_HASH_BYTES];
    Wire__Arrival arrival = WIRE__ARRIVAL__INIT;
    Wire__Message *reply = NULL;
    TRY(call_dial_replica(call, client, meeting_replica(client), client->cluster->parties));
    TRY(open_model(graph_hash, self));
    TRY(check_inputs(self));
    TRY(arrive(&arrival, self));
    client_progress(client, CASTOR_MEETING, 0);
    TRY(call_reply(&reply, call, 0, WIRE__MESSAGE__BODY_ROSTER));
    self->message = reply->roster;
    TRY(check_roster(self, &arrival, graph_hash));
    for (int party = 1; party < call->count; party++)
        TRY(message_send(call->links[party], reply));
    TRY(roster_read(&self->roster, &call->memory, self->result->known->model, self->message));
    TRY(roster_find_stages(&self->stages, &call->memory, &self->roster));
    return call_await(call, 1, call->count, WIRE__SIGNAL__ACCEPTED);
}
