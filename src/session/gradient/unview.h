/* Carries a gradient back through a view: the transpose of v_strided. It is made of slices and
 * padding, so its plan holds no table of positions. */
#ifndef CASTOR_SESSION_GRADIENT_UNVIEW_H
#define CASTOR_SESSION_GRADIENT_UNVIEW_H

#include "arith/value.h"
#include "tensor/tensor.h"

/* A value of the shape `whole` that is zero but for `part`, whose repeated elements are summed. */
value *gradient_unview(value *part, const castor_tensor *layout, const castor_shape *whole);

#endif
