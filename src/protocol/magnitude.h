/* Which powers of four a secret that is not negative has reached, to within a quarter of each. It
 * gives the bits of a comparison with those limits, for a fraction of the traffic.
 *
 * The secret has been opened as c = x + r. D(k) = (c >> k) - (r >> k) is x >> k or one more, so it
 * is above 3 if x >= 4 * 2^k, and at most 3 if x <= 3 * 2^k. If D(k + 2) is at most 3, then D(k) is
 * at most 15, and four bits of c and of r decide it. So a limit is not reached just if its own
 * window of four bits says so, and all the windows above it. One more window, of three bits, lies
 * above the highest limit.
 *
 * 1. Windows. For each, the dealer shares the table of the c's for which D is from 0 to 3 modulo
 *    16, and the parties look up theirs.
 * 2. Prefixes. The windows' bits are opened under fresh masks, and each is multiplied by those
 * above it in its group, as in a comparison's merge. A second step multiplies by the groups above.
 * 3. Result. The products are opened under fresh masks, in the form o XOR t.
 *
 * Error: a value above three quarters of a limit may count as having reached it.
 * Cost: three rounds after the opening of x. For each element and limit a party sends 3 bits, and
 * the dealer about 25. Privacy: as for a comparison. Tables reach the parties only as shares and
 * are indexed by c alone, and each opened bit has a mask that serves once. */
#ifndef CASTOR_PROTOCOL_MAGNITUDE_H
#define CASTOR_PROTOCOL_MAGNITUDE_H

#include "protocol/comparison.h"

/* As many as leave a prefix step's record within its limit. */
enum { MAX_WINDOWS = 28 };

typedef struct AS_WORDS {
    int64_t count, windows;
    int64_t lowest; /* the lowest limit is 2^lowest */
    int64_t lift;   /* added to x first */
} windows_params;

typedef struct AS_WORDS {
    int64_t count, windows;
    int64_t group; /* windows in each */
    int64_t last;  /* 1 for the second step, which also inverts its bits and drops the highest */
} prefix_params;

/* ---- Windows. A row is one window of one plane row. ---- */

ELEMENT vec window_of(const windows_params *p, const uint64_t *words, size_t row, size_t lane,
                      uint64_t negate, size_t window) {
    vec word = row < word_rows(p->count) ? load(words, row, lane) : splat(0);
    int64_t low = p->lowest + 2 * (int64_t)window - 2;
    word = negate ? -word : word + (uint64_t)p->lift;
    return (low < 0 ? word << -low : word >> low) & 15;
}

ELEMENT void element_deal_windows(const element_args *k, size_t row, size_t lane) {
    const windows_params *p = PARAMS(windows, k->params);
    size_t at = (k->first_row + row) / (size_t)p->windows,
           window = (k->first_row + row) % (size_t)p->windows;
    uint64_t small = window + 1 < (size_t)p->windows ? 0x000f000f : 0x0f0f0f0f;
    cursor c = cursor_at(k, row, lane);
    for (size_t first = 0; first < 64; first += 4) {
        vec tables = splat(0);
        for (size_t i = 0; i < 4; i++) {
            vec r = window_of(p, k->in[MASK], at * 64 + first + i, lane, 1, window);
            tables |= ((splat(small) << r) >> 16 & 0xffff) << (16 * i);
        }
        give_plane(&c, tables);
    }
}

ELEMENT void element_windows(const element_args *k, size_t row, size_t lane) {
    const windows_params *p = PARAMS(windows, k->params);
    size_t at = (k->first_row + row) / (size_t)p->windows,
           window = (k->first_row + row) % (size_t)p->windows;
    cursor c = cursor_at(k, row, lane);
    vec plane = splat(0);
    for (size_t first = 0; first < 64; first += 4) {
        vec tables = take(&c, 8);
        for (size_t i = 0; i < 4; i++) {
            vec opened = window_of(p, k->in[OPENED], at * 64 + first + i, lane, 0, window);
            plane |= (tables >> (opened + 16 * i) & 1) << (first + i);
        }
    }
    store(k->out[0], window * plane_rows(p->count) + at, lane, plane);
}

/* ---- Prefixes. Window 0 is the highest here. ---- */

/* How many factors lie above a window. */
LAYOUT size_t factors_above(const prefix_params *p, int64_t window) {
    return (size_t)(p->last ? window / p->group : window % p->group);
}

LAYOUT bool is_factor_below(const prefix_params *p, int64_t window) {
    return factors_above(p, window + 1) > factors_above(p, window);
}

LAYOUT size_t prefix_row(const prefix_params *p, int64_t window, size_t row) {
    return (size_t)(p->windows - 1 - window) * plane_rows(p->count) + row;
}

ELEMENT void element_deal_prefix(const element_args *k, size_t row, size_t lane) {
    const prefix_params *p = PARAMS(prefix, k->params);
    cursor c = cursor_at(k, row, lane);
    vec products[1 << (FAN_IN - 1)];
    products[0] = ~splat(0);
    for (int64_t window = 0; window < p->windows; window++) {
        size_t above = factors_above(p, window), sets = (size_t)1 << above;
        vec mask = load(k->in[MASK], prefix_row(p, window, k->first_row + row), lane);
        give_multiples(&c, mask, products, above);
        for (size_t set = 0; is_factor_below(p, window) && set < sets; set++)
            products[sets + set] = products[set] & mask;
    }
}

ELEMENT void element_prefix(const element_args *k, size_t row, size_t lane) {
    const prefix_params *p = PARAMS(prefix, k->params);
    cursor c = cursor_at(k, row, lane);
    vec products[1 << (FAN_IN - 1)];
    group_planes factors;
    for (size_t i = 0; i < FAN_IN; i++)
        factors.equal[i] = splat(0);
    products[0] = splat(k->lead);
    for (int64_t window = 0; window < p->windows; window++) {
        size_t above = factors_above(p, window), sets = (size_t)1 << above;
        size_t at = prefix_row(p, window, k->first_row + row);
        vec opened = load(k->in[OPENED], at, lane), mask = load(k->in[MASK], at, lane);
        cursor again = c;
        vec all = and_above(&c, opened, mask, products, &factors, above);
        if (window >= p->last)
            store(k->out[0], at, lane, p->last ? all ^ k->lead : all);
        factors.equal[above] = opened;
        for (size_t set = 0; is_factor_below(p, window) && set < sets; set++)
            products[sets + set] = set ? take(&again, 8) : mask;
    }
}

#ifndef __cplusplus

static inline bool describe_windows(step_description *out, const step *s) {
    const windows_params *p = PARAMS(windows, s->params.words);
    if (!describe_reader(out, p->count) || !in_range(p->windows, 2, MAX_WINDOWS))
        return false;
    out->out[0].words = plane_words(p->count, p->windows);
    out->rows = plane_rows(p->count) * (size_t)p->windows;
    out->record_bytes = (size_t)2 * PLANE_ELEMENTS;
    return in_range(p->lowest, 0, 65 - 2 * p->windows);
}

static inline bool describe_prefix(step_description *out, const step *s) {
    const prefix_params *p = PARAMS(prefix, s->params.words);
    if (!is_count(p->count) || !in_range(p->group, 2, FAN_IN - 1) || !in_range(p->last, 0, 1) ||
        !in_range(p->windows, p->group + 1, p->group * p->group))
        return false;
    out->in[OPENED] = exactly(AS_OPENED, plane_words(p->count, p->windows));
    out->in[MASK] = exactly(AS_MASK, out->in[OPENED].words);
    out->out[0] = exactly(AS_SHARE, plane_words(p->count, p->windows - p->last));
    out->rows = plane_rows(p->count);
    out->record_bytes = 0;
    for (int64_t window = 0; window < p->windows; window++)
        out->record_bytes += ROW_BYTES * (((size_t)1 << factors_above(p, window)) - 1);
    return true;
}

/* Whether x + lift has reached 2^lowest, 4 times that, and so on for at least two limits. It is
 * below 4 times the highest, and its opening is two bits wider than that needs. */
static inline masked_bits add_magnitude(step_list *to, const masked_words *x, int lowest,
                                        int limits, int64_t lift) {
    int64_t windows = limits + 1, group = 2;
    while (group * group < windows)
        group++;
    step s = {.kind = STEP_WINDOWS, .in = {x->opened, x->mask}};
    SET_PARAMS(&s, windows, x->count, windows, lowest, lift);
    tensor_id bits = add_step(to, &s);
    for (int last = 0; last < 2; last++) {
        opening_params planes = {.count = plane_words(x->count, windows), .shared_mask = true};
        masked_words level = add_opening(to, bits, planes);
        s = (step){.kind = STEP_PREFIX, .in = {level.opened, level.mask}};
        SET_PARAMS(&s, prefix, x->count, windows, group, last);
        bits = add_step(to, &s);
    }
    masked_words root =
        add_opening(to, bits, (opening_params){.count = plane_words(x->count, limits)});
    return (masked_bits){root.opened, root.mask, x->count, limits};
}

#endif

#endif
