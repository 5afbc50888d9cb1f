#include "base/strides.h"

#include <inttypes.h>
#include <string.h>

#include "base/status.h"

static void replace(castor_shape *shape, int64_t *strides, const castor_shape *new_shape,
                    const int64_t *new_strides) {
    *shape = *new_shape;
    memcpy(strides, new_strides, (size_t)shape->rank * sizeof *strides);
}

bool strides_are_dense(const castor_shape *shape, const int64_t *strides) {
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] > 1 && strides[i] != shape_span(shape, i + 1, shape->rank))
            return false;
    return true;
}

bool strides_reshape(castor_shape *shape, int64_t *strides, const castor_shape *to) {
    int64_t found[CASTOR_MAX_RANK];
    int64_t stride = 0, left = 1; /* of the run of old axes that is being divided up */
    for (int i = to->rank, old = shape->rank; i-- > 0;) {
        while (left % to->dims[i]) {
            old--;
            if (left == 1)
                stride = strides[old];
            else if (shape->dims[old] > 1 && strides[old] != stride * left)
                return false;
            left *= shape->dims[old];
        }
        found[i] = stride;
        stride *= to->dims[i];
        left /= to->dims[i];
    }
    replace(shape, strides, to, found);
    return true;
}

castor_status strides_permute(castor_shape *shape, int64_t *strides, const int *order) {
    castor_shape to = *shape;
    int64_t found[CASTOR_MAX_RANK];
    bool taken[CASTOR_MAX_RANK] = {false};
    for (int i = 0; i < to.rank; i++) {
        if (order[i] < 0 || order[i] >= to.rank)
            return FAIL(CASTOR_INVALID, "the order must name each of %d axes once", to.rank);
        if (taken[order[i]])
            return FAIL(CASTOR_INVALID, "the order names axis %d twice", order[i]);
        taken[order[i]] = true;
        to.dims[i] = shape->dims[order[i]];
        found[i] = strides[order[i]];
    }
    replace(shape, strides, &to, found);
    return CASTOR_OK;
}

castor_status strides_expand(castor_shape *shape, int64_t *strides, const castor_shape *to) {
    castor_shape both;
    if (castor_shape_count(to) < 0 || !shape_broadcast(&both, shape, to) || !shape_equal(&both, to))
        return FAIL(CASTOR_INVALID, "shape %s does not broadcast to %s", shape_format(shape).text,
                    shape_format(to).text);
    int64_t found[CASTOR_MAX_RANK];
    for (int i = 0, old = shape->rank - to->rank; i < to->rank; i++, old++)
        found[i] = old >= 0 && shape->dims[old] != 1 ? strides[old] : 0;
    replace(shape, strides, to, found);
    return CASTOR_OK;
}

castor_status strides_slice(castor_shape *shape, int64_t *strides, int64_t *offset, int axis,
                            int64_t start, int64_t count, int64_t step) {
    int64_t length = shape->dims[axis];
    step = count > 1 ? step : 1; /* a step that is never taken may be of any size */
    if (count != 0 && (count < 0 || start < 0 || start >= length || step == 0 ||
                       count - 1 > (step > 0 ? (length - 1 - start) / step : -(start / step))))
        return FAIL(CASTOR_INVALID, "a slice runs past an axis of length %" PRId64, length);
    shape->dims[axis] = count;
    if (castor_shape_count(shape) > 0)
        *offset += start * strides[axis];
    strides[axis] *= step;
    return CASTOR_OK;
}
