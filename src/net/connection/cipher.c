#include "net/connection/cipher.h"

#include <endian.h>
#include <math.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <sodium.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"

enum { NONCE_BYTES = 12, NUMBER_AT = 4, TIMED_BYTES = 16 << 10, TIMED_RUNS = 5 };

castor_status cipher_create(cipher *out, cipher_kind kind, const uint8_t key[KEY_BYTES],
                            bool sealing) {
    bool aes = kind == CIPHER_AES_256_GCM;
    *out = (cipher){.context = EVP_CIPHER_CTX_new()};
    if (out->context &&
        EVP_CipherInit_ex(out->context, aes ? EVP_aes_256_gcm() : EVP_chacha20_poly1305(), NULL,
                          key, NULL, sealing) == 1)
        return CASTOR_OK;
    cipher_free(out);
    return FAIL(CASTOR_IO, "OpenSSL cannot provide %s", aes ? "AES-256-GCM" : "ChaCha20-Poly1305");
}

void cipher_free(cipher *self) {
    EVP_CIPHER_CTX_free(self->context);
    self->context = NULL;
}

static bool set_nonce(cipher *self, uint8_t label, uint64_t number) {
    uint8_t nonce[NONCE_BYTES] = {label};
    memcpy(nonce + NUMBER_AT, &(uint64_t){htole64(number)}, sizeof number);
    return EVP_CipherInit_ex(self->context, NULL, NULL, NULL, nonce, -1) == 1;
}

/* The next key is the key stream at a number that no message reaches. */
static bool rekey(cipher *self) {
    uint8_t key[KEY_BYTES] = {0};
    bool done = set_nonce(self, 0, UINT64_MAX) && cipher_update(key, self, key, sizeof key) &&
                EVP_CipherInit_ex(self->context, NULL, NULL, key, NULL, -1) == 1;
    sodium_memzero(key, sizeof key);
    return done;
}

bool cipher_begin(cipher *self, uint8_t label) {
    uint64_t number = self->messages++;
    bool expired = number && number % CIPHER_MESSAGES_PER_KEY == 0;
    return (!expired || rekey(self)) && set_nonce(self, label, number);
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

bool cipher_seal(uint8_t tag[CIPHER_TAG_BYTES], cipher *self) {
    return finish(self) &&
           EVP_CIPHER_CTX_ctrl(self->context, EVP_CTRL_AEAD_GET_TAG, CIPHER_TAG_BYTES, tag) == 1;
}

bool cipher_verify(cipher *self, const uint8_t tag[CIPHER_TAG_BYTES]) {
    return EVP_CIPHER_CTX_ctrl(self->context, EVP_CTRL_AEAD_SET_TAG, CIPHER_TAG_BYTES,
                               (void *)tag) == 1 &&
           finish(self);
}

/* The best of a few runs, since any one may be interrupted. It leaves out what each message costs
 * whatever its size, which is little beside a full frame. */
static double time_cipher(cipher_kind kind) {
    static const uint8_t key[KEY_BYTES];
    uint8_t data[TIMED_BYTES] = {0};
    double best = INFINITY;
    cipher sealer;
    bool working = cipher_create(&sealer, kind, key, true) == CASTOR_OK && cipher_begin(&sealer, 0);
    for (int run = 0; working && run < TIMED_RUNS; run++) {
        sealer.seconds = 0;
        working = cipher_update(data, &sealer, data, sizeof data);
        best = MIN(best, sealer.seconds);
    }
    cipher_free(&sealer);
    return working ? best : INFINITY;
}

static cipher_kind fastest;

static void find_fastest(void) {
    bool aes = time_cipher(CIPHER_AES_256_GCM) < time_cipher(CIPHER_CHACHA20_POLY1305);
    fastest = aes ? CIPHER_AES_256_GCM : CIPHER_CHACHA20_POLY1305;
}

cipher_kind cipher_fastest(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_fastest);
    return fastest;
}
