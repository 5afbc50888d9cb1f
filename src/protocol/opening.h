/* Opening a secret under a one-time mask: the only message from one party to another.
 *
 * Dealt: nothing is sent. Party i expands a_i from its seed, with this step's number as the nonce.
 * The dealer has all the seeds, and so has a = sum(a_i).
 *
 * Opened: party i sends x_i - a_i modulo 2^width, and all add these up to c = x - a. If the dealer
 * holds a part of x, the parties' sum lacks it, and it simply counts as more of a. Bit planes use
 * XOR throughout. The other protocols write r for -a, so that c = x + r.
 *
 * Between two parties, an opening for a doubled product leaves party i with c + 2 a_i and the
 * dealer with a_1 - a_0, in place of c and a: see product.h. The messages are the same.
 *
 * A factor x that a truncation has just made is already a public number plus shares of a word that
 * the dealer knows, but for the wrap, which touches only its top bits. The opening then *continues*
 * that one: a_i is that share plus fresh top bits, and only those bits are sent.
 *
 * Cost: one round, and width / 8 bytes for each element from each party to each other. With more
 * than three parties, each sums one slice of a large opening and sends it back in a second round,
 * which keeps a party's traffic at most twice what it is between two.
 *
 * Privacy: a_i is used for this message alone, so what party i sends is uniform to all the others
 * together. The dealer knows a, and is never sent c. If an opening continues another, each bit that
 * is sent has a fresh mask, and the other bits of c are copied from the earlier opening. */
#ifndef CASTOR_PROTOCOL_OPENING_H
#define CASTOR_PROTOCOL_OPENING_H

#include "protocol/element/record.h"
#include "protocol/step.h"

enum { SIDED_MASK = 2 };

typedef struct AS_WORDS {
    int64_t count; /* words */
    int64_t width; /* bits sent of each, a multiple of 8; 0 for bit planes */
    /* Low bits that are not sent. Unless the opening continues another, each role rounds its own
     * part up, so the value grows by less than a last bit for each role. */
    int64_t dropped;
    int64_t shared_mask; /* 1 if the parties keep their shares of a, for a product, or SIDED_MASK */
    /* For a simulation to report: the bits that x must fit in, or 0 for any, and its scale. */
    int64_t value_bits, value_frac;
    int64_t continues, shift; /* 1 after a truncation, and that truncation's shift */
} opening_params;

/* The last two, if it continues: the truncation's second result, and its opened operand. */
enum { OPENING_SECRET, EARLIER_MASK, EARLIER_OPENED };
/* The results, which are also the first two operands of the protocols that follow an opening. */
enum { OPENED, MASK };

LAYOUT size_t opened_bytes(const opening_params *p) {
    return p->width ? (size_t)p->width / 8 : 8;
}

ELEMENT vec sent_part(const opening_params *p, vec word) {
    return -(-word >> p->dropped);
}

/* Writes the party's message. */
ELEMENT void element_mask(const element_args *k, size_t row, size_t lane) {
    const opening_params *p = PARAMS(opening, k->params);
    size_t bytes = opened_bytes(p), at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    vec x = load(k->in[OPENING_SECRET], at, lane), mask = take(&c, bytes);
    vec earlier = p->continues ? load(k->in[EARLIER_MASK], at, lane) : splat(0);
    x = p->continues ? (x - earlier) >> p->dropped : sent_part(p, x);
    field_store(k->sent + row * k->record_bytes, lane, bytes, p->width ? x - mask : x ^ mask);
    if (p->continues)
        mask = earlier + (mask << p->dropped);
    if (k->out[MASK])
        store(k->out[MASK], at, lane, mask);
    else if (p->shared_mask == SIDED_MASK)
        store(k->out[OPENED], at, lane, mask + mask);
}

/* The sum of all the streams: of masks at the dealer, and of messages at a party. */
ELEMENT vec joined(const element_args *k, size_t row, size_t lane) {
    const opening_params *p = PARAMS(opening, k->params);
    cursor c = cursor_at(k, row, lane);
    return p->width ? peek_sum(&c, opened_bytes(p)) : peek_xor(&c, 8);
}

ELEMENT void element_deal_mask(const element_args *k, size_t row, size_t lane) {
    const opening_params *p = PARAMS(opening, k->params);
    size_t at = k->first_row + row;
    vec mask = joined(k, row, lane);
    if (p->shared_mask == SIDED_MASK && k->streams == 2)
        mask -= field_load(k->records + row * k->record_bytes, lane, opened_bytes(p)) << 1;
    if (p->continues)
        mask = load(k->in[EARLIER_MASK], at, lane) + (mask << p->dropped);
    else if (k->in[OPENING_SECRET])
        mask += sent_part(p, load(k->in[OPENING_SECRET], at, lane));
    store(k->out[MASK], at, lane, mask);
}

/* Adds the other parties' messages into this party's own, in `sent`. */
ELEMENT void element_pool(const element_args *k, size_t row, size_t lane) {
    const opening_params *p = PARAMS(opening, k->params);
    size_t bytes = opened_bytes(p);
    uint8_t *field = k->sent + row * k->record_bytes;
    vec own = field_load(field, lane, bytes), others = joined(k, row, lane);
    field_store(field, lane, bytes, p->width ? own + others : own ^ others);
}

/* Makes c from the messages. Bits above the width mean nothing. */
ELEMENT void element_unpack(const element_args *k, size_t row, size_t lane) {
    const opening_params *p = PARAMS(opening, k->params);
    size_t at = k->first_row + row;
    vec c = joined(k, row, lane);
    if (p->continues)
        c = c << p->dropped |
            low_bits(load(k->in[EARLIER_OPENED], at, lane) >> p->shift, p->dropped);
    if (p->shared_mask == SIDED_MASK && !k->out[MASK])
        c += load(k->out[OPENED], at, lane);
    store(k->out[OPENED], at, lane, c);
}

#ifndef __cplusplus

static inline bool describe_open(step_description *out, const step *s) {
    const opening_params *p = PARAMS(opening, s->params.words);
    if (!is_count(p->count) || (p->width && !is_width(p->width)) || !in_range(p->dropped, 0, 56))
        return false;
    bool sided = p->shared_mask == SIDED_MASK;
    if ((sided && !p->width) || !in_range(p->shift, 0, 63))
        return false;
    if (p->continues) {
        if (!p->width || !p->dropped || !p->shared_mask)
            return false;
        out->in[EARLIER_MASK] = exactly(AS_SPLIT, p->count);
        out->in[EARLIER_OPENED] = exactly(AS_OPENED, p->count);
    }
    /* With the dealer's part in it, the mask would no longer be the sum of the parties' shares. */
    bool may_be_split = p->width && !p->shared_mask;
    out->in[OPENING_SECRET] = exactly(may_be_split ? AS_SHARE | AS_SPLIT : AS_SHARE, p->count);
    out->out[OPENED] = exactly(AS_OPENED, p->count);
    out->out[MASK] = exactly(sided ? AS_SIDE_MASK : p->shared_mask ? AS_MASK : AS_DEALER, p->count);
    out->rows = word_rows(p->count);
    out->record_bytes = ROW_LANES * opened_bytes(p);
    return true;
}

/* A secret in the form c = x + r, modulo 2^width. */
typedef struct {
    tensor_id opened, mask;
    int64_t count, width;
} masked_words;

static inline masked_words add_opening(step_list *to, tensor_id secret, opening_params params) {
    step s = {.kind = STEP_OPEN, .in = {[OPENING_SECRET] = secret}};
    memcpy(s.params.words, &params, sizeof params);
    add_step(to, &s);
    return (masked_words){s.out[OPENED], s.out[MASK], params.count, params.width};
}

/* Begins the description of a step that reads an opening, and has a row for each eight elements. */
static inline bool describe_reader(step_description *out, int64_t count) {
    out->in[OPENED] = exactly(AS_OPENED, count);
    out->in[MASK] = exactly(DEALER_HOLDS, count);
    out->out[0] = exactly(AS_SHARE, count);
    out->rows = word_rows(count);
    return is_count(count);
}

#endif

#endif
