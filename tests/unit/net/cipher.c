#include <openssl/evp.h>
#include <sodium.h>
#include <stdlib.h>

#include "net/channel_state.h"
#include "tests/support/hosts.h"

enum { BYTES = 1000, NONCE_BYTES = 12 };

TestSuite(cipher, .fini = hosts_close, .timeout = 90);

typedef int aead_seal(uint8_t *sealed, unsigned long long *sealed_bytes, const uint8_t *plain,
                      unsigned long long bytes, const uint8_t *extra,
                      unsigned long long extra_bytes, const uint8_t *unused, const uint8_t *nonce,
                      const uint8_t *key);

/* Messages up to the second change of key, sealed as libsodium seals them under Noise's REKEY. */
static void expect_as_libsodium(cipher_kind kind, aead_seal *seal) {
    static const uint8_t zeros[KEY_BYTES];
    const uint8_t last_nonce[NONCE_BYTES] = {0, 0, 0, 0, 255, 255, 255, 255, 255, 255, 255, 255};
    uint8_t *key = pattern(KEY_BYTES, 1), *plain = pattern(BYTES, 2);
    uint8_t got[BYTES + CIPHER_TAG_BYTES], expected[sizeof got];
    cipher sealer, opener;
    MUST(cipher_create(&sealer, kind, key, true));
    MUST(cipher_create(&opener, kind, key, false));
    for (uint8_t keys = 0; keys < 3; keys++) {
        for (uint8_t low = 0; low < 3; low++) {
            uint8_t label = 9 * low, nonce[NONCE_BYTES] = {[0] = label, [4] = low, [6] = keys};
            cr_assert(cipher_begin(&sealer, label) && cipher_update(got, &sealer, plain, 77) &&
                      cipher_update(got + 77, &sealer, plain + 77, BYTES - 77) &&
                      cipher_seal(got + BYTES, &sealer));
            seal(expected, NULL, plain, BYTES, NULL, 0, NULL, nonce, key);
            cr_expect_arr_eq(got, expected, sizeof got, "key %d, message %d", keys, low);
            cr_expect(cipher_begin(&opener, label) && cipher_update(got, &opener, got, BYTES) &&
                      cipher_verify(&opener, got + BYTES) && memcmp(got, plain, BYTES) == 0);
        }
        sealer.messages = opener.messages = (keys + 1ULL) * CIPHER_MESSAGES_PER_KEY;
        seal(expected, NULL, zeros, KEY_BYTES, NULL, 0, NULL, last_nonce, key);
        memcpy(key, expected, KEY_BYTES);
    }
    cipher_free(&sealer);
    cipher_free(&opener);
    free(key);
    free(plain);
}

Test(cipher, chacha20_poly1305_is_libsodiums_across_changes_of_key) {
    expect_as_libsodium(CIPHER_CHACHA20_POLY1305, crypto_aead_chacha20poly1305_ietf_encrypt);
}

Test(cipher, aes_256_gcm_is_libsodiums_across_changes_of_key) {
    if (sodium_init() < 0 || !crypto_aead_aes256gcm_is_available())
        cr_skip_test("libsodium has no AES on this CPU");
    expect_as_libsodium(CIPHER_AES_256_GCM, crypto_aead_aes256gcm_encrypt);
}

/* The linker puts this in place of the measurement. */
static _Atomic cipher_kind measured;

cipher_kind __wrap_cipher_fastest(void) {
    return measured;
}

Test(cipher, a_link_uses_aes_only_if_both_ends_find_it_faster) {
    for (int choices = 0; choices < 4; choices++) {
        measured = (cipher_kind)(choices & 1);
        host *daemon = host_open(1, NULL), *caller = host_open(0, NULL);
        measured = (cipher_kind)(choices >> 1);
        link_ends ends = hosts_link(caller, daemon, 0);
        const char *expected = choices == 3 ? "id-aes256-GCM" : "ChaCha20-Poly1305";
        const EVP_CIPHER_CTX *used = ends.near->link.lanes[0]->data_sealer.context;
        cr_expect_str_eq(OBJ_nid2sn(EVP_CIPHER_CTX_get_nid(used)), expected);
        MUST(channel_write(ends.near, "xy", 2, true));
        expect_bytes(ends.far, (const uint8_t *)"xy", 2, 2);
    }
}
