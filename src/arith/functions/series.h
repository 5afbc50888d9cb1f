/* Functions on an interval, as a line plus harmonics. scripts/fit_series.py writes the table. */
#ifndef CASTOR_ARITH_FUNCTIONS_SERIES_H
#define CASTOR_ARITH_FUNCTIONS_SERIES_H

#include <stdint.h>

enum { SERIES_MAX_HARMONICS = 16, SERIES_SPAN_BITS = 8, SERIES_COEFFICIENT_BITS = 27 };

/* On its interval, a series less its level stays within this. */
#define SERIES_BOUND 15.9

typedef struct {
    double turns; /* of the first harmonic, as x runs over 2^SERIES_SPAN_BITS */
    double level, slope;
    /* A function that saturates is at its tails beyond `edge`, and fitted a quarter past that. */
    double edge;
    int harmonics;
    int32_t coefficients[2 * SERIES_MAX_HARMONICS]; /* of each harmonic's cosine and sine */
} series;

extern const series sigmoid_series, tanh_series, erf_series;
extern const series gelu_series, gelu_tanh_series, softplus_series;

/* These hold from a little below 1 to 4, and have a period of 8 and no slope. */
extern const series reciprocal_series, rsqrt_series, sqrt_series, log_series;

#endif
