/* The input is first what a caller hears, and then a mask for the bytes of a true call. Only a call
 * that has not been changed may succeed. */
#include "net/connection/handshake.h"

#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "support/tape.h"

enum { PREAMBLE_BYTES = 8, FIRST_BYTES = PREAMBLE_BYTES + NOISE_FIRST_BYTES };

static key_pair caller_key, daemon_key, ephemeral;

static void apply(uint8_t *message, const uint8_t *mask, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        message[i] ^= mask[i];
}

static bool is_admitted(const uint8_t mask[FIRST_BYTES + NOISE_THIRD_BYTES]) {
    uint8_t first[FIRST_BYTES] = {'c', 'a', 's', 't', 'o', 'r', PROTOCOL_VERSION};
    uint8_t third[NOISE_THIRD_BYTES];
    noise caller, daemon;
    noise_start(&caller, &caller_key, &ephemeral, daemon_key.public_key, first, PREAMBLE_BYTES);
    REQUIRE(noise_write(first + PREAMBLE_BYTES, &caller, NULL, 0));
    apply(first, mask, sizeof first);
    stream wire = {.input = first, .left = sizeof first};
    if (handshake_answer(&daemon, &wire, &daemon_key) != CASTOR_OK)
        return false;
    REQUIRE(noise_read(NULL, 0, &caller, wire.written + PREAMBLE_BYTES + 1) &&
            noise_write(third, &caller, NULL, 0));
    apply(third, mask + sizeof first, sizeof third);
    wire = (stream){.input = third, .left = sizeof third};
    noise_session session;
    return handshake_confirm(&session, &daemon, &wire) == CASTOR_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (sodium_is_zero(ephemeral.public_key, KEY_BYTES)) {
        MUST(key_generate(&caller_key));
        MUST(key_generate(&daemon_key));
        MUST(key_generate(&ephemeral));
    }
    noise_session session;
    dial_result result;
    REQUIRE(handshake_call(&session, &result, &(stream){.input = data, .left = size}, &caller_key,
                           daemon_key.public_key) != CASTOR_OK);
    REQUIRE(result != DIAL_CONNECTED);

    uint8_t mask[FIRST_BYTES + NOISE_THIRD_BYTES] = {0};
    memcpy(mask, data, MIN(size, sizeof mask));
    REQUIRE(is_admitted(mask) == sodium_is_zero(mask, sizeof mask));
    return 0;
}
