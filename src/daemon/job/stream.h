/* The steps of a stream, once its job has started. The client says STEP before each one's inputs,
 * and DONE to end. Each step takes its turn as a slice of any job does. The dealer deals one step
 * more than party 0 has started, and the parties drop that one if the stream ends early. */
#ifndef CASTOR_DAEMON_JOB_STREAM_H
#define CASTOR_DAEMON_JOB_STREAM_H

#include "daemon/job/ports.h"
#include "daemon/job/served_job.h"

/* `ports` have begun on the ports of all phases, and `client` is attached to them. */
castor_status serve_stream(served_job *self, party_ports *ports, port_user *client,
                           const Wire__Stream *terms);

castor_status deal_for_stream(served_job *self);

#endif
