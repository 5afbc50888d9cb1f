/* The input is first what a caller hears, and then a mask for the bytes of a true call. Only a call
 * that has not been changed may succeed, so no one can change what the ends offer. */
#include "net/connection/handshake.h"

#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "support/tape.h"

enum {
    FIRST_BYTES = PREAMBLE_BYTES + NOISE_FIRST_BYTES,
    SECOND_BYTES = NOISE_SECOND_BYTES + OFFER_BYTES,
    THIRD_BYTES = NOISE_THIRD_BYTES + REQUEST_BYTES,
    ALL_BYTES = FIRST_BYTES + SECOND_BYTES + THIRD_BYTES
};

static const link_offer offer = {4, CIPHER_AES_256_GCM};

static key_pair caller_key, daemon_key, ephemeral;

static void apply(uint8_t *message, const uint8_t *mask, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        message[i] ^= mask[i];
}

static bool is_admitted(const uint8_t mask[ALL_BYTES]) {
    uint8_t first[FIRST_BYTES] = {'c', 'a', 's', 't', 'o', 'r', PROTOCOL_VERSION};
    uint8_t third[THIRD_BYTES], request[REQUEST_BYTES] = {offer.lanes, offer.cipher};
    noise caller, daemon;
    noise_start(&caller, &caller_key, &ephemeral, daemon_key.public_key, first, PREAMBLE_BYTES);
    REQUIRE(noise_write(first + PREAMBLE_BYTES, &caller, NULL, 0));
    apply(first, mask, sizeof first);
    stream wire = {.input = first, .left = sizeof first};
    if (handshake_answer(&daemon, &wire, &daemon_key, offer) != CASTOR_OK)
        return false;
    uint8_t *second = wire.written + PREAMBLE_BYTES + 1, offered[OFFER_BYTES];
    apply(second, mask + FIRST_BYTES, SECOND_BYTES);
    if (!noise_read(offered, sizeof offered, &caller, second))
        return false;
    REQUIRE(noise_write(third, &caller, request, sizeof request));
    apply(third, mask + FIRST_BYTES + SECOND_BYTES, sizeof third);
    wire = (stream){.input = third, .left = sizeof third};
    connection_terms terms;
    return handshake_confirm(&terms, &daemon, &wire, offer) == CASTOR_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (sodium_is_zero(ephemeral.public_key, KEY_BYTES)) {
        MUST(key_generate(&caller_key));
        MUST(key_generate(&daemon_key));
        MUST(key_generate(&ephemeral));
    }
    connection_terms terms;
    dial_result result;
    REQUIRE(handshake_call(&terms, &result, &(stream){.input = data, .left = size}, &caller_key,
                           daemon_key.public_key, offer, NULL) != CASTOR_OK);
    REQUIRE(result != DIAL_CONNECTED);

    uint8_t mask[ALL_BYTES] = {0};
    memcpy(mask, data, MIN(size, sizeof mask));
    REQUIRE(is_admitted(mask) == sodium_is_zero(mask, sizeof mask));
    return 0;
}
