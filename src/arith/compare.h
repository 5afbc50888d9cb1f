/* Comparisons that the functions build on. For src/arith alone. */
#ifndef CASTOR_ARITH_COMPARE_H
#define CASTOR_ARITH_COMPARE_H

#include "arith/opening.h"

/* The larger of two secrets, or the other if they are within 2^-frac of each other. */
value *larger_within(value *x, value *y, int frac);

/* The same along an axis, where each of the tree's levels may lose that much. */
value *largest_within(value *x, int axis, int frac);

/* The same for a secret and with less traffic, but each level may also gain up to 0.3 times that.
 */
value *roughly_largest(value *x, int axis, int frac);

/* |x|, or -|x| if that is below 2^-frac. *sign, unless NULL, gets the factor: 1 or -1. */
value *magnitude_within(value *x, int frac, value **sign);

/* The bits that are set where that factor is 1, for a secret that may be negative. */
masked_bits signs_within(value *x, int frac);

#endif
