#include "net/connection/handshake.h"

#include <sodium.h>
#include <string.h>

#include "base/status.h"

enum { MAGIC_BYTES = 6, PREAMBLE_BYTES = 8 };

static const uint8_t preamble[PREAMBLE_BYTES] = {
    'c', 'a', 's', 't', 'o', 'r', PROTOCOL_VERSION & 0xff, PROTOCOL_VERSION >> 8};

static castor_status start(noise *out, const key_pair *own, const uint8_t *responder) {
    key_pair ephemeral;
    TRY(key_generate(&ephemeral));
    noise_start(out, own, &ephemeral, responder, preamble, sizeof preamble);
    key_wipe(&ephemeral);
    return CASTOR_OK;
}

static castor_status answered(castor_status status) {
    if (status != CASTOR_OK)
        return FAIL(status, "is unreachable: it hung up during the handshake");
    return CASTOR_OK;
}

static castor_status wrong_key(dial_result *result) {
    *result = DIAL_WRONG_KEY;
    return FAIL(CASTOR_NETWORK, "has the wrong key: not the one in the cluster file");
}

static castor_status read_preamble(unsigned *version, stream *peer) {
    uint8_t theirs[PREAMBLE_BYTES];
    TRY(answered(stream_read(peer, theirs, sizeof theirs)));
    if (memcmp(theirs, preamble, MAGIC_BYTES) != 0)
        return FAIL(CASTOR_NETWORK, "is unreachable: what answers there is not castor");
    *version = theirs[MAGIC_BYTES] | (unsigned)theirs[MAGIC_BYTES + 1] << 8;
    return CASTOR_OK;
}

static castor_status call(dial_result *result, noise *state, stream *peer) {
    uint8_t first[PREAMBLE_BYTES + NOISE_FIRST_BYTES];
    memcpy(first, preamble, PREAMBLE_BYTES);
    if (!noise_write(first + PREAMBLE_BYTES, state, NULL, 0))
        return wrong_key(result);
    TRY(answered(stream_write(peer, first, sizeof first)));

    unsigned version = 0;
    TRY(read_preamble(&version, peer));
    if (version != PROTOCOL_VERSION) {
        *result = DIAL_OTHER_VERSION;
        return FAIL(CASTOR_NETWORK, "runs another version: its protocol is %u and ours is %d",
                    version, PROTOCOL_VERSION);
    }
    uint8_t understood = 0, second[NOISE_SECOND_BYTES], third[NOISE_THIRD_BYTES];
    TRY(answered(stream_read(peer, &understood, 1)));
    if (understood != 1)
        return wrong_key(result);
    TRY(answered(stream_read(peer, second, sizeof second)));
    if (!noise_read(NULL, 0, state, second) || !noise_write(third, state, NULL, 0))
        return wrong_key(result);
    return answered(stream_write(peer, third, sizeof third));
}

castor_status handshake_call(noise_session *out, dial_result *result, stream *peer,
                             const key_pair *own, const uint8_t daemon_key[KEY_BYTES]) {
    *result = DIAL_UNREACHABLE;
    noise state;
    TRY(start(&state, own, daemon_key));
    castor_status status = call(result, &state, peer);
    if (status == CASTOR_OK) {
        noise_split(out, &state);
        *result = DIAL_CONNECTED;
    }
    sodium_memzero(&state, sizeof state);
    return status;
}

castor_status handshake_answer(noise *state, stream *peer, const key_pair *own) {
    unsigned version = 0;
    TRY(read_preamble(&version, peer));
    uint8_t first[NOISE_FIRST_BYTES], reply[PREAMBLE_BYTES + 1 + NOISE_SECOND_BYTES];
    bool understood = version == PROTOCOL_VERSION;
    if (understood) {
        TRY(stream_read(peer, first, sizeof first));
        TRY(start(state, own, NULL));
        understood = noise_read(NULL, 0, state, first) &&
                     noise_write(reply + PREAMBLE_BYTES + 1, state, NULL, 0);
    }
    memcpy(reply, preamble, PREAMBLE_BYTES);
    reply[PREAMBLE_BYTES] = understood;
    TRY(stream_write(peer, reply, understood ? sizeof reply : PREAMBLE_BYTES + 1));
    return understood ? CASTOR_OK
                      : FAIL(CASTOR_NETWORK, "a caller expected another key or version");
}

castor_status handshake_confirm(noise_session *out, noise *state, stream *peer) {
    uint8_t third[NOISE_THIRD_BYTES];
    TRY(stream_read(peer, third, sizeof third));
    if (!noise_read(NULL, 0, state, third))
        return FAIL(CASTOR_NETWORK, "a caller did not prove its key");
    noise_split(out, state);
    return CASTOR_OK;
}
