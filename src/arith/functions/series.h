/* Functions on an interval, as a line plus harmonics. scripts/fit_series.py writes the table. */
#ifndef CASTOR_ARITH_FUNCTIONS_SERIES_H
#define CASTOR_ARITH_FUNCTIONS_SERIES_H

#include <stddef.h>

#include "protocol/fourier.h"

enum { SERIES_SPAN_BITS = 9 };

typedef struct series {
    double turns; /* of the first harmonic, as x runs over 2^SERIES_SPAN_BITS */
    double level, slope;
    /* A function that saturates is at its tails beyond `edge`, and fitted a quarter past that. */
    double edge;
    /* If there is one, the series is of that series of x, whose value is in turns. */
    const struct series *angle;
    int whole_bits; /* of a ring in which the series less its level can be truncated */
    int harmonics;
    int32_t coefficients[2 * MAX_HARMONICS]; /* of each harmonic's cosine and sine */
} series;

extern const series sigmoid_series, tanh_series, erf_series;
extern const series gelu_series, gelu_tanh_series, softplus_series;

/* These hold from a little below 1 to 4, and have a period of 8 and no slope. Their rings
 * have room for a gain of up to 2. */
extern const series reciprocal_series, rsqrt_series, sqrt_series, log_series;

/* The same from a little below 3/4, with a period that divides 16, and for a gain of 1. Its ring
 * has room for its level too. */
extern const series rough_octave_reciprocal_series;

#endif
