/* The range of each result in a calibrated plan. A size follows from the operands' sizes, which is
 * sure but loose, and is cut down to what the node measured. For src/arith alone. */
#ifndef CASTOR_ARITH_CALIBRATION_RANGES_H
#define CASTOR_ARITH_CALIBRATION_RANGES_H

#include "arith/ring.h"

enum {
    /* From a size to its bound. The alarm doubts the last 8, so a job may exceed the samples 16
     * times over. */
    SIZE_ROOM_BITS = 12,
    /* What a value keeps below its size when it is rounded. */
    SIGNIFICANT_BITS = 24,
    /* A result this far below its operands may be nothing but their rounding errors. */
    NOISE_BITS = 16
};

/* x, which a builder that measures has taken note of. */
value *measured(value *x, size_kind kind);

static inline bool is_calibrated(value *x) {
    return x && x->builder->sizes && dtype_is_float(x->dtype);
}

static inline double node_size(value *x, size_kind kind) {
    return x->builder->sizes->of[kind];
}

/* A value that has no size of its own is taken to fill its bound. */
double size_of(value *x);
value *with_size(value *x, double size);

/* x times 2^exponent, which for a secret changes no word. */
value *times_power_of_two(value *x, int exponent);

/* The fractional bits of a value that is rounded because that is cheaper. */
int rounded_frac(value *x);

/* Whether x is too large to keep the fractional bits that tables and series need. They are constant
 * or overflow far from zero, so the second gives an x that does as well for them. */
bool is_huge(value *x);
value *clipped_if_huge(value *x);

/* The bound that is assumed for a result, and its size, which is 0 unless it is calibrated. */
typedef struct {
    double limit, size;
} range;

range range_of_size(value *like, double size);

/* For admitted operands, of a sum or else of a choice between them. */
range range_of_sum(value *x, value *y, bool summed);

/* For a sum of `terms` products. */
range range_of_product(value *x, value *y, double terms);
range range_of_quotient(value *x, value *y);

/* A result whose bound was cut down to the limit, if it reaches that. */
value *in_range_of(value *x, range of);

#endif
