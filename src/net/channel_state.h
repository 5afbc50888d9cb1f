/* The inside of a channel, for this folder. Each part calls only those before it:
 *
 *     connection/  a socket, its handshake, ciphers and frames, and the latch of a fault
 *     lane/        one connection at work, with its window and threads
 *     link.c       the lanes between two roles
 *     channel.c    one byte stream over a link, on the callers' threads
 *     group.c      channels that fail as one, and the end of a channel
 *     dial.c, listener.c  its start */
#ifndef CASTOR_NET_CHANNEL_STATE_H
#define CASTOR_NET_CHANNEL_STATE_H

#include "net/link.h"

enum {
    /* The full frames, both ways together, after which a link is worth its bulk lanes. */
    BULK_FRAMES = 16,
    SILENT_SECONDS = 15,
    LINGER_SECONDS = 2 /* for the peer to acknowledge an abort */
};

struct channel {
    net_link link;
    char user[sizeof "user " + MEMBER_NAME_BYTES]; /* see channel_name_user */
    double timeout;
    _Atomic uint64_t full_frames;

    /* The group's. */
    struct channel_group *group;
    LIST_ENTRY(channel) members;

    /* The sending caller's. */
    int write_lane, last_bulk_lane;
    frame_buffer *filling;

    /* The receiving caller's. */
    int read_lane;
    frame_buffer *current; /* which has been checked, and read up to `position` */
    size_t position;
};

#endif
