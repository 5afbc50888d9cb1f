#include "net/address.h"

#include <ctype.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"

static bool parse_port(uint16_t *out, const char *text) {
    char *end = NULL;
    unsigned long port = strtoul(text, &end, 10);
    *out = (uint16_t)port;
    return isdigit((unsigned char)*text) && !*end && port <= UINT16_MAX;
}

static bool is_ipv6(const char *host) {
    struct addrinfo hints = {.ai_family = AF_INET6, .ai_flags = AI_NUMERICHOST}, *found = NULL;
    if (getaddrinfo(host, NULL, &hints, &found) != 0)
        return false;
    freeaddrinfo(found);
    return true;
}

static bool is_host_name(const char *host) {
    return *host && !host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_")];
}

castor_status address_parse(net_address *out, const char *text) {
    *out = (net_address){0};
    const char *colon = strrchr(text, ':');
    if (!colon || !parse_port(&out->port, colon + 1))
        return FAIL(CASTOR_INVALID, "an address is HOST:PORT, with a port up to 65535");
    bool brackets = *text == '[' && colon[-1] == ']';
    const char *host = text + brackets;
    size_t length = (size_t)(colon - brackets - host);
    if (length >= HOST_BYTES)
        return FAIL(CASTOR_INVALID, "a host name has at most %d characters", HOST_BYTES - 1);
    for (size_t i = 0; i < length; i++)
        out->host[i] = (char)tolower((unsigned char)host[i]);
    if (!(brackets ? is_ipv6(out->host) : is_host_name(out->host)))
        return FAIL(CASTOR_INVALID, "an address starts with a host name, an IPv4 address, or an "
                                    "IPv6 address in brackets");
    return CASTOR_OK;
}

const char *address_format(char text[ADDRESS_TEXT_BYTES], const net_address *self) {
    snprintf(text, ADDRESS_TEXT_BYTES, strchr(self->host, ':') ? "[%s]:%u" : "%s:%u", self->host,
             self->port);
    return text;
}

static bool is_listed(char urls[MAX_URLS][URL_BYTES], size_t count, const char *url) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(urls[i], url) == 0)
            return true;
    return false;
}

castor_status address_resolve(char urls[MAX_URLS][URL_BYTES], size_t *count,
                              const net_address *self) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found = NULL;
    int problem = getaddrinfo(self->host, NULL, &hints, &found);
    if (problem)
        return FAIL(CASTOR_NETWORK, "%s", gai_strerror(problem));
    *count = 0;
    for (struct addrinfo *each = found; each && *count < MAX_URLS; each = each->ai_next) {
        char numeric[URL_BYTES - sizeof "tcp://[]:65535"];
        if (getnameinfo(each->ai_addr, each->ai_addrlen, numeric, sizeof numeric, NULL, 0,
                        NI_NUMERICHOST) != 0)
            continue;
        snprintf(urls[*count], URL_BYTES,
                 each->ai_family == AF_INET6 ? "tcp://[%s]:%u" : "tcp://%s:%u", numeric,
                 self->port);
        *count += !is_listed(urls, *count, urls[*count]);
    }
    freeaddrinfo(found);
    return *count ? CASTOR_OK : FAIL(CASTOR_NETWORK, "the host has no IP address");
}
