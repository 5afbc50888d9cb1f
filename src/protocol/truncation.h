/* Truncation: shares of an opened value with its low bits dropped, and optionally times a compared
 * bit. It is the rescale after a product, and the last step of a ReLU.
 *
 * The value is below 2^(width - 2) in magnitude, and has been opened as c = x + r. Lifted by that
 * much its top bit is clear, so adding r wrapped exactly if r's top bit is set and c's is not:
 *
 *     x >> shift  =  (c >> shift) - (r >> shift) + top(r) (1 - top(c)) 2^(width - shift)
 *
 * Dealt: shares of r >> shift and of top(r). To multiply by a bit o XOR t, the dealer shares t, and
 * each of those two times t and times 1 - t. The parties pick by o.
 * Opened: nothing more.
 *
 * Error: the carry out of the dropped bits is ignored, so the result is x >> shift or one more, and
 * is right on average.
 *
 * Cost: no round. For each element the dealer sends 8 + w bytes, or 24 + 2w with a bit, where w is
 * (64 - width + shift) / 8, rounded up.
 *
 * Privacy: the parties get only shares, and send nothing. Which way a result was rounded depends on
 * the low bits of r, so it must not leave as an output without exact rounding. */
#ifndef CASTOR_PROTOCOL_TRUNCATION_H
#define CASTOR_PROTOCOL_TRUNCATION_H

#include "protocol/comparison.h"

/* The bit is that of limit `from` XOR that of limit `until`, which for rising limits says that the
 * value lies between them. A `from` of NO_LIMIT is the bit 1, and such an `until` the bit 0. */
enum { NO_LIMIT = -1 };

typedef struct AS_WORDS {
    int64_t count, width, shift;
    int64_t offset; /* added after the shift */
    int64_t limits; /* of the comparison; 0 if there is no bit */
    int64_t from, until;
} select_params;

enum { SELECT_OPENED_BITS = 2, SELECT_BIT_MASKS };

/* The shares of top(r) are multiplied by 2^(width - shift), so they need only the bits above. */
LAYOUT size_t wrap_bytes(const select_params *p) {
    return (size_t)(64 - (p->width - p->shift) + 7) / 8;
}

ELEMENT vec selecting_bit(const select_params *p, const uint64_t *planes, size_t row, size_t lane) {
    return plane_bit(planes, p->count, p->from, row, lane) ^
           plane_bit(planes, p->count, p->until, row, lane);
}

ELEMENT void element_deal_select(const element_args *k, size_t row, size_t lane) {
    const select_params *p = PARAMS(select, k->params);
    size_t at = k->first_row + row, wrap = wrap_bytes(p);
    cursor c = cursor_at(k, row, lane);
    vec r = low_bits(-load(k->in[MASK], at, lane), p->width);
    vec high = r >> p->shift, top = r >> (p->width - 1);
    if (!p->limits) {
        give(&c, high, 8);
        give(&c, top, wrap);
        return;
    }
    vec t = selecting_bit(p, k->in[SELECT_BIT_MASKS], at, lane);
    give(&c, t, 8);
    give(&c, high & -t, 8);
    give(&c, top & t, wrap);
    give(&c, high & (t - 1), 8);
    give(&c, top & ~t, wrap);
}

ELEMENT void element_select(const element_args *k, size_t row, size_t lane) {
    const select_params *p = PARAMS(select, k->params);
    size_t at = k->first_row + row, wrap = wrap_bytes(p);
    int64_t width = p->width, shift = p->shift;
    uint64_t lift = (uint64_t)1 << (width - 2);
    cursor c = cursor_at(k, row, lane);
    vec sum = low_bits(load(k->in[OPENED], at, lane) + lift, width);
    vec base = (sum >> shift) - (lift >> shift) + (uint64_t)p->offset;
    vec bit = p->limits ? take(&c, 8) : splat(k->lead & 1);
    vec high = take(&c, 8), top = take(&c, wrap);
    if (p->limits) {
        vec flipped =
            -(selecting_bit(p, k->in[SELECT_OPENED_BITS], at, lane) ^ (uint64_t)(p->from < 0));
        bit = choose(flipped, (k->lead & 1) - bit, bit);
        high = choose(flipped, take(&c, 8), high);
        top = choose(flipped, take(&c, wrap), top);
    }
    vec wrapped = wrap ? (top << (width - shift)) & ((sum >> (width - 1)) - 1) : splat(0);
    store(k->out[0], at, lane, base * bit - high + wrapped);
}

#ifndef __cplusplus

static inline bool describe_select(step_description *out, const step *s) {
    const select_params *p = PARAMS(select, s->params.words);
    if (!describe_reader(out, p->count) || !is_width(p->width) ||
        !in_range(p->shift, 0, p->width - 2) ||
        (p->limits && !describe_bits(out, SELECT_OPENED_BITS, p->count, p->limits)))
        return false;
    out->record_bytes = ROW_LANES * (p->limits ? 24 + 2 * wrap_bytes(p) : 8 + wrap_bytes(p));
    return in_range(p->from, NO_LIMIT, p->limits - 1) &&
           in_range(p->until, NO_LIMIT, p->limits - 1);
}

/* `bits` is zeroed if there is no bit, and may be of another opening with as many elements. */
static inline tensor_id add_truncation(step_list *to, const masked_words *x, int shift,
                                       int64_t offset, const masked_bits *bits, int from,
                                       int until) {
    step s = {.kind = STEP_SELECT, .in = {x->opened, x->mask, bits->opened, bits->mask}};
    SET_PARAMS(&s, select, x->count, x->width, shift, offset, bits->limits, from, until);
    return add_step(to, &s);
}

#endif

#endif
