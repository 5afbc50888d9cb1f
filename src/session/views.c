/* Views of shares. They touch no word and enter no transcript: a call notes the layouts it uses. */
#include "base/util.h"
#include "session/session.h"

/* The end of a function whose `status` made the tensor view `*made` of x. */
static castor_share *wrap(const char *name, const castor_share *x, castor_tensor *const *made,
                          castor_status status) {
    castor_share *out = NULL;
    if (status == CASTOR_OK)
        status = share_create(&out, &(view){.variable = x->view.variable, .layout = **made});
    castor_tensor_free(*made);
    (void)share_report(name, status);
    return out;
}

/* A whole function, in which `making` is a call that makes `made` from `source`. */
#define RETURN_VIEW(name, x, making)                \
    if (!(x))                                       \
        return NULL;                                \
    castor_tensor source = view_tensor(&(x)->view); \
    castor_tensor *made = NULL;                     \
    return wrap(name, x, &made, making)

static castor_status no_argument(void) {
    return FAIL(CASTOR_INVALID, "the shape or the order is NULL");
}

castor_share *castor_view(const castor_share *x, const castor_shape *shape) {
    RETURN_VIEW("view", x, shape ? castor_tensor_view(&made, &source, shape) : no_argument());
}

castor_share *castor_reshape(const castor_share *x, const castor_shape *shape) {
    if (!x || castor_tensor_is_contiguous(&x->view.layout))
        return castor_view(x, shape);
    castor_share *dense = castor_clone(x), *out = castor_view(dense, shape);
    castor_share_free(dense);
    return out;
}

castor_share *castor_transpose(const castor_share *x, int axis, int other_axis) {
    RETURN_VIEW("transpose", x, castor_tensor_transpose(&made, &source, axis, other_axis));
}

castor_share *castor_permute(const castor_share *x, const int *order, size_t count) {
    RETURN_VIEW("permute", x,
                order ? castor_tensor_permute(&made, &source, order, count) : no_argument());
}

castor_share *castor_expand(const castor_share *x, const castor_shape *shape) {
    RETURN_VIEW("expand", x, shape ? castor_tensor_expand(&made, &source, shape) : no_argument());
}

static int64_t clamped(int64_t position, int64_t length) {
    return position < 0 ? MAX(position + length, 0) : MIN(position, length);
}

static castor_status slice(castor_tensor **out, const castor_tensor *x, int axis, int64_t start,
                           int64_t stop, int64_t step) {
    TRY(shape_find_axis(&axis, x->shape.rank, &x->shape));
    start = clamped(start, x->shape.dims[axis]);
    stop = clamped(stop, x->shape.dims[axis]);
    return castor_tensor_slice(out, x, axis, start, MAX(start, stop), step);
}

castor_share *castor_slice(const castor_share *x, int axis, int64_t start, int64_t stop,
                           int64_t step) {
    RETURN_VIEW("slice", x, slice(&made, &source, axis, start, stop, step));
}

static castor_status pick(castor_tensor **out, const castor_tensor *x, int axis, int64_t position) {
    TRY(shape_find_axis(&axis, x->shape.rank, &x->shape));
    int64_t length = x->shape.dims[axis];
    if (position < -length || position >= length)
        return FAIL(CASTOR_INVALID, "position %lld is outside axis %d of shape %s",
                    (long long)position, axis, shape_format(&x->shape).text);
    position = clamped(position, length);
    TRY(castor_tensor_slice(out, x, axis, position, position + 1, 1));
    for ((*out)->shape.rank--; axis < (*out)->shape.rank; axis++) {
        (*out)->shape.dims[axis] = x->shape.dims[axis + 1];
        (*out)->strides[axis] = x->strides[axis + 1];
    }
    return CASTOR_OK;
}

castor_share *castor_select(const castor_share *x, int axis, int64_t position) {
    RETURN_VIEW("select", x, pick(&made, &source, axis, position));
}

static castor_status unsqueeze(castor_tensor **out, const castor_tensor *x, int axis) {
    TRY(shape_find_axis(&axis, x->shape.rank + 1, &x->shape));
    if (x->shape.rank == CASTOR_MAX_RANK)
        return FAIL(CASTOR_INVALID, "a share has at most %d axes", CASTOR_MAX_RANK);
    castor_tensor wider = *x;
    for (int i = wider.shape.rank++; i > axis; i--) {
        wider.shape.dims[i] = x->shape.dims[i - 1];
        wider.strides[i] = x->strides[i - 1];
    }
    wider.shape.dims[axis] = wider.strides[axis] = 1;
    return tensor_alias(out, &wider);
}

castor_share *castor_unsqueeze(const castor_share *x, int axis) {
    RETURN_VIEW("unsqueeze", x, unsqueeze(&made, &source, axis));
}
