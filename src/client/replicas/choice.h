/* Which replica a client calls. With one replica, or a pinned one, nothing is asked or retried. */
#ifndef CASTOR_CLIENT_REPLICAS_CHOICE_H
#define CASTOR_CLIENT_REPLICAS_CHOICE_H

#include "client/client.h"

/* The part of a call that can be done again elsewhere, since it sends no share. It connects with
 * call_dial or call_resume, which lead to the replica whose turn it is. */
typedef castor_status replica_attempt(void *context);

/* Tries the replicas, those that are well and least busy first, until an attempt succeeds or fails
 * for a reason that no other would mend. One that has frozen meanwhile is left within seconds.
 * `call` is the attempt's; hang up even if this fails. */
castor_status call_any_replica(client_call *call, castor_client *client, replica_attempt *attempt,
                               void *context);

/* Those that were well when last asked, apart from `except`. Returns how many. */
int client_other_replicas(int out[MAX_REPLICAS], const castor_client *self, int except);

/* A new client's first choice is then `replica`, and its next go by what `other` has found. */
void client_prefer_replica(castor_client *self, const castor_client *other, int replica);

#endif
