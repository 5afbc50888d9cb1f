#include "net/connection/frame.h"

#include <openssl/evp.h>
#include <string.h>

#include "base/util.h"
#include "net/transport.h"

/* Where a notice keeps its fields. All but an abort end at AT_STATUS. */
enum { AT_FRAMES = 0, AT_CONSUMED = 8, AT_STATUS = 16, AT_MESSAGE = 17 };

static void store(uint8_t *out, uint64_t value, int bytes) {
    for (int i = 0; i < bytes; i++)
        out[i] = (uint8_t)(value >> 8 * i);
}

static uint64_t load(const uint8_t *in, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; i++)
        value |= (uint64_t)in[i] << 8 * i;
    return value;
}

uint64_t transport_wire_bytes(uint64_t bytes) {
    return bytes + FRAME_OVERHEAD * ceil_div(bytes, FRAME_MAX_DATA);
}

castor_status cipher_create(cipher *out, const uint8_t key[KEY_BYTES], bool sealing) {
    *out = (cipher){.context = EVP_CIPHER_CTX_new()};
    if (out->context &&
        EVP_CipherInit_ex(out->context, EVP_chacha20_poly1305(), NULL, key, NULL, sealing) == 1)
        return CASTOR_OK;
    cipher_free(out);
    return FAIL(CASTOR_IO, "OpenSSL cannot provide ChaCha20-Poly1305");
}

void cipher_free(cipher *self) {
    EVP_CIPHER_CTX_free(self->context);
    self->context = NULL;
}

bool cipher_begin(cipher *self, frame_kind kind) {
    uint8_t nonce[12];
    store(nonce, kind, 4);
    store(nonce + 4, self->frames++, 8);
    return EVP_CipherInit_ex(self->context, NULL, NULL, NULL, nonce, -1) == 1;
}

bool cipher_update(uint8_t *out, cipher *self, const uint8_t *in, size_t bytes) {
    double start = clock_seconds();
    int written = 0;
    bool done = !bytes || EVP_CipherUpdate(self->context, out, &written, in, (int)bytes) == 1;
    self->seconds += clock_seconds() - start;
    return done;
}

static bool finish(cipher *self) {
    uint8_t none[1];
    int written = 0;
    return EVP_CipherFinal_ex(self->context, none, &written) == 1;
}

bool cipher_verify(cipher *self, const uint8_t tag[FRAME_TAG_BYTES]) {
    return EVP_CIPHER_CTX_ctrl(self->context, EVP_CTRL_AEAD_SET_TAG, FRAME_TAG_BYTES,
                               (void *)tag) == 1 &&
           finish(self);
}

bool cipher_seal(uint8_t *frame, cipher *self, frame_kind kind, size_t bytes) {
    store(frame, bytes, 3);
    frame[3] = (uint8_t)kind;
    return finish(self) &&
           EVP_CIPHER_CTX_ctrl(self->context, EVP_CTRL_AEAD_GET_TAG, FRAME_TAG_BYTES,
                               frame + FRAME_HEADER_BYTES + bytes) == 1;
}

bool frame_parse_header(frame_kind *kind, size_t *bytes, const uint8_t header[FRAME_HEADER_BYTES]) {
    *bytes = load(header, 3);
    *kind = (frame_kind)header[3];
    switch (header[3]) {
    case FRAME_DATA:
        return *bytes > 0 && *bytes <= FRAME_MAX_DATA;
    case FRAME_HEARTBEAT:
    case FRAME_GOODBYE:
        return *bytes == AT_STATUS;
    case FRAME_ABORT:
        return *bytes >= AT_MESSAGE && *bytes < NOTICE_MAX_BYTES;
    default:
        return false;
    }
}

size_t notice_seal(uint8_t frame[FRAME_OVERHEAD + NOTICE_MAX_BYTES], cipher *sealer,
                   const notice *self) {
    uint8_t *body = frame + FRAME_HEADER_BYTES;
    store(body + AT_FRAMES, self->data_frames, 8);
    store(body + AT_CONSUMED, self->consumed, 8);
    size_t bytes = AT_STATUS;
    if (self->kind == FRAME_ABORT) {
        body[AT_STATUS] = (uint8_t)self->fault.status;
        bytes = AT_MESSAGE + strlen(self->fault.message);
        memcpy(body + AT_MESSAGE, self->fault.message, bytes - AT_MESSAGE);
    }
    bool sealed = cipher_begin(sealer, self->kind) && cipher_update(body, sealer, body, bytes) &&
                  cipher_seal(frame, sealer, self->kind, bytes);
    return sealed ? FRAME_OVERHEAD + bytes : 0;
}

bool notice_open(notice *out, cipher *opener, uint8_t *body, size_t bytes, frame_kind kind) {
    if (!cipher_begin(opener, kind) || !cipher_update(body, opener, body, bytes) ||
        !cipher_verify(opener, body + bytes))
        return false;
    *out = (notice){.kind = kind,
                    .data_frames = load(body + AT_FRAMES, 8),
                    .consumed = load(body + AT_CONSUMED, 8)};
    if (kind != FRAME_ABORT)
        return true;
    out->fault.status = (castor_status)body[AT_STATUS];
    memcpy(out->fault.message, body + AT_MESSAGE, bytes - AT_MESSAGE);
    return out->fault.status != CASTOR_OK && out->fault.status <= CASTOR_CANCELLED;
}
