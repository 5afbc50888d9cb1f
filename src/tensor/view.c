/* Views: other layouts of the same storage. */
#include <inttypes.h>

#include "base/status.h"
#include "base/strides.h"
#include "tensor/tensor.h"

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
    int axes[CASTOR_MAX_RANK] = {0};
    for (size_t i = 0; i < count; i++) {
        axes[i] = order[i];
        TRY(shape_find_axis(&axes[i], src->shape.rank, &src->shape));
    }
    castor_tensor view = *src;
    TRY(strides_permute(&view.shape, view.strides, axes));
    return tensor_alias(out, &view);
}

castor_status castor_tensor_transpose(castor_tensor **out, const castor_tensor *src, int first,
                                      int second) {
    *out = NULL;
    TRY(shape_find_axis(&first, src->shape.rank, &src->shape));
    TRY(shape_find_axis(&second, src->shape.rank, &src->shape));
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
    TRY(shape_find_axis(&axis, src->shape.rank, &src->shape));
    if (start < 0 || start > end || end > src->shape.dims[axis] || step < 1)
        return FAIL(CASTOR_INVALID,
                    "slice %" PRId64 ":%" PRId64 ":%" PRId64 " does not fit axis %d of shape %s",
                    start, end, step, axis, shape_format(&src->shape).text);
    castor_tensor view = *src;
    int64_t count = start == end ? 0 : (end - start - 1) / step + 1;
    TRY(strides_slice(&view.shape, view.strides, &view.offset, axis, start, count, step));
    return tensor_alias(out, &view);
}

castor_status castor_tensor_expand(castor_tensor **out, const castor_tensor *src,
                                   const castor_shape *shape) {
    *out = NULL;
    TRY(tensor_check_shape(shape));
    castor_tensor view = *src;
    TRY(strides_expand(&view.shape, view.strides, shape));
    return tensor_alias(out, &view);
}
