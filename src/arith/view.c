/* Views, which cost nothing, and the copies that are needed where a view cannot do. */
#include "arith/view.h"

#include <string.h>

#include "arith/indexing/arrange.h"
#include "arith/known.h"
#include "arith/ring.h"
#include "base/strides.h"
#include "base/util.h"

static int64_t stored_count(value *x) {
    return x->known ? value_count(x) : x->builder->draft->tensors[x->tensor].count;
}

bool is_dense(value *x) {
    return strides_are_dense(&x->shape, x->strides) &&
           (x->known || (x->offset == 0 && value_count(x) == stored_count(x)));
}

value *v_dense(value *x) {
    if (!x || is_dense(x))
        return x;
    if (x->known)
        return known_copy(x);
    step s = {.kind = STEP_COMBINE};
    walk *w = &s.params.combine.walk;
    s.params.a_offset = x->offset;
    s.params.combine.a_times = 1;
    w->rank = x->shape.rank;
    shape_strides(w->out, &x->shape);
    for (int i = 0; i < x->shape.rank; i++) {
        w->dims[i] = x->shape.dims[i];
        w->a[i] = x->strides[i];
    }
    return ring_move(&s, x, NULL, &x->shape);
}

value *v_distinct(value *x) {
    if (!x)
        return NULL;
    struct value view = *x;
    for (int i = 0; i < x->shape.rank; i++)
        if (x->strides[i] == 0)
            view.shape.dims[i] = MIN(view.shape.dims[i], 1);
    return value_make(&view);
}

value *v_covering(value *x) {
    value *distinct = v_distinct(x);
    if (!distinct)
        return NULL;
    return value_count(distinct) == stored_count(x) ? x : v_expand(v_dense(distinct), &x->shape);
}

value *v_flat(value *covering) {
    if (!covering)
        return NULL;
    struct value view = *covering;
    view.shape = *SHAPE(stored_count(covering));
    view.offset = 0;
    view.strides[0] = 1;
    return value_make(&view);
}

value *v_strided(value *x, const castor_shape *shape, int64_t offset, const int64_t *strides) {
    x = v_dense(x);
    if (!x)
        return NULL;
    if (castor_shape_count(shape) == 0)
        return known_zeros(x->builder, x->dtype, shape);
    struct value view = *x;
    view.shape = *shape;
    view.offset += offset;
    memcpy(view.strides, strides, (size_t)shape->rank * sizeof *strides);
    return value_make(&view);
}

value *v_unflat(value *flat, value *covering) {
    return covering ? v_strided(flat, &covering->shape, covering->offset, covering->strides) : NULL;
}

static int64_t broadcast_stride(value *x, int axis, int rank) {
    return axis < rank - x->shape.rank ? 0 : x->strides[axis - (rank - x->shape.rank)];
}

bool pair_up(pairing *out, value *x, value *y) {
    *out = (pairing){0};
    if (!x || !y)
        return false;
    if (!shape_broadcast(&out->shape, &x->shape, &y->shape) || castor_shape_count(&out->shape) < 0)
        return builder_refuse(x->builder, "shapes %s and %s do not broadcast, or are too large",
                              shape_format(&x->shape).text, shape_format(&y->shape).text);
    walk *w = &out->walk;
    int rank = out->shape.rank;
    w->rank = out->distinct.rank = rank;
    for (int i = 0; i < rank; i++) {
        w->a[i] = broadcast_stride(x, i, rank);
        w->b[i] = broadcast_stride(y, i, rank);
        w->dims[i] = w->a[i] || w->b[i] ? out->shape.dims[i] : MIN(out->shape.dims[i], 1);
        out->distinct.dims[i] = w->dims[i];
    }
    shape_strides(w->out, &out->distinct);
    return true;
}

axis_params axis_of(const castor_shape *shape, int axis) {
    return (axis_params){shape_span(shape, 0, axis), shape->dims[axis],
                         shape_span(shape, axis + 1, shape->rank)};
}

/* The end of a function that has changed `view` with this `status`. */
static value *viewed(const struct value *view, castor_status status) {
    if (status != CASTOR_OK)
        return builder_refuse(view->builder, "%s", castor_error());
    if (castor_shape_count(&view->shape) == 0)
        return known_zeros(view->builder, view->dtype, &view->shape);
    return value_make(view);
}

value *v_reshape(value *x, const castor_shape *shape) {
    if (!x)
        return NULL;
    if (castor_shape_count(shape) != value_count(x))
        return builder_refuse(x->builder, "shape %s cannot become %s", shape_format(&x->shape).text,
                              shape_format(shape).text);
    if (value_count(x) == 0)
        return known_zeros(x->builder, x->dtype, shape);
    struct value view = *x;
    if (strides_reshape(&view.shape, view.strides, shape))
        return value_make(&view);
    shape_strides(view.strides, shape);
    return v_strided(x, shape, 0, view.strides);
}

value *v_transpose(value *x, const int *order) {
    if (!x)
        return NULL;
    struct value view = *x;
    return viewed(&view, strides_permute(&view.shape, view.strides, order));
}

value *v_move_axis(value *x, int from, int to) {
    from = v_axis(x, from);
    to = v_axis(x, to);
    if (from < 0 || to < 0)
        return NULL;
    int order[CASTOR_MAX_RANK] = {0};
    for (int i = 0, next = 0; i < x->shape.rank; i++) {
        next += next == from;
        order[i] = i == to ? from : next++;
    }
    return v_transpose(x, order);
}

value *v_expand(value *x, const castor_shape *shape) {
    if (!x)
        return NULL;
    struct value view = *x;
    return viewed(&view, strides_expand(&view.shape, view.strides, shape));
}

value *v_slice(value *x, int axis, int64_t start, int64_t count, int64_t stride) {
    axis = v_axis(x, axis);
    if (axis < 0)
        return NULL;
    struct value view = *x;
    return viewed(
        &view, strides_slice(&view.shape, view.strides, &view.offset, axis, start, count, stride));
}
