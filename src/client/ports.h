/* A client's end of a job's ports. daemon/job/ports.h says what travels. */
#ifndef CASTOR_CLIENT_PORTS_H
#define CASTOR_CLIENT_PORTS_H

#include "client/slicing.h"
#include "net/channel.h"
#include "protocol/alarm_state.h"
#include "runtime/job.h"

/* Start it with its first three fields, which are borrowed. End it even after a failure. */
typedef struct {
    channel *const *links;
    int parties;
    const slicing *cut;

    alarm_state alarm; /* of all the slices so far */
    backend *cpu;
    uint64_t *words, *share; /* a piece each */
    uint8_t seeds[MAX_PARTIES][SEED_BYTES];
} client_ports;

/* `memory` holds the pieces, and wipes them. */
castor_status client_ports_begin(client_ports *self, region *memory);

/* The arrays are those of the whole batch, in the model's order. Slice 0 draws new seeds. */
castor_status client_ports_send(client_ports *self, const castor_array *inputs, int64_t slice);
castor_status client_ports_receive(castor_array *outputs, client_ports *self, int64_t slice);

/* The parts of those two, for a joint job. The first draws new seeds. Sharing overwrites `words`,
 * which go to `place` in a stream of the seeds. Collecting adds up the parties' next shares. */
castor_status client_ports_send_seeds(client_ports *self);
castor_status client_ports_share(client_ports *self, uint64_t *words, size_t count, uint64_t stream,
                                 size_t place);
castor_status client_ports_collect(uint64_t *words, client_ports *self, size_t count);

void client_ports_end(client_ports *self);

#endif
