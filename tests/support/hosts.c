#include "tests/support/hosts.h"

#include <arpa/inet.h>
#include <sodium.h>
#include <stdlib.h>

#include "base/util.h"

static host hosts[2 * MAX_PARTIES];
static _Atomic size_t host_count;

static bool identify(void *context, net_peer *out, const uint8_t public_key[KEY_BYTES]) {
    (void)context;
    for (size_t i = 0; i < host_count; i++) {
        if (memcmp(hosts[i].entry.public_key, public_key, KEY_BYTES) == 0) {
            *out = hosts[i].entry;
            return true;
        }
    }
    return false;
}

static void serve(void *context, channel *caller) {
    host *self = context;
    self->latest = caller;
    sem_post(&self->arrived);
}

host *host_open(int role, const char *address) {
    return host_open_with_lanes(role, address, 1);
}

static void start_group(host *self) {
    MUST(channel_group_create(&self->group, self->entry.role));
    channel_group_set_lanes(self->group, self->lanes);
}

host *host_open_with_lanes(int role, const char *address, int lanes) {
    host *self = &hosts[host_count];
    self->entry.role = role;
    self->lanes = lanes;
    sem_init(&self->arrived, 0, 0);
    MUST(key_generate(&self->key));
    memcpy(self->entry.public_key, self->key.public_key, KEY_BYTES);
    MUST(address_parse(&self->entry.address, address ? address : "127.0.0.1:0"));
    start_group(self);
    MUST(listener_open(&self->port, &(listener_config){self->entry.address, &self->key, role,
                                                       identify, serve, self, lanes}));
    self->entry.address.port = listener_port(self->port);
    host_count++;
    return self;
}

void host_reset(host *self, castor_status outcome) {
    channel_group_close(self->group, outcome);
    start_group(self);
}

void hosts_close(void) {
    for (size_t i = 0; i < host_count; i++) {
        channel_group_close(hosts[i].group, CASTOR_OK);
        listener_close(hosts[i].port);
    }
    host_count = 0;
}

channel *host_accept(host *self) {
    sem_wait(&self->arrived);
    channel_group_adopt(self->group, self->latest);
    return self->latest;
}

link_ends hosts_link(host *from, host *to, uint16_t port) {
    net_peer entry = to->entry;
    if (port)
        entry.address.port = port;
    channel *near = NULL;
    MUST(channel_dial(&near, NULL, from->group, &from->key, &entry, 1));
    return (link_ends){near, host_accept(to)};
}

static struct sockaddr_in loopback(uint16_t port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

int tcp_connect(uint16_t port) {
    struct sockaddr_in address = loopback(port);
    int self = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert_eq(connect(self, (struct sockaddr *)&address, sizeof address), 0);
    return self;
}

int tcp_listen(uint16_t *port) {
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    int self = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert(bind(self, (struct sockaddr *)&address, size) == 0 && listen(self, 4) == 0 &&
              getsockname(self, (struct sockaddr *)&address, &size) == 0);
    *port = ntohs(address.sin_port);
    return self;
}

uint8_t *pattern(size_t bytes, unsigned seed) {
    uint8_t key[randombytes_SEEDBYTES] = {0}, *out = malloc(bytes + 1);
    memcpy(key, &seed, sizeof seed);
    randombytes_buf_deterministic(out, bytes, key);
    return out;
}

void expect_bytes(channel *from, const uint8_t *expected, size_t bytes, size_t piece) {
    uint8_t *got = malloc(bytes);
    castor_status status = CASTOR_OK;
    for (size_t at = 0; at < bytes && status == CASTOR_OK; at += piece)
        status = channel_read(from, got + at, MIN(piece, bytes - at));
    MUST(status);
    cr_expect(memcmp(got, expected, bytes) == 0, "in pieces of %zu", piece);
    free(got);
}
