/* What a plan will cost, and what a run did cost. */
#ifndef CASTOR_PLAN_COST_H
#define CASTOR_PLAN_COST_H

#include "net/transport.h"
#include "plan/plan.h"

/* Bytes are as on the wire. */
typedef struct {
    uint64_t rounds;
    uint64_t party_bytes[MAX_PARTIES]; /* sent by each party to the others */
    uint64_t dealer_bytes;
    uint64_t live_bytes;    /* the most that a party's live tensors take */
    uint64_t multiply_adds; /* in matrix products and convolutions, by all roles together */
    uint64_t prg_bytes;     /* by all roles together */
} plan_cost;

/* Predicts one run. `nodes`, unless NULL, gets the part of each label below `node_count`. A round
 * that serves several nodes, and its framing, count for the first. */
castor_status plan_predict(plan_cost *total, plan_cost *nodes, size_t node_count, const plan *self,
                           int parties);

/* The device memory that job_load takes for `role`, without the stored weights. */
castor_status plan_device_bytes(uint64_t *out, const plan *self, const backend *device, int parties,
                                int role);

#endif
