/* The dealer's side of a job. It hears only which plan to run, and how often. It never reads what
 * the parties open. */
#include <math.h>
#include <string.h>

#include "base/status.h"
#include "daemon/job/stream.h"

static castor_status obtain_plan(served_job *self, channel *leader, const uint8_t *hash,
                                 bool stream) {
    cache_key key;
    memcpy(key.upload, self->lease.manifest.id, sizeof key.upload);
    memcpy(key.digest, hash, sizeof key.digest);
    if (served_job_find_plan(self, &key))
        return stream == (self->plan->phases != NULL) ? CASTOR_OK : message_reject(leader);
    region memory = {0};
    Wire__Message *message = NULL;
    TRY(signal_send(leader, WIRE__SIGNAL__SEND_PLAN));
    castor_status status =
        message_expect(&message, &memory, leader, WIRE__MESSAGE__BODY_PLAN, LARGE_MESSAGE_BYTES);
    if (status == CASTOR_OK)
        status = job_plan_unpack(&self->plan, self->daemon, &key, message->plan, stream);
    region_free(&memory);
    return status;
}

/* Every party has vouched for the plan's hash before the dealer asks for the plan. */
static castor_status admit(served_job *self, channel *leader, const Wire__Booking *booking) {
    Wire__Message *turn = NULL;
    TRY(message_expect(&turn, &self->request->memory, leader, WIRE__MESSAGE__BODY_PLAN_HASH,
                       SMALL_MESSAGE_BYTES));
    if (turn->plan_hash.len != PLAN_HASH_BYTES)
        return message_reject(leader);
    TRY(served_job_agree(self, booking->request.data, turn->plan_hash.data, booking->runs));
    TRY(obtain_plan(self, leader, turn->plan_hash.data, booking->runs == 0));
    TRY(served_job_reserve(self));
    /* Party 0's next job must not wait while we load weights. */
    return signal_write(leader, WIRE__SIGNAL__ADMITTED, !capacity_is_loaded(&self->reservation));
}

/* `join_id` may be NULL if the links are kept. */
static castor_status perform(served_job *self, const Wire__Booking *booking,
                             const uint8_t *join_id) {
    channel *leader = self->request->caller;
    if (booking->upload.len != UPLOAD_ID_BYTES || booking->request.len != TERMS_BYTES)
        return message_reject(leader);
    self->profile = booking->profile;
    TRY(served_job_name(self, booking->name, booking->job));
    TRY(served_job_borrow(self, booking->upload.data));
    TRY(served_job_connect(self, join_id));
    TRY(admit(self, leader, booking));
    TRY(served_job_start(self));
    if (self->state)
        TRY(deal_for_stream(self));
    for (uint64_t run = 0; run < booking->runs; run++) {
        TRY(served_job_take_turn(self));
        TRY(served_job_run(self));
        served_job_give_place(self);
    }
    return served_job_report(self, leader, true);
}

castor_status serve_booking(request *self) {
    served_job job;
    served_job_begin(&job, self);
    channel_set_timeout(self->caller, INFINITY);
    return served_job_end(&job, perform(&job, self->first->booking, NULL));
}

/* Party 0's call brings a session, or the first of its bookings. */
static castor_status join_and_perform(served_job *self, const Wire__Join *join) {
    channel *leader = self->request->caller;
    if (join->join_id.len != JOIN_ID_BYTES)
        return message_reject(leader);
    channel_set_timeout(leader, INFINITY);
    self->peers->links[0] = leader;
    if (join->session) {
        TRY(peers_connect(self->peers, join->join_id.data, true, JOIN_SECONDS));
        return deal_for_session(self);
    }
    Wire__Message *message = NULL;
    TRY(message_expect(&message, &self->request->memory, leader, WIRE__MESSAGE__BODY_BOOKING,
                       SMALL_MESSAGE_BYTES));
    return perform(self, message->booking, join->join_id.data);
}

castor_status serve_dealer_join(request *self) {
    served_job job;
    served_job_begin(&job, self);
    return served_job_end(&job, join_and_perform(&job, self->first->join));
}
