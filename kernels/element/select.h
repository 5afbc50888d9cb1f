/* From openings back to shares. A compared bit arrives as o XOR t: the parties have opened the
 * plane o, and the dealer knows its mask t. */
#ifndef CASTOR_KERNELS_ELEMENT_SELECT_H
#define CASTOR_KERNELS_ELEMENT_SELECT_H

#include "kernels/element/layout.h"
#include "kernels/element/record.h"

/* The bit of limit number `term` for an element row, or 0 if `term` is negative. */
ELEMENT vec plane_bit(const element_args *k, const uint64_t *planes, int64_t term, size_t row,
                      size_t lane) {
    if (term < 0)
        return splat(0);
    return load(planes, (size_t)term * plane_rows(k->p.count) + row / 64, lane) >> (row % 64) & 1;
}

/* in[1]: a. in[3]: t. With r = -a, shares r's high bits and top bit, on both sides of t. */
ELEMENT void element_deal_select(const element_args *k, size_t row, size_t lane) {
    size_t at = k->first_row + row, wrap = wrap_bytes(&k->p);
    cursor c = cursor_at(k, row, lane);
    vec r = low_bits(-load(k->in[1], at, lane), k->p.width);
    vec high = r >> k->p.shift, top = r >> (k->p.width - 1);
    if (!k->p.terms) {
        give(&c, high, 8);
        give(&c, top, wrap);
        return;
    }
    vec t = plane_bit(k, k->in[3], k->p.first, at, lane) ^
            plane_bit(k, k->in[3], k->p.second, at, lane);
    give(&c, t, 8);
    give(&c, high & -t, 8);
    give(&c, top & t, wrap);
    give(&c, high & (t - 1), 8);
    give(&c, top & ~t, wrap);
}

/* in[0]: c. in[2]: o, for `terms` limits. out[0]: shares of ((value >> shift) + offset), or of one
 * more, times bit `first` XOR bit `second`. A negative `first` is the bit 1, and a negative
 * `second` the bit 0. With no terms this is a plain rescale.
 *
 * The value is below 2^(width - 2) in magnitude. Moved up by that much, its top bit is clear, so
 * adding r wrapped exactly if r's top bit is set and the sum's is not. */
ELEMENT void element_select(const element_args *k, size_t row, size_t lane) {
    size_t at = k->first_row + row, wrap = wrap_bytes(&k->p);
    int64_t width = k->p.width, shift = k->p.shift;
    uint64_t lift = (uint64_t)1 << (width - 2);
    cursor c = cursor_at(k, row, lane);
    vec sum = low_bits(load(k->in[0], at, lane) + lift, width);
    vec base = (sum >> shift) - (lift >> shift) + (uint64_t)k->p.offset;
    vec bit = k->p.terms ? take(&c, 8) : splat(k->lead & 1);
    vec high = take(&c, 8), top = take(&c, wrap);
    if (k->p.terms) {
        vec flipped = -(plane_bit(k, k->in[2], k->p.first, at, lane) ^
                        plane_bit(k, k->in[2], k->p.second, at, lane) ^ (uint64_t)(k->p.first < 0));
        bit = choose(flipped, (k->lead & 1) - bit, bit);
        high = choose(flipped, take(&c, 8), high);
        top = choose(flipped, take(&c, wrap), top);
    }
    vec wrapped = wrap ? (top << (width - shift)) & ((sum >> (width - 1)) - 1) : splat(0);
    store(k->out[0], at, lane, base * bit - high + wrapped);
}

/* in[1]: t. */
ELEMENT void element_deal_stairs(const element_args *k, size_t row, size_t lane) {
    cursor c = cursor_at(k, row, lane);
    for (int64_t term = 0; term < k->p.terms; term++)
        give(&c, plane_bit(k, k->in[1], term, k->first_row + row, lane), 8);
}

/* in[0]: o. in[2]: two lists, each a base and `terms` rises. out[i]: shares of list i's base plus
 * the rises whose bits are set. out[1] may be NULL. */
ELEMENT void element_stairs(const element_args *k, size_t row, size_t lane) {
    size_t at = k->first_row + row;
    const uint64_t *first = k->in[2], *second = first + k->p.terms + 1;
    cursor c = cursor_at(k, row, lane);
    vec total0 = splat(first[0] & k->lead), total1 = splat(second[0] & k->lead);
    for (int64_t term = 0; term < k->p.terms; term++) {
        vec t = take(&c, 8);
        vec bit = choose(-plane_bit(k, k->in[0], term, at, lane), (k->lead & 1) - t, t);
        total0 += bit * first[term + 1];
        total1 += bit * second[term + 1];
    }
    store(k->out[0], at, lane, total0);
    if (k->out[1])
        store(k->out[1], at, lane, total1);
}

/* in[1]: a. For each element, shares a vector of 2^bits words that is 1 at a. A row lies within
 * one element's vector, since bits >= 3. */
ELEMENT void element_deal_one_hot(const element_args *k, size_t row, size_t lane) {
    uint64_t word = (k->first_row + row) * ROW_LANES + lane;
    cursor c = cursor_at(k, row, lane);
    vec positions = splat(0);
    for (size_t i = 0; i < VEC_LANES; i++)
        VEC_LANE(positions, i) = word + i;
    vec distance = low_bits(positions - k->in[1][word >> k->p.bits], k->p.bits);
    give(&c, is_equal(distance, splat(0)), 8);
}

/* in[0]: c. out[0]: that vector rotated by c, which is 1 at the value. */
ELEMENT void element_one_hot(const element_args *k, size_t row, size_t lane) {
    uint64_t word = (k->first_row + row) * ROW_LANES + lane;
    uint64_t last = ((uint64_t)1 << k->p.bits) - 1, turned = word + k->in[0][word >> k->p.bits];
    cursor c = cursor_at(k, row, lane);
    vec share = take(&c, 8);
    for (size_t i = 0; i < VEC_LANES; i++)
        k->out[0][(word & ~last) + ((turned + i) & last)] = VEC_LANE(share, i);
}

#endif
