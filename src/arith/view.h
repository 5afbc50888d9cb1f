/* How a value lies in its tensor or its data. */
#ifndef CASTOR_ARITH_VIEW_H
#define CASTOR_ARITH_VIEW_H

#include "arith/builder.h"

/* x's elements in row-major order, from the start of a tensor that holds no others. */
bool is_dense(value *x);
value *v_dense(value *x);

/* Picks from x's elements, counted in row-major order. The caller keeps the view inside them, and
 * names none twice but by a stride of zero. */
value *v_strided(value *x, const castor_shape *shape, int64_t offset, const int64_t *strides);

/* x without its repeats: each axis along which it was broadcast has size 1. */
value *v_distinct(value *x);

/* The same secret, in a tensor that has no element which x leaves out. Elementwise work can then
 * be done on that tensor as it lies, and be shared by all its views. */
value *v_covering(value *x);

/* A covering view's whole tensor as a vector, and such a vector seen through that view again. */
value *v_flat(value *covering);
value *v_unflat(value *flat, value *covering);

/* The shape that two operands broadcast to, and their layouts over the part of it that does not
 * just repeat. A result is computed densely on `distinct`, and expanded to `shape`. */
typedef struct {
    castor_shape shape, distinct;
    walk walk;
} pairing;
bool pair_up(pairing *out, value *x, value *y);

/* `shape` around one of its axes. */
axis_params axis_of(const castor_shape *shape, int axis);

#endif
