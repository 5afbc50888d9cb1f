/* The functions follow section 5 of the Noise specification, and have its names. */
#include "net/connection/noise.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

enum {
    TAG_BYTES = crypto_aead_chacha20poly1305_ietf_ABYTES,
    NONCE_BYTES = crypto_aead_chacha20poly1305_ietf_NPUBBYTES
};

static void mix_hash(noise *self, const uint8_t *data, size_t bytes) {
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, self->hash, KEY_BYTES);
    crypto_hash_sha256_update(&state, data, bytes);
    crypto_hash_sha256_final(&state, self->hash);
}

static void hkdf(uint8_t first[KEY_BYTES], uint8_t second[KEY_BYTES],
                 const uint8_t chain[KEY_BYTES], const uint8_t *input, size_t bytes) {
    uint8_t key[KEY_BYTES], block[KEY_BYTES + 1] = {1};
    crypto_auth_hmacsha256(key, input, bytes, chain);
    crypto_auth_hmacsha256(first, block, 1, key);
    memcpy(block, first, KEY_BYTES);
    block[KEY_BYTES] = 2;
    crypto_auth_hmacsha256(second, block, sizeof block, key);
    sodium_memzero(key, sizeof key);
    sodium_memzero(block, sizeof block);
}

/* MixKey(DH(own, remote)). */
static bool mix_key(noise *self, const key_pair *own, const uint8_t remote[KEY_BYTES]) {
    uint8_t shared[KEY_BYTES];
    if (crypto_scalarmult(shared, own->secret_key, remote) != 0)
        return false;
    hkdf(self->chain, self->key, self->chain, shared, sizeof shared);
    self->nonce = 0;
    sodium_memzero(shared, sizeof shared);
    return true;
}

static void next_nonce(uint8_t nonce[NONCE_BYTES], noise *self) {
    uint64_t counter = htole64(self->nonce++);
    memset(nonce, 0, NONCE_BYTES);
    memcpy(nonce + NONCE_BYTES - sizeof counter, &counter, sizeof counter);
}

static void encrypt_and_hash(uint8_t *sealed, noise *self, const uint8_t *plain, size_t bytes) {
    uint8_t nonce[NONCE_BYTES];
    next_nonce(nonce, self);
    crypto_aead_chacha20poly1305_ietf_encrypt(sealed, NULL, plain, bytes, self->hash, KEY_BYTES,
                                              NULL, nonce, self->key);
    mix_hash(self, sealed, bytes + TAG_BYTES);
}

static bool decrypt_and_hash(uint8_t *plain, size_t bytes, noise *self, const uint8_t *sealed) {
    uint8_t nonce[NONCE_BYTES];
    next_nonce(nonce, self);
    if (crypto_aead_chacha20poly1305_ietf_decrypt(plain, NULL, NULL, sealed, bytes + TAG_BYTES,
                                                  self->hash, KEY_BYTES, nonce, self->key) != 0)
        return false;
    mix_hash(self, sealed, bytes + TAG_BYTES);
    return true;
}

void noise_start(noise *out, const key_pair *own, const key_pair *ephemeral,
                 const uint8_t *responder, const uint8_t *prologue, size_t prologue_bytes) {
    *out = (noise){.initiator = responder != NULL, .own = *own, .ephemeral = *ephemeral};
    /* The name is just as long as a hash, so it is used as it is. */
    memcpy(out->hash, "Noise_XK_25519_ChaChaPoly_SHA256", KEY_BYTES);
    memcpy(out->chain, out->hash, KEY_BYTES);
    mix_hash(out, prologue, prologue_bytes);
    mix_hash(out, responder ? responder : own->public_key, KEY_BYTES);
    if (responder)
        memcpy(out->remote, responder, KEY_BYTES);
}

bool noise_write(uint8_t *message, noise *self, const uint8_t *payload, size_t payload_bytes) {
    int index = self->messages++;
    if (index < 2) {
        memcpy(message, self->ephemeral.public_key, KEY_BYTES);
        mix_hash(self, message, KEY_BYTES);
        message += KEY_BYTES;
    } else {
        encrypt_and_hash(message, self, self->own.public_key, KEY_BYTES);
        message += KEY_BYTES + TAG_BYTES;
    }
    if (!mix_key(self, index < 2 ? &self->ephemeral : &self->own,
                 index == 0 ? self->remote : self->remote_ephemeral))
        return false;
    encrypt_and_hash(message, self, payload, payload_bytes);
    return true;
}

bool noise_read(uint8_t *payload, size_t payload_bytes, noise *self, const uint8_t *message) {
    int index = self->messages++;
    if (index < 2) {
        memcpy(self->remote_ephemeral, message, KEY_BYTES);
        mix_hash(self, message, KEY_BYTES);
        message += KEY_BYTES;
    } else {
        if (!decrypt_and_hash(self->remote, KEY_BYTES, self, message))
            return false;
        message += KEY_BYTES + TAG_BYTES;
    }
    return mix_key(self, index == 0 ? &self->own : &self->ephemeral,
                   index < 2 ? self->remote_ephemeral : self->remote) &&
           decrypt_and_hash(payload, payload_bytes, self, message);
}

void noise_split(noise_session *out, const noise *self) {
    hkdf(self->initiator ? out->send_key : out->receive_key,
         self->initiator ? out->receive_key : out->send_key, self->chain, (const uint8_t *)"", 0);
    memcpy(out->remote, self->remote, KEY_BYTES);
}

void noise_export(uint8_t secret[KEY_BYTES], const noise *self, const char *label) {
    uint8_t unused[KEY_BYTES];
    hkdf(secret, unused, self->chain, (const uint8_t *)label, strlen(label));
    sodium_memzero(unused, sizeof unused);
}
