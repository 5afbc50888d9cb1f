/* The input is a list of actions, each a byte, a length and that many bytes: a peer with the key
 * sends data or any notice, or the network adds or changes bytes. What is read must have been
 * sent. */
#include <string.h>

#include "base/util.h"
#include "net/channel_poll.h"
#include "support/tape.h"

enum { SEND_DATA, SEND_NOTICE, SEND_GOODBYE, SEND_FULL_FRAME, INJECT, CHANGE, REPLAY, ACTIONS };
enum { MAX_SENT = 4 * FRAME_MAX_DATA };

static uint8_t sent[MAX_SENT], got[MAX_SENT];
static size_t sent_bytes;

static void send_data(tape *wire, const uint8_t *data, size_t bytes) {
    bytes = MIN(bytes, MAX_SENT - sent_bytes);
    tape_add_data(wire, data, bytes);
    memcpy(sent + sent_bytes, data, bytes);
    sent_bytes += bytes;
}

static void act(tape *wire, uint8_t code, const uint8_t *data, size_t bytes) {
    static const uint8_t zeros[FRAME_MAX_DATA];
    uint8_t copy[UINT8_MAX];
    int action = code % ACTIONS;
    fflush(wire->file);
    size_t back = MIN(bytes, wire->size);
    if (action == SEND_DATA)
        send_data(wire, data, bytes);
    else if (action == SEND_NOTICE)
        tape_add_notice(wire, (frame_kind)(1 + code / ACTIONS % 4), data, bytes);
    else if (action == SEND_GOODBYE)
        tape_add_goodbye(wire);
    else if (action == SEND_FULL_FRAME)
        send_data(wire, zeros, sizeof zeros);
    else if (action == INJECT)
        fwrite(data, 1, bytes, wire->file);
    else if (action == CHANGE && back)
        ((uint8_t *)wire->bytes)[wire->size - back] ^= *data;
    else if (action == REPLAY)
        fwrite(memcpy(copy, wire->bytes + wire->size - back, back), 1, back, wire->file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tape wire;
    tape_open(&wire);
    sent_bytes = 0;
    for (size_t at = 0, bytes = 0; at + 2 <= size; at += 2 + bytes) {
        bytes = MIN(data[at + 1], size - at - 2);
        act(&wire, data[at], data + at + 2, bytes);
    }
    channel *link = tape_play(&wire, &(net_peer){.role = 1});
    size_t read = 0, done = 0;
    for (size_t piece = 1; channel_read_some(&done, link, got, piece) == CASTOR_OK; read += done) {
        REQUIRE(read + done <= sent_bytes && memcmp(got, sent + read, done) == 0);
        piece = (3 * piece + size) % MAX_SENT + 1;
    }
    channel_close(link, CASTOR_OK);
    tape_close(&wire);
    return 0;
}
