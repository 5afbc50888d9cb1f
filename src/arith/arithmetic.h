/* Arithmetic that the functions build on. For src/arith alone. */
#ifndef CASTOR_ARITH_ARITHMETIC_H
#define CASTOR_ARITH_ARITHMETIC_H

#include "arith/value.h"

/* A known scalar of x's type, or a float if that cannot hold it. */
value *number_like(value *x, double number);

/* Whether x is known to be one number, repeated. */
bool is_number(value *x, double number);

/* v_sum with a bound of the caller's, which may be above the limit of floats. */
value *sum_within(value *x, int axis, double bound);

#endif
