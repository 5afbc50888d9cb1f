/* What follows the handshake. A frame is a header (three bytes of length and one of kind), that
 * many bytes under ChaCha20-Poly1305, and the tag. Its nonce is its kind and its number, so the tag
 * covers the whole header.
 *
 * Data frames carry the byte stream. The others are notices. The two sorts are numbered apart, so
 * that a notice can be sent while a data frame is being filled, and be opened before earlier data
 * frames are. Each notice counts the data frames before it, which fixes the order of the two. */
#ifndef CASTOR_NET_CONNECTION_FRAME_H
#define CASTOR_NET_CONNECTION_FRAME_H

#include <openssl/types.h>

#include "base/status.h"
#include "net/key.h"

typedef enum { FRAME_DATA, FRAME_HEARTBEAT, FRAME_GOODBYE, FRAME_ABORT } frame_kind;

enum {
    FRAME_HEADER_BYTES = 4,
    FRAME_TAG_BYTES = 16,
    FRAME_OVERHEAD = FRAME_HEADER_BYTES + FRAME_TAG_BYTES,
    FRAME_MAX_DATA = 128 << 10,
    NOTICE_MAX_BYTES = 17 + ERROR_BYTES
};

typedef struct {
    castor_status status;
    char message[ERROR_BYTES];
} fault;

typedef struct {
    frame_kind kind;
    uint64_t data_frames; /* sent before this */
    uint64_t consumed;    /* how much of the window the sender's reader has ever freed */
    fault fault;          /* of an abort */
} notice;

/* One direction of one sort of frame. */
typedef struct {
    EVP_CIPHER_CTX *context;
    uint64_t frames; /* begun so far */
    double seconds;  /* spent in cipher_update */
} cipher;

castor_status cipher_create(cipher *out, const uint8_t key[KEY_BYTES], bool sealing);

/* Accepts a zeroed struct. */
void cipher_free(cipher *self);

/* A frame is one cipher_begin, any number of updates, then a seal or a verify. If any of them
 * returns false, the channel is beyond use. `out` may be `in`. */
bool cipher_begin(cipher *self, frame_kind kind);
bool cipher_update(uint8_t *out, cipher *self, const uint8_t *in, size_t bytes);
bool cipher_verify(cipher *self, const uint8_t tag[FRAME_TAG_BYTES]);

/* Puts the header before, and the tag after, the `bytes` that were encrypted into `frame`. */
bool cipher_seal(uint8_t *frame, cipher *self, frame_kind kind, size_t bytes);

/* False if no peer would send such a header. */
bool frame_parse_header(frame_kind *kind, size_t *bytes, const uint8_t header[FRAME_HEADER_BYTES]);

/* Gives the size of the whole frame, or 0 on failure. */
size_t notice_seal(uint8_t frame[FRAME_OVERHEAD + NOTICE_MAX_BYTES], cipher *sealer,
                   const notice *self);

/* `body` is `bytes` and a tag, from a header that parsed, and is decrypted in place. */
bool notice_open(notice *out, cipher *opener, uint8_t *body, size_t bytes, frame_kind kind);

#endif
