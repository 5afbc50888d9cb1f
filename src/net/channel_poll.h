/* Channels, for a caller that must not wait on one peer while others are ready. */
#ifndef CASTOR_NET_CHANNEL_POLL_H
#define CASTOR_NET_CHANNEL_POLL_H

#include "net/peer.h"

typedef struct channel channel;

/* Each transfer moves at most a frame, and does not wait if the channel has just been
 * readable, or writable. */
bool channel_writable(channel *self);
castor_status channel_read_some(size_t *done, channel *self, void *data, size_t bytes);
castor_status channel_write_some(size_t *done, channel *self, const void *data, size_t bytes);

/* Reads the socket on this thread until the channel is readable, where that is quicker. It may also
 * return without data. The channel's own thread then pauses for a moment, so call
 * channel_resume_reader before waiting for anything from that peer. */
void channel_fetch(channel *self);
void channel_resume_reader(channel *self);

/* channel_group_await, on the channel's group. */
castor_status channel_await(channel *self, bool (*ready)(void *context), void *context,
                            double seconds);

/* Whether all its connections have ended. Takes a channel, as `ready` does. */
bool channel_finished(void *context);

/* The time that its callers have spent encrypting and decrypting. */
double channel_cipher_seconds(const channel *self);

#endif
