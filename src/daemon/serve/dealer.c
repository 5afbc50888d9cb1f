/* The dealer's side of a job. It hears only from party 0, and only plans and how often to run them.
 * It never reads what the parties open. */
#include <math.h>

#include "base/status.h"
#include "daemon/duty.h"
#include "plan/cost.h"

typedef struct {
    duty duty;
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
        TRY(job_load(self->duty.job, self->slots[slot], self->duty.weights));
    self->loaded = self->slots[slot];
    plan_free(self->retired);
    self->retired = NULL;
    return CASTOR_OK;
}

static castor_status start_inference(dealer_job *self) {
    duty *own = &self->duty;
    Wire__Message *message = NULL;
    TRY(message_expect(&message, &own->request->memory, self->leader, WIRE__MESSAGE__BODY_BOOKING,
                       LARGE_MESSAGE_BYTES));
    const Wire__Booking *booking = message->booking;
    if (booking->upload.len != UPLOAD_ID_BYTES || booking->request.len != TERMS_BYTES)
        return message_reject(self->leader);
    own->profile = booking->profile;
    TRY(duty_name(own, booking->name));
    TRY(duty_borrow(own, booking->upload.data));
    TRY(take_plan(self, 0, booking->plan));
    TRY(duty_admit(own, self->slots[0]));
    uint8_t terms[TERMS_BYTES];
    duty_terms(terms, own, booking->request.data, booking->plan);
    TRY(duty_start(own, terms));
    return load_slot(self, 0);
}

/* A session may last for hours, so it takes no job's turn, and takes memory as its plans come. */
static castor_status start_session(dealer_job *self) {
    TRY(capacity_enter(&self->duty.ticket, self->duty.daemon->capacity, NULL));
    return duty_start(&self->duty, SESSION_TERMS);
}

static castor_status take_ordered_plan(dealer_job *self, const Wire__Order *order) {
    castor_daemon *daemon = self->duty.daemon;
    uint64_t bytes = 0;
    TRY(take_plan(self, order->slot, order->plan));
    TRY(plan_device_bytes(&bytes, self->slots[order->slot], self->duty.ticket.device,
                          daemon->cluster->parties, ROLE_DEALER));
    return capacity_grow(daemon->capacity, &self->duty.ticket, bytes);
}

static castor_status obey(dealer_job *self, region *memory) {
    duty *own = &self->duty;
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
        TRY(channel_group_check(own->crew.group));
        TRY(duty_run(own));
    }
    return order->report ? duty_report(own, self->leader) : CASTOR_OK;
}

static castor_status perform(dealer_job *self, const Wire__Join *join) {
    if (join->meeting.len != MEETING_BYTES)
        return message_reject(self->leader);
    channel_set_patience(self->leader, INFINITY);
    self->duty.crew.links[0] = self->leader;
    TRY(crew_gather(&self->duty.crew, join->meeting.data, join->session, JOIN_SECONDS));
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
    duty_begin(&job.duty, self);
    castor_status status = perform(&job, self->first->join);
    duty_end(&job.duty, status);
    for (size_t slot = 0; slot < PLAN_SLOTS; slot++)
        plan_free(job.slots[slot]);
    plan_free(job.retired);
    return status;
}
