/* A party's side of a joint job whose users have met. To the dealer, each stage is a job of its own
 * on the same links. */
#ifndef CASTOR_DAEMON_JOINT_JOINT_JOB_H
#define CASTOR_DAEMON_JOINT_JOINT_JOB_H

#include "daemon/joint/meeting.h"
#include "daemon/joint/roster.h"

/* The borrowed model, which the caller frees, and the hash of its packed graph. */
castor_status joint_read_model(castor_model **out, uint8_t graph_hash[ROSTER_HASH_BYTES],
                               const served_job *served);

/* Party 0's: fails if the borrowed model has been replaced or removed. */
castor_status joint_check_current(const served_job *served);

/* On the host's thread. Party 0 adds the arrivals and a nonce to `message`. */
castor_status joint_job_perform(seat *host, Wire__Roster *message);

#endif
