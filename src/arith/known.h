/* Arithmetic on known values, in float64. For src/arith alone. */
#ifndef CASTOR_ARITH_KNOWN_H
#define CASTOR_ARITH_KNOWN_H

#include "arith/builder.h"

/* A dense array of zeros, for the caller to fill through *data. */
value *known_new(double **data, builder *b, castor_dtype dtype, const castor_shape *shape);

/* Zeros that take no memory. Every value with no elements is one of these. */
value *known_zeros(builder *b, castor_dtype dtype, const castor_shape *shape);

/* Whether an elementwise result needs no steps: all its operands are known, or it is empty. */
bool both_known(value *x, value *y);

value *known_copy(value *x);
value *known_map(value *x, castor_dtype dtype, double (*function)(double));
value *known_zip(value *x, value *y, castor_dtype dtype, double (*function)(double, double));
value *known_where(value *condition, value *x, value *y, castor_dtype dtype);
value *known_sum(value *x, int axis);

/* These take operands as the backend's gemm and conv do, and give a result of `shape`. */
value *known_gemm(value *x, value *y, const gemm_params *params, const castor_shape *shape);
value *known_conv(value *x, value *y, const conv_params *params, const castor_shape *shape);

/* The type of a result, and of one that is a float whatever its operand is. */
castor_dtype joint_dtype(value *x, value *y);
castor_dtype real_dtype(value *x);

#endif
