/* A channel between two threads, through a real port and handshake: what the lanes of one link
 * carry in one direction, encrypted. */
#include <string.h>

#include "base/process/fork.h"
#include "base/shape.h"
#include "base/status.h"
#include "bench/bench.h"
#include "net/listener.h"

enum { LINK_WORDS = 1 << 23, LINK_BYTES = LINK_WORDS * sizeof(uint64_t) };

typedef struct {
    key_pair keys[2]; /* of party 0, which calls and reads, and of party 1 */
    const uint64_t *sent;
    uint64_t *received;
    channel *reader;
} link_ends;

static bool identify(void *context, net_peer *out, const uint8_t public_key[KEY_BYTES]) {
    const link_ends *ends = context;
    *out = (net_peer){.role = 0};
    memcpy(out->public_key, public_key, KEY_BYTES);
    return memcmp(public_key, ends->keys[0].public_key, KEY_BYTES) == 0;
}

/* Answers each byte with all the words, until the reader leaves. */
static void write_when_asked(void *context, channel *reader) {
    const link_ends *ends = context;
    int lanes = 0;
    castor_status status = channel_write(reader, "", 1, true);
    if (status == CASTOR_OK)
        status = channel_open_lanes(&lanes, reader, HANDSHAKE_SECONDS);
    while (status == CASTOR_OK && channel_read(reader, &(char){0}, 1) == CASTOR_OK)
        status = channel_write(reader, ends->sent, LINK_BYTES, true);
    channel_close(reader, status);
}

static castor_status ask_and_read(void *context, double *seconds) {
    (void)seconds;
    link_ends *ends = context;
    TRY(channel_write(ends->reader, "", 1, true));
    return channel_read(ends->reader, ends->received, LINK_BYTES);
}

static castor_status call_and_time(bench *self, link_ends *ends, channel_group *group,
                                   uint16_t port) {
    net_peer writer = {.role = 1, .address = address_loopback(port)};
    memcpy(writer.public_key, ends->keys[1].public_key, KEY_BYTES);
    channel_group_set_lanes(group, (int)self->size);
    TRY(channel_dial(&ends->reader, NULL, group, &ends->keys[0], &writer, 1));
    /* A lane that came before the writer has the link would be refused. */
    TRY(channel_read(ends->reader, &(char){0}, 1));
    int lanes = 0;
    TRY(channel_open_lanes(&lanes, ends->reader, HANDSHAKE_SECONDS));
    if (lanes < self->size)
        return FAIL(CASTOR_NETWORK, "only %d of the lanes opened", lanes);
    bench_count_bytes(self, LINK_WORDS);
    self->result->shape = *SHAPE(lanes);
    TRY(bench_time(self, ask_and_read, ends));
    return bench_check_result(memcmp(ends->sent, ends->received, LINK_BYTES) == 0);
}

castor_status bench_link(bench *self) {
    TRY(fork_claim_network());
    link_ends ends = {.sent = bench_words(self, LINK_WORDS, 1),
                      .received = region_alloc(&self->memory, LINK_WORDS, sizeof(uint64_t))};
    if (!ends.sent || !ends.received)
        return CASTOR_NO_MEMORY;
    TRY(key_generate(&ends.keys[0]));
    TRY(key_generate(&ends.keys[1]));
    listener *port = NULL;
    TRY(listener_open(&port, &(listener_config){address_loopback(0), &ends.keys[1], 1, identify,
                                                write_when_asked, &ends, (int)self->size}));
    channel_group *group = NULL;
    castor_status status = channel_group_create(&group, 0);
    if (status == CASTOR_OK)
        status = call_and_time(self, &ends, group, listener_port(port));
    channel_group_close(group, status);
    listener_close(port);
    return status;
}
