/* A program that takes a party's place in a cluster, beside the ordinary dealer daemon. */
#ifndef CASTOR_DAEMON_LIBRARY_PARTY_H
#define CASTOR_DAEMON_LIBRARY_PARTY_H

#include "daemon/peers.h"

/* Party 0 announces each plan with peers_order, and then every party loads and runs it. */
typedef struct {
    int parties, party;
    job *job;
    peer_set peers; /* peers.mesh.transport reaches the other parties */

    cluster_file *cluster;
    key_pair key;
    role_identity identity;
} library_party;

/* Listens on the key's address, or on `listen` unless that is NULL, until the others have joined.
 * They may start in any order within `seconds`. `device` must outlive the job. */
castor_status library_party_join(library_party **out, const char *cluster_path,
                                 const char *key_path, const char *listen, backend *device,
                                 double seconds);

/* Says goodbye after CASTOR_OK, and otherwise fails the others with castor_error(). Frees the job.
 * Accepts NULL. */
void library_party_leave(library_party *self, castor_status outcome);

#endif
