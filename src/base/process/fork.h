/* A fork copies none of the library's threads or nng's, and may copy a lock that is held. It also
 * shares its parent's connections, and would draw its parent's masks again. So whatever a fork has
 * inherited refuses to work there, and freeing it does nothing. */
#ifndef CASTOR_BASE_PROCESS_FORK_H
#define CASTOR_BASE_PROCESS_FORK_H

#include <stdbool.h>

#include "castor/status.h"

/* A number that is larger in a fork than it ever was in its parent, and never 0. */
unsigned fork_generation(void);

/* Comes before a client, session, daemon or local cluster is made or used. nng starts once, so the
 * first process to call this has the network, and the call fails in all its forks. */
castor_status fork_claim_network(void);

/* Whether this is such a fork, so that all those objects are its parent's. Sets no message, and is
 * safe in a signal handler. */
bool fork_inherited_network(void);

#endif
