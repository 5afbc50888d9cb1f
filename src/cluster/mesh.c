#include "cluster/mesh.h"

#include <math.h>

#include "base/status.h"
#include "net/channel_poll.h"

/* A round that sends no more than this fits in any socket, so the readers may stay paused. */
enum { BUFFERED_BYTES = 64 << 10 };

/* A place in the message to or from one party. */
typedef struct {
    const segment *next, *end;
    int party;
    size_t offset;
} cursor;

typedef struct {
    mesh *mesh;
    cursor out[MAX_PARTIES], in[MAX_PARTIES];
} exchange_state;

static void advance(cursor *self, size_t bytes) {
    self->offset += bytes;
    while (self->next != self->end &&
           (self->next->party != self->party || self->offset == self->next->bytes)) {
        self->next++;
        self->offset = 0;
    }
}

static bool is_pending(const cursor *self) {
    return self->next != self->end;
}

static cursor start(int party, const segment *segments, size_t count) {
    cursor self = {segments, count ? segments + count : segments, party, 0};
    advance(&self, 0);
    return self;
}

static bool can_send(const exchange_state *self, int party) {
    return is_pending(&self->out[party]) && channel_writable(self->mesh->parties[party]);
}

static bool can_receive(const exchange_state *self, int party) {
    return is_pending(&self->in[party]) && channel_readable(self->mesh->parties[party]);
}

static void resume_readers(const exchange_state *self) {
    for (int party = 0; party < MAX_PARTIES; party++)
        if (is_pending(&self->out[party]) || is_pending(&self->in[party]))
            channel_resume_reader(self->mesh->parties[party]);
}

static bool can_move(void *context) {
    for (int party = 0; party < MAX_PARTIES; party++)
        if (can_send(context, party) || can_receive(context, party))
            return true;
    resume_readers(context);
    return false;
}

static castor_status send_some(cursor *from, channel *peer) {
    size_t done = 0;
    TRY(channel_write_some(&done, peer, (uint8_t *)from->next->data + from->offset,
                           from->next->bytes - from->offset));
    advance(from, done);
    return is_pending(from) ? CASTOR_OK : channel_flush(peer);
}

static castor_status receive_some(cursor *into, channel *peer) {
    size_t done = 0;
    TRY(channel_read_some(&done, peer, (uint8_t *)into->next->data + into->offset,
                          into->next->bytes - into->offset));
    advance(into, done);
    return CASTOR_OK;
}

/* A channel with which the round still has business, or NULL. */
static channel *find_unfinished(const exchange_state *self) {
    for (int party = 0; party < MAX_PARTIES; party++)
        if (is_pending(&self->out[party]) || is_pending(&self->in[party]))
            return self->mesh->parties[party];
    return NULL;
}

static bool is_sending(const exchange_state *self) {
    for (int party = 0; party < MAX_PARTIES; party++)
        if (is_pending(&self->out[party]))
            return true;
    return false;
}

static size_t total_bytes(const segment *segments, size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += segments[i].bytes;
    return bytes;
}

/* Takes turns among the parties, a frame at a time, so that all links are busy at once and what
 * arrives is decrypted while it is still in the cache. */
static castor_status exchange(transport *network, const segment *out, size_t out_count,
                              const segment *in, size_t in_count) {
    exchange_state self = {.mesh = (mesh *)network};
    for (int party = 0; party < MAX_PARTIES; party++) {
        if (self.mesh->parties[party]) {
            self.out[party] = start(party, out, out_count);
            self.in[party] = start(party, in, in_count);
        }
    }
    bool large = total_bytes(out, out_count) > BUFFERED_BYTES;
    for (channel *unfinished; (unfinished = find_unfinished(&self));) {
        if (!is_sending(&self))
            channel_fetch(unfinished);
        else if (large)
            resume_readers(&self);
        TRY(channel_await(unfinished, can_move, &self, INFINITY));
        for (int party = 0; party < MAX_PARTIES; party++) {
            if (can_send(&self, party))
                TRY(send_some(&self.out[party], self.mesh->parties[party]));
            if (can_receive(&self, party))
                TRY(receive_some(&self.in[party], self.mesh->parties[party]));
        }
    }
    return CASTOR_OK;
}

static castor_status flush_parties(mesh *self) {
    for (int party = 0; party < MAX_PARTIES; party++)
        if (self->parties[party])
            TRY(channel_flush(self->parties[party]));
    return CASTOR_OK;
}

/* A party that is behind may be waiting for another, which must then have all that it was dealt. */
static castor_status deal(transport *network, int party, const void *data, size_t bytes,
                          bool last) {
    channel *to = ((mesh *)network)->parties[party];
    for (size_t at = 0, done = 0; at < bytes; at += done) {
        if (!channel_writable(to))
            TRY(flush_parties((mesh *)network));
        TRY(channel_write_some(&done, to, (const uint8_t *)data + at, bytes - at));
    }
    return channel_write(to, NULL, 0, last);
}

static castor_status take(transport *network, void *data, size_t bytes) {
    return channel_read(((mesh *)network)->dealer, data, bytes);
}

void mesh_init(mesh *out, channel *const *parties, int count, channel *dealer) {
    *out = (mesh){{exchange, deal, take}, .dealer = dealer};
    for (int party = 0; party < count; party++)
        out->parties[party] = parties[party];
}

static double cipher_seconds(const channel *peer) {
    return peer ? channel_cipher_seconds(peer) : 0;
}

double mesh_cipher_seconds(const mesh *self) {
    double seconds = cipher_seconds(self->dealer);
    for (int party = 0; party < MAX_PARTIES; party++)
        seconds += cipher_seconds(self->parties[party]);
    return seconds;
}
