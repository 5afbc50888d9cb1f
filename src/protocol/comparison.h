/* Comparison of a secret with public limits.
 *
 * The secret x has been opened as c = x + r, where r is a one-time mask that only the dealer knows.
 * For a limit L, let C = (c >> shift) - L and R = r >> shift. Then C - R is x >> shift, or one more
 * if the dropped bits carried, less L. While that is below 2^bits in magnitude, its sign is its bit
 * number `bits`:
 *
 *     [C - R >= 0] = 1 XOR C[bits] XOR R[bits] XOR [C mod 2^bits < R mod 2^bits]
 *
 * All work is on bit planes, whose words hold one bit of 64 elements and whose shares join by XOR.
 *
 * 1. Digits. The low `bits` are cut into digits of 2 to 4 bits. The dealer shares R[bits], and for
 *    each digit of R the table of [v < digit] for every v. A party looks up the same digit of C,
 *    and so has shares of that digit's `less`. Neighbouring entries differ by its `equal`. These
 *    pairs are the nodes of the lowest level. One set of tables serves all the limits.
 *
 * 2. Merges. A group of neighbouring nodes, with number 0 the highest, becomes one. For four:
 *
 *        less  = l0 XOR e0 l1 XOR e0 e1 l2 XOR e0 e1 e2 l3        equal = e0 e1 e2 e3
 *
 *    Every factor of a product is opened under a fresh one-bit mask. The dealer shares the products
 *    of those masks, and each product then expands into public bits times shares. At most two
 *    merges leave one node. A group may have up to seven, which doubles its cost for each node, so
 *    only a small tensor saves a round in that way.
 *
 * 3. Result. That node's `less` is opened under a fresh mask t, the XOR of what the parties draw,
 * as o. The answer is o XOR t, of which the parties have o and the dealer t. Other protocols take
 * it in that form.
 *
 * Error: none if `shift` is 0. Otherwise a value less than 2^shift below a limit may count as
 * having reached it.
 *
 * Cost: after the opening of x, a round for each merge and one for the result. For 38 bits and one
 * limit, a party sends each other party 28 bits for each element, and the dealer 142.
 *
 * Privacy: a party sends only its share of a plane XOR its share of a mask that serves once, so
 * any set of parties that lacks one sees uniform bits. The dealer's values depend on r, and reach
 * the parties only as shares: `give_plane` sends one party the value XOR what all the others draw
 * from their seeds, and `take` reads a party's share, whether sent or drawn. Tables are indexed by
 * C alone, which the parties have already, and each limit's levels have masks of their own. The
 * dealer receives nothing, and must collude with no party.
 *
 * Reading the code: add_comparison, at the end, is the outline. A kernel handles one `row` of 512
 * elements, of which each `lane` is one word of every plane, and a `vec` is one or more lanes. A
 * `cursor` walks through the row's dealt values, in fields of 8 bytes. `lead` is all ones at the
 * one party that adds public values. The operand MASK holds -r. On a GPU, kernels/cuda/digits.cu
 * spreads the same digits over more threads. */
#ifndef CASTOR_PROTOCOL_COMPARISON_H
#define CASTOR_PROTOCOL_COMPARISON_H

#include "protocol/opening.h"

typedef struct AS_WORDS {
    int64_t count;
    int64_t shift;  /* low bits of the opening that are ignored */
    int64_t bits;   /* compared above those */
    int64_t limits; /* how many */
    int64_t digit;  /* the bits in each but the highest */
    int64_t groups; /* of the first merge */
} digits_params;

typedef struct AS_WORDS {
    int64_t count, limits;
    int64_t nodes;  /* of the level that is merged */
    int64_t groups; /* a second merge joins these all */
} merge_params;

/* Both steps read an opening, OPENED and MASK, and one more operand. Both give a level. */
enum { DIGITS_LIMITS = 2 };
enum { MERGE_KEPT = 2 };
enum { LEVEL_TO_OPEN, LEVEL_KEPT };

/* ---- The shape of the tree ---- */

enum { MAX_DIGIT_BITS = 4, FAN_IN = 7 };

LAYOUT int64_t digit_count(const digits_params *p) {
    return (p->bits + p->digit - 1) / p->digit;
}

/* A level of the tree joins its nodes in groups of nearly equal size. */
LAYOUT int64_t group_size(int64_t nodes, int64_t groups, int64_t group) {
    return nodes / groups + (group < nodes % groups);
}

/* Every node opens `less` and `equal`, but for the lowest `equal` and each group's top `less`. */
LAYOUT int64_t opened_planes(int64_t nodes, int64_t groups) {
    return 2 * nodes - groups - 1;
}

/* ---- What the dealer deals, and what each party computes ---- */

/* Writes one level's nodes, lowest first: what the next merge must open, and each group's top
 * `less`, which passes through that merge unopened. */
typedef struct {
    const element_args *k;
    size_t opened, kept, lane;
    int64_t nodes, groups, group, left_in_group;
} level_writer;

ELEMENT level_writer level_start(const element_args *k, size_t row, size_t lane, int64_t nodes,
                                 int64_t groups) {
    level_writer w = {k,
                      row * (size_t)opened_planes(nodes, groups),
                      row * (size_t)groups,
                      lane,
                      nodes,
                      groups,
                      0,
                      group_size(nodes, groups, 0)};
    return w;
}

ELEMENT void level_put(level_writer *w, int64_t node, vec less, vec equal) {
    if (node > 0)
        store(w->k->out[LEVEL_TO_OPEN], w->opened++, w->lane, equal);
    if (--w->left_in_group > 0) {
        store(w->k->out[LEVEL_TO_OPEN], w->opened++, w->lane, less);
        return;
    }
    store(w->k->out[LEVEL_KEPT], w->kept++, w->lane, less);
    w->left_in_group = group_size(w->nodes, w->groups, ++w->group);
}

/* Passes over the lowest nodes, for a writer that starts further up. */
ELEMENT void level_skip(level_writer *w, int64_t count) {
    int64_t left = count;
    while (left >= w->left_in_group) {
        left -= w->left_in_group;
        w->left_in_group = group_size(w->nodes, w->groups, ++w->group);
    }
    w->left_in_group -= left;
    w->kept += (size_t)w->group;
    w->opened += (size_t)(2 * count - (count > 0) - w->group);
}

ELEMENT void swap_blocks(vec *planes, size_t count, size_t half, uint64_t mask) {
    for (size_t block = 0; block < count; block += 2 * half)
        for (size_t i = block; i < block + half; i++) {
            vec moved = ((planes[i] >> half) ^ planes[i + half]) & mask;
            planes[i] ^= moved << half;
            planes[i + half] ^= moved;
        }
}

/* One row of (words >> shift) - limit, with words negated if asked. */
ELEMENT vec load_compared(const digits_params *p, const uint64_t *words, size_t row, size_t lane,
                          uint64_t negate, uint64_t limit) {
    vec word = row < word_rows(p->count) ? load(words, row, lane) : splat(0);
    return (((word ^ negate) - negate) >> p->shift) - limit;
}

/* The bit planes of one plane row of those. */
ELEMENT void load_planes(vec planes[64], const digits_params *p, const uint64_t *words, size_t row,
                         size_t lane, uint64_t negate, uint64_t limit) {
    for (size_t i = 0; i < 64; i++)
        planes[i] = load_compared(p, words, row * 64 + i, lane, negate, limit);
    swap_blocks(planes, 64, 32, 0x00000000ffffffff);
    swap_blocks(planes, 64, 16, 0x0000ffff0000ffff);
    swap_blocks(planes, 64, 8, 0x00ff00ff00ff00ff);
    swap_blocks(planes, 64, 4, 0x0f0f0f0f0f0f0f0f);
    swap_blocks(planes, 64, 2, 0x3333333333333333);
    swap_blocks(planes, 64, 1, 0x5555555555555555);
}

ELEMENT int64_t digit_width(const digits_params *p, int64_t low) {
    return p->bits - low < p->digit ? p->bits - low : p->digit;
}

/* Shares [v < digit] for every v but the last, where `planes` are the digit's bits. */
ELEMENT void give_table(cursor *c, const vec *planes, int64_t width) {
    vec is[1 << MAX_DIGIT_BITS], below = ~splat(0);
    size_t size = 1;
    is[0] = below;
    for (int64_t bit = 0; bit < width; bit++, size *= 2)
        for (size_t v = 0; v < size; v++) {
            is[size + v] = is[v] & planes[bit];
            is[v] &= ~planes[bit];
        }
    for (size_t v = 0; v + 1 < size; v++) {
        below ^= is[v];
        give_plane(c, below);
    }
}

/* Shares r's bit above the `bits` compared ones, and a table for each digit of r. */
ELEMENT void element_deal_digits(const element_args *k, size_t row, size_t lane) {
    const digits_params *p = PARAMS(digits, k->params);
    vec planes[64];
    cursor c = cursor_at(k, row, lane);
    load_planes(planes, p, k->in[MASK], k->first_row + row, lane, ~(uint64_t)0, 0);
    give_plane(&c, planes[p->bits]);
    for (int64_t low = 0; low < p->bits; low += p->digit)
        give_table(&c, planes + low, digit_width(p, low));
}

/* table[digit], where `planes` are the digit's bits. Overwrites the table. */
ELEMENT vec look_up(vec *table, const vec *planes, int64_t width) {
    for (int64_t bit = width - 1; bit >= 0; bit--)
        for (size_t v = 0; v < (size_t)1 << bit; v++)
            table[v] = choose(planes[bit], table[v + ((size_t)1 << bit)], table[v]);
    return table[0];
}

/* Shares of one digit's `less` and `equal`, from its table. */
ELEMENT void take_digit(vec *less, vec *equal, cursor *c, const vec *planes, int64_t width) {
    vec lesses[1 << MAX_DIGIT_BITS], equals[1 << MAX_DIGIT_BITS];
    size_t size = (size_t)1 << width;
    for (size_t v = 0; v < size; v++) {
        lesses[v] = v + 1 < size ? take(c, 8) : splat(0);
        equals[v] = lesses[v] ^ (v ? lesses[v - 1] : splat(c->k->lead));
    }
    *less = look_up(lesses, planes, width);
    *equal = look_up(equals, planes, width);
}

/* The top node's `less` reaches the result by XOR alone, so it carries these sign bits. */
ELEMENT vec take_signs(cursor *c, vec opened_sign) {
    return take(c, 8) ^ (~opened_sign & c->k->lead);
}

/* Makes the lowest level for each limit. */
ELEMENT void element_digits(const element_args *k, size_t row, size_t lane) {
    const digits_params *p = PARAMS(digits, k->params);
    vec planes[64], less, equal;
    size_t at = k->first_row + row;
    int64_t bits = p->bits, nodes = digit_count(p);
    for (size_t limit = 0; limit < (size_t)p->limits; limit++) {
        cursor c = cursor_at(k, row, lane);
        level_writer w = level_start(k, limit * plane_rows(p->count) + at, lane, nodes, p->groups);
        load_planes(planes, p, k->in[OPENED], at, lane, 0, k->in[DIGITS_LIMITS][limit]);
        vec signs = take_signs(&c, planes[bits]);
        for (int64_t node = 0; node < nodes; node++) {
            int64_t low = node * p->digit;
            take_digit(&less, &equal, &c, planes + low, digit_width(p, low));
            level_put(&w, node, node + 1 < nodes ? less : less ^ signs, equal);
        }
    }
}

/* One group of a level, as opened planes or as their masks. Index 0 is its top node. */
typedef struct {
    size_t uppers; /* nodes above the lowest */
    vec less[FAN_IN], equal[FAN_IN];
} group_planes;

ELEMENT void group_load(group_planes *g, const uint64_t *planes, size_t *at, size_t lane,
                        const merge_params *p, int64_t group) {
    g->uppers = (size_t)group_size(p->nodes, p->groups, group) - 1;
    for (size_t i = 0; i < FAN_IN; i++)
        g->less[i] = g->equal[i] = splat(0);
    for (size_t i = g->uppers + 1; i-- > 0;) {
        if (group > 0 || i < g->uppers)
            g->equal[i] = load(planes, (*at)++, lane);
        if (i > 0)
            g->less[i] = load(planes, (*at)++, lane);
    }
}

ELEMENT void give_multiples(cursor *c, vec mask, const vec *products, size_t above) {
    for (size_t set = 1; set < (size_t)1 << above; set++)
        give_plane(c, mask & products[set]);
}

/* Shares every product of masks that merging needs. */
ELEMENT void element_deal_merge(const element_args *k, size_t row, size_t lane) {
    const merge_params *p = PARAMS(merge, k->params);
    int64_t nodes = p->nodes, groups = p->groups;
    size_t at = (k->first_row + row) * (size_t)opened_planes(nodes, groups);
    cursor c = cursor_at(k, row, lane);
    for (int64_t group = 0; group < groups; group++) {
        group_planes masks;
        vec products[1 << (FAN_IN - 1)];
        group_load(&masks, k->in[MASK], &at, lane, p, group);
        products[0] = ~splat(0);
        for (size_t i = 0; i < masks.uppers; i++)
            for (size_t set = 0; set < (size_t)1 << i; set++) {
                products[set + ((size_t)1 << i)] = products[set] & masks.equal[i];
                if (set)
                    give_plane(&c, products[set] & masks.equal[i]);
            }
        for (size_t i = 1; i <= masks.uppers; i++)
            give_multiples(&c, masks.less[i], products, i);
        if (group > 0)
            give_multiples(&c, masks.equal[masks.uppers], products, masks.uppers);
    }
}

/* A share of y AND the `equal` of the top `above` nodes, expanded over the subsets of masks. */
ELEMENT vec and_above(cursor *c, vec y_opened, vec y_mask, const vec *products,
                      const group_planes *opened, size_t above) {
    vec terms[1 << (FAN_IN - 1)];
    terms[0] = (y_opened & products[0]) ^ y_mask;
    for (size_t set = 1; set < (size_t)1 << above; set++)
        terms[set] = (y_opened & products[set]) ^ take(c, 8);
    for (size_t i = above; i-- > 0;)
        for (size_t set = 0; set < (size_t)1 << i; set++)
            terms[set] = (terms[set] & opened->equal[i]) ^ terms[set + ((size_t)1 << i)];
    return terms[0];
}

/* Makes the next level, with one node for each group of this one. */
ELEMENT void element_merge(const element_args *k, size_t row, size_t lane) {
    const merge_params *p = PARAMS(merge, k->params);
    int64_t nodes = p->nodes, groups = p->groups;
    size_t at = k->first_row + row;
    size_t opened_at = at * (size_t)opened_planes(nodes, groups), mask_at = opened_at;
    cursor c = cursor_at(k, row, lane);
    level_writer w = level_start(k, at, lane, groups, 1);
    for (int64_t group = 0; group < groups; group++) {
        group_planes opened, masks;
        vec products[1 << (FAN_IN - 1)];
        group_load(&opened, k->in[OPENED], &opened_at, lane, p, group);
        group_load(&masks, k->in[MASK], &mask_at, lane, p, group);
        size_t uppers = opened.uppers;
        products[0] = splat(k->lead);
        for (size_t i = 0; i < uppers; i++)
            for (size_t set = 0; set < (size_t)1 << i; set++)
                products[set + ((size_t)1 << i)] = set ? take(&c, 8) : masks.equal[i];
        vec less = load(k->in[MERGE_KEPT], at * (size_t)groups + (size_t)group, lane),
            equal = splat(0);
        for (size_t i = 1; i <= uppers; i++)
            less ^= and_above(&c, opened.less[i], masks.less[i], products, &opened, i);
        if (group > 0)
            equal =
                and_above(&c, opened.equal[uppers], masks.equal[uppers], products, &opened, uppers);
        level_put(&w, group, less, equal);
    }
}

#ifndef __cplusplus

/* ---- Sizes and costs ---- */

static inline size_t digit_planes(const digits_params *p) {
    size_t tables = (size_t)(p->bits / p->digit) * (((size_t)1 << p->digit) - 1);
    return tables + (((size_t)1 << p->bits % p->digit) - 1) + 1;
}

static inline size_t merge_planes(int64_t nodes, int64_t groups) {
    size_t planes = 0;
    for (int64_t group = 0; group < groups; group++) {
        size_t uppers = (size_t)group_size(nodes, groups, group) - 1, subsets = 0;
        for (size_t above = 1; above <= uppers; above++) {
            subsets = ((size_t)1 << above) - 1;
            planes += subsets;
        }
        planes += subsets - uppers;
        planes += group ? subsets : 0;
    }
    return planes;
}

static inline bool is_level(int64_t nodes, int64_t groups) {
    return in_range(groups, 1, FAN_IN) && in_range(nodes, groups, groups * FAN_IN);
}

/* The bits that all roles send for each element, between two parties. */
static inline int64_t tree_traffic(const digits_params *p) {
    int64_t nodes = digit_count(p), groups = p->groups;
    int64_t dealt = (int64_t)(merge_planes(nodes, groups) + merge_planes(groups, 1));
    int64_t opened = opened_planes(nodes, groups) + opened_planes(groups, 1) + 1;
    return (int64_t)digit_planes(p) + p->limits * (dealt + 2 * opened);
}

/* Fills in the digit and the groups of the tree that costs least in traffic and rounds. */
static inline digits_params cheapest_tree(digits_params p) {
    digits_params best = p;
    int64_t least = INT64_MAX, plane_bytes = 8 * plane_words(p.count, 1);
    for (p.digit = 2; p.digit <= MAX_DIGIT_BITS; p.digit++)
        for (p.groups = 1; p.groups <= FAN_IN; p.groups++) {
            int64_t nodes = digit_count(&p), merges = (nodes > 1) + (p.groups > 1);
            if (!is_level(nodes, p.groups) || (nodes > 1 && nodes == p.groups) ||
                ROW_BYTES * merge_planes(nodes, p.groups) > LARGEST_RECORD)
                continue;
            int64_t cost = plane_bytes * tree_traffic(&p) + merges * ROUND_BYTES;
            best = cost < least ? p : best;
            least = cost < least ? cost : least;
        }
    return best;
}

/* A level of `nodes`, each of whose planes takes `words`. */
static inline void describe_level(operand_rule *to_open, operand_rule *kept, int64_t words,
                                  int64_t nodes, int64_t groups) {
    *to_open = exactly(AS_SHARE, words * opened_planes(nodes, groups));
    *kept = exactly(AS_SHARE, words * groups);
}

static inline bool describe_digits(step_description *out, const step *s) {
    const digits_params *p = PARAMS(digits, s->params.words);
    if (!describe_reader(out, p->count) || !in_range(p->bits, 1, 63) ||
        !in_range(p->shift, 0, 63 - p->bits) || !in_range(p->limits, 1, MAX_TERMS) ||
        !in_range(p->digit, 2, MAX_DIGIT_BITS) || !is_level(digit_count(p), p->groups))
        return false;
    out->in[DIGITS_LIMITS] = exactly(AS_PUBLIC, p->limits);
    describe_level(&out->out[LEVEL_TO_OPEN], &out->out[LEVEL_KEPT],
                   plane_words(p->count, p->limits), digit_count(p), p->groups);
    out->rows = plane_rows(p->count);
    out->record_bytes = ROW_BYTES * digit_planes(p);
    return true;
}

static inline bool describe_merge(step_description *out, const step *s) {
    const merge_params *p = PARAMS(merge, s->params.words);
    if (!is_count(p->count) || !in_range(p->limits, 1, MAX_TERMS) ||
        !is_level(p->nodes, p->groups) || p->nodes == p->groups)
        return false;
    int64_t words = plane_words(p->count, p->limits);
    describe_level(&out->in[OPENED], &out->in[MERGE_KEPT], words, p->nodes, p->groups);
    out->in[OPENED].held = AS_OPENED;
    out->in[MASK] = exactly(AS_MASK, out->in[OPENED].words);
    describe_level(&out->out[LEVEL_TO_OPEN], &out->out[LEVEL_KEPT], words, p->groups, 1);
    out->rows = plane_rows(p->count) * (size_t)p->limits;
    out->record_bytes = ROW_BYTES * merge_planes(p->nodes, p->groups);
    return true;
}

/* ---- The steps, in order ---- */

/* One plane for each of some limits, in the form o XOR t. */
typedef struct {
    tensor_id opened, mask;
    int64_t count, limits;
} masked_bits;

/* Whether x >> shift is at least each of the limits. shift + bits is below the width of x. */
static inline masked_bits add_comparison(step_list *to, const masked_words *x, int shift, int bits,
                                         const uint64_t *limits, int limit_count) {
    int64_t words = plane_words(x->count, limit_count);
    step s = {.kind = STEP_DIGITS, .in = {[OPENED] = x->opened, [MASK] = x->mask}};
    s.in[DIGITS_LIMITS] = to->constant(to, limits, limit_count);
    digits_params tree =
        cheapest_tree((digits_params){x->count, shift, bits, .limits = limit_count});
    memcpy(s.params.words, &tree, sizeof tree);
    add_step(to, &s);
    int64_t nodes = tree.digit ? digit_count(&tree) : 0; /* else the step has been refused */
    for (int64_t groups = tree.groups; nodes > 1; nodes = groups, groups = 1) {
        opening_params planes = {.count = words * opened_planes(nodes, groups),
                                 .shared_mask = true};
        masked_words level = add_opening(to, s.out[LEVEL_TO_OPEN], planes);
        s = (step){
            .kind = STEP_MERGE,
            .in = {[OPENED] = level.opened, [MASK] = level.mask, [MERGE_KEPT] = s.out[LEVEL_KEPT]}};
        SET_PARAMS(&s, merge, x->count, limit_count, nodes, groups);
        add_step(to, &s);
    }
    masked_words root = add_opening(to, s.out[LEVEL_KEPT], (opening_params){.count = words});
    return (masked_bits){root.opened, root.mask, x->count, limit_count};
}

/* Describes the two operands, from number `first`, in which another step reads such a result. */
static inline bool describe_bits(step_description *out, int first, int64_t count, int64_t limits) {
    if (!is_count(count) || !in_range(limits, 1, MAX_TERMS))
        return false;
    out->in[first] = exactly(AS_OPENED, plane_words(count, limits));
    out->in[first + 1] = exactly(DEALER_HOLDS, plane_words(count, limits));
    return true;
}

#endif

#endif
