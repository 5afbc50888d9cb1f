/* One user's end of a joint job's ports: the pieces that it gives, and the outputs that it gets. A
 * job has a row for each place. By position those are the user's rows, and by id it has filler in
 * the places of other providers' ids. */
#ifndef CASTOR_CLIENT_JOINT_OWN_PORTS_H
#define CASTOR_CLIENT_JOINT_OWN_PORTS_H

#include "client/ports.h"
#include "client/result.h"
#include "daemon/joint/roster.h"

/* Start it with its first eight fields, which are borrowed. End it even after a failure. */
typedef struct {
    channel *const *links;
    int parties, user;
    const roster *roster;
    const joint_stages *stages;
    int64_t slice_rows; /* 0 if the rows are not cut */
    const castor_array *inputs;
    job_result *result; /* its model is the user's part */

    region memory;
    const uint32_t *places; /* of each of the user's rows, if it has matched ids */
    int32_t *row_at;        /* the reverse, with -1 for filler */
    bool *counted;          /* by place, for a recipient of rows matched by id */
    alarm_state alarm;

    /* Of the stage in hand. */
    const plan *plan;
    port_piece *pieces; /* the user's own */
    size_t piece_count;
    uint64_t *words;
    slicing whole; /* only its plan */
    client_ports shares;
} own_ports;

/* Refuses the first value of the user's that a stage's plan does not take. */
castor_status own_ports_check(own_ports *self, const plan *stage);

/* `places` must outlast the ports. */
castor_status own_ports_place_rows(own_ports *self, const uint32_t *places);

castor_status own_ports_begin_stage(own_ports *self, const plan *stage);
castor_status own_ports_send(own_ports *self, int64_t slice);
castor_status own_ports_receive(own_ports *self, int64_t slice, bool last_run);

/* After the last stage: leaves the result only the rows that count, in the user's order. */
castor_status own_ports_select_rows(own_ports *self);

void own_ports_end(own_ports *self);

#endif
