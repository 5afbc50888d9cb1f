/* Comparing an opened value with public limits, on bit planes. With r = -a the value is c - r, and
 * its sign needs the borrow [c < r]. `digits` gives XOR shares of `less` and `equal` for each
 * digit, and each `merge` joins up to FAN_IN neighbours, until one plane is left. */
#ifndef CASTOR_KERNELS_ELEMENT_COMPARE_H
#define CASTOR_KERNELS_ELEMENT_COMPARE_H

#include "kernels/element/layout.h"
#include "kernels/element/record.h"

/* Writes one level's nodes, lowest first: to out[0] what the next merge must open, and to out[1]
 * each group's top `less`, which passes through it unopened. */
typedef struct {
    const element_args *k;
    size_t opened, kept, lane;
    int64_t nodes, group, left_in_group;
} level_writer;

ELEMENT level_writer level_start(const element_args *k, size_t row, size_t lane, int64_t nodes) {
    level_writer w = {k,
                      row * (size_t)opened_planes(nodes),
                      row * (size_t)group_count(nodes),
                      lane,
                      nodes,
                      0,
                      group_size(nodes, 0)};
    return w;
}

ELEMENT void level_put(level_writer *w, int64_t node, vec less, vec equal) {
    if (node > 0)
        store(w->k->out[0], w->opened++, w->lane, equal);
    if (--w->left_in_group > 0) {
        store(w->k->out[0], w->opened++, w->lane, less);
        return;
    }
    store(w->k->out[1], w->kept++, w->lane, less);
    w->left_in_group = group_size(w->nodes, ++w->group);
}

ELEMENT void swap_blocks(vec planes[64], size_t half, uint64_t mask) {
    for (size_t block = 0; block < 64; block += 2 * half)
        for (size_t i = block; i < block + half; i++) {
            vec moved = ((planes[i] >> half) ^ planes[i + half]) & mask;
            planes[i] ^= moved << half;
            planes[i + half] ^= moved;
        }
}

/* The bit planes of one plane row of (words >> shift) - limit, with words negated if asked. */
ELEMENT void load_planes(vec planes[64], const element_args *k, const uint64_t *words, size_t row,
                         size_t lane, uint64_t negate, uint64_t limit) {
    size_t first = row * 64, end = word_rows(k->p.count);
    for (size_t i = 0; i < 64; i++) {
        vec word = first + i < end ? load(words, first + i, lane) : splat(0);
        planes[i] = (((word ^ negate) - negate) >> k->p.shift) - limit;
    }
    swap_blocks(planes, 32, 0x00000000ffffffff);
    swap_blocks(planes, 16, 0x0000ffff0000ffff);
    swap_blocks(planes, 8, 0x00ff00ff00ff00ff);
    swap_blocks(planes, 4, 0x0f0f0f0f0f0f0f0f);
    swap_blocks(planes, 2, 0x3333333333333333);
    swap_blocks(planes, 1, 0x5555555555555555);
}

ELEMENT int64_t digit_width(int64_t bits, int64_t low) {
    return bits - low < digit_bits(bits) ? bits - low : digit_bits(bits);
}

/* in[1]: a. Shares r's bit above the `bits` compared ones, and [v < digit] for each digit of r. */
ELEMENT void element_deal_digits(const element_args *k, size_t row, size_t lane) {
    vec planes[64], is[1 << MAX_DIGIT_BITS];
    cursor c = cursor_at(k, row, lane);
    load_planes(planes, k, k->in[1], k->first_row + row, lane, ~(uint64_t)0, 0);
    give_plane(&c, planes[k->p.bits]);
    for (int64_t low = 0; low < k->p.bits; low += digit_bits(k->p.bits)) {
        size_t size = 1;
        is[0] = ~splat(0);
        for (int64_t bit = 0; bit < digit_width(k->p.bits, low); bit++, size *= 2)
            for (size_t v = 0; v < size; v++) {
                is[size + v] = is[v] & planes[low + bit];
                is[v] &= ~planes[low + bit];
            }
        vec below = ~splat(0);
        for (size_t v = 0; v + 1 < size; v++) {
            below ^= is[v];
            give_plane(&c, below);
        }
    }
}

/* table[digit], where `planes` are the digit's bits. Overwrites the table. */
ELEMENT vec look_up(vec *table, const vec *planes, int64_t width) {
    for (int64_t bit = width - 1; bit >= 0; bit--)
        for (size_t v = 0; v < (size_t)1 << bit; v++)
            table[v] = choose(planes[bit], table[v + ((size_t)1 << bit)], table[v]);
    return table[0];
}

/* in[0]: c. in[2]: `terms` limits. Starts [(value >> shift) >= limit] for each, which needs the
 * two to differ by less than 2^bits. One set of tables serves all the limits. */
ELEMENT void element_digits(const element_args *k, size_t row, size_t lane) {
    vec planes[64], less[1 << MAX_DIGIT_BITS], equal[1 << MAX_DIGIT_BITS];
    size_t at = k->first_row + row;
    int64_t bits = k->p.bits, nodes = digit_count(bits);
    for (size_t term = 0; term < (size_t)k->p.terms; term++) {
        cursor c = cursor_at(k, row, lane);
        level_writer w = level_start(k, term * plane_rows(k->p.count) + at, lane, nodes);
        load_planes(planes, k, k->in[0], at, lane, 0, k->in[2][term]);
        /* The top node's `less` reaches the result by XOR alone, so it carries the sign bits. */
        vec signs = take(&c, 8) ^ (~planes[bits] & k->lead);
        for (int64_t node = 0; node < nodes; node++) {
            int64_t low = node * digit_bits(bits), width = digit_width(bits, low);
            size_t size = (size_t)1 << width;
            for (size_t v = 0; v < size; v++) {
                less[v] = v + 1 < size ? take(&c, 8) : splat(0);
                equal[v] = less[v] ^ (v ? less[v - 1] : splat(k->lead));
            }
            vec below = look_up(less, planes + low, width);
            level_put(&w, node, node + 1 < nodes ? below : below ^ signs,
                      look_up(equal, planes + low, width));
        }
    }
}

/* One group of a level, as opened planes or as their masks. Index 0 is its top node. */
typedef struct {
    size_t uppers; /* nodes above the lowest */
    vec less[FAN_IN], equal[FAN_IN];
} group_planes;

ELEMENT void group_load(group_planes *g, const uint64_t *planes, size_t *at, size_t lane,
                        int64_t nodes, int64_t group) {
    g->uppers = (size_t)group_size(nodes, group) - 1;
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

/* in[1]: the masks of a level of `first` nodes. Shares every product of masks that merging needs.
 */
ELEMENT void element_deal_merge(const element_args *k, size_t row, size_t lane) {
    size_t at = (k->first_row + row) * (size_t)opened_planes(k->p.first);
    cursor c = cursor_at(k, row, lane);
    for (int64_t group = 0; group < group_count(k->p.first); group++) {
        group_planes masks;
        vec products[1 << (FAN_IN - 1)];
        group_load(&masks, k->in[1], &at, lane, k->p.first, group);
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

/* in[0], in[1]: the opened planes of a level and the shares of their masks. in[2]: what it kept. */
ELEMENT void element_merge(const element_args *k, size_t row, size_t lane) {
    int64_t nodes = k->p.first, groups = group_count(nodes);
    size_t at = k->first_row + row;
    size_t opened_at = at * (size_t)opened_planes(nodes), mask_at = opened_at;
    cursor c = cursor_at(k, row, lane);
    level_writer w = level_start(k, at, lane, groups);
    for (int64_t group = 0; group < groups; group++) {
        group_planes opened, masks;
        vec products[1 << (FAN_IN - 1)];
        group_load(&opened, k->in[0], &opened_at, lane, nodes, group);
        group_load(&masks, k->in[1], &mask_at, lane, nodes, group);
        size_t uppers = opened.uppers;
        products[0] = splat(k->lead);
        for (size_t i = 0; i < uppers; i++)
            for (size_t set = 0; set < (size_t)1 << i; set++)
                products[set + ((size_t)1 << i)] = set ? take(&c, 8) : masks.equal[i];
        vec less = load(k->in[2], at * (size_t)groups + (size_t)group, lane), equal = splat(0);
        for (size_t i = 1; i <= uppers; i++)
            less ^= and_above(&c, opened.less[i], masks.less[i], products, &opened, i);
        if (group > 0)
            equal =
                and_above(&c, opened.equal[uppers], masks.equal[uppers], products, &opened, uppers);
        level_put(&w, group, less, equal);
    }
}

#endif
