/* Members of the cluster call party 0, one after another, and send any messages and bytes. The
 * daemon is a real one that keeps its models in memory, and can reach no other. */
#include <endian.h>
#include <string.h>

#include "base/util.h"
#include "daemon/daemon.h"
#include "support/tape.h"

static cluster_member members[] = {{.role = 0, .address = {"127.0.0.1", 1}},
                                   {.role = 1, .address = {"127.0.0.1", 2}},
                                   {.role = ROLE_DEALER, .address = {"127.0.0.1", 3}},
                                   {ROLE_USER, "admin", .rights = RIGHT_OWNER | RIGHT_CLIENT},
                                   {ROLE_USER, "client", .rights = RIGHT_CLIENT}};

enum { MAX_CALLS = 4 };

static castor_daemon *open_daemon(void) {
    static key_pair own;
    static char *text;
    for (size_t i = COUNT_OF(members); !text && i--;) {
        MUST(key_generate(&own));
        memcpy(members[i].public_key, own.public_key, KEY_BYTES);
    }
    if (!text)
        MUST(cluster_format(&text, members, COUNT_OF(members)));
    cluster_file *cluster = NULL;
    castor_daemon *daemon = NULL;
    key_pair key = own;
    MUST(cluster_parse(&cluster, text, "cluster.ini"));
    MUST(daemon_create(&daemon, cluster, &key,
                       &(castor_daemon_options){.device = "cpu", .memory_bytes = 64 << 20}));
    return daemon;
}

/* Every message gets the cluster's digest, which the fuzzer could not guess. */
static void add_message(tape *wire, const cluster_file *cluster, const uint8_t *data, size_t size) {
    const uint8_t field[] = {1 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, CLUSTER_DIGEST_BYTES};
    uint32_t length = htole32((uint32_t)(sizeof field + CLUSTER_DIGEST_BYTES + size));
    tape_add_data(wire, (const uint8_t *)&length, sizeof length);
    tape_add_data(wire, field, sizeof field);
    tape_add_data(wire, cluster->digest, CLUSTER_DIGEST_BYTES);
    tape_add_data(wire, data, size);
}

static const uint8_t *next_mark(const uint8_t *from, const uint8_t *end) {
    const uint8_t *mark = memmem(from, (size_t)(end - from), PIECE_MARK, strlen(PIECE_MARK));
    return mark && mark + strlen(PIECE_MARK) < end ? mark : end;
}

/* Takes pieces up to the next caller's mark, and returns that. */
static const uint8_t *record_call(tape *wire, const cluster_file *cluster, const uint8_t *from,
                                  const uint8_t *end) {
    const uint8_t *mark = next_mark(from, end);
    while (mark < end) {
        const uint8_t *piece = mark + strlen(PIECE_MARK) + 1, *next = next_mark(piece, end);
        if (piece[-1] == PIECE_MESSAGE)
            add_message(wire, cluster, piece, (size_t)(next - piece));
        else if (piece[-1] == PIECE_BYTES)
            tape_add_data(wire, piece, (size_t)(next - piece));
        else
            break;
        mark = next;
    }
    tape_add_goodbye(wire);
    return mark;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    castor_daemon *daemon = open_daemon();
    const uint8_t *end = data + size, *mark = next_mark(data, end);
    tape wires[MAX_CALLS];
    size_t calls = 0;
    for (; mark < end && calls < MAX_CALLS; calls++) {
        const uint8_t *code = mark + strlen(PIECE_MARK);
        const cluster_member *caller =
            &members[(uint8_t)(*code - PIECE_CALLER) % COUNT_OF(members)];
        tape_open(&wires[calls]);
        mark = record_call(&wires[calls], daemon->cluster, code + 1, end);
        daemon_answer(daemon, tape_play(&wires[calls], caller));
    }
    castor_daemon_close(daemon);
    while (calls--)
        tape_close(&wires[calls]);
    return 0;
}
