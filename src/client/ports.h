/* How a job's inputs and outputs travel between the client and the parties. Every party but the
 * last gets a fresh seed, which it expands to its shares of the inputs, so the client sends each
 * input once however many parties there are. Each party sends its share of every output. */
#ifndef CASTOR_CLIENT_PORTS_H
#define CASTOR_CLIENT_PORTS_H

#include "client/slicing.h"
#include "net/channel.h"
#include "runtime/job.h"

/* Start it with its first three fields, which are borrowed. End it even after a failure. */
typedef struct {
    channel *const *links;
    int parties;
    const slicing *cut;

    backend *cpu;
    uint64_t *words, *share; /* a piece each */
    uint8_t seeds[MAX_PARTIES][SEED_BYTES];
} client_ports;

/* `memory` holds the pieces, and wipes them. */
castor_status client_ports_begin(client_ports *self, region *memory);

/* The arrays are those of the whole batch, in the model's order. */
castor_status client_ports_send(client_ports *self, const castor_array *inputs, int64_t slice);
castor_status client_ports_receive(castor_array *outputs, client_ports *self, int64_t slice);

void client_ports_end(client_ports *self);

/* Likewise, with its first five. The job has loaded the plan. */
typedef struct {
    channel *client;
    job *job;
    const plan *plan;
    backend *device;
    bool last_party;

    uint64_t *host; /* for any one port that must pass through the host */
    size_t host_bytes;
    uint8_t seed[SEED_BYTES];
} party_ports;

castor_status party_ports_begin(party_ports *self);
castor_status party_ports_receive(party_ports *self, int64_t slice);
castor_status party_ports_send(party_ports *self);
void party_ports_end(party_ports *self);

#endif
