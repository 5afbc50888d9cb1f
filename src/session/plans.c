#include "session/plans.h"

#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "plan/plan.h"

/* Few slots take large plans, so that all together stay within what a dealer allows one job. */
static const struct {
    size_t bytes, first, end;
} tiers[] = {{512 << 10, 16, PLAN_SLOTS}, {24 << 20, 1, 16}, {192 << 20, 0, 1}};

cached_plan *plan_cache_find(plan_cache *self, const uint8_t key[DIGEST_BYTES]) {
    for (cached_plan *slot = self->slots; slot < self->slots + PLAN_SLOTS; slot++)
        if (slot->plan && memcmp(slot->key, key, DIGEST_BYTES) == 0) {
            slot->last_used = ++self->clock;
            return slot;
        }
    return NULL;
}

static bool is_joint(const plan *p) {
    for (const step *s = p->steps; s < p->steps + p->step_count; s++)
        if (type_of(s)->family == FAMILY_OPEN || type_of(s)->family == FAMILY_DEALT)
            return true;
    return false;
}

static castor_status find_place(cached_plan **out, plan_cache *self, size_t bytes) {
    for (size_t tier = 0; tier < COUNT_OF(tiers); tier++) {
        if (bytes > tiers[tier].bytes)
            continue;
        *out = &self->slots[tiers[tier].first];
        for (cached_plan *slot = *out; slot < self->slots + tiers[tier].end; slot++)
            if (slot->last_used < (*out)->last_used)
                *out = slot;
        return CASTOR_OK;
    }
    return FAIL(CASTOR_INVALID,
                "its plan, with the public values in it, takes %zu MiB, and the limit is %zu MiB",
                bytes >> 20, tiers[COUNT_OF(tiers) - 1].bytes >> 20);
}

castor_status plan_cache_add(cached_plan **out, plan_cache *self, const uint8_t key[DIGEST_BYTES],
                             plan *fresh) {
    cached_plan entry = {.plan = fresh, .joint = is_joint(fresh), .last_used = ++self->clock};
    memcpy(entry.key, key, DIGEST_BYTES);
    castor_status status = find_place(out, self, fresh->memory.bytes);
    if (status == CASTOR_OK)
        status = plan_hash(entry.hash, fresh);
    plan_free(status == CASTOR_OK ? (*out)->plan : fresh);
    if (status == CASTOR_OK)
        **out = entry;
    return status;
}

void plan_cache_clear(plan_cache *self) {
    for (size_t slot = 0; slot < PLAN_SLOTS; slot++)
        plan_free(self->slots[slot].plan);
}
