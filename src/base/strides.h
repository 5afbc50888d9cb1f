/* Strided views: element (i, j, ..) of a shape lies at offset + i * strides[0] + j * strides[1] ..
 * Tensors on a device and the values of a plan are both viewed by these rules. Each function turns
 * a valid `shape` and its `strides` into another view of the same elements, or changes nothing. */
#ifndef CASTOR_BASE_STRIDES_H
#define CASTOR_BASE_STRIDES_H

#include "base/shape.h"

/* Whether the elements lie side by side in row-major order. */
bool strides_are_dense(const castor_shape *shape, const int64_t *strides);

/* The same elements in order, as `to`, which has as many and at least one. False if no strides
 * show that. */
bool strides_reshape(castor_shape *shape, int64_t *strides, const castor_shape *to);

/* Axis i becomes what axis order[i] was. */
castor_status strides_permute(castor_shape *shape, int64_t *strides, const int *order);

/* Broadcasts to exactly `to`. */
castor_status strides_expand(castor_shape *shape, int64_t *strides, const castor_shape *to);

/* Keeps `count` positions of an axis, `step` apart, which may be backwards. */
castor_status strides_slice(castor_shape *shape, int64_t *strides, int64_t *offset, int axis,
                            int64_t start, int64_t count, int64_t step);

#endif
