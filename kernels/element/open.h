/* Opening c = x - a modulo 2^width, or c = x XOR a for bit planes, where the mask a is the sum of
 * what the parties draw. Also the move that turns the dealer's part of a value into shares. */
#ifndef CASTOR_KERNELS_ELEMENT_OPEN_H
#define CASTOR_KERNELS_ELEMENT_OPEN_H

#include "kernels/element/layout.h"
#include "kernels/element/record.h"

/* in[0]: a share of x. Sends the masked share; out[1], if wanted, is the share of a. */
ELEMENT void element_mask(const element_args *k, size_t row, size_t lane) {
    size_t bytes = opened_bytes(&k->p), at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    vec x = load(k->in[0], at, lane), mask = take(&c, bytes);
    field_store(k->sent + row * k->record_bytes, lane, bytes, k->p.width ? x - mask : x ^ mask);
    if (k->out[1])
        store(k->out[1], at, lane, mask);
}

ELEMENT vec joined(const element_args *k, size_t row, size_t lane) {
    cursor c = cursor_at(k, row, lane);
    return k->p.width ? peek_sum(&c, opened_bytes(&k->p)) : peek_xor(&c);
}

/* out[1]: a. The dealer's part of x, in[0] if there is one, is missing from what the parties open,
 * so it simply counts as more mask. */
ELEMENT void element_deal_mask(const element_args *k, size_t row, size_t lane) {
    size_t at = k->first_row + row;
    vec mask = joined(k, row, lane);
    store(k->out[1], at, lane, k->in[0] ? mask + load(k->in[0], at, lane) : mask);
}

/* Adds the other parties' messages into this party's own, in `sent`. */
ELEMENT void element_pool(const element_args *k, size_t row, size_t lane) {
    size_t bytes = opened_bytes(&k->p);
    uint8_t *field = k->sent + row * k->record_bytes;
    vec own = field_load(field, lane, bytes), others = joined(k, row, lane);
    field_store(field, lane, bytes, k->p.width ? own + others : own ^ others);
}

/* out[0]: c, from the messages. Bits above the width mean nothing. */
ELEMENT void element_unpack(const element_args *k, size_t row, size_t lane) {
    store(k->out[0], k->first_row + row, lane, joined(k, row, lane));
}

ELEMENT void element_deal_settle(const element_args *k, size_t row, size_t lane) {
    cursor c = cursor_at(k, row, lane);
    give(&c, load(k->in[0], k->first_row + row, lane), 8);
}

ELEMENT void element_settle(const element_args *k, size_t row, size_t lane) {
    size_t at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    store(k->out[0], at, lane, load(k->in[0], at, lane) + take(&c, 8));
}

#endif
