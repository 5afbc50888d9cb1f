/* How one opening travels. A small one goes from every party to every other. With many parties a
 * large one is cut into slices: each party sums one and sends it back in a second pass, so that
 * its traffic stays under twice what it is between two.
 *
 * An opening's area holds the party's own message, and then one slot for each other party. */
#ifndef CASTOR_PLAN_ROUTE_H
#define CASTOR_PLAN_ROUTE_H

#include "plan/plan.h"

typedef struct {
    int passes;
    size_t rows, record_bytes;
    size_t message_bytes, slot_bytes, area_bytes;
} route;

route route_of(const step *opening, int parties);

typedef struct {
    size_t offset, bytes;
} extent;

/* The part of the message that `party` sums. */
extent route_slice(const route *self, int party);

/* The part of its message that `from` sends `to` in a pass. */
extent route_sent(const route *self, int pass, int from, int to);

#endif
