/* Reading and writing at positions that come as values. A secret position is never opened.
 * Positions may count from the end. The rules of value.h hold here too. */
#ifndef CASTOR_ARITH_INDEXING_LOOKUP_H
#define CASTOR_ARITH_INDEXING_LOOKUP_H

#include "arith/indexing/arrange.h"

/* Replaces an axis of x with the axes of `index`, holding the slices that it names. */
value *v_gather(value *x, int axis, value *index);

/* From x[batch][length][width] and index[batch][count], gives [batch][count][width]. */
value *v_gather_batches(value *x, value *index);

/* The matrix product of rows of zeros and ones with a table. It has the table's type and scale, and
 * must lie within the table's bound. */
value *v_select_rows(value *selectors, value *table);

/* `index` counted from the front of an axis of `length`. */
value *v_position(value *index, int64_t length);

/* Promises that `index` is from 0 to length - 1, which saves a look-up its test for a negative. */
value *v_from_front(value *index, int64_t length);

/* x, with slice i of `updates` put at the known index[i], both along their first axes. If there is
 * a `combine`, it joins the slices that meet, x's own among them; otherwise the last one stays. */
value *v_scatter(value *x, value *index, value *updates, value_binary *combine);

#endif
