/* Integers as two's complement bits. The rules of value.h hold here too. */
#ifndef CASTOR_ARITH_FUNCTIONS_BITWISE_H
#define CASTOR_ARITH_FUNCTIONS_BITWISE_H

#include "arith/value.h"

/* Secrets must be within the range of floats. Costs a comparison for each bit that can be set. */
value *v_bitwise_and(value *x, value *y);

#endif
