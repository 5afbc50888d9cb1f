/* The plans that a session has built, so that a repeated call builds and sends nothing. The dealer
 * keeps party 0's in slots of the same numbers. */
#ifndef CASTOR_SESSION_PLANS_H
#define CASTOR_SESSION_PLANS_H

#include "daemon/peers.h"
#include "session/variable.h"

typedef struct {
    plan *plan;
    uint8_t key[DIGEST_BYTES], hash[PLAN_HASH_BYTES];
    bool joint;     /* it needs the other parties and the dealer */
    bool announced; /* the dealer has it */
    uint64_t last_used;
} cached_plan;

typedef struct {
    cached_plan slots[PLAN_SLOTS];
    uint64_t clock;
} plan_cache;

cached_plan *plan_cache_find(plan_cache *self, const uint8_t key[DIGEST_BYTES]);

/* Takes over `fresh`, also on failure, in the place of a plan that has long been idle. */
castor_status plan_cache_add(cached_plan **out, plan_cache *self, const uint8_t key[DIGEST_BYTES],
                             plan *fresh);

void plan_cache_clear(plan_cache *self);

#endif
