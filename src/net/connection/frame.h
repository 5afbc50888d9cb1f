/* What follows the handshake. A frame is a header (three bytes of length and a label), that many
 * encrypted bytes, and the tag. Its nonce is its label and its number, so the tag covers the whole
 * header. The label's low three bits are the frame's kind.
 *
 * Data frames carry the byte stream. The rest of a full one's label is the lane on which the stream
 * goes on. After a shorter one it goes on in lane 0.
 *
 * The others are notices. The two sorts are numbered apart, so that a notice can be sent while a
 * data frame is being filled, and be opened before earlier data frames are. Each notice counts the
 * data frames before it, which fixes the order of the two. */
#ifndef CASTOR_NET_CONNECTION_FRAME_H
#define CASTOR_NET_CONNECTION_FRAME_H

#include "net/connection/cipher.h"
#include "net/connection/fault.h"

typedef enum {
    FRAME_DATA,
    FRAME_HEARTBEAT,
    FRAME_GOODBYE,
    FRAME_ABORT,
    FRAME_BUSY /* a bare header, from a daemon that has no room to finish the handshake */
} frame_kind;

enum {
    FRAME_HEADER_BYTES = 4,
    FRAME_OVERHEAD = FRAME_HEADER_BYTES + CIPHER_TAG_BYTES,
    FRAME_MAX_DATA = 128 << 10,
    NOTICE_MAX_BYTES = 17 + ERROR_BYTES
};

typedef struct {
    frame_kind kind;
    size_t bytes;
    int next_lane;
} frame_header;

typedef struct {
    frame_kind kind;
    uint64_t data_frames; /* sent before this */
    uint64_t consumed;    /* how much of the window the sender's reader has ever freed */
    fault fault;          /* of an abort */
} notice;

void frame_write_header(uint8_t out[FRAME_HEADER_BYTES], const frame_header *header);

/* False if no peer would send such a header. */
bool frame_parse_header(frame_header *out, const uint8_t bytes[FRAME_HEADER_BYTES]);

/* A frame is sealed by frame_begin, by cipher_update into its body, and by frame_finish, which puts
 * the header before that and the tag after it. The size may be unknown until then. */
bool frame_begin(cipher *sealer, const frame_header *header);
bool frame_finish(uint8_t *frame, cipher *sealer, const frame_header *header);

/* All three at once. `plain` may be the frame's body. */
bool frame_seal(uint8_t *frame, cipher *sealer, const frame_header *header, const uint8_t *plain);

/* Decrypts the first `bytes` of `body` into `out` and the rest in place, and checks the tag. */
bool frame_open(uint8_t *out, size_t bytes, uint8_t *body, cipher *opener,
                const frame_header *header);

/* Gives the size of the whole frame, or 0 on failure. */
size_t notice_seal(uint8_t frame[FRAME_OVERHEAD + NOTICE_MAX_BYTES], cipher *sealer,
                   const notice *self);

/* `body` follows a header that parsed, and is decrypted in place. */
bool notice_open(notice *out, uint8_t *body, cipher *opener, const frame_header *header);

#endif
