/* What it takes for a secret scalar to serve as well as a public one. Known values pass through. */
#ifndef CASTOR_ARITH_FUNCTIONS_SCALAR_H
#define CASTOR_ARITH_FUNCTIONS_SCALAR_H

#include "arith/value.h"

/* A stored weight as shares, which a product may rescale as it does any other value. */
value *v_shares(value *x);

/* x with no more fractional bits than a sum with `like` has room for, and no fewer than that. */
value *v_as_fine_as(value *x, value *like);

/* Says that a factor of x was rounded, so that Floor and casts allow for that. */
value *v_inexact(value *x);

#endif
