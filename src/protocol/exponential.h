/* The exponential of an opened value.
 *
 * Cut c = x + r and r into whole blocks and remainders. Then x is d blocks, plus c's remainder,
 * less r's, where d is the difference of their block numbers:
 *
 *     e^x = e^(d blocks - r's remainder) * e^(c's remainder)
 *
 * Dealt: shares of the first factor, for each value that c's block number can have modulo `blocks`,
 * taking d to be one of the `blocks` values from `lowest` up. The parties pick their entry by c,
 * and multiply it by the second factor, which is public.
 * Opened: nothing more.
 * Error: the rounding of both factors. If d is outside its range the result means nothing, so the
 * caller compares.
 * Cost: no round, and 8 bytes from the dealer for each element and block, or fewer in a narrower
 * ring. Privacy: the parties get only shares of the table, index it by c alone, and send nothing.
 */
#ifndef CASTOR_PROTOCOL_EXPONENTIAL_H
#define CASTOR_PROTOCOL_EXPONENTIAL_H

#include "protocol/element/q30.h"
#include "protocol/opening.h"

typedef struct AS_WORDS {
    int64_t count;
    int64_t frac;       /* of the value */
    int64_t block_bits; /* a block is 2^block_bits long */
    int64_t blocks;     /* a power of two */
    int64_t lowest;
    int64_t entry_frac, factor_frac; /* the result has their sum */
    int64_t ring;                    /* the result's width: see dealt_bytes */
} exponential_params;

#define Q30_LN_2 744261118U
#define Q31_LOG2_E 3098164009U

/* e^u with `frac` fractional bits, for u with 26 and within +-32. The result is below 2^61. */
ELEMENT vec exp_fixed(vec u, int64_t frac) {
    vec power = shift_signed(u * Q31_LOG2_E, 27);
    vec x = q30_times(low_bits(power, 30), splat(Q30_LN_2));
    vec tail = taylor(720, x, taylor(5040, x, taylor(40320, x, splat(Q30_ONE / 362880))));
    tail = taylor(6, x, taylor(24, x, taylor(120, x, tail)));
    vec mantissa = taylor(1, x, taylor(1, x, taylor(2, x, tail)));
    vec drop = (uint64_t)(61 - frac) - shift_signed(power, 30);
    drop = (drop | shift_signed(63 - drop, 63)) & 63;
    return (((mantissa << 32) >> drop) + 1) >> 1;
}

ELEMENT vec block_number(const exponential_params *p, vec word) {
    return word >> (p->frac + p->block_bits);
}

/* With 26 fractional bits. */
ELEMENT vec block_remainder(const exponential_params *p, vec word) {
    return (word << (64 - p->frac - p->block_bits)) >> (38 - p->block_bits);
}

ELEMENT void element_deal_exponential(const element_args *k, size_t row, size_t lane) {
    const exponential_params *p = PARAMS(exponential, k->params);
    cursor c = cursor_at(k, row, lane);
    vec r = -load(k->in[MASK], k->first_row + row, lane), remainder = block_remainder(p, r);
    uint64_t lowest = (uint64_t)p->lowest, last = (uint64_t)p->blocks - 1;
    for (uint64_t v = 0; v <= last; v++) {
        vec d = ((v - lowest - block_number(p, r)) & last) + lowest;
        give(&c, exp_fixed((d << (26 + p->block_bits)) - remainder, p->entry_frac),
             dealt_bytes(p->ring));
    }
}

ELEMENT void element_exponential(const element_args *k, size_t row, size_t lane) {
    const exponential_params *p = PARAMS(exponential, k->params);
    size_t at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    vec opened = load(k->in[OPENED], at, lane), entry = splat(0);
    vec block = block_number(p, opened) & (uint64_t)(p->blocks - 1);
    for (uint64_t v = 0; v < (uint64_t)p->blocks; v++)
        entry |= take(&c, dealt_bytes(p->ring)) & -equal_bit(block, splat(v));
    store(k->out[0], at, lane, entry * exp_fixed(block_remainder(p, opened), p->factor_frac));
}

#ifndef __cplusplus

static inline bool describe_exponential(step_description *out, const step *s) {
    const exponential_params *p = PARAMS(exponential, s->params.words);
    out->record_bytes = (size_t)p->blocks * ROW_LANES * dealt_bytes(p->ring);
    return describe_reader(out, p->count) && in_range(p->block_bits, 0, 4) &&
           in_range(p->frac, 1 - p->block_bits, 63 - p->block_bits) &&
           in_range(p->blocks, 1, MAX_TERMS) && in_range(p->entry_frac, 0, 61) &&
           in_range(p->factor_frac, 0, 61) && (!p->ring || is_width(p->ring));
}

/* Fills in the count of `params`. */
static inline tensor_id add_exponential(step_list *to, const masked_words *x,
                                        exponential_params params) {
    step s = {.kind = STEP_EXPONENTIAL, .in = {x->opened, x->mask}};
    params.count = x->count;
    memcpy(s.params.words, &params, sizeof params);
    return add_step(to, &s);
}

#endif

#endif
