#include "relay.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/util.h"
#include "net/channel_state.h"

enum { PREAMBLE_BYTES = 8, FRAME_BYTES = FRAME_OVERHEAD + FRAME_MAX_DATA };

static bool get(int from, uint8_t *data, size_t bytes) {
    return recv(from, data, bytes, MSG_WAITALL) == (ssize_t)bytes;
}

static void put(relay *self, int to, const uint8_t *data, size_t bytes) {
    if (!self->frozen)
        send(to, data, bytes, MSG_NOSIGNAL);
}

static void *carry_replies(void *context) {
    relay *self = context;
    uint8_t data[4096];
    for (ssize_t bytes; (bytes = recv(self->daemon, data, sizeof data, 0)) > 0;)
        put(self, self->caller, data, (size_t)bytes);
    if (!self->frozen)
        shutdown(self->caller, SHUT_RDWR);
    return NULL;
}

/* 0 at the end. */
static size_t get_frame(uint8_t *frame, relay *self) {
    frame_kind kind;
    size_t bytes = 0;
    if (!get(self->caller, frame, FRAME_HEADER_BYTES) ||
        !frame_parse_header(&kind, &bytes, frame) ||
        !get(self->caller, frame + FRAME_HEADER_BYTES, bytes + FRAME_TAG_BYTES))
        return 0;
    return FRAME_OVERHEAD + bytes;
}

static void trickle(relay *self, const uint8_t *frame, size_t bytes) {
    size_t piece = ceil_div(bytes, SILENT_SECONDS + 3);
    for (size_t at = 0; at < bytes; at += piece) {
        sleep(1);
        put(self, self->daemon, frame + at, MIN(piece, bytes - at));
    }
}

static void meddle(relay *self, uint8_t *frame, size_t bytes) {
    memcpy(self->second, frame, MIN(bytes, sizeof self->second));
    if (self->deed == MEDDLE_FLIP)
        frame[self->offset] ^= 1;
    if (self->deed == MEDDLE_REPLAY)
        put(self, self->daemon, frame, bytes);
    if (self->deed == MEDDLE_REFLECT)
        put(self, self->caller, frame, bytes);
    if (self->deed == MEDDLE_SWAP)
        put(self, self->daemon, frame + FRAME_BYTES, get_frame(frame + FRAME_BYTES, self));
    if (self->deed == MEDDLE_CUT)
        shutdown(self->daemon, SHUT_RDWR);
    if (self->deed == MEDDLE_TRICKLE)
        trickle(self, frame, bytes);
    else if (self->deed != MEDDLE_DROP)
        put(self, self->daemon, frame, bytes);
}

static void carry_calls(relay *self, uint8_t *frame) {
    const size_t handshake[] = {PREAMBLE_BYTES + NOISE_FIRST_BYTES, NOISE_THIRD_BYTES};
    for (size_t i = 0; i < COUNT_OF(handshake) && get(self->caller, frame, handshake[i]); i++)
        put(self, self->daemon, frame, handshake[i]);
    for (size_t bytes, data_frames = 0; (bytes = get_frame(frame, self));) {
        bool data = frame[FRAME_HEADER_BYTES - 1] == FRAME_DATA;
        self->data_bytes += data ? bytes : 0;
        if (data && ++data_frames == 2)
            meddle(self, frame, bytes);
        else
            put(self, self->daemon, frame, bytes);
    }
}

static void *run(void *context) {
    relay *self = context;
    self->caller = accept(self->door, NULL, NULL);
    pthread_t replies;
    pthread_create(&replies, NULL, carry_replies, self);
    uint8_t *frames = malloc(2 * (size_t)FRAME_BYTES);
    carry_calls(self, frames);
    free(frames);
    if (!self->frozen)
        shutdown(self->daemon, SHUT_RDWR);
    pthread_join(replies, NULL);
    return NULL;
}

link_ends relay_link(relay *self, host *from, host *to) {
    self->door = tcp_listen(&self->port);
    self->daemon = tcp_connect(to->entry.address.port);
    pthread_create(&self->thread, NULL, run, self);
    return hosts_link(from, to, self->port);
}

void relay_close(relay *self) {
    pthread_join(self->thread, NULL);
    close(self->door);
    close(self->caller);
    close(self->daemon);
}
