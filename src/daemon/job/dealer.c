/* The dealer's side of a job. It hears only from party 0, and only plans and how often to run them.
 * It never reads what the parties open. */
#include <math.h>

#include "base/status.h"
#include "daemon/job/served_job.h"
#include "plan/cost.h"

typedef struct {
    served_job served;
    channel *leader;
    plan *slots[PLAN_SLOTS];
    size_t slot_bytes; /* the host memory of all their plans */
    plan *retired;     /* out of its slot, but perhaps still loaded */
    const plan *loaded;
} dealer_job;

static castor_status take_plan(dealer_job *self, unsigned slot, ProtobufCBinaryData packed) {
    plan *fresh = NULL;
    if (plan_unpack(&fresh, packed.data, packed.len) != CASTOR_OK)
        return FAIL(CASTOR_NETWORK, "party 0 sent a bad plan: %s", castor_error());
    self->retired = self->slots[slot];
    self->slots[slot] = fresh;
    self->slot_bytes += fresh->memory.bytes - (self->retired ? self->retired->memory.bytes : 0);
    if (self->slot_bytes > LOWERING_BYTES)
        return FAIL(CASTOR_NO_MEMORY, "the job's plans take over %d MiB", LOWERING_BYTES >> 20);
    return CASTOR_OK;
}

static castor_status load_slot(dealer_job *self, unsigned slot) {
    if (self->loaded != self->slots[slot])
        TRY(job_load(self->served.job, self->slots[slot], self->served.weights));
    self->loaded = self->slots[slot];
    plan_free(self->retired);
    self->retired = NULL;
    return CASTOR_OK;
}

static castor_status start_inference(dealer_job *self) {
    served_job *own = &self->served;
    Wire__Message *message = NULL;
    TRY(message_expect(&message, &own->request->memory, self->leader, WIRE__MESSAGE__BODY_BOOKING,
                       LARGE_MESSAGE_BYTES));
    const Wire__Booking *booking = message->booking;
    if (booking->upload.len != UPLOAD_ID_BYTES || booking->request.len != TERMS_BYTES)
        return message_reject(self->leader);
    own->profile = booking->profile;
    TRY(served_job_name(own, booking->name));
    TRY(served_job_borrow(own, booking->upload.data));
    TRY(take_plan(self, 0, booking->plan));
    TRY(served_job_admit(own, self->slots[0]));
    uint8_t terms[TERMS_BYTES];
    served_job_terms(terms, own, booking->request.data, booking->plan);
    TRY(served_job_start(own, terms));
    return load_slot(self, 0);
}

/* A session may last for hours, so it takes no job's turn, and takes memory as its plans come. */
static castor_status start_session(dealer_job *self) {
    TRY(capacity_enter(&self->served.reservation, self->served.daemon->capacity, NULL));
    return served_job_start(&self->served, SESSION_TERMS);
}

static castor_status take_ordered_plan(dealer_job *self, const Wire__Order *order) {
    castor_daemon *daemon = self->served.daemon;
    uint64_t bytes = 0;
    TRY(take_plan(self, order->slot, order->plan));
    TRY(plan_device_bytes(&bytes, self->slots[order->slot], self->served.reservation.device,
                          daemon->cluster->parties, ROLE_DEALER));
    return capacity_grow(daemon->capacity, &self->served.reservation, bytes);
}

static castor_status obey(dealer_job *self, region *memory) {
    served_job *own = &self->served;
    Wire__Message *message = NULL;
    TRY(message_expect(&message, memory, self->leader, WIRE__MESSAGE__BODY_ORDER,
                       LARGE_MESSAGE_BYTES));
    const Wire__Order *order = message->order;
    bool fresh = order->plan.len > 0;
    /* The parties of an inference have confirmed its one plan. */
    if (order->slot >= PLAN_SLOTS || (fresh ? own->weights != NULL : !self->slots[order->slot]))
        return message_reject(self->leader);
    if (fresh)
        TRY(take_ordered_plan(self, order));
    TRY(load_slot(self, order->slot));
    for (uint64_t run = 0; run < order->runs; run++) {
        TRY(channel_group_check(own->peers.group));
        TRY(served_job_run(own));
    }
    return order->report ? served_job_report(own, self->leader) : CASTOR_OK;
}

static castor_status perform(dealer_job *self, const Wire__Join *join) {
    if (join->join_id.len != JOIN_ID_BYTES)
        return message_reject(self->leader);
    channel_set_timeout(self->leader, INFINITY);
    self->served.peers.links[0] = self->leader;
    TRY(peers_connect(&self->served.peers, join->join_id.data, join->session, JOIN_SECONDS));
    TRY(join->session ? start_session(self) : start_inference(self));
    for (;;) {
        size_t ready = 0;
        TRY(channel_select(&ready, &self->leader, 1, INFINITY));
        if (channel_ended(self->leader))
            return CASTOR_OK;
        region memory = {0};
        castor_status status = obey(self, &memory);
        region_free(&memory);
        TRY(status);
    }
}

castor_status serve_dealer_job(request *self) {
    dealer_job job = {.leader = self->caller};
    served_job_begin(&job.served, self);
    castor_status status = perform(&job, self->first->join);
    served_job_end(&job.served, status);
    for (size_t slot = 0; slot < PLAN_SLOTS; slot++)
        plan_free(job.slots[slot]);
    plan_free(job.retired);
    return status;
}
