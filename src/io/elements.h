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

#endif
