/* A view of a variable as a linear map on values, and its transpose, which carries a gradient back.
 * Both are slices and padding, so their plans hold no table of positions. */
#ifndef CASTOR_SESSION_STRIDED_H
#define CASTOR_SESSION_STRIDED_H

#include "arith/value.h"
#include "tensor/tensor.h"

/* What `layout` sees of `whole`. */
value *strided_read(value *whole, const castor_tensor *layout);

/* A value of the shape `whole` that is zero but for `part`, whose repeated elements are summed. */
value *strided_spread(value *part, const castor_tensor *layout, const castor_shape *whole);

#endif
