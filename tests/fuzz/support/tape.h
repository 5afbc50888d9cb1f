/* Stands in for src/net/connection/stream.c, so that no target has a socket. A stream reads from
 * memory, keeps the start of what is written to it, and never connects. */
#ifndef CASTOR_TESTS_FUZZ_TAPE_H
#define CASTOR_TESTS_FUZZ_TAPE_H

#include "fuzz.h"
#include "net/group.h"

struct stream {
    const uint8_t *input;
    size_t left;
    uint8_t written[128];
};

/* Frames, as a peer would send them. */
typedef struct {
    FILE *file;
    char *bytes;
    size_t size;
    cipher data, notices;
} tape;

void tape_open(tape *out);
void tape_add_data(tape *self, const uint8_t *data, size_t bytes);

/* A notice of any size and content, with a true tag. */
void tape_add_notice(tape *self, frame_kind kind, const uint8_t *body, size_t bytes);
void tape_add_goodbye(tape *self);

/* Party 0's end of a connection on which `peer` sends the tape. Close it before the tape. */
channel *tape_play(tape *self, const net_peer *peer);
void tape_close(tape *self);

#endif
