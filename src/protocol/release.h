/* Releasing an output: it is rounded exactly to the owner's grid, and zeroed if the range alarm has
 * failed. Low bits would otherwise show the client how inner values were rounded, times weights.
 *
 * The value has been opened as c = x + r. With C = c + 2^(shift - 1),
 *
 *     round(x / 2^shift) = (C >> shift) - (r >> shift) - [C mod 2^shift < r mod 2^shift]
 *
 * modulo 2^(width - shift), which holds all of the result. A comparison of the low bits gives the
 * last term, as a bit of the parties XOR one of the dealer. The alarm's "no failure" has that form
 * too, and the parties also have shares of it, to multiply C >> shift by.
 *
 * A plan with no alarm need open only the low bits. The parties then take the remainder of
 * x + 2^(shift - 1) from their shares of x, and the dealt values have its terms in r.
 *
 * Dealt: shares of the last two terms times "no failure", for each of the four values that the
 * parties' two bits can have. The parties pick one.
 * Opened: nothing more.
 * Error: none; a half rounds up. The result is moved to the top of its word, since the bits that
 * would lie above it depend on r.
 * Cost: no round beyond the comparison's and the alarm's. For each element the dealer sends up to
 * four fields of (width - shift) / 8 bytes.
 * Privacy: given x and the alarm's bits, the result depends on no mask. So this rounding tells a
 * client nothing more when it also has a party's view, or the dealer's. */
#ifndef CASTOR_PROTOCOL_RELEASE_H
#define CASTOR_PROTOCOL_RELEASE_H

#include "protocol/range_alarm.h"

typedef struct AS_WORDS {
    int64_t count, width;
    int64_t shift;    /* with 0 there is no comparison */
    int64_t guarded;  /* 0 if the plan has no alarm */
    int64_t level;    /* of the alarm that zeroes it: a failure, or for a strict model a doubt */
    int64_t low_only; /* 1 if only the bits up to number `shift` were opened */
} release_params;

enum {
    RELEASE_LOW_OPENED = 2,
    RELEASE_LOW_MASK,
    RELEASE_ALARM_OPENED,
    RELEASE_ALARM_MASK,
    RELEASE_ALARM_SHARES,
    RELEASE_VALUE
};

LAYOUT size_t released_bytes(const release_params *p) {
    return (size_t)(p->width - (p->low_only ? 0 : p->shift) + 7) / 8;
}

LAYOUT uint64_t release_half(int64_t shift) {
    return ((uint64_t)1 << shift) >> 1;
}

/* One side of the borrow, from that side of the comparison and of C or r. */
ELEMENT vec borrow_side(const release_params *p, const uint64_t *plane, vec word, size_t row,
                        size_t lane) {
    return p->shift ? plane_bit(plane, p->count, 0, row, lane) ^ (word >> p->shift & 1) : splat(0);
}

/* One side of "no failure": its element of each of two planes. */
ELEMENT uint64_t alarm_side(const release_params *p, const uint64_t *planes) {
    return (planes[0] ^ planes[ROW_LANES]) >> p->level & 1;
}

ELEMENT void element_deal_release(const element_args *k, size_t row, size_t lane) {
    const release_params *p = PARAMS(release, k->params);
    size_t at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    vec r = -load(k->in[MASK], at, lane);
    vec borrow = borrow_side(p, k->in[RELEASE_LOW_MASK], r, at, lane);
    if (p->low_only) {
        vec kept = low_bits(r, p->shift);
        if (k->in[RELEASE_VALUE])
            kept += load(k->in[RELEASE_VALUE], at, lane);
        give(&c, (borrow << p->shift) - kept, released_bytes(p));
        give(&c, ((borrow ^ 1) << p->shift) - kept, released_bytes(p));
        return;
    }
    uint64_t well = p->guarded ? alarm_side(p, k->in[RELEASE_ALARM_MASK]) : 1;
    for (uint64_t their_well = 0; their_well <= (uint64_t)p->guarded; their_well++)
        for (uint64_t their_borrow = 0; their_borrow <= (p->shift > 0); their_borrow++)
            give(&c, ((r >> p->shift) + (borrow ^ their_borrow)) & -(well ^ their_well),
                 released_bytes(p));
}

ELEMENT void element_release(const element_args *k, size_t row, size_t lane) {
    const release_params *p = PARAMS(release, k->params);
    size_t at = k->first_row + row, bytes = released_bytes(p);
    cursor c = cursor_at(k, row, lane);
    vec opened = load(k->in[OPENED], at, lane) + release_half(p->shift);
    if (p->guarded && alarm_side(p, k->in[RELEASE_ALARM_OPENED]))
        c.at += k->record_bytes / 2;
    vec rest = take(&c, bytes);
    /* The comparison's bit is inverted, to say that a limit is reached. */
    if (p->shift)
        rest = choose(-borrow_side(p, k->in[RELEASE_LOW_OPENED], opened, at, lane), rest,
                      take(&c, bytes));
    if (p->low_only) {
        vec moved = (release_half(p->shift) - low_bits(opened, p->shift)) & k->lead;
        store(k->out[0], at, lane,
              (load(k->in[RELEASE_VALUE], at, lane) + moved - rest) << (64 - p->width));
        return;
    }
    uint64_t well = p->guarded ? k->in[RELEASE_ALARM_SHARES][p->level * ROW_LANES] : k->lead & 1;
    store(k->out[0], at, lane, ((opened >> p->shift) * well - rest) << (64 - p->width + p->shift));
}

#ifndef __cplusplus

static inline bool describe_release(step_description *out, const step *s) {
    const release_params *p = PARAMS(release, s->params.words);
    if (!describe_reader(out, p->count) || !is_width(p->width) ||
        !in_range(p->shift, 0, p->width - 1) || !in_range(p->guarded, 0, 1) ||
        !in_range(p->level, 0, ALARM_LEVELS - 1) || (p->low_only && (p->guarded || !p->shift)))
        return false;
    if (p->low_only)
        out->in[RELEASE_VALUE] = exactly(AS_SHARE | AS_SPLIT, p->count);
    if (p->shift)
        describe_bits(out, RELEASE_LOW_OPENED, p->count, 1);
    if (p->guarded) {
        describe_bits(out, RELEASE_ALARM_OPENED, ALARM_WORDS, 2);
        out->in[RELEASE_ALARM_SHARES] = exactly(AS_SHARE, ALARM_WORDS);
    }
    out->record_bytes = ROW_LANES * released_bytes(p) << ((p->shift > 0) + p->guarded);
    return true;
}

/* Shares of the result times 2^(64 - width + shift). `alarm` is zeroed if there is none. */
static inline tensor_id add_release(step_list *to, const masked_words *x, int shift,
                                    const alarm_result *alarm, alarm_level level) {
    uint64_t limit = -release_half(shift);
    masked_bits low = shift ? add_comparison(to, x, 0, shift, &limit, 1) : (masked_bits){0};
    step s = {.kind = STEP_RELEASE,
              .in = {x->opened, x->mask, low.opened, low.mask, alarm->bits.opened, alarm->bits.mask,
                     alarm->shares}};
    SET_PARAMS(&s, release, x->count, x->width, shift, alarm->shares != 0, level, false);
    return add_step(to, &s);
}

/* The same with no alarm, for a `secret` that fits in `width` bits. `x` opens its low shift + 1. */
static inline tensor_id add_release_of_low_bits(step_list *to, tensor_id secret, int width,
                                                const masked_words *x, int shift) {
    uint64_t limit = -release_half(shift);
    masked_bits low = add_comparison(to, x, 0, shift, &limit, 1);
    step s = {.kind = STEP_RELEASE,
              .in = {x->opened, x->mask, low.opened, low.mask, [RELEASE_VALUE] = secret}};
    SET_PARAMS(&s, release, x->count, width, shift, .low_only = true);
    return add_step(to, &s);
}

#endif

#endif
