/* Formulas on values that several operators use. The rules of value.h hold here too. */
#ifndef CASTOR_GRAPH_OPS_NUMERIC_H
#define CASTOR_GRAPH_OPS_NUMERIC_H

#include "arith/value.h"

/* Whether x is below or above zero, as 0 or 1 in x's own type. */
value *numeric_is_negative(value *x);
value *numeric_is_positive(value *x);

/* A known float32 is held in float64. This rounds it as the model would have, for operators that
 * jump at whole numbers. */
value *numeric_as_stored(value *x);

value *numeric_round(value *x); /* halves go to the even neighbour */

/* Exact whole quotients in x's type, rounded down or towards zero. */
value *numeric_floor_divide(value *x, value *y);
value *numeric_truncate_divide(value *x, value *y);

/* A known exponent takes products and roots where it can; a secret one takes a logarithm. */
value *numeric_power(value *x, value *exponent);
value *numeric_power_of(value *x, double exponent);

/* x / total, or x where the total is zero. */
value *numeric_fraction(value *x, value *total);

/* v_normalize over a set of axes, in which bit i stands for axis i. */
value *numeric_normalize(value *x, uint32_t axes, bool centre, double epsilon, value **inverse);

/* x over its L1 or L2 norm along an axis, though the norm be out of range. Zeros stay zeros. */
value *numeric_l1_direction(value *x, int axis);
value *numeric_l2_direction(value *x, int axis);

#endif
