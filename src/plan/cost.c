#include "plan/cost.h"

#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "plan/arena.h"
#include "plan/route.h"
#include "protocol/product.h"

typedef struct {
    plan_cost *total, *nodes;
    size_t node_count;
    int parties;
} ledger;

static void add_cost(plan_cost *sum, const plan_cost *part) {
    sum->rounds += part->rounds;
    for (int party = 0; party < MAX_PARTIES; party++)
        sum->party_bytes[party] += part->party_bytes[party];
    sum->dealer_bytes += part->dealer_bytes;
    sum->live_bytes = MAX(sum->live_bytes, part->live_bytes);
    sum->multiply_adds += part->multiply_adds;
    sum->prg_bytes += part->prg_bytes;
}

static void enter(ledger *self, const step *s, const plan_cost *part) {
    add_cost(self->total, part);
    if (self->nodes && s->node >= 0 && (size_t)s->node < self->node_count)
        add_cost(&self->nodes[s->node], part);
}

bool plan_is_small(const plan *self) {
    enum { MOST_BYTES = 96 << 10, MOST_MULTIPLY_ADDS = 1 << 20 };
    uint64_t bytes = 0, multiply_adds = 0;
    for (const step *s = self->steps; s < self->steps + self->step_count; s++) {
        step_description sizes = step_describe(s);
        bytes += type_of(s)->family == FAMILY_DEALT ? sizes.rows * sizes.record_bytes : 0;
        multiply_adds += sizes.multiply_adds;
        if (bytes > MOST_BYTES || multiply_adds > MOST_MULTIPLY_ADDS)
            return false;
    }
    return bytes > 0;
}

static plan_cost step_cost(const step *s, uint64_t parties, bool small) {
    step_description sizes = step_describe(s);
    uint64_t stream = sizes.rows * sizes.record_bytes;
    uint64_t pairs = parties * (uint64_t)party_pairs(s, (int)parties) + (s->in[DEALER_PAIR] != 0);
    plan_cost cost = {.multiply_adds = pairs * sizes.multiply_adds};
    if (type_of(s)->family == FAMILY_DEALT) {
        cost.dealer_bytes = small ? stream : transport_wire_bytes(stream);
        parties--; /* one is sent its share */
    }
    cost.prg_bytes = 2 * parties * stream;
    return cost;
}

static void enter_pass(ledger *self, const step *first, const step *end, int pass) {
    uint64_t messages[MAX_PARTIES][MAX_PARTIES] = {0};
    plan_cost shared = {0};
    for (const step *s = first; s < end; s++) {
        route way = route_of(s, self->parties);
        plan_cost own = {0};
        shared.rounds |= pass < way.passes;
        for (int from = 0; from < self->parties; from++)
            for (int to = 0; to < self->parties; to++) {
                size_t bytes = route_sent(&way, pass, from, to).bytes;
                own.party_bytes[from] += bytes;
                messages[from][to] += bytes;
            }
        enter(self, s, &own);
    }
    for (int from = 0; from < self->parties; from++)
        for (int to = 0; to < self->parties; to++)
            shared.party_bytes[from] +=
                transport_wire_bytes(messages[from][to]) - messages[from][to];
    enter(self, first, &shared);
}

castor_status plan_predict(plan_cost *total, plan_cost *nodes, size_t node_count, const plan *self,
                           int parties) {
    ledger book = {total, nodes, node_count, parties};
    region memory = {0};
    arena_layout layout;
    *total = (plan_cost){0};
    if (nodes)
        memset(nodes, 0, node_count * sizeof *nodes);
    castor_status status = arena_lay_out(&layout, &memory, self, 0, parties, 0);
    for (size_t first = 0, end = 0; status == CASTOR_OK && first < self->step_count; first = end) {
        end = round_end(self, first);
        for (size_t at = first; at < end; at++) {
            plan_cost cost = step_cost(&self->steps[at], (uint64_t)parties, self->small);
            if (self->small && total->dealer_bytes == 0)
                cost.dealer_bytes = transport_wire_bytes(cost.dealer_bytes);
            cost.live_bytes = layout.live[at];
            enter(&book, &self->steps[at], &cost);
        }
        for (int pass = 0; pass < 2 && self->steps[first].kind == STEP_OPEN; pass++)
            enter_pass(&book, self->steps + first, self->steps + end, pass);
    }
    region_free(&memory);
    return status;
}

castor_status plan_device_bytes(uint64_t *out, const plan *self, const backend *device, int parties,
                                int role) {
    region memory = {0};
    arena_layout layout;
    castor_status status =
        arena_lay_out(&layout, &memory, self, device->chunk_bytes, parties, role);
    *out = layout.bytes;
    region_free(&memory);
    return status;
}
