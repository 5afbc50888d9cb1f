#include "arith/indexing/lookup.h"

#include <inttypes.h>
#include <math.h>

#include "arith/scale.h"
#include "plan/fixed.h"

static int64_t *known_positions(value *index, int64_t length) {
    const double *data = v_data(index);
    if (!data)
        return NULL;
    int64_t count = castor_shape_count(&index->shape);
    int64_t *positions = builder_alloc(index->builder, (size_t)count, sizeof *positions);
    for (int64_t i = 0; positions && i < count; i++) {
        if (!(data[i] >= (double)-length && data[i] < (double)length) ||
            data[i] != trunc(data[i])) {
            builder_refuse(index->builder,
                           "index number %" PRId64 " is out of range for a length of %" PRId64, i,
                           length);
            return NULL;
        }
        positions[i] = (int64_t)data[i] + (data[i] < 0 ? length : 0);
    }
    return positions;
}

value *v_select_rows(value *selectors, value *table) {
    if (selectors && !selectors->known)
        table = admitted(table, INTEGER_LIMIT);
    if (!table)
        return NULL;
    value *rows = v_matmul_within(selectors, table, table->bound);
    return rows && rows->dtype != table->dtype ? v_cast(rows, table->dtype) : rows;
}

static value *select_rows(value *index, value *table) {
    if (!table)
        return NULL;
    return v_select_rows(v_one_hot(index, table->shape.dims[table->shape.rank - 2]), table);
}

value *v_gather(value *x, int axis, value *index) {
    axis = v_axis(x, axis);
    if (axis < 0 || !index)
        return NULL;
    int64_t length = x->shape.dims[axis], count = castor_shape_count(&index->shape);
    value *slices = NULL;
    if (index->known) {
        slices = v_pick(x, axis, known_positions(index, length), count);
    } else {
        value *front = v_move_axis(x, axis, 0);
        if (!front)
            return NULL;
        castor_shape shape = front->shape;
        shape.dims[0] = count;
        value *rows = select_rows(index, v_merge_axes(front, 1, shape.rank));
        slices = v_move_axis(v_reshape(rows, &shape), 0, axis);
    }
    return v_replace_axes(slices, axis, axis + 1, &index->shape);
}

value *v_gather_batches(value *x, value *index) {
    if (!x || !index)
        return NULL;
    if (x->shape.rank != 3 || index->shape.rank != 2 || x->shape.dims[0] != index->shape.dims[0])
        return builder_refuse(x->builder, "indices of shape %s do not fit shape %s",
                              shape_format(&index->shape).text, shape_format(&x->shape).text);
    if (!index->known)
        return select_rows(index, x);
    int64_t batches = x->shape.dims[0], length = x->shape.dims[1], count = index->shape.dims[1];
    int64_t *positions = known_positions(index, length);
    for (int64_t i = 0; positions && i < batches * count; i++)
        positions[i] += i / count * length;
    return v_pick_groups(v_merge_axes(x, 0, 2), 0, positions, batches, count);
}

value *v_from_front(value *index, int64_t length) {
    return index && !index->known ? bounded(index, (double)length, true) : index;
}

value *v_position(value *index, int64_t length) {
    return index ? v_gather(v_iota(index->builder, length), 0, index) : NULL;
}

/* Slices pair off in rounds. `holder` names the slice of the pool that waits at each position for
 * a partner, and a pair's result joins the pool and the next round. */
static value *join_at_holders(value *pool, int64_t *holder, int64_t *targets, int64_t count,
                              value_binary *combine) {
    while (pool && count > 0) {
        int64_t *left = builder_alloc(pool->builder, (size_t)count, sizeof *left);
        int64_t *right = builder_alloc(pool->builder, (size_t)count, sizeof *right);
        if (!left || !right)
            return NULL;
        int64_t first = pool->shape.dims[0] - count, pairs = 0;
        for (int64_t i = 0; i < count; i++) {
            int64_t target = targets[i], waiting = holder[target];
            holder[target] = waiting < 0 ? first + i : -1;
            if (waiting >= 0) {
                left[pairs] = waiting;
                right[pairs] = first + i;
                targets[pairs++] = target;
            }
        }
        if (pairs > 0) {
            value *joined = combine(v_pick(pool, 0, left, pairs), v_pick(pool, 0, right, pairs));
            pool = v_append(pool, joined, 0);
        }
        count = pairs;
    }
    return pool;
}

value *v_scatter(value *x, value *index, value *updates, value_binary *combine) {
    value *pool = v_append(x, updates, 0);
    if (!pool || !index)
        return NULL;
    int64_t length = x->shape.dims[0], count = updates->shape.dims[0];
    if (castor_shape_count(&index->shape) != count)
        return builder_refuse(x->builder, "there must be as many indices as updates");
    int64_t *targets = known_positions(index, length);
    int64_t *holder = builder_alloc(x->builder, (size_t)length, sizeof *holder);
    if (!targets || !holder)
        return NULL;
    for (int64_t i = 0; i < length; i++)
        holder[i] = i;
    if (combine)
        pool = join_at_holders(pool, holder, targets, count, combine);
    else
        for (int64_t i = 0; i < count; i++)
            holder[targets[i]] = length + i;
    return v_pick(pool, 0, holder, length);
}
