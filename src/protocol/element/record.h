/* Reading and writing the fields of a row's record. A field holds the low 0 to 8 bytes of each of
 * the row's words, as arrays of 4-, 2- and 1-byte parts, so that vectors widen it in one move. */
#ifndef CASTOR_PROTOCOL_ELEMENT_RECORD_H
#define CASTOR_PROTOCOL_ELEMENT_RECORD_H

#include "protocol/element/vec.h"

ELEMENT vec field_load(const uint8_t *field, size_t lane, size_t bytes) {
    if (bytes == 8)
        return *(const stored64 *)(field + 8 * lane);
    vec v = splat(0);
    if (bytes & 4)
        v = VEC_CONVERT(*(const stored32 *)(field + 4 * lane), vec);
    if (bytes & 2) {
        stored16 part = *(const stored16 *)(field + ROW_LANES * (bytes & 4) + 2 * lane);
        v |= VEC_CONVERT(VEC_CONVERT(part, stored32), vec) << (8 * (bytes & 4));
    }
    if (bytes & 1) {
        stored16 part =
            VEC_CONVERT(*(const stored8 *)(field + ROW_LANES * (bytes & 6) + lane), stored16);
        v |= VEC_CONVERT(VEC_CONVERT(part, stored32), vec) << (8 * (bytes & 6));
    }
    return v;
}

ELEMENT void field_store(uint8_t *field, size_t lane, size_t bytes, vec v) {
    if (bytes == 8)
        *(stored64 *)(field + 8 * lane) = v;
    if (bytes & 4)
        *(stored32 *)(field + 4 * lane) = VEC_CONVERT(v, stored32);
    if (bytes & 2)
        *(stored16 *)(field + ROW_LANES * (bytes & 4) + 2 * lane) =
            VEC_CONVERT(VEC_CONVERT(v >> (8 * (bytes & 4)), stored32), stored16);
    if (bytes & 1) {
        stored16 part = VEC_CONVERT(VEC_CONVERT(v >> (8 * (bytes & 6)), stored32), stored16);
        *(stored8 *)(field + ROW_LANES * (bytes & 6) + lane) = VEC_CONVERT(part, stored8);
    }
}

/* The size of a dealt word that need be right only modulo 2^width. A width of 0 is the whole ring.
 */
LAYOUT size_t dealt_bytes(int64_t width) {
    return width ? (size_t)width / 8 : 8;
}

/* A position in the records of one row. */
typedef struct {
    const element_args *k;
    size_t at, lane;
} cursor;

ELEMENT cursor cursor_at(const element_args *k, size_t row, size_t lane) {
    cursor c = {k, row * k->record_bytes, lane};
    return c;
}

/* The field at the cursor, added up over all the streams. */
ELEMENT vec peek_sum(const cursor *c, size_t bytes) {
    vec total = splat(0);
    for (size_t i = 0; i < c->k->streams; i++)
        total += field_load(c->k->records + i * c->k->stream_bytes + c->at, c->lane, bytes);
    return total;
}

ELEMENT vec peek_xor(const cursor *c, size_t bytes) {
    vec total = splat(0);
    for (size_t i = 0; i < c->k->streams; i++)
        total ^= field_load(c->k->records + i * c->k->stream_bytes + c->at, c->lane, bytes);
    return total;
}

/* A party's share of the next dealt value. Only its low `bytes` mean anything. */
ELEMENT vec take(cursor *c, size_t bytes) {
    vec share = field_load(c->k->records + c->at, c->lane, bytes);
    c->at += ROW_LANES * bytes;
    return share;
}

/* The dealer shares `value`: all parties but one take theirs from their streams, and the rest is
 * sent to that one. */
ELEMENT void give(cursor *c, vec value, size_t bytes) {
    field_store(c->k->sent + c->at, c->lane, bytes, value - peek_sum(c, bytes));
    c->at += ROW_LANES * bytes;
}

/* The same for bits, whose shares join by XOR. */
ELEMENT void give_bits(cursor *c, vec bits, size_t bytes) {
    field_store(c->k->sent + c->at, c->lane, bytes, bits ^ peek_xor(c, bytes));
    c->at += ROW_LANES * bytes;
}

ELEMENT void give_plane(cursor *c, vec plane) {
    give_bits(c, plane, 8);
}

#endif
