/* Matrix products and convolutions. */
#include <math.h>

#include "arith/calibration/ranges.h"
#include "arith/indexing/arrange.h"
#include "arith/known.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/util.h"
#include "protocol/product.h"

/* Doubling repays its bit once each word of two computed operands is multiplied this often. */
enum { LEAST_REUSE = 8 };

/* A stack of matrices, with the two batch axes that a backend takes. */
static value *stacked(value *x, const castor_shape *batch) {
    castor_shape shape = *batch;
    int64_t rows = x->shape.dims[x->shape.rank - 2], columns = x->shape.dims[x->shape.rank - 1];
    int split = MIN(batch->rank, 1);
    shape.dims[shape.rank++] = rows;
    shape.dims[shape.rank++] = columns;
    return v_reshape(
        v_expand(x, &shape),
        SHAPE(shape_span(batch, 0, split), shape_span(batch, split, batch->rank), rows, columns));
}

static value *gemm(value *x, value *y, const castor_shape *shape, double bound, bool doubled) {
    if (x && y && !x->known) {
        x = as_factor(x);
        y = as_factor(y);
    }
    if (!x || !y)
        return NULL;
    const int64_t *dims = x->shape.dims;
    gemm_params params = {{dims[0], dims[1]}, dims[2], y->shape.dims[3], dims[3], {0}, {0}};
    for (int i = 0; i < 4; i++) {
        params.a[i] = x->strides[i];
        params.b[i] = y->strides[i];
    }
    if (x->known)
        return measured(known_gemm(x, y, &params, shape), SIZE_PRODUCT);
    step s = {.kind = STEP_GEMM};
    s.params.gemm = params;
    return ring_product(&s, x, y, shape, bound, doubled);
}

/* For operands of rank 2 or more. */
static value *matrix_product(value *x, value *y, double bound) {
    if (!x || !y)
        return NULL;
    castor_shape x_batch = x->shape, y_batch = y->shape, batch;
    x_batch.rank -= 2;
    y_batch.rank -= 2;
    int64_t depth = y->shape.dims[y_batch.rank];
    if (x->shape.dims[x_batch.rank + 1] != depth || !shape_broadcast(&batch, &x_batch, &y_batch))
        return builder_refuse(x->builder, "matrices of shapes %s and %s cannot be multiplied",
                              shape_format(&x->shape).text, shape_format(&y->shape).text);
    castor_shape shape = batch;
    shape.dims[shape.rank++] = x->shape.dims[x_batch.rank];
    shape.dims[shape.rank++] = y->shape.dims[y_batch.rank + 1];
    if (castor_shape_count(&shape) <= 0 || depth == 0)
        return known_zeros(x->builder, joint_dtype(x, y), &shape);
    bool doubled = MIN(shape.dims[shape.rank - 2], shape.dims[shape.rank - 1]) >= LEAST_REUSE;
    if (!both_known(x, y) && !align_doubled_product(&x, &y, (double)depth, &bound, &doubled))
        return NULL;
    if (castor_shape_count(&y_batch) > 1)
        return gemm(stacked(x, &batch), stacked(y, &batch), &shape, bound, doubled);
    /* One matrix on the right meets all the rows on the left at once. */
    return gemm(v_reshape(x, SHAPE(1, 1, value_count(x) / depth, depth)),
                v_reshape(y, SHAPE(1, 1, depth, value_count(y) / depth)), &shape, bound, doubled);
}

value *v_matmul_within(value *x, value *y, double bound) {
    if (!x || !y)
        return NULL;
    if (x->shape.rank == 0 || y->shape.rank == 0)
        return builder_refuse(x->builder, "a scalar is no matrix");
    bool row = x->shape.rank == 1, column = y->shape.rank == 1;
    value *product =
        matrix_product(row ? v_unsqueeze(x, 0) : x, column ? v_unsqueeze(y, 1) : y, bound);
    product = row ? v_squeeze(product, -2) : product;
    return column ? v_squeeze(product, -1) : product;
}

value *v_matmul(value *x, value *y) {
    if (!x || !y)
        return NULL;
    range of = range_of_product(x, y, x->shape.rank ? (double)x->shape.dims[x->shape.rank - 1] : 1);
    return in_range_of(v_matmul_within(x, y, of.limit), of);
}

/* Completes `c` from the operands' shapes, and gives the result's. */
static bool complete_conv(conv_params *c, castor_shape *shape, value *images, value *filters) {
    int rank = images->shape.rank, unused = CONV_AXES + 2 - rank;
    if (rank < 3 || unused < 0 || filters->shape.rank != rank)
        return false;
    c->images = images->shape.dims[0];
    c->channels = images->shape.dims[1];
    c->filters = filters->shape.dims[0];
    *shape = (castor_shape){rank, {c->images, c->filters}};
    for (int i = 0; i < CONV_AXES; i++) {
        if (i < unused) {
            c->in[i] = c->window[i] = c->out[i] = c->stride[i] = c->dilation[i] = 1;
            c->pad[i] = 0;
            continue;
        }
        c->in[i] = images->shape.dims[2 + i - unused];
        c->window[i] = filters->shape.dims[2 + i - unused];
        shape->dims[2 + i - unused] = c->out[i];
    }
    return conv_settings_are_valid(c) && filters->shape.dims[1] == c->channels / c->groups;
}

value *v_conv(value *images, value *filters, const conv_params *params) {
    if (!images || !filters)
        return NULL;
    conv_params c = *params;
    castor_shape shape;
    castor_dtype dtype = joint_dtype(images, filters);
    if (!complete_conv(&c, &shape, images, filters))
        return builder_refuse(
            images->builder, "images of shape %s do not fit filters of shape %s and their settings",
            shape_format(&images->shape).text, shape_format(&filters->shape).text);
    if (castor_shape_count(&shape) <= 0 || value_count(images) == 0 || value_count(filters) == 0)
        return known_zeros(images->builder, dtype, &shape);
    double terms = (double)shape_span(&filters->shape, 1, shape.rank);
    range of = range_of_product(images, filters, terms);
    double bound = of.limit;
    bool doubled = terms >= LEAST_REUSE;
    if (!both_known(images, filters) &&
        !align_doubled_product(&images, &filters, terms, &bound, &doubled))
        return NULL;
    images = v_dense(images);
    filters = v_dense(filters);
    if (!images || !filters)
        return NULL;
    if (images->known)
        return measured(known_conv(images, filters, &c, &shape), SIZE_PRODUCT);
    step s = {.kind = STEP_CONV};
    s.params.conv = c;
    return in_range_of(ring_product(&s, images, filters, &shape, bound, doubled), of);
}
