/* For a secret index, shares of a vector of 2^bits words that is 1 there and 0 elsewhere. Times a
 * table, it is a look-up.
 *
 * Dealt: the index has been opened as c = x - a, and the dealer shares the vector of a. Each party
 * rotates its share by c.
 * Opened: nothing more.
 * Error: none. The index is taken modulo 2^bits.
 * Cost: no round, and 8 bytes from the dealer for each word of the vector.
 * Privacy: the parties get only shares, rotate them by c alone, and send nothing. */
#ifndef CASTOR_PROTOCOL_ONE_HOT_H
#define CASTOR_PROTOCOL_ONE_HOT_H

#include "protocol/opening.h"

typedef struct AS_WORDS {
    int64_t count;
    int64_t bits; /* at least 3, so that a row lies within one element's vector */
} one_hot_params;

ELEMENT void element_deal_one_hot(const element_args *k, size_t row, size_t lane) {
    int64_t bits = PARAMS(one_hot, k->params)->bits;
    uint64_t word = (k->first_row + row) * ROW_LANES + lane;
    cursor c = cursor_at(k, row, lane);
    vec distance = low_bits(counting_from(word) - k->in[MASK][word >> bits], bits);
    give(&c, equal_bit(distance, splat(0)), 8);
}

ELEMENT void element_one_hot(const element_args *k, size_t row, size_t lane) {
    int64_t bits = PARAMS(one_hot, k->params)->bits;
    uint64_t word = (k->first_row + row) * ROW_LANES + lane;
    uint64_t last = ((uint64_t)1 << bits) - 1, turned = word + k->in[OPENED][word >> bits];
    cursor c = cursor_at(k, row, lane);
    vec share = take(&c, 8);
    for (size_t i = 0; i < VEC_LANES; i++)
        k->out[0][(word & ~last) + ((turned + i) & last)] = VEC_LANE(share, i);
}

#ifndef __cplusplus

static inline bool describe_one_hot(step_description *out, const step *s) {
    const one_hot_params *p = PARAMS(one_hot, s->params.words);
    if (!describe_reader(out, p->count) || !in_range(p->bits, 3, 30))
        return false;
    out->out[0].words = p->count << p->bits;
    out->rows = word_rows(p->count << p->bits);
    out->record_bytes = ROW_BYTES;
    return true;
}

static inline tensor_id add_one_hot(step_list *to, const masked_words *x, int bits) {
    step s = {.kind = STEP_ONE_HOT, .in = {x->opened, x->mask}};
    SET_PARAMS(&s, one_hot, x->count, bits);
    return add_step(to, &s);
}

#endif

#endif
