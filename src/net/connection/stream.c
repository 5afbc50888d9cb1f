/* nng never completes an operation that starts after its stream has closed, so `lock` guards
 * `closed` together with every start; waiting happens outside it. The reading thread owns `reading`
 * and `ahead`, and the writing thread `writing`. These have no callback, so a transfer that need
 * not wait involves no other thread. */
#include "net/connection/stream.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"

/* Enough that a small frame, or a large one's header, needs no system call of its own. */
enum { AHEAD_BYTES = 16384 };

struct stream {
    pthread_mutex_t lock;
    bool closed, reading_closed;
    bool copies_itself;
    bool drained; /* by the last read */
    nng_stream *socket;
    nng_aio *connecting; /* during stream_connect, under `lock` */
    nng_aio *reading, *writing;
    _Atomic uint64_t received;
    size_t ahead_start, ahead_end;
    uint8_t ahead[AHEAD_BYTES];
};

static castor_status status_of(int problem) {
    return problem ? FAIL(CASTOR_NETWORK, "%s", nng_strerror(problem)) : CASTOR_OK;
}

/* With Nagle's algorithm on, a small round could wait 40 ms. */
static void attach(stream *self, nng_stream *socket) {
    nng_stream_set_bool(socket, NNG_OPT_TCP_NODELAY, true);
    pthread_mutex_lock(&self->lock);
    self->socket = socket;
    pthread_mutex_unlock(&self->lock);
}

/* nng starts at its first call, and tests whether it has with no lock. Several dials may be first.
 */
static void start_nng(void) {
    nng_aio *first = NULL;
    if (nng_aio_alloc(&first, NULL, NULL) == 0)
        nng_aio_free(first);
}

castor_status stream_create(stream **out, nng_stream *accepted) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_nng);
    stream *self = *out = calloc(1, sizeof *self);
    if (!self) {
        if (accepted)
            nng_stream_free(accepted);
        return FAIL_NO_MEMORY();
    }
    pthread_mutex_init(&self->lock, NULL);
    if (accepted)
        attach(self, accepted);
    if (nng_aio_alloc(&self->reading, NULL, NULL) || nng_aio_alloc(&self->writing, NULL, NULL)) {
        stream_free(self);
        *out = NULL;
        return FAIL_NO_MEMORY();
    }
    return CASTOR_OK;
}

static castor_status finish(nng_aio *operation, bool started) {
    if (!started)
        return status_of(NNG_ECLOSED);
    nng_aio_wait(operation);
    return status_of(nng_aio_result(operation));
}

/* A timeout or a cancel completes the operation first and goes on using the dialer afterwards. So
 * the dialer is freed last: after our lock, under which stream_close cancels, and after
 * nng_aio_free, which waits for nng's timer to be done. */
castor_status stream_connect(stream *self, const char *url, double seconds) {
    nng_stream_dialer *dialer = NULL;
    nng_aio *connecting = NULL;
    TRY(status_of(nng_stream_dialer_alloc(&dialer, url)));
    if (nng_aio_alloc(&connecting, NULL, NULL) != 0) {
        nng_stream_dialer_free(dialer);
        return FAIL_NO_MEMORY();
    }
    nng_aio_set_timeout(connecting, (nng_duration)(1000 * seconds));
    pthread_mutex_lock(&self->lock);
    bool open = !self->closed;
    self->connecting = connecting;
    if (open)
        nng_stream_dialer_dial(dialer, connecting);
    pthread_mutex_unlock(&self->lock);
    castor_status status = finish(connecting, open);
    pthread_mutex_lock(&self->lock);
    self->connecting = NULL;
    pthread_mutex_unlock(&self->lock);
    if (status == CASTOR_OK)
        attach(self, nng_aio_get_output(connecting, 0));
    nng_aio_free(connecting);
    nng_stream_dialer_close(dialer);
    nng_stream_dialer_free(dialer);
    return status;
}

/* Moves at least one byte. */
static castor_status transfer(stream *self, void (*start)(nng_stream *, nng_aio *),
                              nng_aio *operation, const nng_iov *parts, unsigned count) {
    nng_aio_set_iov(operation, count, parts);
    pthread_mutex_lock(&self->lock);
    bool open = !self->closed && !(operation == self->reading && self->reading_closed);
    if (open)
        start(self->socket, operation);
    pthread_mutex_unlock(&self->lock);
    return finish(operation, open);
}

/* nng fails a waiting read as soon as the connection is reset, though the peer's last words may
 * have come before that. A second read finds them, and cannot block. */
static castor_status receive(stream *self, const nng_iov *parts, unsigned count) {
    castor_status status = transfer(self, nng_stream_recv, self->reading, parts, count);
    if (status != CASTOR_OK && nng_aio_result(self->reading) == NNG_ECONNSHUT)
        status = transfer(self, nng_stream_recv, self->reading, parts, count);
    return status;
}

castor_status stream_read(stream *self, void *data, size_t bytes) {
    size_t done = MIN(bytes, self->ahead_end - self->ahead_start);
    memcpy(data, self->ahead + self->ahead_start, done);
    self->ahead_start += done;
    while (done < bytes) {
        nng_iov parts[] = {{(uint8_t *)data + done, bytes - done}, {self->ahead, AHEAD_BYTES}};
        bool may_wait = self->copies_itself && self->drained;
        TRY(may_wait ? receive(self, &(nng_iov){parts[0].iov_buf, 1}, 1)
                     : receive(self, parts, COUNT_OF(parts)));
        self->drained = !may_wait && nng_aio_count(self->reading) < bytes - done + AHEAD_BYTES;
        done += nng_aio_count(self->reading);
        self->received += nng_aio_count(self->reading);
        self->ahead_start = 0;
        self->ahead_end = done - MIN(done, bytes);
    }
    return CASTOR_OK;
}

castor_status stream_write(stream *self, const void *data, size_t bytes) {
    bool may_wait = false;
    for (size_t done = 0; done < bytes; done += nng_aio_count(self->writing)) {
        nng_iov rest = {(uint8_t *)data + done, may_wait ? 1 : bytes - done};
        TRY(transfer(self, nng_stream_send, self->writing, &rest, 1));
        may_wait = self->copies_itself && !may_wait;
    }
    return CASTOR_OK;
}

void stream_copy_on_own_threads(stream *self) {
    self->copies_itself = true;
}

uint64_t stream_received(stream *self) {
    return self->received;
}

void stream_drain(stream *self) {
    uint8_t ignored[AHEAD_BYTES];
    while (stream_read(self, ignored, sizeof ignored) == CASTOR_OK)
        continue;
}

void stream_close_reading(stream *self) {
    pthread_mutex_lock(&self->lock);
    self->reading_closed = true;
    nng_aio_cancel(self->reading);
    pthread_mutex_unlock(&self->lock);
}

void stream_close(stream *self) {
    pthread_mutex_lock(&self->lock);
    self->closed = true;
    if (self->socket)
        nng_stream_close(self->socket);
    else if (self->connecting)
        nng_aio_cancel(self->connecting);
    pthread_mutex_unlock(&self->lock);
}

void stream_free(stream *self) {
    if (!self)
        return;
    if (self->socket)
        nng_stream_free(self->socket);
    nng_aio_free(self->reading);
    nng_aio_free(self->writing);
    pthread_mutex_destroy(&self->lock);
    free(self);
}
