/* Authenticated encryption of a sequence of messages. A message's 12-byte nonce is a label in four
 * bytes and its number in eight, both little-endian. */
#ifndef CASTOR_NET_CONNECTION_CIPHER_H
#define CASTOR_NET_CONNECTION_CIPHER_H

#include <openssl/types.h>

#include "net/key.h"

typedef enum { CIPHER_CHACHA20_POLY1305, CIPHER_AES_256_GCM } cipher_kind;

enum {
    CIPHER_TAG_BYTES = 16,
    /* After so many messages the key is replaced, by Noise's REKEY. Full frames make that 2^33
     * bytes, where TLS 1.3 allows one key of AES-GCM 2^38.5 (RFC 8446, section 5.5). */
    CIPHER_MESSAGES_PER_KEY = 1 << 16
};

/* One direction of one sequence. Sequences may share a key if they share no label. */
typedef struct {
    EVP_CIPHER_CTX *context;
    uint64_t messages; /* begun so far */
    double seconds;    /* spent in cipher_update */
} cipher;

castor_status cipher_create(cipher *out, cipher_kind kind, const uint8_t key[KEY_BYTES],
                            bool sealing);

/* Accepts a zeroed struct. */
void cipher_free(cipher *self);

/* A message is one cipher_begin, any number of updates, then a seal or a verify. If any of them
 * returns false, the sequence is beyond use. `out` may be `in`. */
bool cipher_begin(cipher *self, uint8_t label);
bool cipher_update(uint8_t *out, cipher *self, const uint8_t *in, size_t bytes);
bool cipher_seal(uint8_t tag[CIPHER_TAG_BYTES], cipher *self);
bool cipher_verify(cipher *self, const uint8_t tag[CIPHER_TAG_BYTES]);

/* Whichever this CPU runs faster. The first call of a process times both. */
cipher_kind cipher_fastest(void);

#endif
