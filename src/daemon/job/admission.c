/* How the parties and the dealer come to have one plan, the room for it, and one id for the job.
 * dealer.c has the dealer's side. */
#include "base/status.h"
#include "base/util.h"
#include "daemon/job/served_job.h"

/* Larger slices gain little, since each round already carries much. */
static const uint64_t HOST_SLICE_BYTES = 256 << 20, DEVICE_SLICE_BYTES = (uint64_t)4 << 30;

uint64_t served_job_room_bytes(const served_job *self) {
    capacity *room = self->daemon->capacity;
    return capacity_now(room).budget - capacity_device(room)->workspace_bytes;
}

uint64_t served_job_slice_bytes(const served_job *self) {
    bool on_host = capacity_device(self->daemon->capacity)->host_memory;
    /* Half of the budget is left for models. */
    return MIN(on_host ? HOST_SLICE_BYTES : DEVICE_SLICE_BYTES,
               served_job_room_bytes(self) / 2 / self->daemon->identity.limits.places);
}

castor_status served_job_book(served_job *self, const uint8_t asked[TERMS_BYTES], uint64_t runs) {
    if (!self->peers->connected)
        TRY(peers_call_dealer(self->peers, asked));
    Wire__Booking booking = WIRE__BOOKING__INIT;
    booking.name = self->model;
    booking.upload = message_bytes(self->lease.manifest.id, UPLOAD_ID_BYTES);
    booking.request = message_bytes(asked, TERMS_BYTES);
    booking.runs = runs;
    booking.profile = self->profile;
    booking.job = message_bytes(self->ticket->summary.id, JOB_NAME_BYTES);
    return message_write(peers_link(self->peers, ROLE_DEALER),
                         MESSAGE(BOOKING, .booking = &booking), false);
}

static castor_status await_dealer(const job_plan *agreed, channel *dealer) {
    Wire__Signal answer = WIRE__SIGNAL__NONE;
    TRY(signal_receive(&answer, dealer));
    if (answer == WIRE__SIGNAL__SEND_PLAN) {
        TRY(message_send(dealer, MESSAGE(PLAN, .plan = agreed->packed)));
        TRY(signal_receive(&answer, dealer));
    }
    return answer == WIRE__SIGNAL__ADMITTED ? CASTOR_OK : message_reject(dealer);
}

castor_status served_job_admit(served_job *self, const uint8_t asked[TERMS_BYTES], uint64_t runs) {
    TRY(served_job_reserve(self));
    if (self->daemon->role != 0)
        return served_job_agree(self, asked, self->plan->packed_hash, runs);
    TRY(served_job_tell_parties(self, WIRE__SIGNAL__ADMIT, false));
    channel *dealer = peers_link(self->peers, ROLE_DEALER);
    ProtobufCBinaryData hash = message_bytes(self->plan->packed_hash, PLAN_HASH_BYTES);
    TRY(message_write(dealer, MESSAGE(PLAN_HASH, .plan_hash = hash), false));
    TRY(served_job_agree(self, asked, self->plan->packed_hash, runs));
    return await_dealer(self->plan, dealer);
}
