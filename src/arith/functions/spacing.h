/* The sizes of floating-point numbers. The rules of value.h hold here too. */
#ifndef CASTOR_ARITH_FUNCTIONS_SPACING_H
#define CASTOR_ARITH_FUNCTIONS_SPACING_H

#include "arith/value.h"

/* The distance between the numbers around x, in a format with `fraction_bits` whose normal numbers
 * start at 2^least_exponent. *inverse gets its reciprocal. Both are exact, and for a secret the
 * distance is never below the model's last bit. */
value *v_spacing(value **inverse, value *x, int fraction_bits, int least_exponent);

/* Among the finite elements of a known value. 0 if it has none. */
double v_largest_magnitude(value *x);

#endif
