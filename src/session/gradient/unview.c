/* Ordered by falling stride, a view's axes nest: all that the later ones span fits in one stride.
 */
#include "session/gradient/unview.h"

#include "session/operation.h"

typedef struct {
    int count;                  /* of the axes that move through the storage */
    int order[CASTOR_MAX_RANK]; /* those, and then the others */
    castor_shape distinct;      /* the view's shape, less its repeats */
    castor_shape ordered;       /* the same, in that order */
    int64_t strides[CASTOR_MAX_RANK];
    int64_t spans[CASTOR_MAX_RANK + 1]; /* the words from first to last, of axes i and later */
} nesting;

static nesting nest(const castor_tensor *layout) {
    int rank = layout->shape.rank;
    nesting self = {.distinct = layout->shape, .ordered.rank = rank};
    int64_t strides[CASTOR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        strides[axis] = layout->shape.dims[axis] > 1 ? layout->strides[axis] : 0;
        self.distinct.dims[axis] = strides[axis] ? layout->shape.dims[axis] : 1;
        self.count += strides[axis] > 0;
    }
    for (int axis = 0; axis < rank; axis++) {
        int place = 0;
        for (int other = 0; other < rank; other++)
            place +=
                strides[other] > strides[axis] || (strides[other] == strides[axis] && other < axis);
        self.order[place] = axis;
        self.ordered.dims[place] = self.distinct.dims[axis];
        self.strides[place] = strides[axis];
    }
    self.spans[self.count] = 1;
    for (int i = self.count; i-- > 0;)
        self.spans[i] = (self.ordered.dims[i] - 1) * self.strides[i] + self.spans[i + 1];
    return self;
}

static value *zeros_beside(value *rows, int64_t width) {
    return v_filled(rows->builder, rows->dtype, SHAPE(rows->shape.dims[0], width), 0);
}

/* Crops each row to `width`, or fills it up with zeros. */
static value *resized(value *rows, int64_t width) {
    if (!rows || rows->shape.dims[1] >= width)
        return v_slice(rows, 1, 0, width, 1);
    return v_append(rows, zeros_beside(rows, width - rows->shape.dims[1]), 1);
}

value *gradient_unview(value *part, const castor_tensor *layout, const castor_shape *whole) {
    if (!part)
        return NULL;
    if (castor_shape_count(&layout->shape) == 0)
        return v_filled(part->builder, part->dtype, whole, 0);
    nesting n = nest(layout);
    value *rows = v_transpose(formula_sum_to(part, &n.distinct), n.order);
    rows = v_reshape(rows, SHAPE(castor_shape_count(&n.ordered), 1));
    for (int i = n.count; i-- > 0;) {
        rows = resized(rows, n.strides[i]);
        rows =
            v_reshape(rows, SHAPE(shape_span(&n.ordered, 0, i), n.ordered.dims[i] * n.strides[i]));
        rows = resized(rows, n.spans[i]);
    }
    if (rows && layout->offset > 0)
        rows = v_append(zeros_beside(rows, layout->offset), rows, 1);
    return v_reshape(resized(rows, castor_shape_count(whole)), whole);
}
