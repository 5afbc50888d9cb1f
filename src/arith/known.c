#include "arith/known.h"

#include "arith/view.h"

value *v_known(builder *b, castor_dtype dtype, const castor_shape *shape, const double *data) {
    static const double none = 0;
    int64_t count = castor_shape_count(shape);
    if (count < 0)
        return builder_refuse(b, "shape %s is invalid or has over 2^32 elements",
                              shape_format(shape).text);
    struct value made = {b, dtype, *shape, .known = true, .data = count ? data : &none};
    if (count)
        shape_strides(made.strides, shape);
    return value_make(&made);
}

value *known_new(double **data, builder *b, castor_dtype dtype, const castor_shape *shape) {
    int64_t count = castor_shape_count(shape);
    *data = builder_alloc(b, count < 0 ? 0 : (size_t)count, sizeof **data);
    return v_known(b, dtype, shape, *data);
}

value *v_scalar(builder *b, castor_dtype dtype, double number) {
    double *data = NULL;
    value *made = known_new(&data, b, dtype, SCALAR_SHAPE);
    if (made)
        *data = number;
    return made;
}

value *known_zeros(builder *b, castor_dtype dtype, const castor_shape *shape) {
    if (castor_shape_count(shape) <= 0)
        return v_known(b, dtype, shape, NULL);
    return v_expand(v_scalar(b, dtype, 0), shape);
}

const double *v_data(value *x) {
    if (x && !x->known)
        x = builder_refuse(x->builder, "a value that must be public is secret");
    x = v_dense(x);
    return x ? x->data + x->offset : NULL;
}

bool both_known(value *x, value *y) {
    return (x->known && y->known) || value_count(x) == 0 || value_count(y) == 0;
}

castor_dtype real_dtype(value *x) {
    return dtype_is_float(x->dtype) ? x->dtype : CASTOR_FLOAT64;
}

static int dtype_rank(value *x) {
    if (dtype_is_float(x->dtype))
        return x->known && x->shape.rank == 0 && x->dtype == CASTOR_FLOAT64 ? 2 : 3;
    return x->dtype != CASTOR_BOOL;
}

castor_dtype joint_dtype(value *x, value *y) {
    return dtype_rank(y) > dtype_rank(x) ? y->dtype : x->dtype;
}

/* The last axis of a walk, at one position along the others. */
typedef struct {
    const double *a, *b;
    int64_t a_stride, b_stride, length;
} line;

/* Lines are made as long as the strides allow. */
static walk merged(const walk *w) {
    walk out = {.rank = 1, .dims = {1}};
    for (int64_t i = 0; i < w->rank; i++) {
        int64_t last = out.rank - 1;
        if (w->dims[i] == 1)
            continue;
        if (out.dims[last] == 1 ||
            (out.a[last] == w->a[i] * w->dims[i] && out.b[last] == w->b[i] * w->dims[i]))
            out.dims[last] *= w->dims[i];
        else
            out.dims[last = out.rank++] = w->dims[i];
        out.a[last] = w->a[i];
        out.b[last] = w->b[i];
    }
    return out;
}

static line line_at(const walk *w, value *x, value *y, int64_t first) {
    int64_t last = w->rank - 1, number = first / w->dims[last];
    line l = {x->data + x->offset, y->data + y->offset, w->a[last], w->b[last], w->dims[last]};
    for (int64_t i = last; i-- > 0; number /= w->dims[i]) {
        l.a += number % w->dims[i] * w->a[i];
        l.b += number % w->dims[i] * w->b[i];
    }
    return l;
}

value *known_copy(value *x) {
    walk w = {.rank = x->shape.rank};
    for (int i = 0; i < x->shape.rank; i++) {
        w.dims[i] = x->shape.dims[i];
        w.a[i] = x->strides[i];
    }
    w = merged(&w);
    double *out = NULL;
    value *copy = known_new(&out, x->builder, x->dtype, &x->shape);
    for (int64_t at = 0, count = copy ? value_count(x) : 0; at < count;) {
        line l = line_at(&w, x, x, at);
        for (int64_t i = 0; i < l.length; i++)
            out[at++] = l.a[i * l.a_stride];
    }
    return copy;
}

value *known_map(value *x, castor_dtype dtype, double (*function)(double)) {
    value *distinct = v_distinct(x);
    const double *in = v_data(distinct);
    double *out = NULL;
    value *result = in ? known_new(&out, x->builder, dtype, &distinct->shape) : NULL;
    if (!result)
        return NULL;
    for (int64_t i = 0, count = value_count(result); i < count; i++)
        out[i] = function(in[i]);
    return v_expand(result, &x->shape);
}

value *known_zip(value *x, value *y, castor_dtype dtype, double (*function)(double, double)) {
    pairing both;
    if (!pair_up(&both, x, y))
        return NULL;
    walk w = merged(&both.walk);
    double *out = NULL;
    value *result = known_new(&out, x->builder, dtype, &both.distinct);
    for (int64_t at = 0, count = result ? value_count(result) : 0; at < count;) {
        line l = line_at(&w, x, y, at);
        for (int64_t i = 0; i < l.length; i++)
            out[at++] = function(l.a[i * l.a_stride], l.b[i * l.b_stride]);
    }
    return v_expand(result, &both.shape);
}

static double if_set(double condition, double x) {
    return condition != 0 ? x : -0.0;
}

static double if_clear(double condition, double y) {
    return condition != 0 ? -0.0 : y;
}

static double plus(double x, double y) {
    return x + y;
}

/* Adding -0.0 changes nothing, not even an infinity or a zero. */
value *known_where(value *condition, value *x, value *y, castor_dtype dtype) {
    return known_zip(known_zip(condition, x, dtype, if_set),
                     known_zip(condition, y, dtype, if_clear), dtype, plus);
}

value *known_sum(value *x, int axis) {
    axis_params along = axis_of(&x->shape, axis);
    castor_shape shape = x->shape;
    shape.dims[axis] = 1;
    double *out = NULL;
    const double *in = v_data(x);
    value *result = known_new(&out, x->builder, x->dtype, &shape);
    if (!result || value_count(x) == 0)
        return result;
    for (int64_t row = 0; row < along.outer; row++, out += along.inner)
        for (int64_t i = 0; i < along.length; i++, in += along.inner)
            for (int64_t j = 0; j < along.inner; j++)
                out[j] += in[j];
    return result;
}
