#include "net/connection/frame.h"

#include <string.h>

#include "base/util.h"
#include "net/transport.h"

enum { LENGTH_BYTES = 3, KIND_BITS = 3 };

/* Where a notice keeps its fields. All but an abort end at AT_STATUS. */
enum { AT_FRAMES = 0, AT_CONSUMED = 8, AT_STATUS = 16, AT_MESSAGE = 17 };

static void store(uint8_t *out, uint64_t value, int bytes) {
    for (int i = 0; i < bytes; i++)
        out[i] = (uint8_t)(value >> 8 * i);
}

static uint64_t load(const uint8_t *in, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; i++)
        value |= (uint64_t)in[i] << 8 * i;
    return value;
}

uint64_t transport_wire_bytes(uint64_t bytes) {
    return bytes + FRAME_OVERHEAD * ceil_div(bytes, FRAME_MAX_DATA);
}

static uint8_t label_of(const frame_header *header) {
    return (uint8_t)(header->kind | (unsigned)header->next_lane << KIND_BITS);
}

void frame_write_header(uint8_t out[FRAME_HEADER_BYTES], const frame_header *header) {
    store(out, header->bytes, LENGTH_BYTES);
    out[LENGTH_BYTES] = label_of(header);
}

bool frame_parse_header(frame_header *out, const uint8_t bytes[FRAME_HEADER_BYTES]) {
    uint8_t label = bytes[LENGTH_BYTES];
    *out = (frame_header){(frame_kind)(label % (1 << KIND_BITS)), load(bytes, LENGTH_BYTES),
                          label >> KIND_BITS};
    switch (label) {
    case FRAME_HEARTBEAT:
    case FRAME_GOODBYE:
        return out->bytes == AT_STATUS;
    case FRAME_ABORT:
        return out->bytes >= AT_MESSAGE && out->bytes < NOTICE_MAX_BYTES;
    case FRAME_BUSY:
        return out->bytes == 0;
    default:
        return out->kind == FRAME_DATA && out->bytes > 0 && out->bytes <= FRAME_MAX_DATA;
    }
}

bool frame_begin(cipher *sealer, const frame_header *header) {
    return cipher_begin(sealer, label_of(header));
}

bool frame_finish(uint8_t *frame, cipher *sealer, const frame_header *header) {
    frame_write_header(frame, header);
    return cipher_seal(frame + FRAME_HEADER_BYTES + header->bytes, sealer);
}

bool frame_seal(uint8_t *frame, cipher *sealer, const frame_header *header, const uint8_t *plain) {
    return frame_begin(sealer, header) &&
           cipher_update(frame + FRAME_HEADER_BYTES, sealer, plain, header->bytes) &&
           frame_finish(frame, sealer, header);
}

bool frame_open(uint8_t *out, size_t bytes, uint8_t *body, cipher *opener,
                const frame_header *header) {
    return cipher_begin(opener, label_of(header)) && cipher_update(out, opener, body, bytes) &&
           cipher_update(body + bytes, opener, body + bytes, header->bytes - bytes) &&
           cipher_verify(opener, body + header->bytes);
}

size_t notice_seal(uint8_t frame[FRAME_OVERHEAD + NOTICE_MAX_BYTES], cipher *sealer,
                   const notice *self) {
    uint8_t *body = frame + FRAME_HEADER_BYTES;
    store(body + AT_FRAMES, self->data_frames, 8);
    store(body + AT_CONSUMED, self->consumed, 8);
    frame_header header = {.kind = self->kind, .bytes = AT_STATUS};
    if (self->kind == FRAME_ABORT) {
        body[AT_STATUS] = (uint8_t)self->fault.status;
        header.bytes = AT_MESSAGE + strlen(self->fault.message);
        memcpy(body + AT_MESSAGE, self->fault.message, header.bytes - AT_MESSAGE);
    }
    return frame_seal(frame, sealer, &header, body) ? FRAME_OVERHEAD + header.bytes : 0;
}

bool notice_open(notice *out, uint8_t *body, cipher *opener, const frame_header *header) {
    if (!frame_open(NULL, 0, body, opener, header))
        return false;
    *out = (notice){.kind = header->kind,
                    .data_frames = load(body + AT_FRAMES, 8),
                    .consumed = load(body + AT_CONSUMED, 8)};
    if (header->kind != FRAME_ABORT)
        return true;
    out->fault.status = (castor_status)body[AT_STATUS];
    memcpy(out->fault.message, body + AT_MESSAGE, header->bytes - AT_MESSAGE);
    return out->fault.status != CASTOR_OK && out->fault.status <= CASTOR_CANCELLED;
}
