/* The vector is Noise_XK_25519_ChaChaPoly_SHA256, with a prologue and payloads, from vectors.txt of
 * github.com/flynn/noise 1.0.0 (Copyright 2015 Prime Directive, BSD 3-clause licence). */
#include "net/connection/noise.h"

#include <sodium.h>

#include "base/util.h"
#include "net/connection/frame.h"
#include "tests/support/hosts.h"

TestSuite(noise, .timeout = 90);

static const struct {
    const char *payload, *sealed;
} messages[] = {
    {"test_msg_0", "358072d6365880d1aeea329adf9121383851ed21a28e3b75e965d0d2cd166254"
                   "0c4e6c2fa1de96ff57949c01e13796236098242159a3226d7efc"},
    {"test_msg_1", "64b101b1d0be5a8704bd078f9895001fc03e8e9f9522f188dd128d9846d48466"
                   "e3186922b93e29c4a8f481bf540b7b9425152ed77d3ac32b6d5f"},
    {"test_msg_2", "24a819b832ab7a11dd1464c2baf72f2c49e0665757911662ab11495a5fd4437e"
                   "0fe2fb0506b390ab1e1527e2765e53dbed954c511b2929288a71525a716ce72a"
                   "a94bca5bb136a6e3f02a"},
    {"yellowsubmarine", "e8b0f2fc220f7edc287a91ba45c76f6da1327405789dc61e31a649f57d6d93"},
    {"submarineyellow", "ed6901a7cd973e880242b047fc86da03b498e8ed8e9838d6f3d107420dfcd9"}};

enum { ROOM = 128 };

/* The vector's private keys are runs of consecutive bytes. */
static key_pair key_from(uint8_t first) {
    key_pair key;
    for (int i = 0; i < KEY_BYTES; i++)
        key.secret_key[i] = (uint8_t)(first + i);
    crypto_scalarmult_base(key.public_key, key.secret_key);
    return key;
}

static void start_both(noise sides[2]) {
    key_pair keys[] = {key_from(0x00), key_from(0x20), key_from(0x01), key_from(0x41)};
    const uint8_t *prologue = (const uint8_t *)"notsecret";
    noise_start(&sides[0], &keys[0], &keys[1], keys[2].public_key, prologue, 9);
    noise_start(&sides[1], &keys[2], &keys[3], NULL, prologue, 9);
}

static size_t sealed_size(int index) {
    return strlen(messages[index].sealed) / 2;
}

static void expect_vector(const uint8_t *sealed, int index) {
    char hex[2 * ROOM + 1];
    cr_expect_str_eq(sodium_bin2hex(hex, sizeof hex, sealed, sealed_size(index)),
                     messages[index].sealed);
}

/* Flips the bit `changed` on the way, if the message has one. */
static bool pass(noise sides[2], int index, size_t changed) {
    const char *payload = messages[index].payload;
    uint8_t sealed[ROOM], opened[ROOM];
    cr_assert(noise_write(sealed, &sides[index % 2], (const uint8_t *)payload, strlen(payload)));
    expect_vector(sealed, index);
    if (changed < 8 * sealed_size(index))
        sealed[changed / 8] ^= 1 << changed % 8;
    return noise_read(opened, strlen(payload), &sides[1 - index % 2], sealed) &&
           memcmp(opened, payload, strlen(payload)) == 0;
}

/* A first data frame is Noise's first transport message, so it shows that the keys are right. */
static void expect_transport(const noise_session *from, const noise_session *to, int index) {
    const char *payload = messages[index].payload;
    uint8_t frame[ROOM], *body = frame + FRAME_HEADER_BYTES;
    cipher sealer;
    MUST(cipher_create(&sealer, CIPHER_CHACHA20_POLY1305, from->send_key, true));
    cr_assert(frame_seal(frame, &sealer, &(frame_header){.bytes = strlen(payload)},
                         (const uint8_t *)payload));
    cipher_free(&sealer);
    expect_vector(body, index);
    cr_expect_arr_eq(from->send_key, to->receive_key, KEY_BYTES);
}

Test(noise, matches_the_published_vector) {
    noise sides[2];
    start_both(sides);
    for (int index = 0; index < 3; index++)
        cr_assert(pass(sides, index, SIZE_MAX));
    noise_session sessions[2];
    for (int side = 0; side < 2; side++) {
        noise_split(&sessions[side], &sides[side]);
        cr_expect_arr_eq(sessions[side].remote, sides[1 - side].own.public_key, KEY_BYTES);
    }
    expect_transport(&sessions[0], &sessions[1], 3);
    expect_transport(&sessions[1], &sessions[0], 4);
}

Test(noise, refuses_a_change_to_any_byte) {
    noise sides[2];
    start_both(sides);
    for (int index = 0; index < 3; index++) {
        for (size_t byte = 0; byte < sealed_size(index); byte++) {
            noise copies[2] = {sides[0], sides[1]};
            cr_expect_not(pass(copies, index, 8 * byte + byte % 8), "message %d, byte %zu", index,
                          byte);
        }
        cr_assert(pass(sides, index, SIZE_MAX));
    }
}

Test(noise, refuses_a_key_of_low_order) {
    noise sides[2];
    start_both(sides);
    uint8_t zeros[NOISE_FIRST_BYTES] = {0};
    cr_expect_not(noise_read(NULL, 0, &sides[1], zeros));
    memset(sides[0].remote, 0, KEY_BYTES);
    cr_expect_not(noise_write(zeros, &sides[0], NULL, 0));
}
