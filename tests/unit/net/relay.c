#include "relay.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/util.h"
#include "net/channel_state.h"

enum { FRAME_BYTES = FRAME_OVERHEAD + FRAME_MAX_DATA };

static bool is_chosen(const relayed *self) {
    return self == &self->owner->lanes[self->owner->lane];
}

static bool is_frozen(const relayed *self) {
    return is_chosen(self) && self->owner->frozen;
}

static bool get(int from, uint8_t *data, size_t bytes) {
    return recv(from, data, bytes, MSG_WAITALL) == (ssize_t)bytes;
}

static void put(relayed *self, int to, const uint8_t *data, size_t bytes) {
    if (!is_frozen(self))
        send(to, data, bytes, MSG_NOSIGNAL);
}

static void *carry_replies(void *context) {
    relayed *self = context;
    uint8_t data[1 << 16];
    for (ssize_t bytes; (bytes = recv(self->daemon, data, sizeof data, 0)) > 0;)
        put(self, self->caller, data, (size_t)bytes);
    if (!is_frozen(self))
        shutdown(self->caller, SHUT_RDWR);
    return NULL;
}

/* 0 at the end. */
static size_t get_frame(frame_header *header, uint8_t *frame, relayed *self) {
    if (!get(self->caller, frame, FRAME_HEADER_BYTES) || !frame_parse_header(header, frame) ||
        !get(self->caller, frame + FRAME_HEADER_BYTES, header->bytes + CIPHER_TAG_BYTES))
        return 0;
    return FRAME_OVERHEAD + header->bytes;
}

static void trickle(relayed *self, const uint8_t *frame, size_t bytes) {
    size_t piece = ceil_div(bytes, SILENT_SECONDS + 3);
    for (size_t at = 0; at < bytes; at += piece) {
        sleep(1);
        put(self, self->daemon, frame + at, MIN(piece, bytes - at));
    }
}

static void tamper(relayed *self, uint8_t *frame, size_t bytes) {
    relay *plan = self->owner;
    uint8_t *third = frame + FRAME_BYTES;
    memcpy(plan->second, frame, MIN(bytes, sizeof plan->second));
    if (plan->action == TAMPER_FLIP)
        frame[plan->offset] ^= plan->bits ? plan->bits : 1;
    if (plan->action == TAMPER_REPLAY)
        put(self, self->daemon, frame, bytes);
    if (plan->action == TAMPER_REFLECT)
        put(self, self->caller, frame, bytes);
    if (plan->action == TAMPER_SWAP)
        put(self, self->daemon, third, get_frame(&(frame_header){0}, third, self));
    if (plan->action == TAMPER_CUT)
        shutdown(self->daemon, SHUT_RDWR);
    if (plan->action == TAMPER_TRICKLE)
        trickle(self, frame, bytes);
    else if (plan->action == TAMPER_MOVE)
        put(self, self[-1].daemon, frame, bytes);
    else if (plan->action != TAMPER_DROP)
        put(self, self->daemon, frame, bytes);
}

static void carry_calls(relayed *self, uint8_t *frame) {
    const size_t handshake[] = {PREAMBLE_BYTES + NOISE_FIRST_BYTES,
                                NOISE_THIRD_BYTES + REQUEST_BYTES};
    for (size_t i = 0; i < COUNT_OF(handshake) && get(self->caller, frame, handshake[i]); i++)
        put(self, self->daemon, frame, handshake[i]);
    frame_header header;
    for (size_t bytes, data_frames = 0; (bytes = get_frame(&header, frame, self));) {
        bool data = header.kind == FRAME_DATA;
        self->data_bytes += data ? bytes : 0;
        if (is_chosen(self) && self->owner->action == TAMPER_MUTE)
            continue;
        if (data && ++data_frames == 2 && is_chosen(self))
            tamper(self, frame, bytes);
        else
            put(self, self->daemon, frame, bytes);
    }
}

static void *carry(void *context) {
    relayed *self = context;
    pthread_t replies;
    pthread_create(&replies, NULL, carry_replies, self);
    uint8_t *frames = malloc(2 * (size_t)FRAME_BYTES);
    carry_calls(self, frames);
    free(frames);
    if (!is_frozen(self))
        shutdown(self->daemon, SHUT_RDWR);
    pthread_join(replies, NULL);
    return NULL;
}

/* A link dials its lanes in order. */
static void *accept_all(void *context) {
    relay *self = context;
    for (int caller; (caller = accept(self->port_socket, NULL, NULL)) >= 0;) {
        if (self->action == TAMPER_REFUSE && self->connections == self->lane) {
            close(caller);
            continue;
        }
        relayed *added = &self->lanes[self->connections];
        *added = (relayed){self, caller, .daemon = tcp_connect(self->daemon_port)};
        self->connections++;
        pthread_create(&added->thread, NULL, carry, added);
    }
    return NULL;
}

link_ends relay_link(relay *self, host *from, host *to) {
    uint16_t port = 0;
    self->port_socket = tcp_listen(&port);
    self->daemon_port = to->entry.address.port;
    pthread_create(&self->thread, NULL, accept_all, self);
    return hosts_link(from, to, port);
}

void relay_close(relay *self) {
    shutdown(self->port_socket, SHUT_RDWR);
    pthread_join(self->thread, NULL);
    close(self->port_socket);
    for (int i = 0; i < self->connections; i++)
        pthread_join(self->lanes[i].thread, NULL);
    for (int i = 0; i < self->connections; i++) {
        close(self->lanes[i].caller);
        close(self->lanes[i].daemon);
    }
}
