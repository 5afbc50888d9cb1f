/* Shapes, element types, and arrays of plain values in host memory. */
#ifndef CASTOR_ARRAY_H
#define CASTOR_ARRAY_H

#include <stddef.h>
#include <stdint.h>

#include "castor/status.h"

#define CASTOR_MAX_RANK 10
#define CASTOR_MAX_ELEMENTS ((int64_t)1 << 32)

typedef struct castor_shape {
    int rank;
    int64_t dims[CASTOR_MAX_RANK];
} castor_shape;

/* The numbers up to 13 are those of ONNX's TensorProto.DataType. */
typedef enum castor_dtype {
    CASTOR_FLOAT32 = 1,
    CASTOR_UINT8 = 2,
    CASTOR_INT8 = 3,
    CASTOR_UINT16 = 4,
    CASTOR_INT16 = 5,
    CASTOR_INT32 = 6,
    CASTOR_INT64 = 7,
    CASTOR_TEXT = 8,
    CASTOR_BOOL = 9,
    CASTOR_FLOAT16 = 10,
    CASTOR_FLOAT64 = 11,
    CASTOR_UINT32 = 12,
    CASTOR_UINT64 = 13,
    /* castor's own: texts as a text input takes them, one hash for each. Tables give them, since
       they take far less room than code points. */
    CASTOR_DIGEST = 64
} castor_dtype;

/* Row-major values. They are doubles whatever `dtype` says, which is the type they stand for.
 * A CASTOR_TEXT array has one more axis than its strings, holding zero-padded code points. */
typedef struct castor_array {
    castor_dtype dtype;
    castor_shape shape;
    double *values;
} castor_array;

/* Makes an array of zeros. On failure *out holds nothing to free. */
CASTOR_API castor_status castor_array_zeros(castor_array *out, castor_dtype dtype,
                                            const castor_shape *shape);

/* Wipes and frees the values. Accepts a zeroed struct. */
CASTOR_API void castor_array_free(castor_array *self);

/* The number of elements, or -1 for a bad rank, a negative size or over CASTOR_MAX_ELEMENTS. */
CASTOR_API int64_t castor_shape_count(const castor_shape *shape);

/* NumPy's name for the type, such as "float32", or NULL if it is none of the above. */
CASTOR_API const char *castor_dtype_name(castor_dtype dtype);

#endif
