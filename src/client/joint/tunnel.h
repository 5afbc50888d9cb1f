/* The way between two providers, through party 0. The relay can neither read nor alter what it
 * carries, nor pose as a provider: the key comes from both providers' lasting keys, which the
 * policy names, from keys that they made for this job, and from the roster. */
#ifndef CASTOR_CLIENT_JOINT_TUNNEL_H
#define CASTOR_CLIENT_JOINT_TUNNEL_H

#include <sodium.h>

#include "daemon/joint/roster.h"

/* Wipe it. */
typedef struct {
    channel *relay;
    uint8_t key[crypto_aead_chacha20poly1305_ietf_KEYBYTES];
    uint64_t turn, bytes; /* both directions count together */
} tunnel;

/* The other provider's two keys are public ones. */
castor_status tunnel_open(tunnel *out, channel *relay, const uint8_t roster[ROSTER_HASH_BYTES],
                          const key_pair *lasting, const uint8_t their_lasting[KEY_BYTES],
                          const key_pair *fresh, const uint8_t their_fresh[KEY_BYTES]);

/* One turn. Sending overwrites it. */
castor_status tunnel_send(tunnel *self, uint8_t *data, size_t bytes);
castor_status tunnel_receive(tunnel *self, uint8_t *data, size_t bytes);

#endif
