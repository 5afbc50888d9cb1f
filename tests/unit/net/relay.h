/* A hostile network: it carries one connection, and meddles with what the caller sends. */
#ifndef CASTOR_TESTS_NET_RELAY_H
#define CASTOR_TESTS_NET_RELAY_H

#include <stdatomic.h>

#include "tests/support/hosts.h"

/* All but the first are done to the second data frame. */
typedef enum {
    MEDDLE_NOT,
    MEDDLE_FLIP, /* a bit of the byte at `offset` */
    MEDDLE_REPLAY,
    MEDDLE_SWAP, /* with the third */
    MEDDLE_DROP,
    MEDDLE_REFLECT, /* back to its sender, too */
    MEDDLE_CUT,
    MEDDLE_TRICKLE /* so that it takes longer than a peer may be silent */
} meddling;

typedef struct {
    meddling deed;
    size_t offset;
    atomic_bool frozen; /* nothing passes either way */
    uint16_t port;
    uint8_t second[4096]; /* the start of that frame */
    atomic_size_t data_bytes;

    int door, caller, daemon;
    pthread_t thread;
} relay;

link_ends relay_link(relay *self, host *from, host *to);
void relay_close(relay *self);

#endif
