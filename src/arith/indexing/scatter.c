/* Every position becomes a one-hot row: hot[..][update][place]. */
#include "arith/indexing/scatter.h"

#include "arith/view.h"

/* At each place, the sum of the updates that go there. */
static value *summed(value *updates, value *hot) {
    return v_squeeze(v_matmul(v_unsqueeze(updates, -2), hot), -2);
}

/* An update counts if no later one has its place. */
static value *overwritten(value *x, value *hot, value *updates, double count) {
    value *zero = v_scalar(x->builder, CASTOR_INT64, 0);
    value *later = v_within(v_running_sum(hot, -2, true, true), count);
    value *rivals = v_within(v_sum(v_mul(hot, later), -1), count);
    value *last = v_mul(hot, v_less_equal(rivals, zero));
    value *taken = v_cast(v_within(v_squeeze(v_sum(last, -2), -2), 1), CASTOR_INT64);
    value *kept = v_mul(x, v_offset(v_neg(taken), 1));
    return v_add(kept, summed(updates, last));
}

value *v_scatter_last(value *x, value *index, value *updates, value_binary *combine) {
    index = v_distinct(index);
    if (v_axis(x, -1) < 0 || v_axis(index, -1) < 0 || v_axis(updates, -1) < 0)
        return NULL;
    castor_shape shape = index->shape;
    int64_t count = shape.dims[shape.rank - 1] = updates->shape.dims[updates->shape.rank - 1];
    if (castor_shape_count(&updates->shape) == 0)
        return x;
    value *hot = v_one_hot(v_expand(index, &shape), x->shape.dims[x->shape.rank - 1]), *y = NULL;
    if (!combine) {
        y = overwritten(x, hot, updates, (double)count);
    } else if (combine == v_add) {
        y = v_add(x, summed(updates, hot));
    } else {
        value *idle = combine == v_mul ? v_scalar(x->builder, x->dtype, 1) : v_unsqueeze(x, -2);
        value *spread = v_where(hot, v_unsqueeze(updates, -1), idle);
        y = combine(x, v_squeeze(v_fold_along(spread, -2, combine), -2));
    }
    return v_cast(y, x->dtype);
}
