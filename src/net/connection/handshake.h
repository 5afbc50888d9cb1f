/* How a connection opens:
 *
 *     caller  preamble, first Noise message
 *     daemon  preamble, a handshake_reply, then the second message with its offer
 *     caller  third message, with its offer, a lane's number and its link's secret
 *
 * A preamble is "castor" and the protocol's version in two bytes, and is Noise's prologue. What the
 * daemon says in the clear only ever chooses the caller's error message. The offers are Noise's
 * payloads, so a change to either fails the handshake. */
#ifndef CASTOR_NET_CONNECTION_HANDSHAKE_H
#define CASTOR_NET_CONNECTION_HANDSHAKE_H

#include "net/connection/cipher.h"
#include "net/connection/noise.h"
#include "net/connection/stream.h"
#include "net/peer.h"

/* Raise it with any change that an older peer would misread, in whatever layer. */
enum { PROTOCOL_VERSION = 3 };

enum { PREAMBLE_BYTES = 8, OFFER_BYTES = 2, REQUEST_BYTES = OFFER_BYTES + 1 + KEY_BYTES };

typedef enum { REPLY_REFUSED, REPLY_UNDERSTOOD, REPLY_BUSY } handshake_reply;

#define BUSY_WITH_CALLERS "its queue is full, with too many callers at once; try again later"

/* What one end would like. The two get the fewer lanes, and AES only if both offer it. */
typedef struct {
    uint8_t lanes;  /* from 1 to CASTOR_MAX_LANES */
    uint8_t cipher; /* a cipher_kind */
} link_offer;

/* Which connection of which link this is. */
typedef struct {
    uint8_t number;            /* 0 starts a link */
    uint8_t secret[KEY_BYTES]; /* which the two ends have from the handshake of lane 0 */
} lane_id;

/* What a handshake agrees on. Its holder wipes it. */
typedef struct {
    noise_session keys;
    bool dialled; /* by this end */
    link_offer agreed;
    lane_id lane;
} connection_terms;

/* The caller's side. `lane` is NULL for a new link. Its message on failure continues "party 1 at
 * ADDRESS". */
castor_status handshake_call(connection_terms *out, dial_result *result, stream *peer,
                             const key_pair *own, const uint8_t daemon_key[KEY_BYTES],
                             link_offer offer, const lane_id *lane);

/* The daemon's side, in two parts with the same offer. The first succeeds if the caller knows our
 * public key. Whatever happens, wipe *state afterwards. */
castor_status handshake_answer(noise *state, stream *peer, const key_pair *own, link_offer offer);
castor_status handshake_confirm(connection_terms *out, noise *state, stream *peer,
                                link_offer offer);

/* Tells a caller that we have no room for it, in place of the first part or after that. */
void handshake_say_busy(stream *peer, bool answered);

#endif
