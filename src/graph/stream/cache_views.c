#include "graph/stream/cache_views.h"

#include <math.h>

#include "arith/indexing/arrange.h"
#include "base/status.h"

castor_status node_evaluate_on(value **values, builder *b, const graph *g, const graph_node *node,
                               value *first) {
    TRY(builder_status(b));
    value *own = values[node->in[0]->id];
    values[node->in[0]->id] = first;
    castor_status status = node_evaluate(values, NULL, b, g, node);
    values[node->in[0]->id] = own;
    return status;
}

static cache_view view_of(const cache_view *views, value **values, const graph_edge *edge) {
    cache_view view = views[edge->id];
    if (!view.base)
        view = (cache_view){values[edge->id], 1, 0, 1, view.of_cache};
    return view;
}

/* The one element of a known value, if that is positive, and else 0. */
static double positive_number(value *x) {
    const double *data = x->known && castor_shape_count(&x->shape) == 1 ? v_data(x) : NULL;
    return data && *data > 0 && isfinite(*data) ? *data : 0;
}

static cache_view scaled_view(const cache_view *views, value **values, const graph_node *node) {
    size_t side = node_is(node, "Mul") && values[node->in[0]->id]->known;
    value *x = values[node->in[side]->id];
    double number = positive_number(values[node->in[1 - side]->id]);
    if (number == 0 || x->known || !dtype_is_float(x->dtype) ||
        x->shape.rank != values[node->out[0]->id]->shape.rank)
        return (cache_view){0};
    cache_view view = view_of(views, values, node->in[side]);
    view.factor *= node_is(node, "Div") ? 1 / number : number;
    return view;
}

/* The axis of x that a reshape to `shape` joins with the next, along which x only repeats; or -1.
 */
static int axis_of_repeats(value *x, const castor_shape *shape) {
    for (int axis = 0; axis < shape->rank && x->shape.rank == shape->rank + 1; axis++) {
        castor_shape joined = *shape;
        for (int i = 0; i < shape->rank; i++)
            joined.dims[i] = shape_span(&x->shape, i + (i > axis), i + 1 + (i >= axis));
        if (x->shape.dims[axis + 1] > 1 && x->strides[axis + 1] == 0 && shape_equal(&joined, shape))
            return axis;
    }
    return -1;
}

static int transposed_axis(const graph_node *node, int axis, int rank) {
    const graph_attribute *order = node_attribute(node, "perm");
    for (size_t i = 0; order && i < order->count; i++)
        if ((order->ints[i] + rank) % rank == axis)
            return (int)i;
    return rank - 1 - axis;
}

static castor_status move_view(cache_view *out, cache_view view, value **values, builder *b,
                               const graph *g, const graph_node *node) {
    value **result = &values[node->out[0]->id], *whole = *result;
    bool reshapes = node->row->rows == ROWS_RESHAPED || node_is(node, "Expand");
    bool keeps_axes =
        node_is(node, "Transpose") || (node_is(node, "Cast") && dtype_is_float(whole->dtype));
    if (!keeps_axes && !(reshapes && view.repeats == 1))
        return CASTOR_OK;
    int axis = node_is(node, "Reshape") ? axis_of_repeats(view.base, &whole->shape) : -1;
    if (axis >= 0) {
        view.axis = axis;
        view.repeats = view.base->shape.dims[axis + 1];
        view.base = v_squeeze(v_slice(view.base, axis + 1, 0, 1, 1), axis + 1);
    } else {
        TRY(node_evaluate_on(values, b, g, node, view.base));
        view.base = *result;
        *result = whole;
        if (node_is(node, "Transpose"))
            view.axis = transposed_axis(node, view.axis, whole->shape.rank);
    }
    *out = view;
    return builder_status(b);
}

/* Two roots of a power of two, each rounded to float32, make a factor that costs no bits. */
static double without_rounding(double factor) {
    int exponent = 0;
    double near = frexp(factor, &exponent) < 0.75 ? ldexp(0.5, exponent) : ldexp(1, exponent);
    return fabs(factor - near) < ldexp(near, -21) ? near : factor;
}

/* The heads of x that share one of the cache's become its rows. */
static value *grouped_product(value *x, const cache_view *cache) {
    int axis = cache->axis;
    int64_t heads = x->shape.dims[axis], rows = x->shape.dims[axis + 1];
    x = v_replace_axes(x, axis, axis + 2, SHAPE(heads / cache->repeats, cache->repeats * rows));
    return v_replace_axes(v_matmul(x, cache->base), axis, axis + 2, SHAPE(heads, rows));
}

/* NULL if the product is not of that kind, or has failed. */
static value *product_with_cache(const cache_view *views, value **values, const graph_node *node) {
    cache_view left = view_of(views, values, node->in[0]);
    cache_view cache = view_of(views, values, node->in[1]);
    value *x = values[node->in[0]->id], *whole = values[node->in[1]->id];
    bool by_heads = x->shape.rank == whole->shape.rank && cache.axis == x->shape.rank - 3 &&
                    x->shape.dims[cache.axis] == whole->shape.dims[cache.axis];
    if (!cache.of_cache || left.of_cache || (cache.repeats > 1 && !by_heads))
        return NULL;
    if (cache.factor != 1)
        x = v_scale(left.base, without_rounding(left.factor * cache.factor));
    return x && cache.repeats > 1 ? grouped_product(x, &cache) : v_matmul(x, cache.base);
}

castor_status cache_views_evaluate(cache_view *views, value **values, builder *b, const graph *g,
                                   const graph_node *node) {
    if (!node->out[0] || !node->out[0]->uses || !node_input(node, 0))
        return node_evaluate(values, NULL, b, g, node);
    size_t result = node->out[0]->id;
    if (node_is(node, "MatMul")) {
        values[result] = product_with_cache(views, values, node);
        TRY(node_blame(node, builder_status(b)));
        if (values[result])
            return CASTOR_OK;
    }
    TRY(node_evaluate(values, NULL, b, g, node));
    if (node_is(node, "Mul Div"))
        views[result] = scaled_view(views, values, node);
    else if (views[node->in[0]->id].of_cache)
        return move_view(&views[result], view_of(views, values, node->in[0]), values, b, g, node);
    return CASTOR_OK;
}
