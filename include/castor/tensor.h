/* Arrays of words of the ring Z_2^64 on one device.
 *
 * A tensor is a view of some storage, which lasts until its last view is freed. Any number of
 * threads may read a storage at once; a writer needs it to itself. A trailing underscore means in
 * place. The caller owns every *out, which is NULL on failure. A negative axis counts from the
 * last. All work has finished when a call returns. */
#ifndef CASTOR_TENSOR_H
#define CASTOR_TENSOR_H

#include "castor/array.h"
#include "castor/device.h"

typedef struct castor_tensor castor_tensor;

/* Allocates on the device, with no host copy and without clearing. */
CASTOR_API castor_status castor_tensor_empty(castor_tensor **out, const castor_shape *shape,
                                             castor_device *device);

/* Copies `count` row-major words from the host, which must be as many as `shape` holds. */
CASTOR_API castor_status castor_tensor_from_values(castor_tensor **out, const uint64_t *values,
                                                   size_t count, const castor_shape *shape,
                                                   castor_device *device);

/* Copies the `count` words of `self` to the host in row-major order. */
CASTOR_API castor_status castor_tensor_read(uint64_t *values, size_t count,
                                            const castor_tensor *self);

/* Frees the view. The last view of a storage wipes it. Accepts NULL. */
CASTOR_API void castor_tensor_free(castor_tensor *self);

CASTOR_API const castor_shape *castor_tensor_shape(const castor_tensor *self);

/* Borrowed: valid until the tensor is freed or moved. */
CASTOR_API castor_device *castor_tensor_device(const castor_tensor *self);

/* The device address of the first word. Only castor_tensor_to_ changes it. */
CASTOR_API const void *castor_tensor_address(const castor_tensor *self);

/* Whether the words lie side by side in row-major order. */
CASTOR_API bool castor_tensor_is_contiguous(const castor_tensor *self);

/* A contiguous copy on `device`. It has its own storage even on the same device. */
CASTOR_API castor_status castor_tensor_to(castor_tensor **out, const castor_tensor *src,
                                          castor_device *device);

/* Moves the storage to `device`. Every view of it stays valid and moves too. Does nothing if it is
 * there already, and changes nothing on failure. */
CASTOR_API castor_status castor_tensor_to_(castor_tensor *self, castor_device *device);

/* Writes `src` into the storage that `self` has, so its address stays and its views see the
 * result. The two may overlap in any way. Fails, leaving `self` as it was, unless the shapes and
 * devices match and `self` names each of its words once. */
CASTOR_API castor_status castor_tensor_set_(castor_tensor *self, const castor_tensor *src);

/* Sets every word to `value`. */
CASTOR_API castor_status castor_tensor_fill_(castor_tensor *self, uint64_t value);

/* The calls below make views, which share the storage of `src` and copy nothing. */

/* The same words in another shape, in which one size may be -1 for whatever fits. `src` must be
 * contiguous unless the shape is its own. */
CASTOR_API castor_status castor_tensor_view(castor_tensor **out, const castor_tensor *src,
                                            const castor_shape *shape);

/* Axis i of *out is axis order[i] of `src`. `count` is the rank. */
CASTOR_API castor_status castor_tensor_permute(castor_tensor **out, const castor_tensor *src,
                                               const int *order, size_t count);

/* Swaps two axes. */
CASTOR_API castor_status castor_tensor_transpose(castor_tensor **out, const castor_tensor *src,
                                                 int first, int second);

/* Positions start, start + step, ... below `end` of one axis, for 0 <= start <= end <= its size
 * and step >= 1. */
CASTOR_API castor_status castor_tensor_slice(castor_tensor **out, const castor_tensor *src,
                                             int axis, int64_t start, int64_t end, int64_t step);

/* Broadcasts to `shape` by NumPy's rule. A view that repeats words cannot be written. */
CASTOR_API castor_status castor_tensor_expand(castor_tensor **out, const castor_tensor *src,
                                              const castor_shape *shape);

#endif
