/* /metrics, /healthz and /readyz, over plain HTTP and for anyone who can reach the port. */
#ifndef CASTOR_DAEMON_WATCH_PAGES_H
#define CASTOR_DAEMON_WATCH_PAGES_H

#include "castor/daemon.h"
#include "net/address.h"

typedef struct page_server page_server;

/* Sets address->port if that is 0. */
castor_status pages_open(page_server **out, castor_daemon *daemon, net_address *address);

/* Once it returns, no request is using the daemon. Accepts NULL. */
void pages_close(page_server *self);

#endif
