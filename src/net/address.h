/* Where a daemon listens. */
#ifndef CASTOR_NET_ADDRESS_H
#define CASTOR_NET_ADDRESS_H

#include <stddef.h>
#include <stdint.h>

#include "castor/status.h"

enum { HOST_BYTES = 254, ADDRESS_TEXT_BYTES = HOST_BYTES + 8, URL_BYTES = 96, MAX_URLS = 8 };

typedef struct {
    char host[HOST_BYTES]; /* a name in lower case, or an IP address with no brackets */
    uint16_t port;
} net_address;

/* Reads HOST:PORT or [IPV6]:PORT. Port 0 passes. The message does not repeat `text`. */
castor_status address_parse(net_address *out, const char *text);

/* Returns `text`. */
const char *address_format(char text[ADDRESS_TEXT_BYTES], const net_address *self);

/* One nng URL for each IP address of the host, since nng itself would try only the first. */
castor_status address_resolve(char urls[MAX_URLS][URL_BYTES], size_t *count,
                              const net_address *self);

/* 127.0.0.1, or ::1 on a host that has only that. */
net_address address_loopback(uint16_t port);

#endif
