/* For a secret index, shares of a vector of 2^bits words that is 1 there and 0 elsewhere. Times a
 * table, it is a look-up.
 *
 * Dealt: the index has been opened as c = x - a, and the dealer shares the vector of a. Each party
 * rotates its share by c.
 * Opened: nothing more.
 * Error: none. The index is x >> shift, modulo 2^bits. The bits below it are zeros, so those of c
 * and of -a are equal, and nothing carries.
 * Cost: no round, and 8 bytes from the dealer for each word of the vector, or fewer in a narrower
 * ring.
 * Privacy: the parties get only shares, rotate them by c alone, and send nothing. */
#ifndef CASTOR_PROTOCOL_ONE_HOT_H
#define CASTOR_PROTOCOL_ONE_HOT_H

#include "protocol/opening.h"

typedef struct AS_WORDS {
    int64_t count;
    int64_t bits;  /* at least 3, so that a row lies within one element's vector */
    int64_t shift; /* low bits of x, which must be zeros, that are no part of the index */
    int64_t width; /* see dealt_bytes */
} one_hot_params;

ELEMENT void element_deal_one_hot(const element_args *k, size_t row, size_t lane) {
    const one_hot_params *p = PARAMS(one_hot, k->params);
    int64_t bits = p->bits;
    uint64_t word = (k->first_row + row) * ROW_LANES + lane;
    cursor c = cursor_at(k, row, lane);
    vec distance = low_bits(counting_from(word) + (-k->in[MASK][word >> bits] >> p->shift), bits);
    give(&c, equal_bit(distance, splat(0)), dealt_bytes(p->width));
}

ELEMENT void element_one_hot(const element_args *k, size_t row, size_t lane) {
    const one_hot_params *p = PARAMS(one_hot, k->params);
    int64_t bits = p->bits;
    uint64_t word = (k->first_row + row) * ROW_LANES + lane;
    uint64_t last = ((uint64_t)1 << bits) - 1,
             turned = word + (k->in[OPENED][word >> bits] >> p->shift);
    cursor c = cursor_at(k, row, lane);
    vec share = take(&c, dealt_bytes(p->width));
    for (size_t i = 0; i < VEC_LANES; i++)
        k->out[0][(word & ~last) + ((turned + i) & last)] = VEC_LANE(share, i);
}

#ifndef __cplusplus

static inline bool describe_one_hot(step_description *out, const step *s) {
    const one_hot_params *p = PARAMS(one_hot, s->params.words);
    if (!describe_reader(out, p->count) || !in_range(p->bits, 3, 30) ||
        !in_range(p->shift, 0, 64 - p->bits) || (p->width && !is_width(p->width)))
        return false;
    out->out[0].words = p->count << p->bits;
    out->rows = word_rows(p->count << p->bits);
    out->record_bytes = ROW_LANES * dealt_bytes(p->width);
    return true;
}

static inline tensor_id add_one_hot(step_list *to, const masked_words *x, int bits, int shift,
                                    int width) {
    step s = {.kind = STEP_ONE_HOT, .in = {x->opened, x->mask}};
    SET_PARAMS(&s, one_hot, x->count, bits, shift, width);
    return add_step(to, &s);
}

#endif

#endif
