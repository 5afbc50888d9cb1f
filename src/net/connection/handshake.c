#include "net/connection/handshake.h"

#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "net/connection/frame.h"

enum { MAGIC_BYTES = 6 };

typedef struct {
    link_offer offer;
    lane_id lane;
} lane_request;

_Static_assert(sizeof(link_offer) == OFFER_BYTES && sizeof(lane_request) == REQUEST_BYTES,
               "both are sent as they lie in memory");

static const uint8_t preamble[PREAMBLE_BYTES] = {
    'c', 'a', 's', 't', 'o', 'r', PROTOCOL_VERSION & 0xff, PROTOCOL_VERSION >> 8};

static castor_status start(noise *out, const key_pair *own, const uint8_t *responder) {
    key_pair ephemeral;
    TRY(key_generate(&ephemeral));
    noise_start(out, own, &ephemeral, responder, preamble, sizeof preamble);
    key_wipe(&ephemeral);
    return CASTOR_OK;
}

static void conclude(connection_terms *out, const noise *state, const lane_request *request,
                     link_offer daemons) {
    link_offer callers = request->offer;
    bool aes = callers.cipher == CIPHER_AES_256_GCM && daemons.cipher == CIPHER_AES_256_GCM;
    *out = (connection_terms){.dialled = state->initiator,
                              .agreed = {MAX(MIN(callers.lanes, daemons.lanes), 1),
                                         aes ? CIPHER_AES_256_GCM : CIPHER_CHACHA20_POLY1305},
                              .lane = request->lane};
    noise_split(&out->keys, state);
    if (out->lane.number == 0)
        noise_export(out->lane.secret, state, "castor lanes");
}

static castor_status or_hung_up(castor_status status) {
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
    TRY(or_hung_up(stream_read(peer, theirs, sizeof theirs)));
    if (memcmp(theirs, preamble, MAGIC_BYTES) != 0)
        return FAIL(CASTOR_NETWORK, "is unreachable: what answers there is not castor");
    *version = theirs[MAGIC_BYTES] | (unsigned)theirs[MAGIC_BYTES + 1] << 8;
    return CASTOR_OK;
}

static castor_status read_reply(dial_result *result, stream *peer) {
    unsigned version = 0;
    TRY(read_preamble(&version, peer));
    if (version != PROTOCOL_VERSION) {
        *result = DIAL_OTHER_VERSION;
        return FAIL(CASTOR_NETWORK,
                    "runs another version: its protocol is %u and ours is %d; upgrade %s", version,
                    PROTOCOL_VERSION, version < PROTOCOL_VERSION ? "it" : "this castor");
    }
    uint8_t reply = REPLY_REFUSED;
    TRY(or_hung_up(stream_read(peer, &reply, 1)));
    if (reply == REPLY_BUSY)
        return FAIL(CASTOR_BUSY, "is busy: " BUSY_WITH_CALLERS);
    return reply == REPLY_UNDERSTOOD ? CASTOR_OK : wrong_key(result);
}

/* A daemon that has hung up may have said why, so a failed write is left to the next read. */
static castor_status call(link_offer *theirs, dial_result *result, noise *state, stream *peer,
                          const lane_request *request) {
    uint8_t first[PREAMBLE_BYTES + NOISE_FIRST_BYTES];
    uint8_t second[NOISE_SECOND_BYTES + OFFER_BYTES], third[NOISE_THIRD_BYTES + REQUEST_BYTES];
    memcpy(first, preamble, PREAMBLE_BYTES);
    if (!noise_write(first + PREAMBLE_BYTES, state, NULL, 0))
        return wrong_key(result);
    (void)stream_write(peer, first, sizeof first);
    TRY(read_reply(result, peer));
    TRY(or_hung_up(stream_read(peer, second, sizeof second)));
    if (!noise_read((uint8_t *)theirs, sizeof *theirs, state, second) ||
        !noise_write(third, state, (const uint8_t *)request, sizeof *request))
        return wrong_key(result);
    (void)stream_write(peer, third, sizeof third);
    return CASTOR_OK;
}

castor_status handshake_call(connection_terms *out, dial_result *result, stream *peer,
                             const key_pair *own, const uint8_t daemon_key[KEY_BYTES],
                             link_offer offer, const lane_id *lane) {
    *result = DIAL_UNREACHABLE;
    noise state;
    TRY(start(&state, own, daemon_key));
    lane_request request = {offer, lane ? *lane : (lane_id){0}};
    link_offer theirs = {0};
    castor_status status = call(&theirs, result, &state, peer, &request);
    if (status == CASTOR_OK) {
        conclude(out, &state, &request, theirs);
        *result = DIAL_CONNECTED;
    }
    sodium_memzero(&state, sizeof state);
    sodium_memzero(&request, sizeof request);
    return status;
}

/* `second` is read only with REPLY_UNDERSTOOD. */
static castor_status send_reply(stream *peer, handshake_reply reply, const uint8_t *second) {
    uint8_t bytes[PREAMBLE_BYTES + 1 + NOISE_SECOND_BYTES + OFFER_BYTES];
    memcpy(bytes, preamble, PREAMBLE_BYTES);
    bytes[PREAMBLE_BYTES] = reply;
    if (reply != REPLY_UNDERSTOOD)
        return stream_write(peer, bytes, PREAMBLE_BYTES + 1);
    memcpy(bytes + PREAMBLE_BYTES + 1, second, NOISE_SECOND_BYTES + OFFER_BYTES);
    return stream_write(peer, bytes, sizeof bytes);
}

castor_status handshake_answer(noise *state, stream *peer, const key_pair *own, link_offer offer) {
    unsigned version = 0;
    TRY(read_preamble(&version, peer));
    uint8_t first[NOISE_FIRST_BYTES], second[NOISE_SECOND_BYTES + OFFER_BYTES];
    bool understood = version == PROTOCOL_VERSION;
    if (understood) {
        TRY(stream_read(peer, first, sizeof first));
        TRY(start(state, own, NULL));
        understood = noise_read(NULL, 0, state, first) &&
                     noise_write(second, state, (const uint8_t *)&offer, sizeof offer);
    }
    TRY(send_reply(peer, understood ? REPLY_UNDERSTOOD : REPLY_REFUSED, second));
    return understood ? CASTOR_OK
                      : FAIL(CASTOR_NETWORK, "a caller expected another key or version");
}

castor_status handshake_confirm(connection_terms *out, noise *state, stream *peer,
                                link_offer offer) {
    uint8_t third[NOISE_THIRD_BYTES + REQUEST_BYTES];
    TRY(stream_read(peer, third, sizeof third));
    lane_request request;
    if (!noise_read((uint8_t *)&request, sizeof request, state, third))
        return FAIL(CASTOR_NETWORK, "a caller did not prove its key");
    conclude(out, state, &request, offer);
    sodium_memzero(&request, sizeof request);
    return CASTOR_OK;
}

void handshake_say_busy(stream *peer, bool answered) {
    uint8_t header[FRAME_HEADER_BYTES];
    frame_write_header(header, &(frame_header){.kind = FRAME_BUSY});
    (void)(answered ? stream_write(peer, header, sizeof header)
                    : send_reply(peer, REPLY_BUSY, NULL));
}
