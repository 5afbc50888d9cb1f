/* A lane's sending side: its caller's calls, then the writer. state.h says who owns what. */
#include "net/lane/send.h"

#include <string.h>

#include "base/util.h"
#include "base/wait.h"

static castor_status encrypted(bool done) {
    return done ? CASTOR_OK : FAIL(CASTOR_IO, "OpenSSL failed to encrypt a frame");
}

bool lane_writable(lane *self) {
    pthread_mutex_lock(&self->lock);
    bool writable = self->finished || self->charged < self->peer_consumed + self->window;
    pthread_mutex_unlock(&self->lock);
    return writable;
}

castor_status lane_begin(frame_buffer **out, lane *self, int next_lane) {
    frame_buffer *frame = *out = frame_buffer_new(FRAME_MAX_DATA);
    if (!frame)
        return FAIL_NO_MEMORY();
    frame->header = (frame_header){.kind = FRAME_DATA, .next_lane = next_lane};
    if (!self->bulk)
        return encrypted(frame_begin(&self->data_sealer, &frame->header));
    frame->plain_from = 0;
    return CASTOR_OK;
}

castor_status lane_append(lane *self, frame_buffer *frame, const void *data, size_t bytes) {
    uint8_t *place = frame_body(frame) + frame->header.bytes;
    frame->header.bytes += bytes;
    if (!self->bulk)
        return encrypted(cipher_update(place, &self->data_sealer, data, bytes));
    memcpy(place, data, bytes);
    return CASTOR_OK;
}

static castor_status write_frame(lane *self, frame_buffer *frame) {
    castor_status status = encrypted(
        self->bulk ? frame_seal(frame->wire, &self->data_sealer, &frame->header, frame_body(frame))
                   : frame_finish(frame->wire, &self->data_sealer, &frame->header));
    if (status == CASTOR_OK) {
        frame->plain_from = frame->capacity;
        pthread_mutex_lock(&self->write_lock);
        status = stream_write(self->socket, frame->wire, FRAME_OVERHEAD + frame->header.bytes);
        self->frames_written++;
        pthread_mutex_unlock(&self->write_lock);
    }
    frame_buffer_free(frame);
    return status;
}

castor_status lane_send(lane *self, frame_buffer *frame) {
    self->charged += frame->header.bytes + FRAME_CHARGE;
    if (!self->bulk)
        return write_frame(self, frame);
    pthread_mutex_lock(&self->lock);
    bool open = !self->finished;
    if (open)
        STAILQ_INSERT_TAIL(&self->outgoing, frame, entry);
    pthread_mutex_unlock(&self->lock);
    if (!open) {
        frame_buffer_free(frame);
        return FAIL(CASTOR_NETWORK, "the connection has closed");
    }
    pthread_cond_broadcast(&self->changed);
    return CASTOR_OK;
}

typedef enum { WRITE_DATA, WRITE_NOTICE, WRITE_NO_MORE } writer_task;

/* Heartbeats and aborts go ahead of queued data, and a goodbye after it. */
static writer_task await_task(frame_buffer **data, notice *next, lane *self, double due) {
    pthread_mutex_lock(&self->lock);
    while (!self->finished && self->next_notice == FRAME_HEARTBEAT && !lane_owes_report(self) &&
           STAILQ_EMPTY(&self->outgoing) && wait_until(&self->changed, &self->lock, due))
        continue;
    bool urgent =
        self->next_notice == FRAME_ABORT || lane_owes_report(self) || clock_seconds() >= due;
    bool queued = !STAILQ_EMPTY(&self->outgoing);
    writer_task task = self->finished      ? WRITE_NO_MORE
                       : queued && !urgent ? WRITE_DATA
                                           : WRITE_NOTICE;
    if (task == WRITE_DATA) {
        *data = frame_queue_pop(&self->outgoing);
    } else {
        bool too_early = queued && self->next_notice == FRAME_GOODBYE;
        next->kind = too_early ? FRAME_HEARTBEAT : self->next_notice;
        next->consumed = self->reported = self->consumed;
        next->fault = self->abort_reason;
    }
    pthread_mutex_unlock(&self->lock);
    return task;
}

static castor_status write_notice(lane *self, notice *next) {
    uint8_t frame[FRAME_OVERHEAD + NOTICE_MAX_BYTES];
    pthread_mutex_lock(&self->write_lock);
    next->data_frames = self->frames_written;
    size_t bytes = notice_seal(frame, &self->notice_sealer, next);
    castor_status status = bytes ? stream_write(self->socket, frame, bytes) : encrypted(false);
    pthread_mutex_unlock(&self->write_lock);
    return status;
}

void *lane_run_writer(void *context) {
    lane *self = context;
    castor_status status = CASTOR_OK;
    notice next = {.kind = FRAME_HEARTBEAT};
    double due = clock_seconds() + (self->bulk ? 0 : HEARTBEAT_SECONDS);
    while (status == CASTOR_OK && next.kind == FRAME_HEARTBEAT) {
        frame_buffer *data = NULL;
        writer_task task = await_task(&data, &next, self, due);
        if (task == WRITE_NO_MORE)
            break;
        status = task == WRITE_DATA ? write_frame(self, data) : write_notice(self, &next);
        if (task == WRITE_NOTICE)
            due = clock_seconds() + HEARTBEAT_SECONDS;
    }
    if (status != CASTOR_OK && status != CASTOR_NETWORK) {
        pthread_mutex_lock(&self->faults->lock);
        latch_fail_self(self->faults->latch, status);
        pthread_mutex_unlock(&self->faults->lock);
    }
    return NULL;
}
