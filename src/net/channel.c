/* Sending and receiving, on the caller's thread. channel_state.h says who owns what. */
#include "net/channel_state.h"

#include <endian.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

const net_peer *channel_peer(const channel *self) {
    return &self->peer;
}

void channel_set_timeout(channel *self, double seconds) {
    self->timeout = seconds;
}

static castor_status blame(channel *self, const char *deed) {
    return channel_group_fail(self->group, CASTOR_NETWORK, "%s %s", role_name(self->peer.role),
                              deed);
}

castor_status channel_garbled(channel *self) {
    return blame(self, "sent a frame that was changed, replayed or reordered on its way");
}

static castor_status left_early(channel *self) {
    return blame(self, "ended the conversation early");
}

static castor_status await(channel *self, bool (*ready)(void *context)) {
    if (ready(self))
        return channel_group_check(self->group);
    channel_summon(self);
    TRY(channel_group_await(self->group, ready, self, self->timeout));
    return ready(self) ? CASTOR_OK : blame(self, "took too long to answer");
}

bool channel_writable(channel *self) {
    if (self->filled)
        return true;
    pthread_mutex_lock(&self->lock);
    bool writable = self->peer_left || self->charged < self->peer_consumed + WINDOW_BYTES;
    pthread_mutex_unlock(&self->lock);
    return writable;
}

static bool is_writable(void *context) {
    return channel_writable(context);
}

static castor_status cannot_encrypt(channel *self) {
    return group_fail_self(self->group, FAIL(CASTOR_IO, "OpenSSL failed to encrypt a frame"));
}

castor_status channel_flush(channel *self) {
    size_t bytes = self->filled;
    if (!bytes)
        return CASTOR_OK;
    self->filled = 0;
    self->charged += bytes + FRAME_CHARGE;
    if (!cipher_seal(self->outgoing, &self->data_sealer, FRAME_DATA, bytes))
        return cannot_encrypt(self);
    pthread_mutex_lock(&self->write_lock);
    castor_status status = stream_write(self->socket, self->outgoing, FRAME_OVERHEAD + bytes);
    self->frames_written++;
    pthread_mutex_unlock(&self->write_lock);
    if (status == CASTOR_OK)
        return CASTOR_OK;
    channel_summon(self);
    /* The reader assigns the blame, since an abort that names someone else may still be unread. */
    TRY(channel_group_await(self->group, channel_finished, self, INFINITY));
    return left_early(self);
}

castor_status channel_write_some(size_t *done, channel *self, const void *data, size_t bytes) {
    *done = MIN(bytes, FRAME_MAX_DATA - self->filled);
    if (!self->filled) {
        TRY(await(self, is_writable));
        if (!cipher_begin(&self->data_sealer, FRAME_DATA))
            return cannot_encrypt(self);
    }
    uint8_t *place = self->outgoing + FRAME_HEADER_BYTES + self->filled;
    if (!cipher_update(place, &self->data_sealer, data, *done))
        return cannot_encrypt(self);
    self->filled += *done;
    return self->filled == FRAME_MAX_DATA ? channel_flush(self) : CASTOR_OK;
}

castor_status channel_write(channel *self, const void *data, size_t bytes, bool flush) {
    TRY(channel_group_check(self->group));
    for (size_t at = 0, done = 0; at < bytes; at += done)
        TRY(channel_write_some(&done, self, (const uint8_t *)data + at, bytes - at));
    return flush ? channel_flush(self) : CASTOR_OK;
}

castor_status channel_send(channel *self, const void *message, size_t bytes) {
    if (bytes > UINT32_MAX)
        return FAIL(CASTOR_INVALID, "a message of %zu bytes is over the limit of 4 GiB", bytes);
    uint32_t length = htole32((uint32_t)bytes);
    TRY(channel_write(self, &length, sizeof length, false));
    return channel_write(self, message, bytes, true);
}

bool channel_readable(channel *self) {
    if (self->current)
        return true;
    pthread_mutex_lock(&self->lock);
    bool readable = self->first || self->peer_left;
    pthread_mutex_unlock(&self->lock);
    return readable;
}

static bool is_readable(void *context) {
    return channel_readable(context);
}

bool channel_ended(channel *self) {
    pthread_mutex_lock(&self->lock);
    bool ended = !self->current && !self->first && self->peer_left;
    pthread_mutex_unlock(&self->lock);
    return ended;
}

static castor_status take_frame(channel *self) {
    TRY(await(self, is_readable));
    pthread_mutex_lock(&self->lock);
    self->current = self->first;
    if (self->first)
        self->first = self->first->next;
    pthread_mutex_unlock(&self->lock);
    return self->current ? CASTOR_OK : left_early(self);
}

static void release_frame(channel *self) {
    queued_frame *frame = self->current;
    self->current = NULL;
    sodium_memzero(frame->body + self->decrypted_from, frame->bytes - self->decrypted_from);
    pthread_mutex_lock(&self->lock);
    self->consumed += frame->bytes + FRAME_CHARGE;
    bool report = self->consumed - self->reported >= REPORT_BYTES;
    pthread_mutex_unlock(&self->lock);
    if (report)
        pthread_cond_broadcast(&self->changed);
    queued_frame_recycle(frame);
}

/* The first `bytes` go straight to the caller. The rest is decrypted in place at once, since none
 * of it may be used before the tag has been checked. */
static bool open_frame(uint8_t *data, size_t bytes, channel *self) {
    cipher *opener = &self->data_opener;
    uint8_t *body = self->current->body;
    size_t whole = self->current->bytes;
    self->decrypted_from = self->position = bytes;
    return cipher_begin(opener, FRAME_DATA) && cipher_update(data, opener, body, bytes) &&
           cipher_update(body + bytes, opener, body + bytes, whole - bytes) &&
           cipher_verify(opener, body + whole);
}

castor_status channel_read_some(size_t *done, channel *self, void *data, size_t bytes) {
    if (self->current) {
        *done = MIN(bytes, self->current->bytes - self->position);
        memcpy(data, self->current->body + self->position, *done);
        self->position += *done;
    } else {
        TRY(take_frame(self));
        *done = MIN(bytes, self->current->bytes);
        if (!open_frame(data, *done, self)) {
            sodium_memzero(data, *done);
            release_frame(self);
            return channel_garbled(self);
        }
    }
    if (self->position == self->current->bytes)
        release_frame(self);
    return CASTOR_OK;
}

castor_status channel_read(channel *self, void *data, size_t bytes) {
    TRY(channel_group_check(self->group));
    for (size_t at = 0, done = 0; at < bytes; at += done) {
        channel_fetch(self);
        TRY(channel_read_some(&done, self, (uint8_t *)data + at, bytes - at));
    }
    return CASTOR_OK;
}

castor_status channel_receive(uint8_t **message, size_t *bytes, channel *self, size_t limit) {
    *message = NULL;
    uint32_t length = 0;
    TRY(channel_read(self, &length, sizeof length));
    *bytes = le32toh(length);
    if (*bytes > limit)
        return channel_group_fail(self->group, CASTOR_NETWORK,
                                  "%s sent a message of %zu bytes, over the limit of %zu",
                                  role_name(self->peer.role), *bytes, limit);
    uint8_t *data = malloc(MAX(*bytes, 1));
    if (!data)
        return FAIL_NO_MEMORY();
    castor_status status = channel_read(self, data, *bytes);
    if (status == CASTOR_OK)
        *message = data;
    else
        free(data);
    return status;
}

typedef struct {
    channel *const *channels;
    size_t count, ready;
} selection;

static bool find_readable(void *context) {
    selection *self = context;
    for (self->ready = 0; self->ready < self->count; self->ready++)
        if (self->channels[self->ready] && channel_readable(self->channels[self->ready]))
            return true;
    for (size_t i = 0; i < self->count; i++)
        if (self->channels[i])
            channel_summon(self->channels[i]);
    return false;
}

castor_status channel_select(size_t *index, channel *const *channels, size_t count,
                             double seconds) {
    selection among = {channels, count, count};
    for (size_t i = 0; i < count; i++) {
        if (channels[i]) {
            TRY(channel_group_await(channels[i]->group, find_readable, &among, seconds));
            break;
        }
    }
    *index = among.ready;
    return CASTOR_OK;
}
