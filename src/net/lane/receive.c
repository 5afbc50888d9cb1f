/* A lane's receiving side: reading frames, its caller's calls, then the reader. state.h says who
 * owns what. */
#include "net/lane/receive.h"

#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "base/wait.h"

static bool is_in_window(lane *self) {
    pthread_mutex_lock(&self->lock);
    bool allowed = self->charge_received < self->reported + self->window;
    pthread_mutex_unlock(&self->lock);
    return allowed;
}

static read_result read_body(lane *self, frame_buffer *frame) {
    uint8_t *body = frame_body(frame);
    if (stream_read(self->socket, body, frame->header.bytes + CIPHER_TAG_BYTES) != CASTOR_OK)
        return READ_CUT;
    if (!self->bulk)
        return READ_MORE;
    frame->plain_from = 0;
    return frame_open(NULL, 0, body, &self->data_opener, &frame->header) ? READ_MORE : READ_GARBLED;
}

static read_result read_data(lane *self, const frame_header *header) {
    if (!is_in_window(self))
        return READ_GARBLED;
    frame_buffer *frame = frame_buffer_new(header->bytes);
    if (!frame)
        return READ_NO_MEMORY;
    frame->header = *header;
    read_result result = read_body(self, frame);
    if (result != READ_MORE) {
        frame_buffer_free(frame);
        return result;
    }
    self->frames_received++;
    self->charge_received += header->bytes + FRAME_CHARGE;
    pthread_mutex_lock(&self->lock);
    STAILQ_INSERT_TAIL(&self->incoming, frame, entry);
    pthread_mutex_unlock(&self->lock);
    return READ_MORE;
}

static read_result read_notice(lane *self, const frame_header *header) {
    uint8_t body[NOTICE_MAX_BYTES + CIPHER_TAG_BYTES];
    notice *got = &self->last_notice;
    if (stream_read(self->socket, body, header->bytes + CIPHER_TAG_BYTES) != CASTOR_OK)
        return READ_CUT;
    if (!notice_open(got, body, &self->notice_opener, header) ||
        got->data_frames != self->frames_received)
        return READ_GARBLED;
    if (header->kind != FRAME_HEARTBEAT)
        return header->kind == FRAME_GOODBYE ? READ_GOODBYE : READ_ABORT;
    self->in_use = true;
    pthread_mutex_lock(&self->lock);
    self->peer_consumed = MAX(self->peer_consumed, MIN(got->consumed, UINT64_MAX - self->window));
    pthread_mutex_unlock(&self->lock);
    return READ_MORE;
}

static read_result read_frame(lane *self) {
    uint8_t bytes[FRAME_HEADER_BYTES];
    frame_header header;
    if (stream_read(self->socket, bytes, sizeof bytes) != CASTOR_OK)
        return READ_CUT;
    if (!frame_parse_header(&header, bytes))
        return READ_GARBLED;
    if (header.kind == FRAME_BUSY) {
        bool first = !self->frames_received && !self->notice_opener.messages;
        return self->dialled && first ? READ_BUSY : READ_GARBLED;
    }
    return header.kind == FRAME_DATA ? read_data(self, &header) : read_notice(self, &header);
}

/* With `read_lock` held. False once no more frames will come. */
static bool read_next(lane *self) {
    if (self->progress == READ_MORE)
        self->progress = read_frame(self);
    atomic_store(&self->silent_seconds, 0);
    return self->progress == READ_MORE;
}

bool lane_readable(lane *self) {
    pthread_mutex_lock(&self->lock);
    bool readable = !STAILQ_EMPTY(&self->incoming) || self->finished;
    pthread_mutex_unlock(&self->lock);
    return readable;
}

frame_buffer *lane_take(lane *self) {
    pthread_mutex_lock(&self->lock);
    frame_buffer *frame = frame_queue_pop(&self->incoming);
    pthread_mutex_unlock(&self->lock);
    return frame;
}

/* The rest is decrypted at once, since none of it may be used before the tag has been checked. */
bool lane_decrypt(uint8_t *data, size_t bytes, lane *self, frame_buffer *frame) {
    if (self->bulk) {
        memcpy(data, frame_body(frame), bytes);
        return true;
    }
    frame->plain_from = bytes;
    if (frame_open(data, bytes, frame_body(frame), &self->data_opener, &frame->header))
        return true;
    sodium_memzero(data, bytes);
    return false;
}

void lane_release(lane *self, frame_buffer *frame) {
    pthread_mutex_lock(&self->lock);
    self->consumed += frame->header.bytes + FRAME_CHARGE;
    bool report = lane_owes_report(self);
    pthread_mutex_unlock(&self->lock);
    if (report)
        pthread_cond_broadcast(&self->changed);
    frame_buffer_free(frame);
}

void lane_fetch(lane *self) {
    fault_latch *latch = self->faults->latch;
    pthread_mutex_lock(&self->lock);
    const frame_buffer *next = STAILQ_FIRST(&self->incoming);
    pthread_mutex_unlock(&self->lock);
    if (next || pthread_mutex_trylock(&self->read_lock) != 0) {
        /* Were the reader to pause among small frames, it would be long in seeing the peer go. */
        if (!next || next->header.bytes == FRAME_MAX_DATA)
            self->socket_wanted = true;
        return;
    }
    while (!lane_readable(self) && !latch->failed && read_next(self))
        latch_wake(latch); /* another thread may be waiting to send */
    pthread_mutex_unlock(&self->read_lock);
}

void lane_resume_reader(lane *self) {
    pthread_mutex_lock(&self->lock);
    if (self->paused)
        pthread_cond_signal(&self->resumed);
    self->paused = false;
    pthread_mutex_unlock(&self->lock);
}

castor_status lane_fail_garbled(lane *self) {
    return latch_fail(self->faults->latch, CASTOR_NETWORK,
                      "%s sent a frame that was changed, replayed or reordered on its way",
                      self->faults->peer);
}

static void wake_callers(lane *self) {
    pthread_mutex_lock(&self->faults->lock);
    latch_wake(self->faults->latch);
    pthread_mutex_unlock(&self->faults->lock);
}

static void await_resume(lane *self) {
    double due = clock_seconds() + PAUSE_MILLISECONDS / 1000.0;
    pthread_mutex_lock(&self->lock);
    while (self->paused && wait_until(&self->resumed, &self->lock, due))
        continue;
    self->paused = false;
    pthread_mutex_unlock(&self->lock);
}

/* The pause begins before the caller is woken, so that its call to resume cannot be missed. */
static bool read_and_pause(lane *self) {
    pthread_mutex_lock(&self->read_lock);
    uint64_t frames_before = self->frames_received;
    uint64_t window_before = self->peer_consumed;
    bool was_in_use = self->in_use;
    bool more = read_next(self), got_data = self->frames_received != frames_before;
    bool news = got_data || self->peer_consumed != window_before || self->in_use != was_in_use;
    pthread_mutex_unlock(&self->read_lock);
    pthread_mutex_lock(&self->lock);
    const frame_buffer *unread = got_data ? STAILQ_FIRST(&self->incoming) : NULL;
    self->paused = unread && self->next_notice == FRAME_HEARTBEAT &&
                   atomic_exchange(&self->socket_wanted, false);
    bool behind = unread && STAILQ_NEXT(unread, entry); /* so no one is waiting for this one */
    pthread_mutex_unlock(&self->lock);
    if (news && !behind)
        wake_callers(self);
    await_resume(self);
    return more;
}

static void report(lane *self, read_result end) {
    const char *peer = self->faults->peer;
    const fault *reason = &self->last_notice.fault;
    pthread_mutex_lock(&self->faults->lock);
    fault_latch *latch = self->faults->latch;
    if (end == READ_ABORT)
        latch_fail(latch, reason->status, "%s", reason->message);
    else if (end == READ_BUSY)
        latch_fail(latch, CASTOR_BUSY, "%s: " BUSY_WITH_CALLERS, peer);
    else if (end == READ_CUT)
        latch_fail(latch, CASTOR_NETWORK, "%s has gone: its connection closed without a goodbye",
                   peer);
    else if (end == READ_GARBLED)
        lane_fail_garbled(self);
    else if (end == READ_NO_MEMORY)
        latch_fail_self(latch, FAIL_NO_MEMORY());
    pthread_mutex_unlock(&self->faults->lock);
}

void *lane_run_reader(void *context) {
    lane *self = context;
    while (read_and_pause(self))
        continue;
    read_result end = self->progress;
    bool unreadable = end == READ_GARBLED || end == READ_NO_MEMORY;
    if (!self->faults->closing && (self->in_use || unreadable))
        report(self, end);
    if (unreadable)
        stream_drain(self->socket);
    stream_close(self->socket);
    pthread_mutex_lock(&self->lock);
    self->peer_left = end == READ_GOODBYE;
    self->finished = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    wake_callers(self);
    return NULL;
}
