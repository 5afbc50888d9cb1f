/* Pieces that several operations' formulas share. */
#include <math.h>

#include "arith/view.h"
#include "session/operation.h"

castor_dtype formula_kind(castor_dtype dtype) {
    if (dtype == CASTOR_BOOL)
        return dtype;
    return dtype_is_float(dtype) ? CASTOR_FLOAT64 : CASTOR_INT64;
}

value *formula_promote(value *x, promotion how) {
    if (!x || how == AS_GIVEN || dtype_is_float(x->dtype))
        return x;
    return v_cast(x, how == AS_FLOATS ? CASTOR_FLOAT64 : CASTOR_INT64);
}

value *formula_fine(value *x) {
    return x && !x->known && dtype_is_float(x->dtype) ? v_at_scale(x, FINE_FRAC_BITS) : x;
}

value *formula_round(value *x, int frac) {
    if (!x || !x->known || !dtype_is_float(x->dtype) || frac == 0)
        return x;
    return v_scale(v_floor(v_offset(v_scale(x, ldexp(1, frac)), 0.5)), ldexp(1, -frac));
}

void formula_output(value *x, int frac, int32_t index) {
    if (!x)
        return;
    frac = dtype_is_float(x->dtype) ? frac : 0;
    /* A known value has no scale until it meets a share. */
    if (x->known && castor_shape_count(&x->shape) > 0)
        x = v_add(v_share(x->builder, ZERO_INPUT, x->dtype, SCALAR_SHAPE, frac),
                  formula_round(x, frac));
    v_output(v_at_scale(x, frac), index);
}

value *formula_view(value *whole, const castor_tensor *layout) {
    return v_strided(whole, &layout->shape, layout->offset, layout->strides);
}

value *formula_sum_to(value *x, const castor_shape *shape) {
    if (!x)
        return NULL;
    int added = x->shape.rank - shape->rank;
    for (int axis = 0; x && axis < x->shape.rank; axis++)
        if (x->shape.dims[axis] != 1 && (axis < added || shape->dims[axis - added] == 1))
            x = v_sum(x, axis);
    return v_reshape(x, shape);
}

/* The slices that go somewhere, ordered by where. Returns how many there are. */
static int64_t sort_by_position(int64_t *order, int64_t *starts, const int64_t *positions,
                                int64_t count, int64_t length) {
    for (int64_t j = 0; j < count; j++)
        if (positions[j] >= 0)
            starts[positions[j] + 1]++;
    for (int64_t p = 0; p < length; p++)
        starts[p + 1] += starts[p];
    for (int64_t j = 0; j < count; j++)
        if (positions[j] >= 0)
            order[starts[positions[j]]++] = j;
    return starts[length];
}

value *formula_spread(value *x, int axis, const int64_t *positions, int64_t length) {
    if (!x || !positions)
        return NULL;
    int64_t count = x->shape.dims[axis];
    int64_t *table = builder_alloc(x->builder, 4 * count + length + 1, sizeof *table);
    if (!table)
        return NULL;
    int64_t *order = table + length + 1, *goes = order + count;
    int64_t *firsts = goes + count, *seconds = firsts + count;
    count = sort_by_position(order, table, positions, count, length);
    for (int64_t j = 0; j < count; j++)
        goes[j] = positions[order[j]];

    /* Adding neighbours in pairs keeps the work near `count`, however unevenly they are spread. */
    for (;;) {
        int64_t sums = 0;
        for (int64_t j = 0; j < count; j++, sums++) {
            goes[sums] = goes[j];
            firsts[sums] = order[j];
            seconds[sums] = j + 1 < count && goes[j + 1] == goes[j] ? order[++j] : -1;
        }
        if (sums == count)
            break;
        x = v_add(v_take(x, axis, firsts, sums), v_take(x, axis, seconds, sums));
        count = sums;
        for (int64_t j = 0; j < count; j++)
            order[j] = j;
    }
    for (int64_t p = 0; p < length; p++)
        table[p] = -1;
    for (int64_t j = 0; j < count; j++)
        table[goes[j]] = order[j];
    return v_take(x, axis, table, length);
}

/* evens[0], odds[0], evens[1] and so on along `axis`. There may be one more even. */
static value *interleave(value *evens, value *odds, int axis) {
    if (!evens || !odds)
        return NULL;
    int64_t half = evens->shape.dims[axis], length = half + odds->shape.dims[axis];
    int64_t *positions = builder_alloc(evens->builder, length, sizeof *positions);
    if (!positions)
        return NULL;
    for (int64_t j = 0; j < length; j++)
        positions[j] = j / 2 + j % 2 * half;
    return v_take(v_append(evens, odds, axis), axis, positions, length);
}

/* `head`, then whatever `whole` has from position `from` on. */
static value *with_tail(value *head, value *whole, int axis, int64_t from) {
    if (!whole || whole->shape.dims[axis] == from)
        return head;
    value *tail = v_slice(whole, axis, from, whole->shape.dims[axis] - from, 1);
    return v_append(head, tail, axis);
}

/* A knock-out among neighbours, in which a tie goes to the left. */
value *formula_first_largest(value **largest, value *x, int axis) {
    *largest = x;
    if (!x)
        return NULL;
    int64_t length = x->shape.dims[axis], pairs = length / 2;
    if (length == 0)
        return *largest = builder_refuse(x->builder, "an empty axis has no largest element");
    if (length == 1)
        return v_filled(x->builder, CASTOR_BOOL, &x->shape, 1);

    value *left = v_slice(x, axis, 0, pairs, 2), *right = v_slice(x, axis, 1, pairs, 2);
    value *right_wins = v_less(left, right);
    value *winners = with_tail(v_where(right_wins, right, left), x, axis, 2 * pairs);
    value *best = formula_first_largest(largest, winners, axis);
    value *best_pair = v_slice(best, axis, 0, pairs, 1);
    value *best_right = v_mul(best_pair, right_wins);
    value *best_left = v_sub(best_pair, best_right);
    return interleave(with_tail(best_left, best, axis, pairs), best_right, axis);
}
