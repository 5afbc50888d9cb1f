#include "tape.h"

#include <endian.h>
#include <string.h>

#include "base/util.h"

static const connection_terms terms = {.keys = {.send_key = {1}, .receive_key = {2}},
                                       .agreed = {1, CIPHER_CHACHA20_POLY1305}};

castor_status stream_create(stream **out, nng_stream *accepted) {
    (void)accepted;
    *out = calloc(1, sizeof **out);
    return *out ? CASTOR_OK : FAIL_NO_MEMORY();
}

castor_status stream_connect(stream *self, const char *url, double seconds) {
    (void)self, (void)url, (void)seconds;
    return FAIL(CASTOR_NETWORK, "there is no network");
}

castor_status stream_read(stream *self, void *data, size_t bytes) {
    if (bytes > self->left)
        return FAIL(CASTOR_NETWORK, "the tape has ended");
    memcpy(data, self->input, bytes);
    self->input += bytes;
    self->left -= bytes;
    return CASTOR_OK;
}

castor_status stream_write(stream *self, const void *data, size_t bytes) {
    memcpy(self->written, data, MIN(bytes, sizeof self->written));
    return CASTOR_OK;
}

void stream_copy_on_own_threads(stream *self) {
    (void)self;
}

uint64_t stream_received(stream *self) {
    (void)self;
    return 0;
}

void stream_drain(stream *self) {
    self->left = 0;
}

void stream_close_reading(stream *self) {
    (void)self;
}

void stream_close(stream *self) {
    (void)self;
}

void stream_free(stream *self) {
    free(self);
}

void tape_open(tape *out) {
    out->file = open_memstream(&out->bytes, &out->size);
    REQUIRE(out->file);
    MUST(cipher_create(&out->data, CIPHER_CHACHA20_POLY1305, terms.keys.receive_key, true));
    MUST(cipher_create(&out->notices, CIPHER_CHACHA20_POLY1305, terms.keys.receive_key, true));
}

static void add(tape *self, cipher *sealer, frame_kind kind, const uint8_t *body, size_t bytes) {
    static uint8_t frame[FRAME_OVERHEAD + FRAME_MAX_DATA];
    REQUIRE(bytes <= FRAME_MAX_DATA &&
            frame_seal(frame, sealer, &(frame_header){kind, bytes, 0}, body));
    fwrite(frame, 1, FRAME_OVERHEAD + bytes, self->file);
}

void tape_add_data(tape *self, const uint8_t *data, size_t bytes) {
    for (size_t at = 0; at < bytes; at += FRAME_MAX_DATA)
        add(self, &self->data, FRAME_DATA, data + at, MIN(bytes - at, FRAME_MAX_DATA));
}

void tape_add_notice(tape *self, frame_kind kind, const uint8_t *body, size_t bytes) {
    add(self, &self->notices, kind, body, bytes);
}

void tape_add_goodbye(tape *self) {
    uint64_t body[2] = {htole64(self->data.messages)};
    tape_add_notice(self, FRAME_GOODBYE, (const uint8_t *)body, sizeof body);
}

channel *tape_play(tape *self, const net_peer *peer) {
    stream *socket = NULL;
    channel *opened = NULL;
    REQUIRE(fflush(self->file) == 0);
    MUST(stream_create(&socket, NULL));
    *socket = (stream){.input = (const uint8_t *)self->bytes, .left = self->size};
    MUST(group_of_caller(&opened, 0, socket, &terms, peer));
    return opened;
}

void tape_close(tape *self) {
    fclose(self->file);
    free(self->bytes);
    cipher_free(&self->data);
    cipher_free(&self->notices);
}
