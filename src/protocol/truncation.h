/* Truncation: shares of an opened value with its low bits dropped, and optionally times a compared
 * bit. It is the rescale after a product, and the last step of a ReLU.
 *
 * The value is below 2^(width - 2) in magnitude, and has been opened as c = x + r. Lifted by that
 * much its top bit is clear, so adding r wrapped exactly if r's top bit is set and c's is not:
 *
 *     x >> shift  =  (c >> shift) - (r >> shift) + top(r) (1 - top(c)) 2^(width - shift)
 *
 * Dealt: shares of h = r >> shift and of top(r). To multiply by a bit o XOR t, the dealer shares t,
 * the two products of top(r) with t and with 1 - t, of which the parties pick one by o, and both
 * terms of (o XOR t) h = t h + o (1 - 2t) h. If the result may be split, the dealer keeps h, or t
 * h, as its own part. Opened: nothing more.
 *
 * Error: the carry out of the dropped bits is ignored, so the result is x >> shift or one more, and
 * is right on average.
 *
 * Cost: no round. For each element the dealer sends n + w bytes, or 3n + 2w with a bit, and n fewer
 * for a split result. The result is needed in a ring of n bytes, of which w lie above its bit
 * number width - shift.
 *
 * Privacy: the parties get only shares, and send nothing. Which way a result was rounded depends on
 * the low bits of r, so it must not leave as an output without exact rounding. */
#ifndef CASTOR_PROTOCOL_TRUNCATION_H
#define CASTOR_PROTOCOL_TRUNCATION_H

#include "protocol/comparison.h"

/* The bit is that of limit `from` XOR that of limit `until`, which for rising limits says that the
 * value lies between them. A `from` of NO_LIMIT is the bit 1, and such an `until` the bit 0. */
enum { NO_LIMIT = -1 };

typedef enum {
    SELECT_SHARES,
    SELECT_SPLIT,
    /* With no bit, for an opening that continues this one. A second result has each party's share
     * of -h, and at the dealer their sum, or for two parties' sides their difference. */
    SELECT_FACTOR,
    SELECT_SIDED_FACTOR,
    SELECT_FORMS
} select_form;

typedef struct AS_WORDS {
    int64_t count, width, shift;
    int64_t offset; /* added after the shift */
    int64_t limits; /* of the comparison; 0 if there is no bit */
    int64_t from, until;
    int64_t ring; /* the result's width: see dealt_bytes */
    int64_t form;
} select_params;

enum { SELECT_OPENED_BITS = 2, SELECT_BIT_MASKS };

/* The shares of top(r) are multiplied by 2^(width - shift), so they need only the bits above. */
LAYOUT size_t wrap_bytes(const select_params *p) {
    size_t below = (size_t)(p->width - p->shift) / 8;
    return dealt_bytes(p->ring) > below ? dealt_bytes(p->ring) - below : 0;
}

/* What a bit adds to each element's record. */
LAYOUT size_t times_bit_bytes(const select_params *p) {
    return 2 * (dealt_bytes(p->ring) + wrap_bytes(p));
}

ELEMENT vec selecting_bit(const select_params *p, const uint64_t *planes, size_t row, size_t lane) {
    return plane_bit(planes, p->count, p->from, row, lane) ^
           plane_bit(planes, p->count, p->until, row, lane);
}

/* One side of a truncation: the word after the shift, and its top bit before it. */
typedef struct {
    vec high, top;
} shifted_word;

ELEMENT shifted_word truncate_mask(const select_params *p, vec mask) {
    vec r = low_bits(-mask, p->width);
    shifted_word side = {r >> p->shift, r >> (p->width - 1)};
    return side;
}

ELEMENT shifted_word truncate_opened(const select_params *p, vec opened) {
    uint64_t lift = (uint64_t)1 << (p->width - 2);
    vec sum = low_bits(opened + lift, p->width);
    shifted_word side = {(sum >> p->shift) - (lift >> p->shift) + (uint64_t)p->offset,
                         sum >> (p->width - 1)};
    return side;
}

ELEMENT vec wrap_term(const select_params *p, shifted_word opened, vec top_share) {
    return wrap_bytes(p) ? (top_share << (p->width - p->shift)) & (opened.top - 1) : splat(0);
}

/* Returns t h, which is left to the caller to share or to keep. */
ELEMENT vec give_times_bit(cursor *c, const select_params *p, shifted_word r, vec t) {
    give(c, t, dealt_bytes(p->ring));
    give(c, (r.high ^ -t) + t, dealt_bytes(p->ring));
    give(c, r.top & t, wrap_bytes(p));
    give(c, r.top & ~t, wrap_bytes(p));
    return r.high & -t;
}

/* A share of the truncated value times o XOR t, plus t h. */
ELEMENT vec take_times_bit(cursor *c, const select_params *p, shifted_word opened, vec o) {
    vec t = take(c, dealt_bytes(p->ring)), signed_high = take(c, dealt_bytes(p->ring));
    vec top = take(c, wrap_bytes(p));
    top = choose(-o, take(c, wrap_bytes(p)), top);
    return opened.high * choose(-o, (c->k->lead & 1) - t, t) - (signed_high & -o) +
           wrap_term(p, opened, top);
}

ELEMENT void element_deal_select(const element_args *k, size_t row, size_t lane) {
    const select_params *p = PARAMS(select, k->params);
    size_t at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    shifted_word r = truncate_mask(p, load(k->in[MASK], at, lane));
    vec high = r.high;
    if (p->limits)
        high = give_times_bit(&c, p, r, selecting_bit(p, k->in[SELECT_BIT_MASKS], at, lane));
    else
        give(&c, r.top, wrap_bytes(p));
    if (p->form == SELECT_SPLIT) {
        store(k->out[0], at, lane, -high);
        return;
    }
    if (p->form == SELECT_SIDED_FACTOR && k->streams == 1) {
        vec drawn_less_sent = (peek_sum(&c, dealt_bytes(p->ring)) << 1) - high;
        store(k->out[1], at, lane, (drawn_less_sent ^ k->lead) - k->lead);
    } else if (p->form != SELECT_SHARES) {
        store(k->out[1], at, lane, -high);
    }
    give(&c, high, dealt_bytes(p->ring));
}

ELEMENT void element_select(const element_args *k, size_t row, size_t lane) {
    const select_params *p = PARAMS(select, k->params);
    size_t at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    shifted_word opened = truncate_opened(p, load(k->in[OPENED], at, lane));
    vec result;
    if (p->limits) {
        vec o = selecting_bit(p, k->in[SELECT_OPENED_BITS], at, lane) ^ (uint64_t)(p->from < 0);
        result = take_times_bit(&c, p, opened, o);
    } else {
        result = (opened.high & k->lead) + wrap_term(p, opened, take(&c, wrap_bytes(p)));
    }
    vec high = p->form == SELECT_SPLIT ? splat(0) : take(&c, dealt_bytes(p->ring));
    store(k->out[0], at, lane, result - high);
    if (p->form >= SELECT_FACTOR)
        store(k->out[1], at, lane, -high);
}

#ifndef __cplusplus

static inline bool describe_truncation(step_description *out, const select_params *p) {
    return describe_reader(out, p->count) && is_width(p->width) &&
           in_range(p->shift, 0, p->width - 2) && (!p->ring || is_width(p->ring)) &&
           (!p->limits || describe_bits(out, SELECT_OPENED_BITS, p->count, p->limits));
}

static inline bool describe_select(step_description *out, const step *s) {
    const select_params *p = PARAMS(select, s->params.words);
    if (!describe_truncation(out, p) || !in_range(p->form, 0, SELECT_FORMS - 1))
        return false;
    size_t bytes = p->limits ? times_bit_bytes(p) : wrap_bytes(p);
    if (p->form == SELECT_SPLIT)
        out->out[0].held = AS_SPLIT;
    else
        bytes += dealt_bytes(p->ring);
    if (p->form >= SELECT_FACTOR)
        out->out[1] = exactly(AS_SPLIT, p->count);
    out->record_bytes = ROW_LANES * bytes;
    return bytes > 0 && in_range(p->from, NO_LIMIT, p->limits - 1) &&
           in_range(p->until, NO_LIMIT, p->limits - 1);
}

/* `bits` is zeroed if there is no bit, and may be of another opening with as many elements. */
static inline tensor_id add_truncation(step_list *to, const masked_words *x, int shift,
                                       int64_t offset, const masked_bits *bits, int from,
                                       int until) {
    step s = {.kind = STEP_SELECT, .in = {x->opened, x->mask, bits->opened, bits->mask}};
    SET_PARAMS(&s, select, x->count, x->width, shift, offset, bits->limits, from, until, 0,
               SELECT_SHARES);
    return add_step(to, &s);
}

#endif

#endif
