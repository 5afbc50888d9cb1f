/* A daemon's one port. Each connection gets a thread, which shakes hands and then serves it. */
#ifndef CASTOR_NET_LISTENER_H
#define CASTOR_NET_LISTENER_H

#include "net/channel.h"

typedef struct {
    net_address address; /* port 0 takes any free one */
    const key_pair *key; /* outlives the listener */
    int role;
    /* Copies the member that holds `public_key`. False refuses the caller as a stranger. */
    bool (*identify)(void *context, net_peer *out, const uint8_t public_key[KEY_BYTES]);
    /* Takes over `caller`, to close it or to have a group adopt it. Until then it is a group of
     * its own. May run for as long as it likes. */
    void (*serve)(void *context, channel *caller);
    void *context; /* both functions run on many threads at once */
    int lanes;     /* as for channel_group_set_lanes */
} listener_config;

typedef struct listener listener;

castor_status listener_open(listener **out, const listener_config *config);

uint16_t listener_port(const listener *self);

/* Stops listening, drops unfinished handshakes, and waits for every `serve` to return. Accepts
 * NULL. */
void listener_close(listener *self);

#endif
