/* A hostile network: it carries the connections of one link, and tampers with what the caller sends
 * on one of them. */
#ifndef CASTOR_TESTS_NET_RELAY_H
#define CASTOR_TESTS_NET_RELAY_H

#include <stdatomic.h>

#include "tests/support/hosts.h"

/* All but the first three are done to the lane's second data frame. */
typedef enum {
    TAMPER_NOT,
    TAMPER_REFUSE, /* the connection, and all later ones */
    TAMPER_MUTE,   /* all that the caller sends after the handshake */
    TAMPER_FLIP,   /* the `bits` of the byte at `offset`, or else its lowest */
    TAMPER_REPLAY,
    TAMPER_SWAP, /* with the third */
    TAMPER_DROP,
    TAMPER_REFLECT, /* back to its sender, too */
    TAMPER_CUT,
    TAMPER_TRICKLE, /* so that it takes longer than a peer may be silent */
    TAMPER_MOVE     /* to the lane before */
} tampering;

typedef struct relay relay;

typedef struct {
    relay *owner;
    int caller, daemon;
    atomic_size_t data_bytes;
    pthread_t thread;
} relayed;

struct relay {
    tampering action;
    int lane;
    size_t offset;
    uint8_t bits;
    atomic_bool frozen;   /* nothing passes either way on that lane */
    uint8_t second[4096]; /* the start of that frame */
    relayed lanes[1 + CASTOR_MAX_LANES];
    atomic_int connections;

    int port_socket;
    uint16_t daemon_port;
    pthread_t thread;
};

link_ends relay_link(relay *self, host *from, host *to);
void relay_close(relay *self);

#endif
