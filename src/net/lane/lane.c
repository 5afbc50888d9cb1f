/* state.h says who owns what. */
#include "net/lane/lane.h"

#include <stdlib.h>

#include "base/wait.h"

enum { LIFE_SIGN_BYTES = 4096 };

static castor_status create_ciphers(lane *self, const noise_session *keys, cipher_kind kind) {
    TRY(cipher_create(&self->data_sealer, kind, keys->send_key, true));
    TRY(cipher_create(&self->notice_sealer, kind, keys->send_key, true));
    TRY(cipher_create(&self->data_opener, kind, keys->receive_key, false));
    return cipher_create(&self->notice_opener, kind, keys->receive_key, false);
}

castor_status lane_create(lane **out, stream *socket, const connection_terms *terms,
                          latch_handle *faults) {
    *out = NULL;
    lane *self = malloc(sizeof *self);
    if (!self) {
        stream_free(socket);
        return FAIL_NO_MEMORY();
    }
    bool bulk = terms->lane.number > 0;
    *self = (lane){.socket = socket,
                   .faults = faults,
                   .bulk = bulk,
                   .dialled = terms->dialled,
                   .window = bulk ? WINDOW_BYTES / 2 : WINDOW_BYTES,
                   .in_use = !bulk,
                   .next_notice = FRAME_HEARTBEAT,
                   .read_lock = PTHREAD_MUTEX_INITIALIZER,
                   .write_lock = PTHREAD_MUTEX_INITIALIZER,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .changed = PTHREAD_COND_INITIALIZER,
                   .resumed = PTHREAD_COND_INITIALIZER};
    if (bulk)
        stream_copy_on_own_threads(socket);
    STAILQ_INIT(&self->incoming);
    STAILQ_INIT(&self->outgoing);
    castor_status status = create_ciphers(self, &terms->keys, (cipher_kind)terms->agreed.cipher);
    if (status == CASTOR_OK)
        *out = self;
    else
        lane_free(self);
    return status;
}

/* The writer waits for the lock, so it sends nothing unless the reader starts too. */
castor_status lane_start(lane *self) {
    pthread_mutex_lock(&self->lock);
    self->has_writer = pthread_create(&self->writer, NULL, lane_run_writer, self) == 0;
    self->has_reader =
        self->has_writer && pthread_create(&self->reader, NULL, lane_run_reader, self) == 0;
    self->finished = !self->has_reader;
    pthread_mutex_unlock(&self->lock);
    if (self->has_reader)
        return CASTOR_OK;
    stream_close(self->socket);
    return FAIL(CASTOR_NO_MEMORY, "cannot start a thread");
}

/* A whole frame ends a silence at once. So does a fair part of one, since on a slow link it holds
 * up the heartbeats behind it. */
int lane_count_silence(lane *self) {
    uint64_t received = stream_received(self->socket);
    if (received - self->heard >= LIFE_SIGN_BYTES) {
        self->heard = received;
        self->silent_seconds = 0;
    }
    return ++self->silent_seconds;
}

void lane_begin_close(lane *self, const fault *reason) {
    pthread_mutex_lock(&self->lock);
    if (self->next_notice == FRAME_HEARTBEAT) {
        self->next_notice = reason ? FRAME_ABORT : FRAME_GOODBYE;
        if (reason)
            self->abort_reason = *reason;
        pthread_cond_broadcast(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
    lane_resume_reader(self);
}

bool lane_finished(lane *self) {
    pthread_mutex_lock(&self->lock);
    bool finished = self->finished;
    pthread_mutex_unlock(&self->lock);
    return finished;
}

bool lane_ended(lane *self) {
    pthread_mutex_lock(&self->lock);
    bool ended = self->peer_left && STAILQ_EMPTY(&self->incoming);
    pthread_mutex_unlock(&self->lock);
    return ended;
}

void lane_stop(lane *self, double deadline) {
    pthread_mutex_lock(&self->lock);
    while (!self->finished && wait_until(&self->changed, &self->lock, deadline))
        continue;
    pthread_mutex_unlock(&self->lock);
    stream_close(self->socket);
    if (self->has_reader)
        pthread_join(self->reader, NULL);
    if (self->has_writer)
        pthread_join(self->writer, NULL);
}

void lane_free(lane *self) {
    frame_queue_clear(&self->incoming);
    frame_queue_clear(&self->outgoing);
    cipher_free(&self->data_sealer);
    cipher_free(&self->notice_sealer);
    cipher_free(&self->data_opener);
    cipher_free(&self->notice_opener);
    stream_free(self->socket);
    free(self);
}
