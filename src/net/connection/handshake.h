/* How a connection opens:
 *
 *     caller  preamble, first Noise message
 *     daemon  preamble, a byte that is 1 if it could read that, then the second message
 *     caller  third message
 *
 * A preamble is "castor" and the protocol's version in two bytes, and is Noise's prologue. What the
 * daemon says in the clear only ever chooses the caller's error message. */
#ifndef CASTOR_NET_CONNECTION_HANDSHAKE_H
#define CASTOR_NET_CONNECTION_HANDSHAKE_H

#include "net/channel.h"
#include "net/connection/noise.h"
#include "net/connection/stream.h"

/* Raise it with any change that an older peer would misread, in whatever layer. */
enum { PROTOCOL_VERSION = 1 };

/* The caller's side. Its message on failure continues "party 1 at ADDRESS". */
castor_status handshake_call(noise_session *out, dial_result *result, stream *peer,
                             const key_pair *own, const uint8_t daemon_key[KEY_BYTES]);

/* The daemon's side, in two parts. The first succeeds if the caller knows our public key. Whatever
 * happens, wipe *state afterwards. */
castor_status handshake_answer(noise *state, stream *peer, const key_pair *own);
castor_status handshake_confirm(noise_session *out, noise *state, stream *peer);

#endif
