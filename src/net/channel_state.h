/* The inside of a channel, shared by channel.c (sending and receiving), lifeline.c (its threads,
 * its start and its end) and group.c (faults and the watchdog).
 *
 * The caller's thread encrypts into `outgoing` and writes it to the socket itself. The channel's
 * `reader` queues data frames as they came, and the caller's thread decrypts them into its own
 * buffer. A sender stays within a window of what the receiver has consumed, so the reader never
 * has to stop reading: notices always get through, and two senders cannot block each other. The
 * `herald` sends the notices, the last of which is a farewell: a goodbye or an abort. A peer
 * acknowledges that by closing, which ends the reader.
 *
 * A caller that wants data and has nothing else to do reads the socket itself, which saves a
 * wake-up for each frame and keeps the bytes in the cache. For that the reader stands aside, for
 * REST_MILLISECONDS at most. Whoever is about to wait for the reader summons it.
 *
 * A thread holds at most one of a channel's locks at a time, apart from `read_lock`. */
#ifndef CASTOR_NET_CHANNEL_STATE_H
#define CASTOR_NET_CHANNEL_STATE_H

#include <pthread.h>
#include <stdatomic.h>

#include "net/channel.h"
#include "net/connection/frame.h"
#include "net/connection/noise.h"
#include "net/connection/stream.h"

enum {
    WINDOW_BYTES = 8 << 20,
    REPORT_BYTES = WINDOW_BYTES / 4, /* freed, before the peer is told without delay */
    FRAME_CHARGE = 64,               /* what a frame takes of the window beyond its data */
    REST_MILLISECONDS = 20,
    HEARTBEAT_SECONDS = 1,
    SILENT_SECONDS = 15,
    LIFE_SIGN_BYTES = 4096,
    LINGER_SECONDS = 2 /* for the peer to acknowledge an abort */
};

typedef struct queued_frame {
    struct queued_frame *next;
    size_t bytes;
    uint8_t body[]; /* and the tag */
} queued_frame;

typedef enum {
    READ_MORE,
    READ_GOODBYE,
    READ_ABORT,
    READ_CUT,
    READ_GARBLED,
    READ_NO_MEMORY
} reading;

struct channel {
    net_peer peer;
    atomic_int silent_seconds;
    stream *socket;
    double timeout;
    pthread_t reader, herald;
    channel *next_in_group; /* the group's, like `heard` */
    uint64_t heard;         /* the socket's bytes, when they last counted as a sign of life */

    /* Keeps the reader from seeing `group` change. Callers need no lock to read it. */
    pthread_mutex_t group_lock;
    channel_group *group;

    /* The sending caller's. */
    cipher data_sealer;
    uint8_t *outgoing;
    size_t filled;    /* of a frame that has been begun */
    uint64_t charged; /* to the window, ever */

    /* The receiving caller's. */
    cipher data_opener;
    queued_frame *current; /* whose bytes from `decrypted_from` on are in the clear */
    size_t decrypted_from, position;

    cipher notice_sealer; /* the herald's */

    atomic_bool socket_wanted; /* by the caller, so the reader should rest */
    pthread_mutex_t read_lock; /* guards reading from the socket, and these */
    cipher notice_opener;
    uint64_t frames_received, charge_received;
    reading progress;
    notice last_notice;

    pthread_mutex_t write_lock; /* guards writing to the socket, and this */
    uint64_t frames_written;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed, summons;
    queued_frame *first, *last;
    uint64_t consumed, reported; /* of our window, ever; and what the peer has been told */
    uint64_t peer_consumed;
    frame_kind next_notice; /* a heartbeat, until there is a farewell */
    fault abort_reason;
    bool resting;   /* the reader is */
    bool peer_left; /* with a goodbye */
    bool finished;  /* the reader has stopped */
};

/* channel.c, for calls that must not wait on one peer while others are ready. Each transfer moves
 * at most a frame, and does not wait if its test has just passed. */
bool channel_readable(channel *self);
bool channel_writable(channel *self);
castor_status channel_read_some(size_t *done, channel *self, void *data, size_t bytes);
castor_status channel_write_some(size_t *done, channel *self, const void *data, size_t bytes);
castor_status channel_flush(channel *self);

/* Fails the group, blaming the peer for a frame that it cannot have meant. */
castor_status channel_garbled(channel *self);

/* lifeline.c. The new channel joins `group` and takes over `socket`, even on failure. */
castor_status channel_open(channel **out, channel_group *group, stream *socket,
                           const noise_session *session, const net_peer *peer);

/* Reads the socket until the channel is readable, if the reader is not doing so. It may also return
 * without data, so the caller must then wait as usual. */
void channel_fetch(channel *self);

/* Ends the reader's rest. */
void channel_summon(channel *self);

/* Has the herald send an abort, or a goodbye if `reason` is NULL. Only the first call counts. */
void channel_say_farewell(channel *self, const fault *reason);

/* Whether the reader has stopped. Takes a channel, as channel_group_await wants. */
bool channel_finished(void *context);

/* Waits for the farewell to be acknowledged, but not past `deadline`, and stops the threads. */
void channel_stop(channel *self, double deadline);
void channel_free(channel *self);

/* spare.c. A new frame is NULL if memory is short. A recycled one holds nothing in the clear. */
queued_frame *queued_frame_new(size_t bytes);
void queued_frame_recycle(queued_frame *frame);

/* group.c. A solitary group is freed when its one channel leaves it. */
castor_status group_create_solitary(channel_group **out, int own_role);
void group_add(channel_group *self, channel *member);

/* Fails the group with castor_error(), as our own fault. */
castor_status group_fail_self(channel_group *self, castor_status status);

#endif
