/* The protocols that follow from opening a secret under a mask of the dealer's. One opening serves
 * any number of them, each with dealt values of its own. They work on the secret's whole tensor,
 * and give vectors: v_unflat(result, o.view) has the secret's shape. For src/arith alone. */
#ifndef CASTOR_ARITH_OPENING_H
#define CASTOR_ARITH_OPENING_H

#include "arith/functions/series.h"
#include "arith/ring.h"
#include "protocol/all.h"

typedef struct {
    value *view; /* NULL after a failure, which the functions below pass on */
    masked_words words;
} opening;

/* Opens as few bits as x needs, and its distance from limits of magnitude up to `reach`. That
 * distance must fit in 63 bits. */
opening open_value(value *x, double reach);

/* The same, but it may leave out the bits below `frac` fractional ones. Each role then adds less
 * than one last bit to the value. The view has the scale of what is opened. */
opening open_coarsely(value *x, double reach, int frac);

/* Opens only the top bits of x, for the range alarm alone. */
void open_to_test(value *x);

/* Opens the low bits of words that need not be in any range. */
opening open_low_bits(value *x, int width);

/* Opens x modulo 2^whole_bits, as coarsely as open_coarsely. */
opening open_remainder(value *x, int whole_bits, int frac);

/* Compares the value, cut to `frac` fractional bits, with rising limits that are whole at that
 * scale. Cutting rounds either way, but always as select does at the same scale. */
masked_bits compare_with(const opening *o, int frac, const double *limits, int count);

/* Like open_value, but if it can, in the opening that a product with x has. */
opening open_as_factor(value *x);

/* Roughly, the same for the limits 4^lowest, 4^(lowest + 1) and so on: see protocol/magnitude.h.
 * The value plus `lift` is not negative. */
masked_bits compare_with_powers(const opening *o, int lowest, int count, double lift);

/* The value at `frac`, plus `offset`. The second gives zero unless the bits have the value at
 * least limit number `from` and below limit number `until`. They may be those of another opening,
 * of as many elements. */
value *select_all(const opening *o, int frac, double offset);
value *select_between(const opening *o, int frac, double offset, const masked_bits *v, int from,
                      int until);

/* levels[n], where n is the number of limits that the value has reached. */
typedef struct {
    int frac;
    double levels[MAX_TERMS + 1];
} piecewise;

/* One such function, or two for the same price if `second` is not NULL. */
value *piecewise_of(const opening *o, const masked_bits *v, const piecewise *first,
                    const piecewise *second, value **second_result);

/* What select_all gives, times a factor whose first level is zero, as a result within `bound`. */
value *select_times(const opening *o, int frac, double offset, const masked_bits *v,
                    const piecewise *factor, double bound);

/* x itself, opened and shared again. That takes a round, and lets all that makes x be dealt in a
 * ring as narrow as x is: see plan/narrow.h. */
value *through_narrow_ring(value *x);

/* The harmonics of a series, times `gain`, without its level and slope, modulo 2^whole_bits. For
 * `noise_bits`, see add_fourier. Unless `sign` is NULL, they are negated where that bit is clear.
 */
value *sum_harmonics(const opening *o, const series *s, double gain, int noise_bits,
                     const masked_bits *sign);

/* e^value, if that lies in the table's blocks when it is compared at their resolution. Fills in the
 * count and the scale of `table`. */
value *look_up_exponential(const opening *o, exponential_params table, double bound);

/* For each element, 2^bits words that are 1 at the value modulo that. At least 3 bits. */
value *spread_one_hot(const opening *o, int bits);

#endif
