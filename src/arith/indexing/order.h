/* The largest elements of a value and where they stand, found without showing either.
 * Comparisons are exact. The rules of value.h hold here too. */
#ifndef CASTOR_ARITH_INDEXING_ORDER_H
#define CASTOR_ARITH_INDEXING_ORDER_H

#include "arith/value.h"

/* The k largest along an axis, in descending order. Among equals the first comes first. */
value *v_top(value **positions, value *x, int axis, int64_t k);

/* The position of the largest, or of the first or `last` of them. Keeps the axis. */
value *v_arg_max(value *x, int axis, bool last);

/* The largest along an axis. *payload has x's shape, and is cut to its element at the first of the
 * largest. Both keep the axis. */
value *v_max_with(value **payload, value *x, int axis);

#endif
