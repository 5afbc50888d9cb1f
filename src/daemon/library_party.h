/* A program that takes a party's place in a cluster, beside the ordinary dealer daemon. */
#ifndef CASTOR_DAEMON_LIBRARY_PARTY_H
#define CASTOR_DAEMON_LIBRARY_PARTY_H

#include "daemon/peers.h"

typedef struct {
    int parties, party;
    job *job;
    peer_set peers; /* peers.mesh.transport reaches the other parties */

    cluster_file *cluster;
    key_pair key;
    role_identity identity;
    uint8_t slot_hashes[PLAN_SLOTS][PLAN_HASH_BYTES];
} library_party;

/* Listens on the key's address, or on `listen` unless that is NULL, until the others have joined.
 * They may start in any order within `seconds`. `device` must outlive the job. */
castor_status library_party_join(library_party **out, const char *cluster_path,
                                 const char *key_path, const char *listen, backend *device,
                                 double seconds);

/* Every party calls this before it runs a plan that needs the dealer: the one in its `slot`, after
 * putting `fresh` there unless that is NULL. Party 0 sends the dealer the plan, and the others its
 * hash. Does not wait for the dealer. */
castor_status library_party_order(library_party *self, unsigned slot, const plan *fresh);

/* Says goodbye after CASTOR_OK, and otherwise fails the others with castor_error(). Frees the job.
 * Accepts NULL. */
void library_party_leave(library_party *self, castor_status outcome);

#endif
