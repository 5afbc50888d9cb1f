/* A channel's two threads, its start and its end. channel_state.h says who owns what. */
#include "net/channel_state.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/util.h"
#include "base/wait.h"

static void wake_group(channel *self) {
    pthread_mutex_lock(&self->group_lock);
    channel_group_wake(self->group);
    pthread_mutex_unlock(&self->group_lock);
}

/* Gives NULL in *out if memory is short, and false if the peer has overrun the window. */
static bool find_room(queued_frame **out, channel *self, size_t bytes) {
    pthread_mutex_lock(&self->lock);
    bool allowed = self->charge_received < self->reported + WINDOW_BYTES;
    pthread_mutex_unlock(&self->lock);
    *out = allowed ? queued_frame_new(bytes) : NULL;
    return allowed;
}

static reading read_data(channel *self, size_t bytes) {
    queued_frame *frame = NULL;
    if (!find_room(&frame, self, bytes))
        return READ_GARBLED;
    if (!frame)
        return READ_NO_MEMORY;
    if (stream_read(self->socket, frame->body, bytes + FRAME_TAG_BYTES) != CASTOR_OK) {
        free(frame);
        return READ_CUT;
    }
    frame->next = NULL;
    frame->bytes = bytes;
    self->frames_received++;
    self->charge_received += bytes + FRAME_CHARGE;
    pthread_mutex_lock(&self->lock);
    *(self->first ? &self->last->next : &self->first) = frame;
    self->last = frame;
    pthread_mutex_unlock(&self->lock);
    return READ_MORE;
}

static reading read_notice(notice *out, channel *self, frame_kind kind, size_t bytes) {
    uint8_t body[NOTICE_MAX_BYTES + FRAME_TAG_BYTES];
    if (stream_read(self->socket, body, bytes + FRAME_TAG_BYTES) != CASTOR_OK)
        return READ_CUT;
    if (!notice_open(out, &self->notice_opener, body, bytes, kind) ||
        out->data_frames != self->frames_received)
        return READ_GARBLED;
    if (kind != FRAME_HEARTBEAT)
        return kind == FRAME_GOODBYE ? READ_GOODBYE : READ_ABORT;
    pthread_mutex_lock(&self->lock);
    self->peer_consumed = MAX(self->peer_consumed, MIN(out->consumed, UINT64_MAX - WINDOW_BYTES));
    pthread_mutex_unlock(&self->lock);
    return READ_MORE;
}

static reading read_frame(notice *last_notice, channel *self) {
    uint8_t header[FRAME_HEADER_BYTES];
    frame_kind kind;
    size_t bytes;
    if (stream_read(self->socket, header, sizeof header) != CASTOR_OK)
        return READ_CUT;
    if (!frame_parse_header(&kind, &bytes, header))
        return READ_GARBLED;
    return kind == FRAME_DATA ? read_data(self, bytes)
                              : read_notice(last_notice, self, kind, bytes);
}

/* With `read_lock` held. False once no more frames will come. */
static bool pump(channel *self) {
    if (self->progress == READ_MORE)
        self->progress = read_frame(&self->last_notice, self);
    atomic_store(&self->silent_seconds, 0);
    return self->progress == READ_MORE;
}

void channel_fetch(channel *self) {
    if (self->current || !isinf(self->timeout))
        return;
    pthread_mutex_lock(&self->lock);
    const queued_frame *next = self->first;
    pthread_mutex_unlock(&self->lock);
    if (next || pthread_mutex_trylock(&self->read_lock) != 0) {
        /* Were the reader to rest among small frames, it would be long in seeing the peer go. */
        if (!next || next->bytes == FRAME_MAX_DATA)
            self->socket_wanted = true;
        return;
    }
    while (!channel_readable(self) && channel_group_check(self->group) == CASTOR_OK && pump(self))
        channel_group_wake(self->group); /* another thread may be waiting to send */
    pthread_mutex_unlock(&self->read_lock);
}

void channel_summon(channel *self) {
    pthread_mutex_lock(&self->lock);
    if (self->resting)
        pthread_cond_signal(&self->summons);
    self->resting = false;
    pthread_mutex_unlock(&self->lock);
}

static void rest(channel *self) {
    double due = clock_seconds() + REST_MILLISECONDS / 1000.0;
    pthread_mutex_lock(&self->lock);
    while (self->resting && wait_until(&self->summons, &self->lock, due))
        continue;
    self->resting = false;
    pthread_mutex_unlock(&self->lock);
}

/* The rest begins before the caller is woken, so that no summons of its can be missed. */
static bool read_and_rest(channel *self) {
    pthread_mutex_lock(&self->read_lock);
    uint64_t frames_before = self->frames_received;
    bool more = pump(self), got_data = self->frames_received != frames_before;
    pthread_mutex_unlock(&self->read_lock);
    pthread_mutex_lock(&self->lock);
    bool unread = got_data && self->first;
    self->resting = unread && self->next_notice == FRAME_HEARTBEAT &&
                    atomic_exchange(&self->socket_wanted, false);
    bool behind = unread && self->first != self->last; /* so no one is waiting for this one */
    pthread_mutex_unlock(&self->lock);
    if (!behind)
        wake_group(self);
    rest(self);
    return more;
}

static void report(channel *self, reading end, const fault *reason) {
    int role = self->peer.role;
    pthread_mutex_lock(&self->group_lock);
    if (end == READ_ABORT)
        channel_group_fail(self->group, reason->status, "%s", reason->message);
    else if (end == READ_CUT)
        channel_group_fail(self->group, CASTOR_NETWORK,
                           "%s has gone: its connection closed without a goodbye", role_name(role));
    else if (end == READ_GARBLED)
        channel_garbled(self);
    else if (end == READ_NO_MEMORY)
        group_fail_self(self->group, FAIL_NO_MEMORY());
    pthread_mutex_unlock(&self->group_lock);
}

static bool is_leaving(channel *self) {
    pthread_mutex_lock(&self->lock);
    bool leaving = self->next_notice != FRAME_HEARTBEAT;
    pthread_mutex_unlock(&self->lock);
    return leaving;
}

static void *run_reader(void *context) {
    channel *self = context;
    while (read_and_rest(self))
        continue;
    reading end = self->progress;
    if (!is_leaving(self))
        report(self, end, &self->last_notice.fault);
    if (end == READ_GARBLED || end == READ_NO_MEMORY)
        stream_drain(self->socket);
    stream_close(self->socket);
    pthread_mutex_lock(&self->lock);
    self->peer_left = end == READ_GOODBYE;
    self->finished = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    wake_group(self);
    return NULL;
}

/* False once there is no one left to tell. */
static bool await_notice(notice *out, channel *self) {
    double due = clock_seconds() + HEARTBEAT_SECONDS;
    pthread_mutex_lock(&self->lock);
    while (!self->finished && self->next_notice == FRAME_HEARTBEAT &&
           self->consumed - self->reported < REPORT_BYTES &&
           wait_until(&self->changed, &self->lock, due))
        continue;
    out->kind = self->next_notice;
    out->consumed = self->reported = self->consumed;
    out->fault = self->abort_reason;
    bool listening = !self->finished;
    pthread_mutex_unlock(&self->lock);
    return listening;
}

static bool send_notice(channel *self, notice *next) {
    uint8_t frame[FRAME_OVERHEAD + NOTICE_MAX_BYTES];
    pthread_mutex_lock(&self->write_lock);
    next->data_frames = self->frames_written;
    size_t bytes = notice_seal(frame, &self->notice_sealer, next);
    bool sent = bytes && stream_write(self->socket, frame, bytes) == CASTOR_OK;
    pthread_mutex_unlock(&self->write_lock);
    return sent;
}

static void *run_herald(void *context) {
    channel *self = context;
    notice next;
    while (await_notice(&next, self) && send_notice(self, &next) && next.kind == FRAME_HEARTBEAT)
        continue;
    return NULL;
}

void channel_say_farewell(channel *self, const fault *reason) {
    pthread_mutex_lock(&self->lock);
    if (self->next_notice == FRAME_HEARTBEAT) {
        self->next_notice = reason ? FRAME_ABORT : FRAME_GOODBYE;
        if (reason)
            self->abort_reason = *reason;
        pthread_cond_broadcast(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
    channel_summon(self);
}

bool channel_finished(void *context) {
    channel *self = context;
    pthread_mutex_lock(&self->lock);
    bool finished = self->finished;
    pthread_mutex_unlock(&self->lock);
    return finished;
}

static castor_status prepare(channel *self, const noise_session *session) {
    self->outgoing = malloc(FRAME_OVERHEAD + FRAME_MAX_DATA);
    if (!self->outgoing)
        return FAIL_NO_MEMORY();
    TRY(cipher_create(&self->data_sealer, session->send_key, true));
    TRY(cipher_create(&self->notice_sealer, session->send_key, true));
    TRY(cipher_create(&self->data_opener, session->receive_key, false));
    return cipher_create(&self->notice_opener, session->receive_key, false);
}

static castor_status start_threads(channel *self) {
    if (pthread_create(&self->reader, NULL, run_reader, self) == 0) {
        if (pthread_create(&self->herald, NULL, run_herald, self) == 0)
            return CASTOR_OK;
        channel_say_farewell(self, NULL);
        stream_close(self->socket);
        pthread_join(self->reader, NULL);
    }
    return FAIL(CASTOR_NO_MEMORY, "cannot start a thread");
}

castor_status channel_open(channel **out, channel_group *group, stream *socket,
                           const noise_session *session, const net_peer *peer) {
    *out = NULL;
    channel *self = malloc(sizeof *self);
    if (!self) {
        stream_free(socket);
        return FAIL_NO_MEMORY();
    }
    *self = (channel){.peer = *peer,
                      .socket = socket,
                      .timeout = INFINITY,
                      .group = group,
                      .next_notice = FRAME_HEARTBEAT,
                      .group_lock = PTHREAD_MUTEX_INITIALIZER,
                      .read_lock = PTHREAD_MUTEX_INITIALIZER,
                      .summons = PTHREAD_COND_INITIALIZER,
                      .write_lock = PTHREAD_MUTEX_INITIALIZER,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .changed = PTHREAD_COND_INITIALIZER};
    castor_status status = prepare(self, session);
    if (status == CASTOR_OK)
        status = start_threads(self);
    if (status != CASTOR_OK) {
        channel_free(self);
        return status;
    }
    group_add(group, self);
    *out = self;
    return CASTOR_OK;
}

void channel_stop(channel *self, double deadline) {
    pthread_mutex_lock(&self->lock);
    while (!self->finished && wait_until(&self->changed, &self->lock, deadline))
        continue;
    pthread_mutex_unlock(&self->lock);
    stream_close(self->socket);
    pthread_join(self->reader, NULL);
    pthread_join(self->herald, NULL);
}

static void free_frames(queued_frame *frame) {
    for (queued_frame *next; frame; frame = next) {
        next = frame->next;
        free(frame);
    }
}

void channel_free(channel *self) {
    if (self->current)
        sodium_memzero(self->current->body, self->current->bytes);
    free(self->current);
    free_frames(self->first);
    free(self->outgoing);
    cipher_free(&self->data_sealer);
    cipher_free(&self->notice_sealer);
    cipher_free(&self->data_opener);
    cipher_free(&self->notice_opener);
    stream_free(self->socket);
    free(self);
}
