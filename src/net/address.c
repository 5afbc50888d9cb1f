#include "net/address.h"

#include <ctype.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/status.h"

static bool parse_port(uint16_t *out, const char *text) {
    char *end = NULL;
    unsigned long port = strtoul(text, &end, 10);
    *out = (uint16_t)port;
    return isdigit((unsigned char)*text) && !*end && port <= UINT16_MAX;
}

static bool is_numeric(const char *host, int family, int flags) {
    struct addrinfo hints = {.ai_family = family, .ai_flags = AI_NUMERICHOST | flags};
    struct addrinfo *found = NULL;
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
    if (!(brackets ? is_numeric(out->host, AF_INET6, 0) : is_host_name(out->host)))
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

/* nng looks up even a numeric address with AI_ADDRCONFIG. On a host whose interfaces have only one
 * family, that refuses every address of the other, loopback and wildcard included. With only IPv6,
 * an IPv4 address works in its mapped form. With only IPv4, just the wildcard has an equivalent. */
static bool make_url(char url[URL_BYTES], const struct addrinfo *address, uint16_t port) {
    char numeric[URL_BYTES - sizeof "tcp://[::ffff:]:65535"];
    if (getnameinfo(address->ai_addr, address->ai_addrlen, numeric, sizeof numeric, NULL, 0,
                    NI_NUMERICHOST) != 0)
        return false;
    bool usable = is_numeric(numeric, AF_UNSPEC, AI_ADDRCONFIG);
    if (address->ai_family == AF_INET)
        snprintf(url, URL_BYTES, usable ? "tcp://%s:%u" : "tcp://[::ffff:%s]:%u", numeric, port);
    else if (usable)
        snprintf(url, URL_BYTES, "tcp://[%s]:%u", numeric, port);
    else if (strcmp(numeric, "::") == 0)
        snprintf(url, URL_BYTES, "tcp://0.0.0.0:%u", port);
    else
        return false;
    return true;
}

castor_status address_resolve(char urls[MAX_URLS][URL_BYTES], size_t *count,
                              const net_address *self) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found = NULL;
    int problem = getaddrinfo(self->host, NULL, &hints, &found);
    if (problem)
        return FAIL(CASTOR_NETWORK, "%s", gai_strerror(problem));
    *count = 0;
    for (struct addrinfo *each = found; each && *count < MAX_URLS; each = each->ai_next)
        if (make_url(urls[*count], each, self->port))
            *count += !is_listed(urls, *count, urls[*count]);
    freeaddrinfo(found);
    if (!*count)
        return FAIL(CASTOR_NETWORK, "it needs IPv6, and this host's interfaces have only IPv4");
    return CASTOR_OK;
}

static bool can_bind(const void *address, socklen_t size) {
    int probe =
        socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    bool bound = bind(probe, (const struct sockaddr *)address, size) == 0;
    close(probe);
    return bound;
}

net_address address_loopback(uint16_t port) {
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    if (!can_bind(&ipv4, sizeof ipv4) && can_bind(&ipv6, sizeof ipv6))
        return (net_address){"::1", port};
    return (net_address){"127.0.0.1", port};
}
