/* Rearranging values along their axes. The rules of value.h hold here too. */
#ifndef CASTOR_ARITH_INDEXING_ARRANGE_H
#define CASTOR_ARITH_INDEXING_ARRANGE_H

#include "arith/value.h"

typedef value *value_unary(value *x);
typedef value *value_binary(value *x, value *y);

/* `axis` counted from the front. -1, with the failure recorded, if x has no such axis. */
int v_axis(value *x, int64_t axis);

/* Known values: one number throughout, and the integers from 0 to count - 1. */
value *v_filled(builder *b, castor_dtype dtype, const castor_shape *shape, double number);
value *v_iota(builder *b, int64_t count);

/* Replaces axes `first` to `end - 1`, counted from the front, with those of `with`. */
value *v_replace_axes(value *x, int first, int end, const castor_shape *with);

/* Makes one axis of those. If there are none, it has size 1. */
value *v_merge_axes(value *x, int first, int end);

value *v_unsqueeze(value *x, int axis); /* `axis` is the new one's place in the result */
value *v_squeeze(value *x, int axis);

/* Adds axes of size 1 after x's, so that its first lines up with `axis` of `rank` axes. */
value *v_along(value *x, int axis, int rank);

/* Joins two values along an axis, or any number along a new one. */
value *v_append(value *x, value *y, int axis);
value *v_stack(value *const *parts, size_t count, int axis);

/* As v_take, but a view if the positions are evenly spaced. */
value *v_pick(value *x, int axis, const int64_t *positions, int64_t count);

/* Replaces an axis with `groups` by `size`, holding the slices at as many positions. */
value *v_pick_groups(value *x, int axis, const int64_t *positions, int64_t groups, int64_t size);

typedef enum { PAD_ZERO, PAD_EDGE, PAD_REFLECT, PAD_WRAP } pad_mode;

/* Lengthens an axis at both ends. A negative amount crops, before the rest is padded. */
value *v_pad(value *x, int axis, int64_t before, int64_t after, pad_mode mode);

/* Both combine in a balanced tree and in any order. The first overwrites `parts`, and the second
 * keeps the axis. */
value *v_fold(value **parts, size_t count, value_binary *combine);
value *v_fold_along(value *x, int axis, value_binary *combine);

/* The sum of the elements before each, or if `reverse` after it, and unless `exclusive` itself. */
value *v_running_sum(value *x, int axis, bool reverse, bool exclusive);

#endif
