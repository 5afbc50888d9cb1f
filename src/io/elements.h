/* Elements as files store them, to and from doubles. */
#ifndef CASTOR_IO_ELEMENTS_H
#define CASTOR_IO_ELEMENTS_H

#include <stdbool.h>

#include "castor/array.h"

/* NumPy's letter and size for a type: 'f' and 4 for float32. Text is 'U' and 4, for each code
 * point. */
typedef struct {
    char kind;
    size_t size;
} element_format;
element_format element_format_of(castor_dtype dtype);

/* The bytes are little-endian, and need no alignment. */
void elements_decode(double *out, const void *bytes, size_t count, castor_dtype dtype);
void elements_encode(void *out, const double *values, size_t count, castor_dtype dtype);

/* Rounds *value to a float type. For any other type, says whether it holds the value exactly. */
bool element_fit(double *value, castor_dtype dtype);

/* One of ONNX's small types, such as bfloat16 or int4, whose values castor holds in a wider one. */
typedef struct {
    int bits;
    castor_dtype held_as;
    double lowest, highest;
    int fraction_bits, least_exponent; /* of a float's normal numbers */
} narrow_type;

/* Their numbers in ONNX. */
enum {
    ONNX_BFLOAT16 = 16,
    ONNX_E4M3FN,
    ONNX_E4M3FNUZ,
    ONNX_E5M2,
    ONNX_E5M2FNUZ,
    ONNX_UINT4,
    ONNX_INT4,
    ONNX_E2M1,
    ONNX_E8M0,
    ONNX_UINT2,
    ONNX_INT2
};

/* NULL for any other number. */
const narrow_type *narrow_type_of(int64_t number);

/* The value of an element of such a type. */
double narrow_decode(uint32_t bits, int number);

#endif
