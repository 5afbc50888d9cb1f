/* How the operands of linear maps and products lie in their tensors. */
#ifndef CASTOR_PROTOCOL_GEOMETRY_H
#define CASTOR_PROTOCOL_GEOMETRY_H

#include "castor/array.h"

enum { CONV_AXES = 3 };

/* A walk over `dims` in row-major order. Strides are in words, and may be zero or negative. */
typedef struct {
    int64_t rank; /* 0 to CASTOR_MAX_RANK */
    int64_t dims[CASTOR_MAX_RANK];
    int64_t out[CASTOR_MAX_RANK], a[CASTOR_MAX_RANK], b[CASTOR_MAX_RANK];
} walk;

/* out = a_times * a + b_times * b + constant. A NULL operand is zero. `out` may be an operand
 * that has the same strides, and otherwise overlaps neither. */
typedef struct {
    walk walk;
    uint64_t a_times, b_times, constant;
} combine_params;

/* Dense out[batch[0]][batch[1]][m][n] from a[..][m][k] and b[..][k][n], which have any strides. */
typedef struct {
    int64_t batch[2], m, n, k;
    int64_t a[4], b[4]; /* strides of the two batch axes, the rows and the columns */
} gemm_params;

/* ONNX's Conv on dense arrays: a is [images][channels][in..], b is [filters][channels / groups]
 * [window..] and out is [images][filters][out..]. Unused axes come first and have size 1. Position
 * o and tap t read o * stride + t * dilation - pad, and get zero outside the image. */
typedef struct {
    int64_t images, channels, filters, groups;
    int64_t in[CONV_AXES], out[CONV_AXES], window[CONV_AXES];
    int64_t stride[CONV_AXES], dilation[CONV_AXES], pad[CONV_AXES];
} conv_params;

/* A dense array [outer][length][inner], worked along its middle axis. */
typedef struct {
    int64_t outer, length, inner;
} axis_params;

#endif
