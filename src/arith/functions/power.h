/* Powers of secrets that span many octaves. For src/arith alone. */
#ifndef CASTOR_ARITH_FUNCTIONS_POWER_H
#define CASTOR_ARITH_FUNCTIONS_POWER_H

#include "arith/value.h"

/* Each is right for a secret x of at least `lowest`, which saves comparisons the larger it is.
 * The first two give zero for an x that is not positive. */
value *reciprocal_from(value *x, double lowest, double gain); /* gain / x, for a gain up to 1 */
value *rsqrt_from(value *x, double lowest, double gain);      /* gain / sqrt(x) */
value *log_from(value *x, double lowest);

double inverse_root(double x);

#endif
