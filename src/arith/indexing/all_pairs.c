#include "arith/indexing/all_pairs.h"

#include <math.h>

#include "arith/arithmetic.h"
#include "arith/indexing/arrange.h"
#include "arith/opening.h"
#include "arith/view.h"
#include "base/util.h"

enum {
    LEAST_LENGTH = 5,     /* below which a tournament takes no more rounds */
    MOST_ELEMENTS = 8192, /* above which the further comparisons cost more than the rounds */
    LARGEST_GROUP = 12,
    COARSE_FRAC = 2
};

static const double zero[] = {0};

/* For a matrix with one group in each row: how many others each element loses to, negated. Of two
 * equal ones the first wins, so just one in each group loses to none. */
static value *negated_losses(value *groups) {
    int64_t size = groups->shape.dims[1], pairs = size * (size - 1) / 2;
    int64_t *sides = builder_alloc(groups->builder, 2 * (size_t)pairs, sizeof *sides);
    double *signs = builder_alloc(groups->builder, (size_t)((pairs + 1) * size), sizeof *signs);
    if (!sides || !signs)
        return NULL;
    double *if_none_won = signs + pairs * size;
    for (int64_t first = 0, pair = 0; first < size; first++)
        for (int64_t second = first + 1; second < size; second++, pair++) {
            sides[pair] = first;
            sides[pairs + pair] = second;
            signs[pair * size + first] = 1;
            signs[pair * size + second] = -1;
            if_none_won[first]--;
        }
    description as = {groups->dtype, groups->frac, 2 * groups->bound, false, 0};
    opening gaps = open_value(ring_combine(v_pick(groups, 1, sides, pairs), 1,
                                           v_pick(groups, 1, sides + pairs, pairs), -1, &as),
                              0);
    masked_bits order = compare_with(&gaps, as.frac, zero, 1);
    value *won =
        v_unflat(piecewise_of(&gaps, &order, &(piecewise){0, {0, 1}}, NULL, NULL), gaps.view);
    won = described(won, &(description){CASTOR_INT64, 0, 1, true, 0});
    value *scores =
        v_matmul(won, v_known(groups->builder, CASTOR_INT64, SHAPE(pairs, size), signs));
    return bounded(v_add(scores, v_known(groups->builder, CASTOR_INT64, SHAPE(size), if_none_won)),
                   (double)size, false);
}

static value *winners(value *groups) {
    groups = v_dense(groups);
    if (!groups)
        return NULL;
    opening losses = open_value(v_dense(negated_losses(groups)), 0);
    masked_bits unbeaten = compare_with(&losses, 0, zero, 1);
    opening all = open_value(groups, 0);
    value *kept = select_between(&all, groups->frac, 0, &unbeaten, 0, NO_LIMIT);
    return sum_within(v_unflat(kept, all.view), 1, groups->bound);
}

/* The least size with which groups take the fewest stages. */
static int64_t size_of_groups(int64_t length) {
    int stages = 1;
    for (int64_t reach = LARGEST_GROUP; reach < length; reach *= LARGEST_GROUP)
        stages++;
    for (int64_t size = 2;; size++) {
        int64_t reach = 1;
        for (int i = 0; i < stages; i++)
            reach *= size;
        if (reach >= length)
            return size;
    }
}

/* A short last group repeats the row's last element. */
static value *next_stage(value *rows) {
    int64_t length = rows->shape.dims[1], size = size_of_groups(length);
    int64_t groups = (length + size - 1) / size, count = rows->shape.dims[0];
    value *padded = v_pad(rows, 1, 0, groups * size - length, PAD_EDGE);
    return v_reshape(winners(v_reshape(padded, SHAPE(count * groups, size))), SHAPE(count, groups));
}

bool suits_all_pairs(value *x, int axis) {
    return x && x->shape.dims[axis] >= LEAST_LENGTH && in_range(value_count(x), 1, MOST_ELEMENTS);
}

value *largest_by_all_pairs(value *x, int axis) {
    opening fine = open_value(v_move_axis(x, axis, x->shape.rank - 1), 0);
    if (!fine.view)
        return NULL;
    castor_shape shape = x->shape;
    shape.dims[axis] = 1;
    value *rows = v_unflat(select_all(&fine, MIN(COARSE_FRAC, x->frac), 0), fine.view);
    rows = bounded(v_merge_axes(rows, 0, shape.rank - 1), x->bound + 1, false);
    while (rows && rows->shape.dims[1] > 1)
        rows = next_stage(rows);
    return v_reshape(rows, &shape);
}
