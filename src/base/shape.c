#include "base/shape.h"

#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"

int64_t castor_shape_count(const castor_shape *shape) {
    if (shape->rank < 0 || shape->rank > CASTOR_MAX_RANK)
        return -1;
    /* Empty axes count as one here, so that no partial product of a valid shape overflows. */
    int64_t count = 1;
    bool empty = false;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] < 0 || shape->dims[i] > CASTOR_MAX_ELEMENTS / count)
            return -1;
        empty |= shape->dims[i] == 0;
        count *= MAX(shape->dims[i], 1);
    }
    return empty ? 0 : count;
}

shape_text shape_format(const castor_shape *shape) {
    shape_text out = {"["};
    size_t used = 1;
    for (int i = 0; i < MIN(shape->rank, CASTOR_MAX_RANK); i++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                 i ? ", " : "", shape->dims[i]);
    out.text[used] = ']';
    return out;
}

bool shape_equal(const castor_shape *a, const castor_shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

castor_status shape_find_axis(int *axis, int rank, const castor_shape *shape) {
    if (*axis < -rank || *axis >= rank)
        return FAIL(CASTOR_INVALID, "shape %s has no axis %d", shape_format(shape).text, *axis);
    *axis += *axis < 0 ? rank : 0;
    return CASTOR_OK;
}

int64_t shape_span(const castor_shape *shape, int first, int end) {
    int64_t count = 1;
    for (int i = first; i < end; i++)
        count *= shape->dims[i];
    return count;
}

void shape_strides(int64_t strides[CASTOR_MAX_RANK], const castor_shape *shape) {
    for (int i = 0; i < shape->rank; i++)
        strides[i] = shape_span(shape, i + 1, shape->rank);
}

bool shape_broadcast(castor_shape *out, const castor_shape *a, const castor_shape *b) {
    castor_shape both = {.rank = MAX(a->rank, b->rank)};
    for (int back = 1; back <= both.rank; back++) {
        int64_t left = back <= a->rank ? a->dims[a->rank - back] : 1;
        int64_t right = back <= b->rank ? b->dims[b->rank - back] : 1;
        if (left != right && left != 1 && right != 1)
            return false;
        both.dims[both.rank - back] = left == 1 ? right : left;
    }
    *out = both;
    return true;
}

bool dtype_is_float(castor_dtype dtype) {
    return dtype == CASTOR_FLOAT16 || dtype == CASTOR_FLOAT32 || dtype == CASTOR_FLOAT64;
}

dtype_range dtype_ends(castor_dtype dtype) {
    static const dtype_range ends[] = {
        [CASTOR_UINT8] = {0, UINT8_MAX},         [CASTOR_INT8] = {INT8_MIN, INT8_MAX},
        [CASTOR_UINT16] = {0, UINT16_MAX},       [CASTOR_INT16] = {INT16_MIN, INT16_MAX},
        [CASTOR_INT32] = {INT32_MIN, INT32_MAX}, [CASTOR_BOOL] = {0, 1},
        [CASTOR_TEXT] = {0, 0x10ffff},           [CASTOR_UINT32] = {0, UINT32_MAX},
        [CASTOR_UINT64] = {0, INFINITY},
    };
    bool listed = (size_t)dtype < COUNT_OF(ends) && ends[dtype].highest > 0;
    return listed ? ends[dtype] : (dtype_range){-INFINITY, INFINITY};
}

bool dtype_holds(castor_dtype dtype, const double *values, int64_t count) {
    dtype_range ends = dtype_ends(dtype);
    for (int64_t i = 0; i < count; i++)
        if (values[i] < ends.lowest || values[i] > ends.highest)
            return false;
    return true;
}

const char *castor_dtype_name(castor_dtype dtype) {
    static const char *const names[] = {
        NULL,    "float32", "uint8", "int8",    "uint16",  "int16",  "int32",
        "int64", "text",    "bool",  "float16", "float64", "uint32", "uint64",
    };
    return (size_t)dtype < COUNT_OF(names) ? names[dtype] : NULL;
}

castor_status castor_array_zeros(castor_array *out, castor_dtype dtype, const castor_shape *shape) {
    castor_array array = {dtype, *shape, NULL};
    *out = (castor_array){0};
    int64_t count = castor_shape_count(&array.shape);
    if (count < 0)
        return FAIL(CASTOR_INVALID, "shape %s is invalid or has over 2^32 elements",
                    shape_format(&array.shape).text);
    array.values = calloc((size_t)MAX(count, 1), sizeof *array.values);
    if (!array.values)
        return FAIL_NO_MEMORY();
    *out = array;
    return CASTOR_OK;
}

void castor_array_free(castor_array *self) {
    if (self->values)
        sodium_memzero(self->values, (size_t)castor_shape_count(&self->shape) * sizeof(double));
    free(self->values);
    *self = (castor_array){0};
}
