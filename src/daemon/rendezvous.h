/* Where a party's call waits for the job that it belongs to, and the job for its callers. Any
 * thread may use it. */
#ifndef CASTOR_DAEMON_RENDEZVOUS_H
#define CASTOR_DAEMON_RENDEZVOUS_H

#include "net/channel.h"

/* Names a job until its roles have met and agreed on its id. */
enum { JOIN_ID_BYTES = 32 };

typedef struct rendezvous rendezvous;

castor_status rendezvous_create(rendezvous **out);

/* Closes the channels that still wait. Accepts NULL. */
void rendezvous_free(rendezvous *self);

/* On success the rendezvous owns `caller`. */
castor_status rendezvous_add(rendezvous *self, channel *caller,
                             const uint8_t join_id[JOIN_ID_BYTES]);

/* Closes the channels that have failed, or that no job has wanted for minutes. */
void rendezvous_sweep(rendezvous *self);

/* Fills the NULL entries of callers[0] to callers[count - 1] with those parties' channels, which
 * `group` adopts. Fails the group, naming the party, if one has not called within `seconds`. */
castor_status rendezvous_collect(channel **callers, rendezvous *self, channel_group *group,
                                 int count, const uint8_t join_id[JOIN_ID_BYTES], double seconds);

/* The same for party 0 alone, whatever its join id. */
castor_status rendezvous_collect_leader(channel **leader, uint8_t join_id[JOIN_ID_BYTES],
                                        rendezvous *self, channel_group *group, double seconds);

#endif
