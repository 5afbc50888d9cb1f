/* How a job's inputs and outputs travel between the client and the parties. Every party but the
 * last gets a fresh seed, which it expands to its shares of the inputs, so the client sends each
 * input once however many parties there are. Each party sends its share of every output. */
#ifndef CASTOR_DAEMON_JOB_PORTS_H
#define CASTOR_DAEMON_JOB_PORTS_H

#include "net/channel.h"
#include "runtime/job.h"

size_t port_words(const plan_port *port);

/* At least 1. */
size_t largest_port_words(const plan_port *ports, size_t count);

/* Each input of each slice has its own stream of a seed. */
uint64_t input_stream(const plan *running, size_t port, int64_t slice);

/* Start it with its first five fields, which are borrowed, once the job has loaded the plan. End it
 * even after a failure. */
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
