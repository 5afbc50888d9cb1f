/* What it takes for a secret scalar to serve as well as a public one. Known values pass through. */
#ifndef CASTOR_ARITH_FUNCTIONS_SCALAR_H
#define CASTOR_ARITH_FUNCTIONS_SCALAR_H

#include "arith/value.h"

/* A stored weight as shares, which a product may rescale as it does any other value. */
value *v_shares(value *x);

/* x * (whole + first + next / 2^FACTOR_PART_BITS), where `first` and `next` are below 1 and have
 * that many fractional bits. Each part meets x with as many bits as their product has room for. */
enum { FACTOR_PART_BITS = 20 };
value *v_mul_by_parts(value *x, value *whole, value *first, value *next);

/* Says that a factor of x was rounded, so that Floor and casts allow for that. */
value *v_inexact(value *x);

/* Says that a stored weight was not rounded. */
value *v_exact(value *x);

#endif
