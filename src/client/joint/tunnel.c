#include "client/joint/tunnel.h"

#include <endian.h>
#include <string.h>

#include "base/status.h"

_Static_assert(SEALING_BYTES == crypto_aead_chacha20poly1305_ietf_ABYTES, "the relay counts on it");

castor_status tunnel_open(tunnel *out, channel *relay, const uint8_t roster[ROSTER_HASH_BYTES],
                          const key_pair *lasting, const uint8_t their_lasting[KEY_BYTES],
                          const key_pair *fresh, const uint8_t their_fresh[KEY_BYTES]) {
    static const uint8_t purpose[crypto_generichash_blake2b_PERSONALBYTES] = "castor matching";
    uint8_t secrets[2][crypto_scalarmult_BYTES];
    *out = (tunnel){.relay = relay};
    bool usable = crypto_scalarmult(secrets[0], lasting->secret_key, their_lasting) == 0 &&
                  crypto_scalarmult(secrets[1], fresh->secret_key, their_fresh) == 0;
    if (usable)
        crypto_generichash_blake2b_salt_personal(out->key, sizeof out->key, secrets[0],
                                                 sizeof secrets, roster, ROSTER_HASH_BYTES, NULL,
                                                 purpose);
    sodium_memzero(secrets, sizeof secrets);
    return usable ? CASTOR_OK : FAIL(CASTOR_NETWORK, "the other provider's key is unusable");
}

typedef struct {
    uint8_t bytes[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];
} nonce;

static nonce begin_turn(tunnel *self, size_t bytes) {
    self->bytes += bytes + SEALING_BYTES;
    nonce out = {{0}};
    uint64_t turn = htole64(self->turn++);
    memcpy(out.bytes, &turn, sizeof turn);
    return out;
}

castor_status tunnel_send(tunnel *self, uint8_t *data, size_t bytes) {
    uint8_t tag[SEALING_BYTES];
    nonce once = begin_turn(self, bytes);
    crypto_aead_chacha20poly1305_ietf_encrypt_detached(data, tag, NULL, data, bytes, NULL, 0, NULL,
                                                       once.bytes, self->key);
    TRY(channel_write(self->relay, data, bytes, false));
    return channel_write(self->relay, tag, sizeof tag, true);
}

castor_status tunnel_receive(tunnel *self, uint8_t *data, size_t bytes) {
    uint8_t tag[SEALING_BYTES];
    nonce once = begin_turn(self, bytes);
    TRY(channel_read(self->relay, data, bytes));
    TRY(channel_read(self->relay, tag, sizeof tag));
    if (crypto_aead_chacha20poly1305_ietf_decrypt_detached(data, NULL, data, bytes, tag, NULL, 0,
                                                           once.bytes, self->key) != 0)
        return FAIL(CASTOR_NETWORK, "party 0 has passed on what the other provider did not send");
    return CASTOR_OK;
}
