/* The range alarm: whether any value of a job left its range (a failure), or came near its end or
 * was too small to be exact (a doubt). Nothing about any one value is opened.
 *
 * For each of the two levels the parties keep XOR shares of a digest, which stays zero while all is
 * well. Every failure is a doubt too. A test adds a hash of each element's position to it if that
 * element fails.
 *
 * Range. A value that has been opened as c = x + r is tested by the top bits C and R of c and r,
 * whose difference is the top of x, or one more if the bits below carried.
 *
 * - Doubt: take the bits above `doubt_bits` of c + 2^doubt_bits and of r. If |x| < 2^doubt_bits
 *   then C - R is 0 or 1, and so (C - b) / 2 = R / 2, where b is the low bit of R. The dealer
 * shares b, and the hashes of its R / 2. The parties pick the hash of C / 2 or (C - 1) / 2 by their
 *   shares of b. The two sides cancel unless they differ, as they must past 3 * 2^doubt_bits.
 * - Failure: take the three bits from `limit_bits` - 1 up. If |x| <= 2^limit_bits then C - R is
 *   from -2 to 2 modulo 8. The dealer shares the table of the C for which it is not, and the
 * parties look up theirs. That catches every x from 1.5 to 2.5 times the limit, and every x up to
 * twice the limit for which a truncation would have gone wrong.
 *
 * Flag. A compared bit o XOR t is added directly: the parties hash o, and the dealer shares the
 * hashes of t.
 *
 * Result. The digests are folded to a word each and opened under a mask t, as o. A comparison of
 * t - o with 0 and 1 then says on shares whether the low ALARM_BITS of each digest are zero.
 *
 * Error: no false alarm. A word that has wrapped to a random value passes the test for a doubt with
 * a chance of 2^(doubt_bits + 2 - width). Taking the hash as random, failed tests cancel with a
 * chance of 2^-ALARM_BITS.
 *
 * Cost: no round and no message between parties for a test. The dealer sends 10 bits for each
 * element, or 2 with no limit, and 1 for a flag. The result takes four rounds.
 *
 * Privacy: the parties get only shares of functions of r, and index them by c alone. The digests,
 * which depend on where a test failed, are opened only under a fresh mask. The result stays shared
 * until the client adds it up. Which values are tested depends only on their public bounds. */
#ifndef CASTOR_PROTOCOL_RANGE_ALARM_H
#define CASTOR_PROTOCOL_RANGE_ALARM_H

#include "protocol/alarm_state.h"
#include "protocol/piecewise.h"

enum { ALARM_BITS = 47 };

/* A step's digests have a row for each level, for each of its plane rows. It carries on those of
 * the step before, which had `earlier_rows`, or 0 if there was none. */
typedef struct AS_WORDS {
    int64_t count, earlier_rows;
    int64_t width;
    int64_t doubt_bits;
    int64_t limit_bits; /* 0 if the value may fill the width */
} range_params;

typedef struct AS_WORDS {
    int64_t level;
    int64_t chosen;   /* an element's flag is the XOR of the limits whose bits are set here, */
    int64_t inverted; /* and of this */
    int64_t paired;   /* if 1, elements 2i and 2i + 1 have one hash, and so fail if they differ */
} flag_rule;

typedef struct AS_WORDS {
    int64_t count, earlier_rows;
    int64_t limits;
    flag_rule rule;
} flag_params;

typedef struct AS_WORDS {
    int64_t earlier_rows;
} fold_params;

/* A range test reads OPENED and MASK, and a flag the same two of a comparison. */
enum { EARLIER_DIGESTS = 2 };

/* ---- Digests ---- */

/* The hash of a number at a position, with the constants of SplitMix64. */
ELEMENT vec hash_at(vec position, vec number) {
    vec z = ((position + 1) * 0x9e3779b97f4a7c15 + number) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 30) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

ELEMENT vec positions_of(size_t row, size_t lane) {
    return counting_from(row * ROW_LANES + lane);
}

/* All ones for the elements that exist, and zero for a last row's padding. */
ELEMENT vec unless_padding(vec position, int64_t count) {
    return shift_signed(position - (uint64_t)count, 63);
}

/* The end of the element rows of a plane row. */
ELEMENT size_t plane_row_end(size_t row, int64_t count) {
    return row * 64 + 64 < word_rows(count) ? row * 64 + 64 : word_rows(count);
}

/* Stores `added` with this row's part of the earlier digests. Those take a step of an xorshift
 * generator, which is linear and keeps them from zero, so that two equal failures do not cancel. */
ELEMENT void store_digest(const element_args *k, int64_t count, int64_t earlier_rows, size_t row,
                          size_t lane, size_t level, vec added) {
    vec earlier = splat(0);
    for (size_t i = row; i < (size_t)earlier_rows; i += plane_rows(count))
        earlier ^= load(k->in[EARLIER_DIGESTS], i * ALARM_LEVELS + level, lane);
    earlier ^= earlier << 13;
    earlier ^= earlier >> 7;
    store(k->out[0], row * ALARM_LEVELS + level, lane, added ^ earlier ^ earlier << 17);
}

/* ---- Range. A record has the plane of b, the hashes of R / 2, and a table for each element. ----
 */

ELEMENT vec doubt_top(const range_params *p, vec word) {
    return low_bits(word, p->width) >> (p->doubt_bits + 1);
}

ELEMENT vec limit_top(const range_params *p, vec word) {
    return word >> (p->limit_bits - 1) & 7;
}

ELEMENT void element_deal_range(const element_args *k, size_t row, size_t lane) {
    const range_params *p = PARAMS(range, k->params);
    size_t first = (k->first_row + row) * 64, end = plane_row_end(k->first_row + row, p->count);
    cursor c = cursor_at(k, row, lane);
    vec odd = splat(0), hashes = splat(0);
    for (size_t i = first; i < end; i++) {
        vec position = positions_of(i, lane), top = doubt_top(p, -load(k->in[MASK], i, lane));
        odd |= (top & 1) << (i - first);
        hashes ^= hash_at(position, top >> 1) & unless_padding(position, p->count);
    }
    give_plane(&c, odd);
    give_plane(&c, hashes);
    for (size_t i = first; p->limit_bits && i < first + 64; i++) {
        /* Entries R + 3 to R + 5, modulo 8. */
        vec outside = splat(0x38) << limit_top(p, i < end ? -load(k->in[MASK], i, lane) : splat(0));
        give_bits(&c, outside | outside >> 8, 1);
    }
}

ELEMENT void element_range(const element_args *k, size_t row, size_t lane) {
    const range_params *p = PARAMS(range, k->params);
    size_t at = k->first_row + row, first = at * 64, end = plane_row_end(at, p->count);
    uint64_t lift = (uint64_t)1 << p->doubt_bits;
    cursor c = cursor_at(k, row, lane);
    vec odd = take(&c, 8), doubt = take(&c, 8), failure = splat(0);
    for (size_t i = first; i < end; i++) {
        vec position = positions_of(i, lane), exists = unless_padding(position, p->count);
        vec opened = load(k->in[OPENED], i, lane);
        vec if_even = hash_at(position, doubt_top(p, opened + lift) >> 1) & exists;
        vec if_odd = hash_at(position, doubt_top(p, opened - lift) >> 1) & exists;
        doubt ^= (if_even & k->lead) ^ ((if_even ^ if_odd) & -(odd >> (i - first) & 1));
        if (p->limit_bits)
            failure ^= if_even & -(take(&c, 1) >> limit_top(p, opened) & 1);
    }
    store_digest(k, p->count, p->earlier_rows, at, lane, ALARM_FAILURE, failure);
    store_digest(k, p->count, p->earlier_rows, at, lane, ALARM_DOUBT, doubt);
}

/* ---- Flag ---- */

ELEMENT vec hash_flags(const flag_params *p, const uint64_t *planes, uint64_t inverted, size_t row,
                       size_t lane) {
    vec flags = splat(inverted), hashes = splat(0);
    for (size_t limit = 0; limit < (size_t)p->limits; limit++)
        if ((uint64_t)p->rule.chosen >> limit & 1)
            flags ^= load(planes, limit * plane_rows(p->count) + row, lane);
    for (size_t i = row * 64; i < plane_row_end(row, p->count); i++) {
        vec position = positions_of(i, lane), set = -(flags >> i % 64 & 1);
        hashes ^= hash_at(position >> p->rule.paired, splat(0)) & set &
                  unless_padding(position, p->count);
    }
    return hashes;
}

ELEMENT void element_deal_flag(const element_args *k, size_t row, size_t lane) {
    cursor c = cursor_at(k, row, lane);
    give_plane(&c, hash_flags(PARAMS(flag, k->params), k->in[MASK], 0, k->first_row + row, lane));
}

ELEMENT void element_flag(const element_args *k, size_t row, size_t lane) {
    const flag_params *p = PARAMS(flag, k->params);
    size_t at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    vec opened = hash_flags(p, k->in[OPENED], p->rule.inverted ? ~(uint64_t)0 : 0, at, lane);
    vec added = take(&c, 8) ^ (opened & k->lead);
    for (size_t level = 0; level < ALARM_LEVELS; level++)
        store_digest(k, p->count, p->earlier_rows, at, lane, level,
                     level >= (size_t)p->rule.level ? added : splat(0));
}

/* ---- Fold: a row for each level, with all its digests in the first word, shared afresh ---- */

ELEMENT void element_deal_fold(const element_args *k, size_t row, size_t lane) {
    cursor c = cursor_at(k, row, lane);
    give_plane(&c, splat(0));
}

ELEMENT void element_fold(const element_args *k, size_t row, size_t lane) {
    size_t level = k->first_row + row, rows = (size_t)PARAMS(fold, k->params)->earlier_rows;
    cursor c = cursor_at(k, row, lane);
    vec total = take(&c, 8);
    for (size_t i = 0; lane == 0 && i < rows; i++)
        for (size_t word = 0; word < ROW_LANES; word++)
            VEC_LANE(total, 0) ^=
                k->in[EARLIER_DIGESTS][i * ALARM_WORDS + level * ROW_LANES + word];
    store(k->out[0], level, lane, total);
}

#ifndef __cplusplus

/* ---- Sizes and costs ---- */

static inline bool describe_digests(step_description *out, size_t rows, int64_t earlier_rows) {
    if (!in_range(earlier_rows, 0, CASTOR_MAX_ELEMENTS))
        return false;
    if (earlier_rows)
        out->in[EARLIER_DIGESTS] = exactly(AS_SHARE, earlier_rows * ALARM_WORDS);
    out->out[0] = exactly(AS_SHARE, (int64_t)rows * ALARM_WORDS);
    out->rows = rows;
    out->record_bytes = ROW_BYTES;
    return true;
}

static inline bool describe_range(step_description *out, const step *s) {
    const range_params *p = PARAMS(range, s->params.words);
    if (!describe_reader(out, p->count) || !is_width(p->width) ||
        !describe_digests(out, plane_rows(p->count), p->earlier_rows))
        return false;
    out->record_bytes = 2 * ROW_BYTES + (p->limit_bits ? PLANE_ELEMENTS : 0);
    return in_range(p->doubt_bits, 0, p->width - 3) && in_range(p->limit_bits, 0, p->width - 2);
}

static inline bool describe_flag(step_description *out, const step *s) {
    const flag_params *p = PARAMS(flag, s->params.words);
    return describe_bits(out, OPENED, p->count, p->limits) &&
           describe_digests(out, plane_rows(p->count), p->earlier_rows) &&
           in_range(p->rule.level, 0, ALARM_LEVELS - 1) && in_range(p->rule.paired, 0, 1);
}

static inline bool describe_fold(step_description *out, const step *s) {
    bool valid = describe_digests(out, 1, PARAMS(fold, s->params.words)->earlier_rows);
    out->rows = ALARM_LEVELS;
    return valid;
}

/* ---- The steps ---- */

/* Zeroed before the first test. */
typedef struct {
    tensor_id shares;
    int64_t rows;
} alarm_digests;

static inline alarm_digests add_range_test(step_list *to, alarm_digests earlier,
                                           const masked_words *x, int doubt_bits, int limit_bits) {
    step s = {.kind = STEP_RANGE, .in = {x->opened, x->mask, earlier.shares}};
    SET_PARAMS(&s, range, x->count, earlier.rows, x->width, doubt_bits, limit_bits);
    return (alarm_digests){add_step(to, &s), (int64_t)plane_rows(x->count)};
}

static inline alarm_digests add_flag(step_list *to, alarm_digests earlier, const masked_bits *bits,
                                     flag_rule rule) {
    step s = {.kind = STEP_FLAG, .in = {bits->opened, bits->mask, earlier.shares}};
    SET_PARAMS(&s, flag, bits->count, earlier.rows, bits->limits, rule);
    return (alarm_digests){add_step(to, &s), (int64_t)plane_rows(bits->count)};
}

static inline alarm_digests add_fold(step_list *to, alarm_digests earlier) {
    step s = {.kind = STEP_FOLD, .in = {[EARLIER_DIGESTS] = earlier.shares}};
    SET_PARAMS(&s, fold, earlier.rows);
    return (alarm_digests){add_step(to, &s), 1};
}

/* Element level * ROW_LANES says that all is well at that level: as the XOR of the two limits'
 * `bits`, and as `shares` of 1. */
typedef struct {
    masked_bits bits;
    tensor_id shares;
} alarm_result;

static inline alarm_result add_alarm_result(step_list *to, alarm_digests digests) {
    static const uint64_t limits[] = {0, 1}, only_at_zero[] = {0, 1, ~(uint64_t)0};
    masked_words x =
        add_opening(to, add_fold(to, digests).shares, (opening_params){.count = ALARM_WORDS});
    /* The parties' -o and the dealer's t are an opening of t - o. */
    step negated = {.kind = STEP_COMBINE, .in = {x.opened}};
    negated.params.combine =
        (combine_params){{1, {ALARM_WORDS}, {1}, {1}, {0}}, .a_times = ~(uint64_t)0};
    to->add(to, &negated, HELD_OPENED);
    x.opened = negated.out[0];
    masked_bits bits = add_comparison(to, &x, 0, ALARM_BITS, limits, 2);
    return (alarm_result){bits, add_piecewise(to, &bits, only_at_zero, 1).out[0]};
}

#endif

#endif
