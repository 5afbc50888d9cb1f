/* A Fourier series of an opened value, which is how smooth functions are computed.
 *
 * With c = x + r, and angles in proportion, cos(n x) = cos(n c) cos(n r) + sin(n c) sin(n r), and
 * likewise for the sine. So the series is a sum of public functions of c times functions of r. The
 * opening's modulus is a whole number of turns, so it does not matter whether it wrapped.
 *
 * Dealt: shares of cos(n r) and sin(n r), for each harmonic n.
 * The series may be negated unless a compared bit o XOR t is set. The dealer then negates its
 * values by t, and the parties their sums by o. Opened: nothing more. Error: both factors are
 * rounded. Each harmonic is summed in a ring of 1 to 6 bytes, and the caller divides that ring's
 * bits between the factors: a weak harmonic needs few for the dealt one. The result lies at the top
 * of its word, and is right modulo 2^whole_bits. Cost: no round. For each element and harmonic, the
 * dealer sends twice that ring's bytes. Privacy: the parties get only shares, and send nothing. */
#ifndef CASTOR_PROTOCOL_FOURIER_H
#define CASTOR_PROTOCOL_FOURIER_H

#include "protocol/comparison.h"
#include "protocol/element/q30.h"

enum { MAX_HARMONICS = 16, MAX_HARMONIC_BYTES = 6, COEFFICIENT_BITS = 27 };

typedef struct AS_WORDS {
    int64_t count, width;
    int64_t turns; /* of the first harmonic, as the word runs over 2^width */
    int64_t harmonics;
    int64_t whole_bits; /* of the result, which has the rest of 64 as fractional bits */
    /* A byte for each harmonic, from harmonic_size. */
    uint64_t sizes[MAX_HARMONICS / 8];
    int64_t has_sign;
} fourier_params;

/* Of each harmonic's cosine and sine, with COEFFICIENT_BITS fractional bits, in 32 bits. */
enum { FOURIER_COEFFICIENTS = 2, FOURIER_OPENED_SIGN, FOURIER_SIGN_MASK };

/* The bytes of a harmonic's ring, and the fractional bits of its dealt factors. */
LAYOUT uint64_t harmonic_size(int64_t bytes, int64_t dealt_frac) {
    return (uint64_t)(bytes << 5 | dealt_frac);
}

LAYOUT size_t harmonic_bytes(const fourier_params *p, int64_t n) {
    return p->sizes[n / 8] >> (n % 8 * 8 + 5) & 7;
}

LAYOUT int64_t harmonic_dealt_frac(const fourier_params *p, int64_t n) {
    return (int64_t)(p->sizes[n / 8] >> (n % 8 * 8) & 31);
}

LAYOUT int64_t harmonic_public_frac(const fourier_params *p, int64_t n) {
    return 8 * (int64_t)harmonic_bytes(p, n) - p->whole_bits - harmonic_dealt_frac(p, n);
}

#define Q30_HALF_PI 1686629713U

typedef struct {
    vec cosine, sine;
} angle;

ELEMENT angle angle_add(angle a, angle b) {
    angle sum = {q30_rounded(times_32(a.cosine, b.cosine) - times_32(a.sine, b.sine)),
                 q30_rounded(times_32(a.sine, b.cosine) + times_32(a.cosine, b.sine))};
    return sum;
}

/* Takes Taylor's series of a quarter of the word's angle, and doubles that twice. */
ELEMENT angle angle_of(const fourier_params *p, vec word) {
    vec turns = word * (uint64_t)p->turns << (64 - p->width);
    vec x = q30_rounded(times_32(turns >> 32, splat(Q30_HALF_PI)) >> 2), y = -q30_times(x, x);
    vec cosine = taylor(720, y, taylor(40320, y, splat(Q30_ONE / 3628800)));
    vec sine = taylor(120, y, taylor(5040, y, splat(Q30_ONE / 362880)));
    cosine = taylor(1, y, taylor(2, y, taylor(24, y, cosine)));
    sine = taylor(1, y, taylor(6, y, sine));
    angle quarter = {cosine, q30_times(sine, x)};
    angle half = angle_add(quarter, quarter);
    return angle_add(half, half);
}

ELEMENT void element_deal_fourier(const element_args *k, size_t row, size_t lane) {
    const fourier_params *p = PARAMS(fourier, k->params);
    cursor c = cursor_at(k, row, lane);
    angle first = angle_of(p, -load(k->in[MASK], k->first_row + row, lane)), nth = first;
    vec negate =
        -plane_bit(k->in[FOURIER_SIGN_MASK], p->count, p->has_sign - 1, k->first_row + row, lane);
    nth.cosine = (nth.cosine ^ negate) - negate;
    nth.sine = (nth.sine ^ negate) - negate;
    for (int64_t n = 0; n < p->harmonics; n++) {
        int64_t dropped = 62 - harmonic_dealt_frac(p, n);
        give(&c, shift_rounded(nth.cosine << 32, dropped), harmonic_bytes(p, n));
        give(&c, shift_rounded(nth.sine << 32, dropped), harmonic_bytes(p, n));
        nth = angle_add(nth, first);
    }
}

ELEMENT void element_fourier(const element_args *k, size_t row, size_t lane) {
    const fourier_params *p = PARAMS(fourier, k->params);
    const uint64_t *coefficients = k->in[FOURIER_COEFFICIENTS];
    size_t at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    angle first = angle_of(p, load(k->in[OPENED], at, lane)), nth = first;
    vec total = splat(0);
    for (int64_t n = 0; n < p->harmonics; n++) {
        vec even = splat(coefficients[2 * n]), odd = splat(coefficients[2 * n + 1]);
        vec of_cosine = times_32(nth.cosine, even) + times_32(nth.sine, odd);
        vec of_sine = times_32(nth.sine, even) - times_32(nth.cosine, odd);
        int64_t dropped = 30 + COEFFICIENT_BITS - harmonic_public_frac(p, n);
        size_t bytes = harmonic_bytes(p, n);
        vec term = take(&c, bytes) * shift_rounded(of_cosine, dropped);
        term += take(&c, bytes) * shift_rounded(of_sine, dropped);
        total += term << (64 - 8 * bytes);
        nth = angle_add(nth, first);
    }
    vec negate = plane_bit(k->in[FOURIER_OPENED_SIGN], p->count, p->has_sign - 1, at, lane) -
                 (uint64_t)p->has_sign;
    store(k->out[0], at, lane, (total ^ negate) - negate);
}

#ifndef __cplusplus

static inline bool describe_fourier(step_description *out, const step *s) {
    const fourier_params *p = PARAMS(fourier, s->params.words);
    if (!is_width(p->width) || !in_range(p->harmonics, 1, MAX_HARMONICS) ||
        !in_range(p->whole_bits, 0, 16) || !in_range(p->has_sign, 0, 1) ||
        (p->has_sign && !describe_bits(out, FOURIER_OPENED_SIGN, p->count, 1)))
        return false;
    out->in[FOURIER_COEFFICIENTS] = exactly(AS_PUBLIC, 2 * p->harmonics);
    out->record_bytes = 0;
    for (int64_t n = 0; n < p->harmonics; n++) {
        if (!in_range((int64_t)harmonic_bytes(p, n), 1, MAX_HARMONIC_BYTES) ||
            harmonic_public_frac(p, n) < 0)
            return false;
        out->record_bytes += 2 * ROW_LANES * harmonic_bytes(p, n);
    }
    return describe_reader(out, p->count);
}

/* Gives each harmonic the narrowest ring in which its rounding has a variance of about
 * 2^-noise_bits / 6 at most. `params` has the turns, harmonics and whole bits. `sign` is zeroed if
 * there is none. */
static inline tensor_id add_fourier(step_list *to, const masked_words *x, fourier_params params,
                                    const uint64_t *coefficients, int noise_bits,
                                    const masked_bits *sign) {
    step s = {.kind = STEP_FOURIER,
              .in = {x->opened, x->mask, [FOURIER_OPENED_SIGN] = sign->opened, sign->mask}};
    s.in[FOURIER_COEFFICIENTS] = to->constant(to, coefficients, 2 * params.harmonics);
    params.has_sign = sign->limits;
    params.count = x->count;
    params.width = x->width;
    for (int64_t n = 0; n < params.harmonics; n++) {
        uint64_t even = coefficients[2 * n], odd = coefficients[2 * n + 1];
        /* The amplitude is below 2^exponent. */
        int64_t exponent =
            (65 - __builtin_clzll((even * even + odd * odd) | 1)) / 2 - COEFFICIENT_BITS;
        int64_t bytes = (params.whole_bits + exponent + noise_bits + 7) / 8;
        bytes = bytes < MAX_HARMONIC_BYTES ? bytes : MAX_HARMONIC_BYTES;
        int64_t dealt_frac = (8 * bytes - params.whole_bits + exponent) / 2;
        params.sizes[n / 8] |= harmonic_size(bytes, dealt_frac > 0 ? dealt_frac : 0) << n % 8 * 8;
    }
    memcpy(s.params.words, &params, sizeof params);
    return add_step(to, &s);
}

#endif

#endif
