/* Sines and exponentials of an opened value c - r, as sums of a public function of c times a dealt
 * function of r. All of it is integer arithmetic: were two parties to differ in one bit of the
 * public factor, their shares would add up to noise. */
#ifndef CASTOR_KERNELS_ELEMENT_SMOOTH_H
#define CASTOR_KERNELS_ELEMENT_SMOOTH_H

#include "kernels/element/layout.h"
#include "kernels/element/record.h"

/* Working values are signed, with 30 fractional bits. */
#define Q30_ONE ((uint64_t)1 << 30)
#define Q30_HALF_PI 1686629713U
#define Q30_LN_2 744261118U
#define Q31_LOG2_E 3098164009U

ELEMENT vec shift_rounded(vec v, int64_t bits) {
    return shift_signed(v + ((uint64_t)1 << (bits - 1)), bits);
}

ELEMENT vec q30_times(vec a, vec b) {
    return shift_rounded(a * b, 30);
}

typedef struct {
    vec cosine, sine;
} angle;

ELEMENT angle angle_add(angle a, angle b) {
    angle sum = {shift_rounded(a.cosine * b.cosine - a.sine * b.sine, 30),
                 shift_rounded(a.sine * b.cosine + a.cosine * b.sine, 30)};
    return sum;
}

/* 1/n! + x * rest, one step of Horner's rule on a Taylor series. */
ELEMENT vec taylor(uint64_t factorial, vec x, vec rest) {
    return Q30_ONE / factorial + q30_times(x, rest);
}

/* The angle of word * `first`, where 2^width is a full turn. Whole turns vanish, so it does not
 * matter whether an opening wrapped. Takes Taylor's series of a quarter and doubles it twice. */
ELEMENT angle angle_of(const element_params *p, vec word) {
    vec turns = word * (uint64_t)p->first << (64 - p->width);
    vec x = shift_rounded(shift_signed(turns, 32) * Q30_HALF_PI, 32), y = -q30_times(x, x);
    vec cosine = taylor(720, y, taylor(40320, y, splat(Q30_ONE / 3628800)));
    vec sine = taylor(120, y, taylor(5040, y, splat(Q30_ONE / 362880)));
    cosine = taylor(1, y, taylor(2, y, taylor(24, y, cosine)));
    sine = taylor(1, y, taylor(6, y, sine));
    angle quarter = {cosine, q30_times(sine, x)};
    angle half = angle_add(quarter, quarter);
    return angle_add(half, half);
}

/* in[1]: a. Shares the cosine and sine of the first `terms` multiples of r's angle. */
ELEMENT void element_deal_waves(const element_args *k, size_t row, size_t lane) {
    cursor c = cursor_at(k, row, lane);
    angle first = angle_of(&k->p, -load(k->in[1], k->first_row + row, lane)), wave = first;
    for (int64_t term = 0; term < k->p.terms; term++) {
        give(&c, shift_rounded(wave.cosine, 30 - WAVE_BITS), WAVE_BYTES);
        give(&c, shift_rounded(wave.sine, 30 - WAVE_BITS), WAVE_BYTES);
        wave = angle_add(wave, first);
    }
}

/* in[0]: c. in[2]: for each multiple of the value's angle, the coefficients of its cosine and sine,
 * with WAVE_BITS + 6 fractional bits. out[0]: shares of the series, with 2 * WAVE_BITS. */
ELEMENT void element_waves(const element_args *k, size_t row, size_t lane) {
    size_t at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    angle first = angle_of(&k->p, load(k->in[0], at, lane)), wave = first;
    vec total = splat(0);
    for (int64_t term = 0; term < k->p.terms; term++) {
        uint64_t even = k->in[2][2 * term], odd = k->in[2][2 * term + 1];
        total += take(&c, WAVE_BYTES) * shift_rounded(wave.cosine * even + wave.sine * odd, 36);
        total += take(&c, WAVE_BYTES) * shift_rounded(wave.sine * even - wave.cosine * odd, 36);
        wave = angle_add(wave, first);
    }
    store(k->out[0], at, lane, total);
}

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

/* The bits of `word` below `shift`, as a number with 26 fractional bits in place of `bits`. */
ELEMENT vec exp_remainder(const element_params *p, vec word) {
    return (word << (64 - p->shift)) >> (38 - (p->shift - p->bits));
}

/* The value has `bits` fractional bits, and is d blocks of 2^shift, plus c's remainder, less r's.
 * in[1]: a. For each value of c's block number modulo `terms`, shares e^(d blocks - r's remainder)
 * with `first` fractional bits, taking d to be one of the `terms` values from `offset` up. */
ELEMENT void element_deal_exponential(const element_args *k, size_t row, size_t lane) {
    cursor c = cursor_at(k, row, lane);
    vec r = -load(k->in[1], k->first_row + row, lane), remainder = exp_remainder(&k->p, r);
    uint64_t lowest = (uint64_t)k->p.offset, last = (uint64_t)k->p.terms - 1;
    for (uint64_t v = 0; v <= last; v++) {
        vec blocks = ((v - lowest - (r >> k->p.shift)) & last) + lowest;
        give(&c, exp_fixed((blocks << (26 + k->p.shift - k->p.bits)) - remainder, k->p.first), 8);
    }
}

/* in[0]: c. out[0]: shares of e^value with `first` + `second` fractional bits, if d is in range. */
ELEMENT void element_exponential(const element_args *k, size_t row, size_t lane) {
    size_t at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    vec opened = load(k->in[0], at, lane), entry = splat(0);
    vec block = (opened >> k->p.shift) & (uint64_t)(k->p.terms - 1);
    for (uint64_t v = 0; v < (uint64_t)k->p.terms; v++)
        entry |= take(&c, 8) & -is_equal(block, splat(v));
    store(k->out[0], at, lane, entry * exp_fixed(exp_remainder(&k->p, opened), k->p.second));
}

#endif
