/* Shapes and element types. */
#ifndef CASTOR_BASE_SHAPE_H
#define CASTOR_BASE_SHAPE_H

#include <stdbool.h>

#include "castor/array.h"

/* SHAPE(2, 3) points at a shape that lives as long as the enclosing block. */
#define SHAPE(...) \
    (&(castor_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define SCALAR_SHAPE (&(castor_shape){0, {0}})

/* Holds text such as "[1, 3, 224, 224]", for use as shape_format(&shape).text in a call. */
typedef struct {
    char text[22 * CASTOR_MAX_RANK + 3];
} shape_text;
shape_text shape_format(const castor_shape *shape);

bool shape_equal(const castor_shape *a, const castor_shape *b);

/* Counts `axis`, which may count from the end, from the front of `rank` axes. `shape` is for the
 * message. */
castor_status shape_find_axis(int *axis, int rank, const castor_shape *shape);

/* The product of dims[first] to dims[end - 1], of a shape that castor_shape_count accepts. */
int64_t shape_span(const castor_shape *shape, int first, int end);

/* Row-major strides, in elements. */
void shape_strides(int64_t strides[CASTOR_MAX_RANK], const castor_shape *shape);

/* NumPy's rule. False if the two do not broadcast. `out` may be one of them. */
bool shape_broadcast(castor_shape *out, const castor_shape *a, const castor_shape *b);

bool dtype_is_float(castor_dtype dtype);

/* What a type can hold. An end is infinite where castor's own limits come first. */
typedef struct {
    double lowest, highest;
} dtype_range;

dtype_range dtype_ends(castor_dtype dtype);
bool dtype_holds(castor_dtype dtype, const double *values, int64_t count);

#endif
