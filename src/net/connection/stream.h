/* A TCP connection with blocking calls. One thread may read while another writes, and any thread
 * may close it, which fails their calls and all later ones. */
#ifndef CASTOR_NET_CONNECTION_STREAM_H
#define CASTOR_NET_CONNECTION_STREAM_H

#include <nng/nng.h>

#include "castor/status.h"

typedef struct stream stream;

/* Takes over `accepted`, even on failure. With NULL, the stream waits for stream_connect. */
castor_status stream_create(stream **out, nng_stream *accepted);

/* One try, after which another may follow. */
castor_status stream_connect(stream *self, const char *url, double seconds);

castor_status stream_read(stream *self, void *data, size_t bytes);
castor_status stream_write(stream *self, const void *data, size_t bytes);

/* A transfer that has to wait is finished by nng's one polling thread. After this call, made before
 * two threads use the stream, one that is likely to wait moves a single byte. That costs a system
 * call, and keeps the copies of many streams from queueing on that thread. */
void stream_copy_on_own_threads(stream *self);

/* The bytes that have arrived so far. Any thread may ask. */
uint64_t stream_received(stream *self);

/* Discards input until either end closes. To close with input unread would reset the connection,
 * and the peer could lose what we last wrote. */
void stream_drain(stream *self);

/* The first leaves writing open. */
void stream_close_reading(stream *self);
void stream_close(stream *self);

/* No other thread may be using it. Accepts NULL. */
void stream_free(stream *self);

#endif
