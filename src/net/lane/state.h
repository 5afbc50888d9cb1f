/* One TCP connection of a link, with its own keys, window and two threads.
 *
 * The `reader` queues data frames. A sender stays within a window of what the receiver has
 * consumed, so the reader never has to stop reading: notices always get through, and two senders
 * cannot block each other. The `writer` sends the notices, the last of which is a goodbye or an
 * abort. A peer acknowledges that by closing, which ends the reader.
 *
 * Lane 0 is for low latency. Its caller encrypts into a frame and writes that to the socket, and
 * decrypts queued frames into its own buffer. A caller that wants data and has nothing else to do
 * also reads the socket itself, which saves a wake-up for each frame and keeps the bytes in the
 * cache. For that the reader pauses, for PAUSE_MILLISECONDS at most, and whoever is about to wait
 * for it resumes it.
 *
 * The others are bulk lanes, for throughput. Their callers only copy: the writer encrypts and the
 * reader decrypts. One is in use from the peer's first heartbeat on, which is sent at once, or from
 * when the peer's stream goes on in it. Until then its end or its silence is no fault, so a lane
 * that cannot be opened costs only speed.
 *
 * One thread at a time may send, and one may receive. A thread holds at most one of a lane's locks
 * at a time, apart from `read_lock`. */
#ifndef CASTOR_NET_LANE_STATE_H
#define CASTOR_NET_LANE_STATE_H

#include "net/connection/handshake.h"
#include "net/lane/frame_buffer.h"

enum {
    WINDOW_BYTES = 8 << 20, /* a bulk lane has half of it */
    FRAME_CHARGE = 64,      /* what a frame takes of the window beyond its data */
    PAUSE_MILLISECONDS = 20,
    HEARTBEAT_SECONDS = 3 /* no more often, since each waiting job has its own links */
};

typedef enum {
    READ_MORE,
    READ_GOODBYE,
    READ_ABORT,
    READ_BUSY,
    READ_CUT,
    READ_GARBLED,
    READ_NO_MEMORY
} read_result;

typedef struct {
    stream *socket;
    latch_handle *faults;
    bool bulk, dialled;
    uint64_t window;
    pthread_t reader, writer;
    bool has_reader, has_writer;
    atomic_bool in_use;

    atomic_int silent_seconds;
    uint64_t heard; /* the socket's bytes, when they last counted as a sign of life */

    cipher data_sealer, data_opener; /* the callers' on lane 0, and otherwise the threads' */
    uint64_t charged;                /* to the window, ever; the sending caller's */
    cipher notice_sealer;            /* the writer's */

    atomic_bool socket_wanted; /* by the caller, so the reader should pause */
    pthread_mutex_t read_lock; /* guards reading from the socket, and these */
    cipher notice_opener;
    uint64_t frames_received, charge_received;
    read_result progress;
    notice last_notice;

    pthread_mutex_t write_lock; /* guards writing to the socket, and this */
    uint64_t frames_written;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed, resumed;
    frame_queue incoming, outgoing;
    uint64_t consumed, reported; /* of our window, ever; and what the peer has been told */
    uint64_t peer_consumed;      /* changed under `read_lock` too */
    frame_kind next_notice;      /* a heartbeat, until the lane is closing */
    fault abort_reason;
    bool paused;    /* the reader is */
    bool peer_left; /* with a goodbye */
    bool finished;  /* the reader has stopped */
} lane;

/* With `lock` held: whether enough of the window is free to tell the peer without delay. */
static inline bool lane_owes_report(const lane *self) {
    return self->consumed - self->reported >= self->window / 4;
}

#endif
