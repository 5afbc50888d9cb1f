/* Views: other layouts of the same storage. */
#include <inttypes.h>

#include "base/shape.h"
#include "base/status.h"
#include "tensor/tensor.h"

static castor_status resolve_axis(int *axis, const castor_shape *shape) {
    if (*axis < -shape->rank || *axis >= shape->rank)
        return FAIL(CASTOR_INVALID, "shape %s has no axis %d", shape_format(shape).text, *axis);
    *axis += *axis < 0 ? shape->rank : 0;
    return CASTOR_OK;
}

/* Replaces the first size of -1, if there is one, by what makes up `count` elements. */
static void infer_size(castor_shape *shape, int64_t count) {
    for (int i = 0; i < shape->rank && i < CASTOR_MAX_RANK; i++) {
        if (shape->dims[i] != -1)
            continue;
        shape->dims[i] = 1;
        int64_t others = castor_shape_count(shape);
        shape->dims[i] = others > 0 ? count / others : -1;
        return;
    }
}

castor_status castor_tensor_view(castor_tensor **out, const castor_tensor *src,
                                 const castor_shape *shape) {
    *out = NULL;
    castor_tensor view = *src;
    view.shape = *shape;
    infer_size(&view.shape, castor_shape_count(&src->shape));
    if (castor_shape_count(&view.shape) != castor_shape_count(&src->shape))
        return FAIL(CASTOR_INVALID, "shape %s cannot be viewed as %s",
                    shape_format(&src->shape).text, shape_format(shape).text);
    if (shape_equal(&view.shape, &src->shape))
        return tensor_alias(out, src);
    if (!castor_tensor_is_contiguous(src))
        return FAIL(CASTOR_INVALID, "only a contiguous tensor can be viewed as %s; copy it first",
                    shape_format(shape).text);
    shape_strides(view.strides, &view.shape);
    return tensor_alias(out, &view);
}

castor_status castor_tensor_permute(castor_tensor **out, const castor_tensor *src, const int *order,
                                    size_t count) {
    *out = NULL;
    if (count != (size_t)src->shape.rank)
        return FAIL(CASTOR_INVALID, "an order of %zu axes does not fit shape %s", count,
                    shape_format(&src->shape).text);
    castor_tensor view = *src;
    bool taken[CASTOR_MAX_RANK] = {false};
    for (size_t i = 0; i < count; i++) {
        int axis = order[i];
        TRY(resolve_axis(&axis, &src->shape));
        if (taken[axis])
            return FAIL(CASTOR_INVALID, "the order names axis %d twice", axis);
        taken[axis] = true;
        view.shape.dims[i] = src->shape.dims[axis];
        view.strides[i] = src->strides[axis];
    }
    return tensor_alias(out, &view);
}

castor_status castor_tensor_transpose(castor_tensor **out, const castor_tensor *src, int first,
                                      int second) {
    *out = NULL;
    TRY(resolve_axis(&first, &src->shape));
    TRY(resolve_axis(&second, &src->shape));
    int order[CASTOR_MAX_RANK];
    for (int i = 0; i < CASTOR_MAX_RANK; i++)
        order[i] = i;
    order[first] = second;
    order[second] = first;
    return castor_tensor_permute(out, src, order, (size_t)src->shape.rank);
}

castor_status castor_tensor_slice(castor_tensor **out, const castor_tensor *src, int axis,
                                  int64_t start, int64_t end, int64_t step) {
    *out = NULL;
    TRY(resolve_axis(&axis, &src->shape));
    if (start < 0 || start > end || end > src->shape.dims[axis] || step < 1)
        return FAIL(CASTOR_INVALID,
                    "slice %" PRId64 ":%" PRId64 ":%" PRId64 " does not fit axis %d of shape %s",
                    start, end, step, axis, shape_format(&src->shape).text);
    castor_tensor view = *src;
    view.shape.dims[axis] = start == end ? 0 : (end - start - 1) / step + 1;
    if (castor_shape_count(&view.shape) > 0)
        view.offset += start * src->strides[axis];
    /* A step that leaves one position may be of any size. */
    if (view.shape.dims[axis] > 1)
        view.strides[axis] *= step;
    return tensor_alias(out, &view);
}

castor_status castor_tensor_expand(castor_tensor **out, const castor_tensor *src,
                                   const castor_shape *shape) {
    *out = NULL;
    TRY(tensor_check_shape(shape));
    castor_tensor view = *src;
    if (!shape_broadcast(&view.shape, &src->shape, shape) || !shape_equal(&view.shape, shape))
        return FAIL(CASTOR_INVALID, "shape %s does not broadcast to %s",
                    shape_format(&src->shape).text, shape_format(shape).text);
    for (int i = 0, from = src->shape.rank - shape->rank; i < shape->rank; i++, from++)
        view.strides[i] = from >= 0 && src->shape.dims[from] != 1 ? src->strides[from] : 0;
    return tensor_alias(out, &view);
}
