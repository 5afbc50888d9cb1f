/* Asking replicas whether they can take a job, and how many they have. */
#ifndef CASTOR_CLIENT_REPLICAS_SURVEY_H
#define CASTOR_CLIENT_REPLICAS_SURVEY_H

#include "client/client.h"

/* A bit for each replica. */
typedef uint64_t replica_set;

static inline replica_set replica_bit(int replica) {
    return (replica_set)1 << replica;
}

/* Asks party 0 of each replica in `asked`, which calls the other daemons before it answers. Once
 * one is well, the rest have a little more than `grace` seconds. Fills out[K] for each K asked.
 * Gives up at a cancellation, or once *stop is set if that is not NULL. */
void survey_replicas(replica_report *out, const castor_client *client, replica_set asked,
                     double grace, const atomic_bool *stop);

#endif
