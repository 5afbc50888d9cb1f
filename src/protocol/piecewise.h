/* A piecewise constant function of a compared value: a public base, plus a public rise for each
 * limit that the value has reached. It also turns a compared bit into shares of 0 or 1.
 *
 * Dealt: for each limit, shares of the mask t of its bit. The bit is t where the opened o is 0, and
 * 1 - t where it is 1.
 * Opened: nothing more.
 * Error: none.
 * Cost: no round, and 8 bytes from the dealer for each element and limit, or fewer in a narrower
 * ring or for falling powers of two. A second function of the same bits is free.
 * Privacy: the parties get only shares, and send nothing. */
#ifndef CASTOR_PROTOCOL_PIECEWISE_H
#define CASTOR_PROTOCOL_PIECEWISE_H

#include "protocol/comparison.h"

typedef struct AS_WORDS {
    int64_t count, limits;
    int64_t functions; /* 1 or 2, each with a result */
    int64_t width;     /* see dealt_bytes */
    /* The rises at each limit have this many more low zeros than the next limit's are sure to. */
    int64_t taper;
} piecewise_params;

/* The top bits of a share are lost in its product with those zeros. */
LAYOUT size_t bit_bytes(const piecewise_params *p, int64_t limit) {
    size_t lost = (size_t)(p->taper * (p->limits - 1 - limit)) / 8, bytes = dealt_bytes(p->width);
    return bytes > lost ? bytes - lost : 0;
}

/* The table has each function's base and then its rises. */
enum { PIECEWISE_OPENED_BITS, PIECEWISE_BIT_MASKS, PIECEWISE_TABLE };

ELEMENT void element_deal_piecewise(const element_args *k, size_t row, size_t lane) {
    const piecewise_params *p = PARAMS(piecewise, k->params);
    size_t at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    for (int64_t limit = 0; limit < p->limits; limit++)
        give(&c, plane_bit(k->in[PIECEWISE_BIT_MASKS], p->count, limit, at, lane),
             bit_bytes(p, limit));
}

ELEMENT void element_piecewise(const element_args *k, size_t row, size_t lane) {
    const piecewise_params *p = PARAMS(piecewise, k->params);
    size_t at = k->first_row + row;
    const uint64_t *first = k->in[PIECEWISE_TABLE];
    const uint64_t *last = first + (p->functions - 1) * (p->limits + 1);
    cursor c = cursor_at(k, row, lane);
    vec first_total = splat(first[0] & k->lead), last_total = splat(last[0] & k->lead);
    for (int64_t limit = 0; limit < p->limits; limit++) {
        vec t = take(&c, bit_bytes(p, limit)),
            o = plane_bit(k->in[PIECEWISE_OPENED_BITS], p->count, limit, at, lane);
        vec bit = choose(-o, (k->lead & 1) - t, t);
        first_total += bit * first[limit + 1];
        last_total += bit * last[limit + 1];
    }
    store(k->out[0], at, lane, first_total);
    if (p->functions == 2)
        store(k->out[1], at, lane, last_total);
}

#ifndef __cplusplus

static inline bool describe_piecewise(step_description *out, const step *s) {
    const piecewise_params *p = PARAMS(piecewise, s->params.words);
    if (!describe_bits(out, PIECEWISE_OPENED_BITS, p->count, p->limits) ||
        !in_range(p->functions, 1, STEP_OUTPUTS) || (p->width && !is_width(p->width)) ||
        !in_range(p->taper, 0, 2))
        return false;
    out->in[PIECEWISE_TABLE] = exactly(AS_PUBLIC, p->functions * (p->limits + 1));
    for (int i = 0; i < p->functions; i++)
        out->out[i] = exactly(AS_SHARE, p->count);
    out->rows = word_rows(p->count);
    out->record_bytes = 0;
    for (int64_t limit = 0; limit < p->limits; limit++)
        out->record_bytes += ROW_LANES * bit_bytes(p, limit);
    return true;
}

/* The results are in the returned step's `out`. */
static inline step add_piecewise(step_list *to, const masked_bits *bits, const uint64_t *table,
                                 int functions) {
    step s = {.kind = STEP_PIECEWISE, .in = {bits->opened, bits->mask}};
    s.in[PIECEWISE_TABLE] = to->constant(to, table, functions * (bits->limits + 1));
    int64_t taper = 2;
    for (int function = 0; function < functions; function++)
        for (int64_t limit = 0; limit < bits->limits; limit++) {
            uint64_t rise = table[function * (bits->limits + 1) + limit + 1];
            while (rise && __builtin_ctzll(rise) < taper * (bits->limits - 1 - limit))
                taper--;
        }
    SET_PARAMS(&s, piecewise, bits->count, bits->limits, functions, 0, taper);
    add_step(to, &s);
    return s;
}

/* Shares of the compared bits themselves, modulo 2^width. There is one limit. */
static inline tensor_id add_bit_shares(step_list *to, const masked_bits *bits, int width) {
    step s = {.kind = STEP_PIECEWISE, .in = {bits->opened, bits->mask}};
    s.in[PIECEWISE_TABLE] = to->constant(to, (const uint64_t[]){0, 1}, 2);
    SET_PARAMS(&s, piecewise, bits->count, 1, 1, width, 0);
    return add_step(to, &s);
}

#endif

#endif
