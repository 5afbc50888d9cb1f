/* Where a party's call waits for the job that it belongs to, and the job for its callers. Any
 * thread may use it. */
#ifndef CASTOR_DAEMON_LOBBY_H
#define CASTOR_DAEMON_LOBBY_H

#include "net/channel.h"

/* Names a job until its roles have met and agreed on its id. */
enum { MEETING_BYTES = 32 };

typedef struct lobby lobby;

castor_status lobby_create(lobby **out);

/* Closes the channels that still wait. Accepts NULL. */
void lobby_free(lobby *self);

/* On success the lobby owns `caller`. */
castor_status lobby_park(lobby *self, channel *caller, const uint8_t meeting[MEETING_BYTES]);

/* Closes the channels that have failed, or that no job has wanted for minutes. */
void lobby_sweep(lobby *self);

/* Fills the NULL entries of callers[0] to callers[count - 1] with those parties' channels, which
 * `group` adopts. Fails the group, naming the party, if one has not called within `seconds`. */
castor_status lobby_collect(channel **callers, lobby *self, channel_group *group, int count,
                            const uint8_t meeting[MEETING_BYTES], double seconds);

/* The same for party 0 alone, whichever meeting it calls for. */
castor_status lobby_collect_leader(channel **leader, uint8_t meeting[MEETING_BYTES], lobby *self,
                                   channel_group *group, double seconds);

#endif
