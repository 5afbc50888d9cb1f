/* Hiding the scalars that are still undecided once the units have been recognised. A public scalar
 * keeps its precision whatever its size, and a secret one must too. Its stored form may not depend
 * on its value, so each use gets a form that serves for every value. */
#include <math.h>
#include <stdlib.h>

#include "arith/functions/scalar.h"
#include "base/status.h"
#include "graph/passes/formula.h"
#include "graph/passes/passes.h"
#include "graph/passes/secrecy/round.h"
#include "plan/fixed.h"

static bool is_undecided(const graph_edge *edge) {
    return edge && edge->kind == EDGE_CONSTANT && edge->secrecy == SECRECY_UNDECIDED;
}

static graph_edge *copy_as(graph *g, const graph_edge *scalar, castor_dtype dtype, double number,
                           edge_secrecy secrecy) {
    return graph_add_constant(g, scalar->name, dtype, &scalar->constant.shape, &number, secrecy);
}

static graph_edge *published(graph *g, const graph_edge *scalar) {
    return copy_as(g, scalar, scalar->constant.dtype, scalar->constant.values[0], SECRECY_PUBLIC);
}

/* ---- Types, which a graph does not record ---- */

static bool gives_floats(const graph_node *node, const bool *floats) {
    if (node_is(node, "Cast"))
        return node_casts_to_float(node);
    if (node_is(node, "CastLike Where DequantizeLinear"))
        return floats[node->in[1]->id];
    return node->in_count && node->in[0] && floats[node->in[0]->id] && !*node->domain &&
           !node_is(node, "ArgMax ArgMin DynamicQuantizeLinear Equal EyeLike Greater "
                          "GreaterOrEqual IsInf IsNaN Less LessOrEqual NonZero OneHot "
                          "QuantizeLinear Shape Size");
}

/* By edge, whether it is sure to hold floats. The caller frees it. */
static bool *find_floats(const graph *g) {
    bool *floats = calloc(g->edge_count, sizeof *floats);
    for (const graph_edge *edge = g->edges; floats && edge; edge = edge->next)
        floats[edge->id] = edge->kind == EDGE_CONSTANT && dtype_is_float(edge->constant.dtype);
    for (size_t i = 0; floats && i < g->input_count; i++)
        floats[g->inputs[i].edge->id] = dtype_is_float(g->inputs[i].port.dtype);
    for (const graph_node *node = g->first; floats && node; node = node->next)
        if (node->out[0])
            floats[node->out[0]->id] = gives_floats(node, floats);
    return floats;
}

/* A whole power of integers is exact only if the exponent is known. Any other is one of floats. */
static void resolve_integer_power(const formula *f) {
    graph_edge *base = f->node->in[0], *exponent = f->node->in[1];
    if (is_undecided(exponent) &&
        exponent->constant.values[0] == trunc(exponent->constant.values[0])) {
        f->node->in[1] = published(f->g, exponent);
        return;
    }
    graph_edge *power = APPLY(f, "Pow", formula_cast(f, base, CASTOR_FLOAT32), exponent);
    formula_finish(f, APPLY(f, "CastLike", power, base));
}

/* A whole one of an integer input has been made public already. */
static bool has_learnt_exponent(const graph_node *node) {
    return node_is(node, "Pow") &&
           (is_undecided(node->in[1]) ||
            (node->in[0]->kind == EDGE_INPUT && node->in[1]->secrecy == SECRECY_SECRET));
}

castor_status graph_type_scalars(graph *g) {
    bool *floats = find_floats(g);
    if (!floats)
        return FAIL_NO_MEMORY();
    for (graph_node *node = g->first; node && graph_status(g) == CASTOR_OK; node = node->next) {
        formula f = {g, node};
        if (node_is(node, "CastLike") && is_undecided(node->in[0]) && floats[node->in[1]->id])
            formula_finish(&f, formula_cast(&f, node->in[0], CASTOR_FLOAT32));
        else if (has_learnt_exponent(node) && !floats[node->in[0]->id])
            resolve_integer_power(&f);
    }
    free(floats);
    return graph_status(g);
}

/* ---- An attention's scale ---- */

/* Whether number^power is a whole number from 2 to 1024, as far as float32 can tell. */
static bool is_root_of_whole(double number, double power) {
    double whole = rint(pow(number, power));
    return whole >= 2 && whole <= 1024 && fabs(pow(whole, 1 / power) / number - 1) < 0x1p-22;
}

/* Scores are divided by the root of a head's size, or queries and keys each by the root of that. */
static bool is_attention_scale(double factor) {
    return is_root_of_whole(factor, -2) || is_root_of_whole(factor, -4);
}

/* By edge: 2 for the scores of a Softmax, 1 for the queries and keys behind them, and else 0. */
static void find_scores(uint8_t *levels, const graph *g) {
    for (const graph_node *node = g->last; node; node = node->previous) {
        int level = node->out[0] ? levels[node->out[0]->id] : 0;
        if (node_is(node, "Softmax Attention"))
            level = node_is(node, "Softmax") ? 2 : 1;
        else if (node_is(node, "MatMul Einsum Gemm Conv"))
            level--;
        for (size_t i = 0; i < node->in_count; i++)
            if (node->in[i] && level > levels[node->in[i]->id])
                levels[node->in[i]->id] = (uint8_t)level;
    }
}

/* ---- Factors that follow each other, whose product the owner can take exactly ---- */

/* The input that is a float scalar and multiplies or divides the other, or is spread; else -1. */
static int factor_input(const graph_node *node) {
    for (int i = 0; i < 2 && node_is(node, "Mul Div Expand"); i++) {
        const graph_edge *in = node->in[i];
        if (edge_is_scalar(in) && in->constant.shape.rank == 0 && in->secrecy != SECRECY_SECRET &&
            dtype_is_float(in->constant.dtype) && !number_is_sentinel(in->constant.values[0]) &&
            (i == 1 || !node_is(node, "Div")))
            return i;
    }
    return -1;
}

static double factor_of(const graph_node *node, int input) {
    double number = node->in[input]->constant.values[0];
    return node_is(node, "Div") ? 1 / number : number;
}

static void merge_factors(const formula *f) {
    int second = node_is(f->node, "Expand") ? -1 : factor_input(f->node);
    const graph_edge *between = second < 0 ? NULL : f->node->in[1 - second];
    int first = between && between->uses == 1 ? factor_input(between->producer) : -1;
    if (first < 0)
        return;
    const graph_node *before = between->producer;
    const graph_edge *like =
        is_undecided(before->in[first]) ? before->in[first] : f->node->in[second];
    if (!is_undecided(like))
        return;
    graph_edge *both =
        copy_as(f->g, like, like->constant.dtype,
                factor_of(before, first) * factor_of(f->node, second), SECRECY_UNDECIDED);
    formula_finish(
        f, APPLY(f, node_is(before, "Expand") ? "Expand" : "Mul", both, before->in[1 - first]));
}

castor_status graph_merge_factors(graph *g) {
    for (graph_node *node = g->first; node && graph_status(g) == CASTOR_OK; node = node->next)
        merge_factors(&(formula){g, node});
    return graph_status(g);
}

/* ---- Stored forms ---- */

static graph_edge *stored(graph *g, const graph_edge *scalar, castor_dtype dtype, double number,
                          int frac) {
    graph_edge *edge = copy_as(g, scalar, dtype, number, SECRECY_SECRET);
    if (edge)
        edge->frac = frac;
    return edge;
}

static graph_edge *scaled(const formula *f, graph_edge *x, const graph_edge *scalar,
                          double factor) {
    graph *g = f->g;
    castor_dtype dtype = scalar->constant.dtype;
    if (f->g->to_calibrate)
        return APPLY(f, "Scale", x, stored(g, scalar, dtype, factor, WEIGHT_FRAC_BITS));
    /* Rounding towards zero keeps each part's product within the whole one. */
    double whole = trunc(factor), rest = ldexp(factor - whole, FACTOR_PART_BITS);
    return APPLY(f, "Scale", x,
                 stored(g, scalar, dtype, ldexp(trunc(rest), -FACTOR_PART_BITS), FACTOR_PART_BITS),
                 stored(g, scalar, dtype, rest - trunc(rest), FACTOR_PART_BITS),
                 stored(g, scalar, CASTOR_INT64, whole, 0));
}

/* A bound that no value can reach does the same at the end of the range. */
static double within_reach(const formula *f, size_t input, const graph_edge *scalar) {
    const graph_node *node = f->node;
    double number = scalar->constant.values[0];
    bool real = dtype_is_float(scalar->constant.dtype);
    double end = real ? fixed_limit(f->g->frac_bits) : INTEGER_LIMIT;
    bool compares = node_is(node, "Equal Greater GreaterOrEqual Less LessOrEqual");
    if (real && f->g->to_calibrate)
        return number;
    if (compares || node_is(node, "Max") || (node_is(node, "Clip") && input == 1))
        number = fmax(number, -end);
    if (compares || node_is(node, "Min") || (node_is(node, "Clip") && input == 2))
        number = fmin(number, end);
    return number;
}

/* It has an input's bits, so that an epsilon holds, and like an input it gives some up in a
 * product. A stored weight would take them from the other factor. */
static graph_edge *hidden(const formula *f, size_t input, const graph_edge *scalar) {
    graph *g = f->g;
    castor_dtype dtype = scalar->constant.dtype;
    double number = within_reach(f, input, scalar);
    if (!dtype_is_float(dtype))
        return stored(g, scalar, dtype, number, 0);
    int frac = WEIGHT_FRAC_BITS + (g->to_calibrate ? 0 : g->frac_bits);
    return APPLY(f, "Shares", stored(g, scalar, dtype, number, frac));
}

static void hide_inputs(const formula *f, bool near_softmax) {
    graph_node *node = f->node;
    bool divides = node_is(node, "Div"), multiplies = node_is(node, "Mul");
    for (size_t i = 0; i < node->in_count; i++) {
        graph_edge *scalar = node->in[i];
        if (!is_undecided(scalar))
            continue;
        double factor = factor_of(node, (int)i);
        if (!dtype_is_float(scalar->constant.dtype) || !(multiplies || (divides && i == 1))) {
            node->in[i] = hidden(f, i, scalar);
        } else if (near_softmax && is_attention_scale(factor)) {
            node->in[i] = published(f->g, scalar);
        } else {
            graph_edge *x = node->in[1 - i];
            x = is_undecided(x) ? hidden(f, 1 - i, x) : x;
            formula_finish(f, scaled(f, x, scalar, factor));
            return;
        }
    }
}

castor_status graph_hide_scalars(graph *g) {
    uint8_t *levels = calloc(g->edge_count, sizeof *levels);
    if (!levels)
        return FAIL_NO_MEMORY();
    find_scores(levels, g);
    for (graph_node *node = g->first; node && graph_status(g) == CASTOR_OK; node = node->next)
        hide_inputs(&(formula){g, node}, node->out[0] && levels[node->out[0]->id]);
    free(levels);
    for (graph_edge *edge = g->edges; edge; edge = edge->next)
        if (is_undecided(edge))
            edge->secrecy = SECRECY_SECRET;
    return graph_status(g);
}
