/* ONNX's TensorProto, in models and in .pb files. */
#ifndef CASTOR_IO_TENSOR_PROTO_H
#define CASTOR_IO_TENSOR_PROTO_H

#include "castor/array.h"
#include "proto/onnx.pb-c.h"

/* The type in which castor holds elements of ONNX's type with this number. */
castor_dtype tensor_proto_dtype(int type);

/* How long raw_data must be, if the shape is valid. */
size_t tensor_proto_bytes(const TensorProto *tensor);

/* Checks the type and the shape, and that the data is as long as they say. External data counts
 * once the caller has set raw_data and has_raw_data to it. Strings are refused. */
castor_status tensor_proto_describe(castor_dtype *dtype, castor_shape *shape,
                                    const TensorProto *tensor);

/* The values of a tensor that tensor_proto_describe has accepted. */
void tensor_proto_values(double *out, const TensorProto *tensor);

/* Its elements with every bit, unaligned. NULL unless they are int64 and in the message itself. */
const void *tensor_proto_int64s(const TensorProto *tensor);

/* The contents of a .pb file. On failure *out holds nothing to free. */
castor_status tensor_proto_decode(castor_array *out, const unsigned char *bytes, size_t size);

#endif
