/* Logarithms and roots of probabilities. A probability may lie far below the last bit while its
 * logarithm is an ordinary number, so that is computed from the scores, and the probability never.
 */
#include <math.h>

#include "graph/passes/formula.h"
#include "graph/passes/passes.h"

enum { MAX_DEPTH = 6 };

/* A side is the edge itself, or one less the edge. */
typedef enum { ITSELF, COMPLEMENT } side;

static graph_edge *logarithm(const formula *f, graph_edge *edge, side of, int depth);

static graph_edge *minus_softplus(const formula *f, graph_edge *x) {
    return APPLY(f, "Neg", APPLY(f, "Softplus", x));
}

static double log_of_side(double number, side of) {
    return log(fmax(of == ITSELF ? number : 1 - number, 0));
}

/* As secret as the scalar is. */
static graph_edge *log_of_scalar(const formula *f, const graph_edge *scalar, double number) {
    edge_secrecy secrecy = scalar->secrecy == SECRECY_PUBLIC ? SECRECY_PUBLIC : SECRECY_UNDECIDED;
    return graph_add_constant(f->g, scalar->name, scalar->constant.dtype, SCALAR_SHAPE, &number,
                              secrecy);
}

static graph_edge *log_of_bound(const formula *f, const graph_edge *bound, double otherwise,
                                side of) {
    if (!bound || !isnan(edge_number(bound)))
        return formula_number(f, log_of_side(bound ? edge_number(bound) : otherwise, of));
    return edge_is_scalar(bound)
               ? log_of_scalar(f, bound, log_of_side(bound->constant.values[0], of))
               : NULL;
}

static graph_edge *log_of_clipped(const formula *f, const graph_node *node, side of, int depth) {
    graph_edge *inner = node->in[0], *lowest = node_input(node, 1), *highest = node_input(node, 2);
    if (!node_is(node, "Clip")) {
        if (node->in_count != 2)
            return NULL;
        bool first = node->in[0]->kind == EDGE_CONSTANT;
        inner = node->in[first];
        lowest = node_is(node, "Max") ? node->in[!first] : NULL;
        highest = node_is(node, "Min") ? node->in[!first] : NULL;
    }
    graph_edge *ends[] = {log_of_bound(f, lowest, node_float(node, "min", -INFINITY), of),
                          log_of_bound(f, highest, node_float(node, "max", INFINITY), of)};
    return APPLY(f, "Clip", logarithm(f, inner, of, depth), ends[of == COMPLEMENT],
                 ends[of == ITSELF]);
}

/* log(e^x + e^y). Only x may hold a mask. */
static graph_edge *log_add(const formula *f, graph_edge *x, graph_edge *y) {
    return APPLY(f, "Add", APPLY(f, "Softplus", APPLY(f, "Sub", x, y)), y);
}

/* The graph may not show the sign of a secret term, so it holds the formulas for both. */
static graph_edge *log_of_offset(const formula *f, graph_edge *sum, graph_edge *log_of_rest,
                                 const graph_edge *term) {
    double number = term->constant.values[0];
    graph_edge *positive = graph_add_constant(f->g, term->name, CASTOR_BOOL, SCALAR_SHAPE,
                                              &(double){number > 0}, SECRECY_SECRET);
    graph_edge *added =
        log_add(f, log_of_rest, log_of_scalar(f, term, number > 0 ? log(number) : 0));
    graph_edge *plain = APPLY(f, "Log", APPLY(f, "Where", positive, formula_number(f, 1), sum));
    return APPLY(f, "Where", positive, added, plain);
}

static graph_edge *log_of_sum(const formula *f, const graph_node *node, int depth) {
    bool first = edge_is_scalar(node->in[0]) || !isnan(edge_number(node->in[0]));
    graph_edge *rest = node->in[first], *term = node->in[!first];
    if (node_is(rest->producer, "Neg") && edge_number(term) == 1)
        return logarithm(f, rest->producer->in[0], COMPLEMENT, depth);
    graph_edge *log_of_rest = logarithm(f, rest, ITSELF, depth);
    if (log_of_rest && edge_is_scalar(term) && term->secrecy != SECRECY_PUBLIC)
        return log_of_offset(f, node->out[0], log_of_rest, term);
    return log_of_rest ? log_add(f, log_of_rest, logarithm(f, term, ITSELF, depth)) : NULL;
}

static graph_edge *log_of_arithmetic(const formula *f, const graph_node *node, int depth) {
    if (node_is(node, "Add"))
        return log_of_sum(f, node, depth);
    if (node_is(node, "Sub") && edge_number(node->in[0]) == 1)
        return logarithm(f, node->in[1], COMPLEMENT, depth);
    if (!node_is(node, "Mul Div ReduceSum"))
        return NULL;
    graph_edge *first = logarithm(f, node->in[0], ITSELF, depth);
    if (!first)
        return NULL;
    if (!node_is(node, "ReduceSum"))
        return APPLY(f, node_is(node, "Mul") ? "Add" : "Sub", first,
                     logarithm(f, node->in[1], ITSELF, depth));
    return formula_repeat_as(f, node, "ReduceLogSumExp", first);
}

/* NULL unless the edge is made of sigmoids, softmaxes, exponentials and positive numbers. */
static graph_edge *logarithm(const formula *f, graph_edge *edge, side of, int depth) {
    const graph_node *node = edge->producer;
    if (of == ITSELF && edge_number(edge) > 0)
        return formula_number(f, log(edge_number(edge)));
    if (!node || depth++ == MAX_DEPTH)
        return NULL;
    if (node_is(node, "Sigmoid"))
        return minus_softplus(f, of == ITSELF ? APPLY(f, "Neg", node->in[0]) : node->in[0]);
    if (node_is(node, MOVING_OPERATORS) || node_casts_to_float(node))
        return formula_repeat(f, node, logarithm(f, node->in[0], of, depth));
    if (node_is(node, "Clip Max Min"))
        return log_of_clipped(f, node, of, depth);
    if (of == COMPLEMENT)
        return NULL;
    if (node_is(node, "Softmax"))
        return formula_repeat_as(f, node, "LogSoftmax", node->in[0]);
    return node_is(node, "Exp") ? node->in[0] : log_of_arithmetic(f, node, depth);
}

static void rewrite(const formula *f) {
    graph_node *node = f->node;
    double known = node_is(node, "Pow") ? edge_number(node->in[1]) : 0.5;
    if (known >= 0 && known == trunc(known))
        return;
    graph_edge *result = logarithm(f, node->in[0], ITSELF, 0);
    if (!node_is(node, "Log")) {
        graph_edge *exponent = node_is(node, "Pow") ? node->in[1] : formula_number(f, known);
        result = APPLY(f, "Exp", APPLY(f, "Mul", result, exponent));
    }
    formula_finish(f, result);
}

castor_status graph_take_logarithms(graph *g) {
    for (graph_node *node = g->first; node && graph_status(g) == CASTOR_OK; node = node->next)
        if (node_is(node, "Log Sqrt Pow"))
            rewrite(&(formula){g, node});
    return graph_status(g);
}
