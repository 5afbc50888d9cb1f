/* What each byte between two daemons costs, at both ends together: its encryption, and its way
 * through TCP. Both go a frame at a time, as a channel does. */
#include <pthread.h>
#include <string.h>

#include "base/process/fork.h"
#include "base/status.h"
#include "base/util.h"
#include "bench/bench.h"
#include "net/address.h"
#include "net/connection/frame.h"
#include "net/connection/stream.h"

enum { CONNECT_SECONDS = 5 };

typedef struct {
    size_t bytes;
    const uint8_t *sent; /* each frame holds these */
    uint8_t *frame, *received;
    cipher sealer, opener;
    stream *writer, *reader;
} wire;

static size_t frame_bytes(const wire *w, size_t at) {
    return MIN(FRAME_MAX_DATA, w->bytes - at);
}

static castor_status time_wire(bench *self, wire *w, bench_run *run) {
    w->bytes = (size_t)self->size * sizeof(uint64_t);
    w->sent = (const uint8_t *)bench_words(self, FRAME_MAX_DATA / sizeof(uint64_t), 1);
    w->frame = region_alloc(&self->memory, FRAME_OVERHEAD + FRAME_MAX_DATA, 1);
    w->received = region_alloc(&self->memory, FRAME_MAX_DATA, 1);
    if (!w->sent || !w->frame || !w->received)
        return CASTOR_NO_MEMORY;
    bench_count_bytes(self, self->size);
    TRY(bench_time(self, run, w));
    return bench_check_result(memcmp(w->sent, w->received, frame_bytes(w, 0)) == 0);
}

static castor_status seal_and_open(void *context, double *seconds) {
    (void)seconds;
    wire *w = context;
    uint8_t *body = w->frame + FRAME_HEADER_BYTES;
    for (size_t at = 0; at < w->bytes; at += FRAME_MAX_DATA) {
        frame_header header = {.kind = FRAME_DATA, .bytes = frame_bytes(w, at)};
        TRY(bench_check_result(frame_seal(w->frame, &w->sealer, &header, w->sent) &&
                               frame_open(w->received, header.bytes, body, &w->opener, &header)));
    }
    return CASTOR_OK;
}

castor_status bench_aead(bench *self) {
    static const uint8_t key[KEY_BYTES] = {1};
    wire w = {0};
    castor_status status = cipher_create(&w.sealer, cipher_fastest(), key, true);
    if (status == CASTOR_OK)
        status = cipher_create(&w.opener, cipher_fastest(), key, false);
    if (status == CASTOR_OK)
        status = time_wire(self, &w, seal_and_open);
    cipher_free(&w.sealer);
    cipher_free(&w.opener);
    return status;
}

/* Whichever end fails closes its stream, which fails the other. */
static void *write_frames(void *context) {
    const wire *w = context;
    for (size_t at = 0; at < w->bytes; at += FRAME_MAX_DATA)
        if (stream_write(w->writer, w->sent, frame_bytes(w, at)) != CASTOR_OK) {
            stream_close(w->reader);
            break;
        }
    return NULL;
}

static castor_status write_and_read(void *context, double *seconds) {
    (void)seconds;
    wire *w = context;
    pthread_t thread;
    if (pthread_create(&thread, NULL, write_frames, w) != 0)
        return FAIL(CASTOR_NO_MEMORY, "cannot start a thread");
    castor_status status = CASTOR_OK;
    for (size_t at = 0; status == CASTOR_OK && at < w->bytes; at += FRAME_MAX_DATA)
        status = stream_read(w->reader, w->received, frame_bytes(w, at));
    if (status != CASTOR_OK)
        stream_close(w->writer);
    pthread_join(thread, NULL);
    return status;
}

static castor_status from_nng(int problem) {
    return problem ? FAIL(CASTOR_NETWORK, "%s", nng_strerror(problem)) : CASTOR_OK;
}

static castor_status connect_ends(wire *w, nng_stream_listener **port, nng_aio **accepting) {
    char urls[MAX_URLS][URL_BYTES];
    size_t count = 0;
    int number = 0;
    net_address address = address_loopback(0);
    TRY(address_resolve(urls, &count, &address));
    TRY(from_nng(nng_stream_listener_alloc(port, urls[0])));
    TRY(from_nng(nng_stream_listener_listen(*port)));
    TRY(from_nng(nng_stream_listener_get_int(*port, NNG_OPT_TCP_BOUND_PORT, &number)));
    address.port = (uint16_t)number;
    TRY(address_resolve(urls, &count, &address));
    TRY(stream_create(&w->writer, NULL));
    TRY(stream_connect(w->writer, urls[0], CONNECT_SECONDS));
    TRY(from_nng(nng_aio_alloc(accepting, NULL, NULL)));
    nng_aio_set_timeout(*accepting, 1000 * CONNECT_SECONDS);
    nng_stream_listener_accept(*port, *accepting);
    nng_aio_wait(*accepting);
    TRY(from_nng(nng_aio_result(*accepting)));
    return stream_create(&w->reader, nng_aio_get_output(*accepting, 0));
}

castor_status bench_loopback(bench *self) {
    TRY(fork_claim_network());
    wire w = {0};
    nng_stream_listener *port = NULL;
    nng_aio *accepting = NULL;
    castor_status status = connect_ends(&w, &port, &accepting);
    nng_aio_free(accepting);
    if (port)
        nng_stream_listener_free(port);
    if (status == CASTOR_OK)
        status = time_wire(self, &w, write_and_read);
    stream_free(w.writer);
    stream_free(w.reader);
    return status;
}
