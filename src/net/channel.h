/* A channel is an ordered, private, authenticated byte stream to one member of the cluster. Its own
 * threads keep it alive, so a peer that computes, or that we do not read, is never taken for dead.
 *
 * The channels of one job form a group, which fails as one. The first fault in it (a peer that is
 * dead, silent or garbled, a peer's abort, a call of channel_group_fail) is final: it wakes every
 * waiting call, is what every later call returns, and goes to all the peers at once as an abort,
 * with its status and its message unchanged. An abort overtakes unread data.
 *
 * One thread at a time may send on a channel, and one may receive. */
#ifndef CASTOR_NET_CHANNEL_H
#define CASTOR_NET_CHANNEL_H

#include "net/peer.h"

typedef struct channel channel;
typedef struct channel_group channel_group;

/* `own_role` is blamed for our own failures. */
castor_status channel_group_create(channel_group **out, int own_role);

/* Refuses a setting that is not from 0 to CASTOR_MAX_LANES. */
castor_status channel_check_lanes(int64_t lanes);

/* The most lanes that the group's later calls offer, up to CASTOR_MAX_LANES. The default, 0, is
 * CASTOR_LANES if that is set, and otherwise comes from the cores. */
void channel_group_set_lanes(channel_group *self, int lanes);

/* The group takes over `member`, which no other thread may be using. */
void channel_group_adopt(channel_group *self, channel *member);

/* Any thread may call this, to cancel for one; a signal handler may not. The message should name
 * the role at fault. Returns the group's first fault, which may be an earlier one. */
castor_status channel_group_fail(channel_group *self, castor_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The group's fault, if any. Cheap enough to call after every step of a job. */
castor_status channel_group_check(channel_group *self);

/* Waits until `ready` is true, `seconds` (or INFINITY) have passed or the group has failed; only
 * the last is a failure. `ready` runs with no lock held, again after each channel_group_wake. */
castor_status channel_group_await(channel_group *self, bool (*ready)(void *context), void *context,
                                  double seconds);
void channel_group_wake(channel_group *self);

/* Closes and frees the group and its channels, each as channel_close does. Accepts NULL. */
void channel_group_close(channel_group *self, castor_status outcome);

/* Calls `count` daemons at once, one try each, for a few seconds at most. The channels belong to
 * `group`, which fails if any call does. `results` may be NULL. A daemon that does not know our
 * key says so later, with CASTOR_DENIED. */
castor_status channel_dial(channel **out, dial_result *results, channel_group *group,
                           const key_pair *own, const net_peer *daemons, size_t count);

/* Who is at the other end. The channel keeps this copy. */
const net_peer *channel_peer(const channel *self);

/* Faults call a user "client", which tells the other daemons nothing. After this one call they give
 * its name. */
void channel_name_user(channel *self);

/* From now on, waiting longer than this for the peer's next bytes, or for it to read ours, is a
 * fault even though it lives. The default is INFINITY. */
void channel_set_timeout(channel *self, double seconds);

/* A channel opens the lanes that its ends agreed on once it has carried bulk data. Called at both
 * ends, this opens them now, waits up to `seconds` for all, and tells how many carry such data. */
castor_status channel_open_lanes(int *lanes, channel *self, double seconds);

/* A control message, of less than 4 GiB. */
castor_status channel_send(channel *self, const void *message, size_t bytes);

/* The caller frees *message. One longer than `limit` is the peer's fault. */
castor_status channel_receive(uint8_t **message, size_t *bytes, channel *self, size_t limit);

/* Bulk bytes, which the reader may cut as it likes. A write may keep back its last part of a frame
 * unless told to `flush`, and blocks while the reader is 8 MiB behind, or with several
 * lanes 4 MiB for each. */
castor_status channel_write(channel *self, const void *data, size_t bytes, bool flush);
castor_status channel_read(channel *self, void *data, size_t bytes);

/* Sends what a write has kept back. */
castor_status channel_flush(channel *self);

/* Whether a read would find bytes, or the channel's end, without waiting. */
bool channel_readable(channel *self);

/* Waits until reading one of `channels` would find bytes or a goodbye, and gives its index, or
 * `count` once `seconds` have passed. They are all in one group; NULL entries are skipped. */
castor_status channel_select(size_t *index, channel *const *channels, size_t count, double seconds);

/* Whether the peer has said goodbye and all that it sent has been read. A goodbye is no fault until
 * someone reads or writes past it. */
bool channel_ended(channel *self);

/* Takes the channel out of its group, if it has one, and frees it. After CASTOR_OK it says goodbye
 * and waits until the peer's host has all that we sent. Otherwise the peer gets the group's fault,
 * or else `outcome` with our role's name and castor_error(), which is the way to refuse a request.
 * Leaves castor_error() as it was. Accepts NULL. */
void channel_close(channel *self, castor_status outcome);

#endif
