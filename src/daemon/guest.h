/* A program that takes a party's place in a cluster, beside the ordinary dealer daemon. */
#ifndef CASTOR_DAEMON_GUEST_H
#define CASTOR_DAEMON_GUEST_H

#include "daemon/crew.h"

/* Party 0 announces each plan with crew_order, and then every party loads and runs it. */
typedef struct {
    int parties, party;
    job *job;
    crew crew; /* crew.mesh.transport reaches the other parties */

    cluster_file *cluster;
    key_pair key;
    crew_member member;
} guest;

/* Listens on the key's address, or on `listen` unless that is NULL, until the others have joined.
 * They may start in any order within `seconds`. `device` must outlive the job. */
castor_status guest_join(guest **out, const char *cluster_path, const char *key_path,
                         const char *listen, backend *device, double seconds);

/* Says goodbye after CASTOR_OK, and otherwise fails the others with castor_error(). Frees the job.
 * Accepts NULL. */
void guest_leave(guest *self, castor_status outcome);

#endif
