/* A party's end of a joint job's ports. Each provider's shares come as daemon/job/ports.h says, and
 * go only into its own columns. Each output's share goes only to its recipients. */
#ifndef CASTOR_DAEMON_JOINT_JOINT_PORTS_H
#define CASTOR_DAEMON_JOINT_JOINT_PORTS_H

#include "daemon/job/ports.h"
#include "daemon/joint/roster.h"

typedef struct carried_port carried_port;

/* Start it with its first four fields, which are borrowed, and end it even after a failure. */
typedef struct {
    const roster *roster;
    channel *const *links; /* by user */
    int party, parties;

    backend *cpu;
    region kept_memory;
    carried_port *kept; /* this party's shares, from stage to stage */
    size_t kept_count;

    /* Of the stage in hand. */
    job *job;
    const plan *plan;
    backend *device;
    region memory;
    port_user users[CASTOR_MAX_JOINT_USERS];
    port_piece *pieces;
    size_t piece_count, pieces_of[CASTOR_MAX_JOINT_USERS];
    uint64_t *port, *piece; /* room for any one */
} joint_ports;

/* Once the job has loaded a stage's plan. */
castor_status joint_ports_begin_stage(joint_ports *self, job *running, const plan *loaded,
                                      backend *device);

castor_status joint_ports_receive(joint_ports *self, int64_t slice);

castor_status joint_ports_send(joint_ports *self, bool last_run);

void joint_ports_end(joint_ports *self);

#endif
