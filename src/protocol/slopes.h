/* An opened value, truncated, times a piecewise constant function that is zero below its first
 * limit. It does what piecewise.h and a product do, in one round fewer and with more traffic.
 *
 * Dealt: for each limit, what truncation.h deals for a bit. The terms t h are shared as one sum.
 * Opened: nothing more.
 * Error: the truncation's, which rounds the same way for every limit.
 * Cost: no round. For each element the dealer sends n bytes, and 2n + 2w for each limit.
 * Privacy: the parties get only shares, pick among them by bits that are open, and send nothing. */
#ifndef CASTOR_PROTOCOL_SLOPES_H
#define CASTOR_PROTOCOL_SLOPES_H

#include "protocol/truncation.h"

/* With no `from`, `until` or `form`. */
typedef select_params slopes_params;

/* How much the factor rises at each limit. */
enum { SLOPES_RISES = SELECT_BIT_MASKS + 1 };

ELEMENT void element_deal_slopes(const element_args *k, size_t row, size_t lane) {
    const slopes_params *p = PARAMS(slopes, k->params);
    size_t at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    shifted_word r = truncate_mask(p, load(k->in[MASK], at, lane));
    vec total = splat(0);
    for (int64_t limit = 0; limit < p->limits; limit++) {
        vec t = plane_bit(k->in[SELECT_BIT_MASKS], p->count, limit, at, lane);
        total += give_times_bit(&c, p, r, t) * k->in[SLOPES_RISES][limit];
    }
    give(&c, total, dealt_bytes(p->ring));
}

ELEMENT void element_slopes(const element_args *k, size_t row, size_t lane) {
    const slopes_params *p = PARAMS(slopes, k->params);
    size_t at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    shifted_word opened = truncate_opened(p, load(k->in[OPENED], at, lane));
    vec total = splat(0);
    for (int64_t limit = 0; limit < p->limits; limit++) {
        vec o = plane_bit(k->in[SELECT_OPENED_BITS], p->count, limit, at, lane);
        total += take_times_bit(&c, p, opened, o) * k->in[SLOPES_RISES][limit];
    }
    store(k->out[0], at, lane, total - take(&c, dealt_bytes(p->ring)));
}

#ifndef __cplusplus

static inline bool describe_slopes(step_description *out, const step *s) {
    const slopes_params *p = PARAMS(slopes, s->params.words);
    if (!p->limits || !describe_truncation(out, p))
        return false;
    out->in[SLOPES_RISES] = exactly(AS_PUBLIC, p->limits);
    out->record_bytes = ROW_LANES * ((size_t)p->limits * times_bit_bytes(p) + dealt_bytes(p->ring));
    return true;
}

/* `bits` may be of another opening with as many elements. */
static inline tensor_id add_slopes(step_list *to, const masked_words *x, int shift, int64_t offset,
                                   const masked_bits *bits, const uint64_t *rises) {
    step s = {.kind = STEP_SLOPES, .in = {x->opened, x->mask, bits->opened, bits->mask}};
    s.in[SLOPES_RISES] = to->constant(to, rises, bits->limits);
    SET_PARAMS(&s, slopes, x->count, x->width, shift, offset, .limits = bits->limits);
    return add_step(to, &s);
}

#endif

#endif
