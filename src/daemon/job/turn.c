/* How a job's roles wait together. Party 0 alone decides, as scheduler.h explains. */
#include "base/status.h"
#include "daemon/job/served_job.h"

static bool leads(const served_job *self) {
    return self->daemon->role == 0;
}

castor_status served_job_tell_parties(served_job *self, Wire__Signal signal, bool flush) {
    for (int party = 1; party < self->daemon->cluster->parties; party++)
        TRY(signal_write(peers_link(self->peers, party), signal, flush));
    return CASTOR_OK;
}

castor_status served_job_gather(served_job *self) {
    if (self->daemon->role == ROLE_DEALER)
        return CASTOR_OK;
    if (!leads(self))
        return signal_send(peers_link(self->peers, 0), WIRE__SIGNAL__READY);
    for (int party = 1; party < self->daemon->cluster->parties; party++)
        TRY(signal_expect(peers_link(self->peers, party), WIRE__SIGNAL__READY));
    return CASTOR_OK;
}

/* A booking is kept back to share a frame, but the dealer must know of a job that waits. */
castor_status served_job_pass(served_job *self, gate wanted) {
    if (scheduler_ask(self->ticket, wanted))
        return CASTOR_OK;
    if (leads(self) && peers_link(self->peers, ROLE_DEALER))
        TRY(channel_flush(peers_link(self->peers, ROLE_DEALER)));
    return scheduler_wait(self->ticket);
}

static castor_status connect_as_leader(served_job *self, const uint8_t join_id[JOIN_ID_BYTES]) {
    TRY(served_job_pass(self, GATE_DIALLING));
    TRY(signal_send(peers_link(self->peers, ROLE_DEALER), WIRE__SIGNAL__CONNECT));
    TRY(peers_connect(self->peers, join_id, false, JOIN_SECONDS));
    scheduler_give(self->ticket, GATE_DIALLING);
    return CASTOR_OK;
}

castor_status served_job_connect(served_job *self, const uint8_t join_id[JOIN_ID_BYTES]) {
    if (self->peers->connected)
        return CASTOR_OK;
    if (leads(self))
        return connect_as_leader(self, join_id);
    if (self->daemon->role == ROLE_DEALER)
        TRY(signal_expect(peers_link(self->peers, 0), WIRE__SIGNAL__CONNECT));
    else
        TRY(peers_await_leader(self->peers, join_id));
    return peers_connect(self->peers, join_id, false, JOIN_SECONDS);
}

castor_status served_job_take_turn(served_job *self) {
    TRY(served_job_gather(self));
    if (!leads(self)) {
        TRY(signal_expect(peers_link(self->peers, 0), WIRE__SIGNAL__START));
        scheduler_follow(self->ticket);
        return CASTOR_OK;
    }
    scheduler_limit_places(self->ticket, (int)self->peers->least.places);
    TRY(served_job_pass(self, GATE_PLACE));
    TRY(signal_send(peers_link(self->peers, ROLE_DEALER), WIRE__SIGNAL__START));
    return served_job_tell_parties(self, WIRE__SIGNAL__START, true);
}

void served_job_give_place(served_job *self) {
    scheduler_give(self->ticket, GATE_PLACE);
}
