/* A Fourier series of an opened value, which is how smooth functions are computed.
 *
 * With c = x + r, and angles in proportion, cos(n x) = cos(n c) cos(n r) + sin(n c) sin(n r), and
 * likewise for the sine. So the series is a sum of public functions of c times functions of r. The
 * opening's modulus is a whole number of turns, so it does not matter whether it wrapped.
 *
 * Dealt: shares of cos(n r) and sin(n r), for each harmonic n.
 * Opened: nothing more.
 * Error: each factor is rounded to FOURIER_BITS fractional bits. The result has twice as many, and
 * is right only modulo 2^FOURIER_WIDTH.
 * Cost: no round, and 12 bytes from the dealer for each element and harmonic.
 * Privacy: the parties get only shares, and send nothing. */
#ifndef CASTOR_PROTOCOL_FOURIER_H
#define CASTOR_PROTOCOL_FOURIER_H

#include "protocol/element/q30.h"
#include "protocol/opening.h"

typedef struct AS_WORDS {
    int64_t count, width;
    int64_t turns; /* of the first harmonic, as the word runs over 2^width */
    int64_t harmonics;
} fourier_params;

/* Of each harmonic's cosine and sine, with FOURIER_BITS + 6 fractional bits. */
enum { FOURIER_COEFFICIENTS = 2 };

enum {
    FOURIER_BITS = 21,
    FOURIER_BYTES = 6,
    FOURIER_FRAC = 2 * FOURIER_BITS,
    FOURIER_WIDTH = 8 * FOURIER_BYTES
};

#define Q30_HALF_PI 1686629713U

typedef struct {
    vec cosine, sine;
} angle;

ELEMENT angle angle_add(angle a, angle b) {
    angle sum = {shift_rounded(a.cosine * b.cosine - a.sine * b.sine, 30),
                 shift_rounded(a.sine * b.cosine + a.cosine * b.sine, 30)};
    return sum;
}

/* Takes Taylor's series of a quarter of the word's angle, and doubles that twice. */
ELEMENT angle angle_of(const fourier_params *p, vec word) {
    vec turns = word * (uint64_t)p->turns << (64 - p->width);
    vec x = shift_rounded(shift_signed(turns, 32) * Q30_HALF_PI, 32), y = -q30_times(x, x);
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
    for (int64_t n = 0; n < p->harmonics; n++) {
        give(&c, shift_rounded(nth.cosine, 30 - FOURIER_BITS), FOURIER_BYTES);
        give(&c, shift_rounded(nth.sine, 30 - FOURIER_BITS), FOURIER_BYTES);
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
        uint64_t even = coefficients[2 * n], odd = coefficients[2 * n + 1];
        total += take(&c, FOURIER_BYTES) * shift_rounded(nth.cosine * even + nth.sine * odd, 36);
        total += take(&c, FOURIER_BYTES) * shift_rounded(nth.sine * even - nth.cosine * odd, 36);
        nth = angle_add(nth, first);
    }
    store(k->out[0], at, lane, total);
}

#ifndef __cplusplus

static inline bool describe_fourier(step_description *out, const step *s) {
    const fourier_params *p = PARAMS(fourier, s->params.words);
    if (!is_width(p->width) || !in_range(p->harmonics, 1, MAX_TERMS))
        return false;
    out->in[FOURIER_COEFFICIENTS] = exactly(AS_PUBLIC, 2 * p->harmonics);
    out->record_bytes = (size_t)p->harmonics * 2 * FOURIER_BYTES * ROW_LANES;
    return describe_reader(out, p->count);
}

static inline tensor_id add_fourier(step_list *to, const masked_words *x, int64_t turns,
                                    const uint64_t *coefficients, int64_t harmonics) {
    step s = {.kind = STEP_FOURIER, .in = {x->opened, x->mask}};
    s.in[FOURIER_COEFFICIENTS] = to->constant(to, coefficients, 2 * harmonics);
    SET_PARAMS(&s, fourier, x->count, x->width, turns, harmonics);
    return add_step(to, &s);
}

#endif

#endif
