/* Noise_XK_25519_ChaChaPoly_SHA256 (noiseprotocol.org, revision 34), with no input or output:
 *
 *     <- s
 *     ...
 *     -> e, es
 *     <- e, ee
 *     -> s, se
 */
#ifndef CASTOR_NET_CONNECTION_NOISE_H
#define CASTOR_NET_CONNECTION_NOISE_H

#include <stddef.h>

#include "net/key.h"

/* The size of each message, without its payload. */
enum { NOISE_FIRST_BYTES = 48, NOISE_SECOND_BYTES = 48, NOISE_THIRD_BYTES = 64 };

typedef struct {
    bool initiator;
    int messages; /* written or read so far */
    key_pair own, ephemeral;
    uint8_t remote[KEY_BYTES], remote_ephemeral[KEY_BYTES];
    uint8_t hash[KEY_BYTES], chain[KEY_BYTES], key[KEY_BYTES];
    uint64_t nonce;
} noise;

/* What a finished handshake yields. Its holder wipes it. */
typedef struct {
    uint8_t send_key[KEY_BYTES], receive_key[KEY_BYTES];
    uint8_t remote[KEY_BYTES]; /* the peer's proven public key */
} noise_session;

/* The initiator gives the responder's public key, and the responder NULL. `ephemeral` must be
 * fresh. The caller wipes *out when done. */
void noise_start(noise *out, const key_pair *own, const key_pair *ephemeral,
                 const uint8_t *responder, const uint8_t *prologue, size_t prologue_bytes);

/* Each takes the next message in turn. False means a wrong key or a changed message, and is
 * final. */
bool noise_write(uint8_t *message, noise *self, const uint8_t *payload, size_t payload_bytes);
bool noise_read(uint8_t *payload, size_t payload_bytes, noise *self, const uint8_t *message);

/* After the third message. */
void noise_split(noise_session *out, const noise *self);

/* Also after it: a secret of the two ends, independent of their keys and of other labels. `label`
 * is not empty. */
void noise_export(uint8_t secret[KEY_BYTES], const noise *self, const char *label);

#endif
