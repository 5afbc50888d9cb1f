/* The dealer's side of a library session, which is one job of many plans. Party 0 orders each run,
 * and the dealer deals only if every other party has sent the hash of that same plan. */
#include <math.h>
#include <string.h>

#include "base/status.h"
#include "daemon/job/served_job.h"
#include "plan/cost.h"

typedef struct {
    plan *plan;
    uint8_t hash[PLAN_HASH_BYTES];
} plan_slot;

typedef struct {
    served_job *served;
    channel *leader;
    plan_slot slots[PLAN_SLOTS];
    size_t slot_bytes; /* the host memory of all their plans */
    plan *retired;     /* out of its slot, but perhaps still loaded */
    const plan *loaded;
} dealer_session;

static castor_status check_parties(const dealer_session *self, const plan_slot *slot) {
    for (int party = 1; party < self->served->daemon->cluster->parties; party++) {
        uint8_t hash[PLAN_HASH_BYTES];
        TRY(channel_read(peers_link(self->served->peers, party), hash, sizeof hash));
        if (memcmp(hash, slot->hash, sizeof hash) != 0)
            return FAIL(CASTOR_NETWORK, "party 0 and party %d ask it to deal for different plans",
                        party);
    }
    return CASTOR_OK;
}

static castor_status take_plan(dealer_session *self, plan_slot *slot, ProtobufCBinaryData packed) {
    served_job *own = self->served;
    plan *fresh = NULL;
    if (plan_unpack(&fresh, packed.data, packed.len) != CASTOR_OK)
        return FAIL(CASTOR_NETWORK, "party 0 sent a bad plan: %s", castor_error());
    self->retired = slot->plan;
    slot->plan = fresh;
    self->slot_bytes += fresh->memory.bytes - (self->retired ? self->retired->memory.bytes : 0);
    if (self->slot_bytes > LOWERING_BYTES)
        return FAIL(CASTOR_NO_MEMORY, "the job's plans take over %d MiB", LOWERING_BYTES >> 20);
    uint64_t bytes = 0;
    TRY(plan_device_bytes(&bytes, fresh, own->reservation.device, own->daemon->cluster->parties,
                          ROLE_DEALER));
    return capacity_grow(own->daemon->capacity, &own->reservation, bytes);
}

static castor_status obey(dealer_session *self, region *memory) {
    Wire__Message *message = NULL;
    TRY(message_expect(&message, memory, self->leader, WIRE__MESSAGE__BODY_ORDER,
                       LARGE_MESSAGE_BYTES));
    const Wire__Order *order = message->order;
    bool fresh = order->plan.len > 0;
    if (order->slot >= PLAN_SLOTS || (!fresh && !self->slots[order->slot].plan))
        return message_reject(self->leader);
    plan_slot *slot = &self->slots[order->slot];
    if (fresh)
        packed_plan_hash(slot->hash, order->plan);
    TRY(check_parties(self, slot));
    if (fresh)
        TRY(take_plan(self, slot, order->plan));
    if (self->loaded != slot->plan)
        TRY(job_load(self->served->job, slot->plan, NULL));
    self->loaded = slot->plan;
    plan_free(self->retired);
    self->retired = NULL;
    return served_job_run(self->served);
}

/* A session may last for hours, so it takes no job's place, and takes memory as its plans come. */
static castor_status perform(dealer_session *self) {
    served_job *own = self->served;
    TRY(capacity_enter(&own->reservation, own->daemon->capacity, NULL));
    TRY(peers_agree(&own->config, own->id, own->peers, SESSION_TERMS));
    TRY(served_job_start(own));
    scheduler_set_idle(own->ticket, false);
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

castor_status deal_for_session(served_job *served) {
    dealer_session self = {.served = served, .leader = served->request->caller};
    castor_status status = perform(&self);
    for (size_t slot = 0; slot < PLAN_SLOTS; slot++)
        plan_free(self.slots[slot].plan);
    plan_free(self.retired);
    return status;
}
