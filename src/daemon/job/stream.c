#include "daemon/job/stream.h"

#include "base/status.h"
#include "base/util.h"
#include "castor/stream.h"

/* How often a stream that waits looks for a drain. */
static const double POLL_SECONDS = 0.25;

/* A drain waits for a stream only if that has a last step. */
static castor_status check_drain(const served_job *self) {
    if (self->daemon->drain_wanted && self->plan->phases->steps >= ENDLESS_STEPS)
        return FAIL(CASTOR_BUSY, "it is shutting down, which ends the stream");
    return CASTOR_OK;
}

static castor_status await_word(Wire__Signal *out, served_job *self, channel *client,
                                double idle_seconds) {
    double deadline = clock_seconds() + idle_seconds;
    for (size_t ready = 1; ready != 0;) {
        double left = deadline - clock_seconds();
        if (left <= 0)
            return FAIL(CASTOR_NETWORK, "the stream had no step for %g s, so its state was wiped",
                        idle_seconds);
        TRY(check_drain(self));
        TRY(channel_select(&ready, &client, 1, MIN(left, POLL_SECONDS)));
    }
    TRY(signal_receive(out, client));
    return *out == WIRE__SIGNAL__STEP || *out == WIRE__SIGNAL__DONE ? CASTOR_OK
                                                                    : message_reject(client);
}

static castor_status run_step(served_job *self, party_ports *ports, port_user *client) {
    TRY(state_begin_step(&ports->plan, self->state));
    /* Phases number their ports differently, so one seed for all would mask two inputs alike. */
    client->has_seed = false;
    TRY(party_ports_receive(ports, 0));
    TRY(served_job_take_turn(self));
    TRY(served_job_run(self));
    state_end_step(self->state);
    served_job_give_place(self);
    TRY(signal_write(client->link, WIRE__SIGNAL__COMPUTED, false));
    TRY(party_ports_send(ports));
    return served_job_report_totals(self, client->link);
}

static castor_status end_stream(served_job *self, int64_t steps_done) {
    if (self->daemon->role == 0)
        TRY(signal_send(peers_link(self->peers, ROLE_DEALER), WIRE__SIGNAL__DONE));
    bool dealt_ahead = steps_done > 0 && steps_done < self->plan->phases->steps;
    return dealt_ahead ? state_drop_dealt(self->state) : CASTOR_OK;
}

castor_status serve_stream(served_job *self, party_ports *ports, port_user *client,
                           const Wire__Stream *terms) {
    double idle_seconds = CASTOR_STREAM_IDLE_SECONDS;
    if (terms->idle_seconds > 0)
        idle_seconds = MIN(idle_seconds, terms->idle_seconds);
    TRY(signal_send(client->link, WIRE__SIGNAL__READY));
    self->watcher = self->daemon->role == 0 ? client->link : NULL;
    for (int64_t steps_done = 0;; steps_done++) {
        Wire__Signal word = WIRE__SIGNAL__NONE;
        TRY(await_word(&word, self, client->link, idle_seconds));
        if (word == WIRE__SIGNAL__DONE)
            return end_stream(self, steps_done);
        TRY(served_job_count_rows(self, self->plan->rows));
        TRY(run_step(self, ports, client));
    }
}

static castor_status deal_step(served_job *self) {
    const plan *shown = NULL;
    TRY(state_begin_step(&shown, self->state));
    TRY(served_job_run(self));
    state_end_step(self->state);
    return CASTOR_OK;
}

castor_status deal_for_stream(served_job *self) {
    channel *leader = peers_link(self->peers, 0);
    for (int64_t started = 0, dealt = 0;; started++) {
        Wire__Signal word = WIRE__SIGNAL__NONE;
        TRY(signal_receive(&word, leader));
        if (word != WIRE__SIGNAL__START)
            return word == WIRE__SIGNAL__DONE ? CASTOR_OK : message_reject(leader);
        TRY(check_drain(self));
        scheduler_follow(self->ticket);
        for (; dealt < MIN(started + 2, self->plan->phases->steps); dealt++)
            TRY(deal_step(self));
        served_job_give_place(self);
    }
}
