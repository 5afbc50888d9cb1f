/* libsvm minimises p'Qp over probabilities p, one class at a time, and stops early: up to 0.005
 * from the minimum. To agree with it, this takes the same steps, and each sample stops where it
 * would. */
#include "graph/ml/coupling.h"

#include "arith/indexing/arrange.h"
#include "base/util.h"

#define TOLERANCE 0.005

/* Q is magnified so that its small entries keep their bits. Its diagonal is raised a little, since
 * it vanishes for a class that beats all others. */
#define GAIN 1024.0
#define DAMPING 0x1p-10

/* libsvm stops within this many. */
static int sweeps_for(int64_t classes) {
    return classes == 2 ? 2 : classes <= 6 ? 4 : 5;
}

/* [samples][i][j] is the probability that i beats j, and 0 on the diagonal. */
static value *all_pairs(value *wins, int64_t classes) {
    int64_t pairs = wins->shape.dims[1], pair = 0;
    int64_t *places = builder_alloc(wins->builder, (size_t)(classes * classes), sizeof *places);
    for (int64_t i = 0; places && i < classes; i++) {
        places[i * classes + i] = -1;
        for (int64_t j = i + 1; j < classes; j++, pair++) {
            places[i * classes + j] = pair;
            places[j * classes + i] = pairs + pair;
        }
    }
    value *both = v_within(v_append(wins, v_offset(v_neg(wins), 1), 1), 1);
    return places ? v_replace_axes(v_take(both, 1, places, classes * classes), 1, 2,
                                   SHAPE(classes, classes))
                  : NULL;
}

typedef struct {
    int64_t classes;
    value *matrix, *diagonal; /* Q, and its diagonal as [samples][classes][1] */
    value *units;             /* the identity matrix */
    double bound;             /* on the entries of Qp */
} problem;

static problem problem_of(value *wins, int64_t classes) {
    value *beats = all_pairs(wins, classes), *loses = v_move_axis(beats, 1, 2);
    value *places = v_iota(wins->builder, classes), *magnified = v_scale(loses, GAIN);
    value *units = v_cast(v_equal(v_unsqueeze(places, 1), places), CASTOR_INT64);
    double bound = GAIN * (double)classes;
    value *diagonal = v_within(v_sum(v_mul_within(magnified, loses, GAIN), 2), bound);
    value *matrix = v_sub(v_mul(diagonal, units), v_mul_within(magnified, beats, GAIN));
    return (problem){classes, v_within(matrix, bound), diagonal, units, bound};
}

/* p'Qp - Qp, for p of [samples][classes][1]. */
static value *residuals(const problem *self, value *p) {
    value *image = v_matmul_within(self->matrix, p, self->bound);
    return v_sub(v_within(v_sum(v_mul_within(p, image, self->bound), 1), self->bound), image);
}

/* libsvm adds residual / diagonal to one class, and divides all by their new sum. */
static value *improved(const problem *self, value *p, value *residual, value *live, int64_t own) {
    value *diagonal = v_offset(v_slice(self->diagonal, 1, own, 1, 1), DAMPING);
    value *change = v_mul(live, v_slice(residual, 1, own, 1, 1));
    value *total = v_max(v_add(diagonal, change), v_scalar(p->builder, p->dtype, DAMPING));
    value *share = v_mul_within(change, v_reciprocal_from(total, DAMPING / 2), 1 / DAMPING);
    value *unit = v_slice(self->units, 1, own, 1, 1);
    return v_within(v_add(p, v_mul_within(share, v_sub(unit, p), 2)), 1.5);
}

value *coupled_probabilities(value *wins, int64_t classes) {
    if (!wins)
        return NULL;
    builder *b = wins->builder;
    problem self = problem_of(wins, classes);
    value *p =
        v_filled(b, wins->dtype, SHAPE(wins->shape.dims[0], classes, 1), 1 / (double)classes);
    value *least = v_scalar(b, wins->dtype, GAIN * TOLERANCE / (double)classes);
    for (int sweep = 0; p && sweep < sweeps_for(classes); sweep++) {
        value *live = v_less_equal(least, v_fold_along(v_abs(residuals(&self, p)), 1, v_max));
        for (int64_t own = 0; p && own < classes; own++)
            p = improved(&self, p, residuals(&self, p), live, own);
    }
    return v_squeeze(p, 2);
}
