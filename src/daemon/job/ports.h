/* How a job's inputs and outputs travel between its users and the parties. A provider sends every
 * party but the last a fresh seed, which that party expands to its shares of the inputs, so each
 * input is sent once however many parties there are. Each party sends its share of an output to the
 * port's recipient. */
#ifndef CASTOR_DAEMON_JOB_PORTS_H
#define CASTOR_DAEMON_JOB_PORTS_H

#include "net/channel.h"
#include "runtime/job.h"

size_t port_words(const plan_port *port);

/* At least 1. */
size_t largest_port_words(const plan_port *ports, size_t count);

/* Each input of each slice has its own stream of a seed. */
uint64_t input_stream(const plan *running, size_t port, int64_t slice);

/* A user's connection, for as long as it is attached to one job's ports. Start it with `link`, and
 * wipe it. */
typedef struct {
    channel *link;
    bool has_seed;
    uint8_t seed[SEED_BYTES];
} port_user;

/* Start it with its first four fields, which are borrowed, once the job has loaded the plan. End it
 * even after a failure. */
typedef struct {
    job *job;
    const plan *plan;
    backend *device;
    bool last_party;

    port_user **providers, **recipients; /* by the plan's inputs and outputs */
    uint64_t *host;                      /* for any one port that must pass through the host */
    size_t host_bytes;
    uint64_t rows, padding; /* the last `padding` of so many rows are sent as zeros */
} party_ports;

/* `memory` outlasts the ports. */
castor_status party_ports_begin(party_ports *self, region *memory);

/* Makes `user` the provider or the recipient of every port that has none yet. */
void party_ports_attach(party_ports *self, port_user *user);

/* Fills the inputs for the job's run number `slice`. */
castor_status party_ports_receive(party_ports *self, int64_t slice);

/* The caller flushes the recipients' links. */
castor_status party_ports_send(party_ports *self);

void party_ports_end(party_ports *self);

#endif
