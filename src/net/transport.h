/* What the protocols need of a network: ordered, private, authenticated byte streams among the
 * parties of one job, and from its dealer to each of them. One thread makes all the calls. A
 * failure names the role at fault and is final. */
#ifndef CASTOR_NET_TRANSPORT_H
#define CASTOR_NET_TRANSPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "castor/cluster.h"

enum { MIN_PARTIES = CASTOR_MIN_PARTIES, MAX_PARTIES = CASTOR_MAX_PARTIES };

/* A role is a party's index, or one of these. A user is a model's owner or a client. */
enum { ROLE_DEALER = CASTOR_DEALER, ROLE_USER = CASTOR_DEALER - 1 };

/* Host memory that goes to one party or is filled from it. */
typedef struct {
    int party;
    void *data;
    size_t bytes;
} segment;

typedef struct transport transport;
struct transport {
    /* One round. The segments for each party, in order, form one message. Sends and receives at
     * once, so no size can deadlock, and returns when `in` is filled and `out` may be reused. */
    castor_status (*exchange)(transport *self, const segment *out, size_t out_count,
                              const segment *in, size_t in_count);
    /* The dealer adds to its message for `party`, and ends it if `last`. Blocks while that party
     * is more than a bounded window behind. */
    castor_status (*deal)(transport *self, int party, const void *data, size_t bytes, bool last);
    /* A party reads the dealer's next bytes, cut wherever it likes. */
    castor_status (*take)(transport *self, void *data, size_t bytes);
};

/* The bytes on the wire for a message of `bytes`, however it was cut into calls; 0 for 0. */
uint64_t transport_wire_bytes(uint64_t bytes);

#endif
