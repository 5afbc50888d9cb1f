/* Who is at the other end of a channel. */
#ifndef CASTOR_NET_PEER_H
#define CASTOR_NET_PEER_H

#include "net/address.h"
#include "net/key.h"
#include "net/transport.h"

enum { MEMBER_NAME_BYTES = 41 };

typedef struct {
    int role;                     /* a party's index, ROLE_DEALER or ROLE_USER */
    char name[MEMBER_NAME_BYTES]; /* "party 1", "dealer", or a user's name */
    uint8_t public_key[KEY_BYTES];
    net_address address; /* where a daemon listens, or whence a user calls */
    unsigned rights;     /* a user's; a channel only carries them for its owner */
} net_peer;

enum { HANDSHAKE_SECONDS = 10 }; /* for a call to be answered */

/* How a call to a daemon went. */
typedef enum {
    DIAL_CONNECTED,
    DIAL_UNREACHABLE, /* or it does not answer, or is not castor */
    DIAL_WRONG_KEY,   /* the daemon does not hold the key that we expect of it */
    DIAL_OTHER_VERSION
} dial_result;

/* "party 1", "dealer" or "client", as messages call a role. */
const char *role_name(int role);

#endif
