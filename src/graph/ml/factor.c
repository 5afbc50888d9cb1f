#include "graph/ml/factor.h"

#include "arith/functions/scalar.h"
#include "graph/ml/ml.h"

/* With 16 fractional bits, the parts have 4, 22 and 40, and meet features of 36, 18 and 0. */
static int part_scale(int part, int frac_bits) {
    enum { COARSEST = 4 };
    return COARSEST + part * (ml_finest_scale(frac_bits) - COARSEST) / (FACTOR_PARTS - 1);
}

/* Rounding towards zero keeps each part's product within the whole one. */
static double leading_bits(double number, int frac) {
    return ldexp(trunc(ldexp(number, frac)), -frac);
}

void factor_store(graph *g, graph_node *node, size_t first, const char *name,
                  const castor_array *factors) {
    graph_edge *rest = ml_secret(g, name, &factors->shape, factors->values);
    for (int part = 0; rest && part < FACTOR_PARTS - 1; part++) {
        graph_edge *leading = ml_secret(g, name, &factors->shape, NULL);
        if (!leading)
            return;
        leading->frac = part_scale(part, g->frac_bits);
        leading->constant.dtype = rest->constant.dtype = factors->dtype;
        for (int64_t i = 0, count = castor_shape_count(&factors->shape); i < count; i++) {
            double *left = &rest->constant.values[i];
            leading->constant.values[i] = leading_bits(*left, leading->frac);
            *left = isfinite(*left) ? *left - leading->constant.values[i] : 0;
        }
        node_set_input(g, node, first + (size_t)part, leading);
    }
    node_set_input(g, node, first + FACTOR_PARTS - 1, rest);
}

value *factor_apply(op_context *op, value *x, size_t first, value *(*product)(value *x, value *y)) {
    value *sum = NULL;
    for (int part = 0; part < FACTOR_PARTS; part++) {
        int scale = ml_finest_scale(op->frac_bits) - part_scale(part, op->frac_bits);
        /* The first part is exact. A later one is small, and so is a coarse x's error with it. */
        value *own = op->in[first + (size_t)part];
        if (!op->calibrated)
            own =
                part ? v_within(own, ldexp(1, -part_scale(part - 1, op->frac_bits))) : v_exact(own);
        value *term = product(ml_at_scale(op, x, scale), own);
        sum = part ? v_add(sum, term) : term;
    }
    return sum;
}
