/* A provider's side of the matching of ids, through party 0. */
#include "base/status.h"
#include "base/util.h"
#include "client/joint/joint_run.h"
#include "client/joint/tunnel.h"

typedef struct {
    tunnel tunnel;
    const client_call *call;
} matching;

static castor_status send_turn(void *context, uint8_t *data, size_t bytes) {
    return tunnel_send(&((matching *)context)->tunnel, data, bytes);
}

static castor_status receive_turn(void *context, uint8_t *data, size_t bytes) {
    return tunnel_receive(&((matching *)context)->tunnel, data, bytes);
}

static castor_status show_progress(void *context, double done) {
    const client_call *call = ((matching *)context)->call;
    client_progress(call->client, CASTOR_MATCHING, done);
    return channel_group_check(call->group);
}

castor_status joint_run_match(joint_run *self) {
    match_sides sides = roster_sides(&self->roster, &self->stages);
    int side = sides.users[SIDE_OTHER] == self->user ? SIDE_OTHER : SIDE_COUNTING;
    int other = sides.users[!side];
    ProtobufCBinaryData their_fresh = self->message->arrivals[other]->fresh_key;
    uint32_t *places = region_alloc(&self->ports.memory, sides.rows[side], sizeof *places);
    if (!places)
        return CASTOR_NO_MEMORY;
    if (their_fresh.len != KEY_BYTES)
        return message_reject(self->call.links[0]);

    double started = clock_seconds();
    matching work = {.call = &self->call};
    castor_status status = tunnel_open(
        &work.tunnel, self->call.links[0], self->hash, &self->call.client->key,
        self->roster.model->graph->policy->users[other].key, &self->fresh, their_fresh.data);
    if (status == CASTOR_OK)
        status = private_id_match(places, side, self->joint.ids, sides.rows, self->hash,
                                  &(match_link){send_turn, receive_turn, show_progress, &work});
    self->result->shown.match_seconds = clock_seconds() - started;
    self->result->shown.match_bytes = work.tunnel.bytes;
    sodium_memzero(&work, sizeof work);
    return status == CASTOR_OK ? own_ports_place_rows(&self->ports, places) : status;
}
