/* NaN and infinities that the graph looks for. Fixed point has neither, so from the logarithm, root
 * or division where they arise, a value travels with marks that say where it is one. Tests read the
 * marks. If a marked element reaches an operator that knows nothing of them, the job fails. */
#include <math.h>
#include <stdlib.h>

#include "base/status.h"
#include "graph/op.h"
#include "graph/passes/formula.h"
#include "graph/passes/fused.h"
#include "graph/passes/passes.h"

#define SOURCES "Acos Asin Div Log Pow Reciprocal Sqrt"
#define COMPARISONS "Equal Greater GreaterOrEqual Less LessOrEqual"
/* These keep a NaN, and take no infinity. */
#define FUNCTIONS "Atan Ceil Cos Erf Exp Floor Round Sigmoid Sin Softplus Tanh"
#define TOTALS "ReduceMean ReduceSum"

/* All three have the value's shape. */
typedef struct {
    graph_edge *finite; /* the value, and something harmless where it is marked */
    graph_edge *nan;
    graph_edge *end; /* 1 or -1 at an infinity, and else 0; of no meaning at a NaN */
} marked;

typedef struct {
    formula f;
    marked *marks; /* by edge; empty for one that needs none */
    bool *tested;  /* by edge: a test sees its NaN or infinities */
} tracker;

static graph_edge *like(const formula *f, double number, graph_edge *x) {
    return APPLY(f, "CastLike", formula_number(f, number), x);
}

static graph_edge *versus(const formula *f, const char *comparison, graph_edge *x, double number) {
    return APPLY(f, comparison, x, formula_number(f, number));
}

static graph_edge *unless(const formula *f, graph_edge *condition, double instead, graph_edge *x) {
    return APPLY(f, "Where", condition, like(f, instead, x), x);
}

static graph_edge *sign_of(const formula *f, graph_edge *x) {
    return formula_cast(f, APPLY(f, "Sign", x), CASTOR_FLOAT32);
}

static graph_edge *is_infinite(const formula *f, marked x) {
    return formula_cast(f, x.end, CASTOR_BOOL);
}

static graph_edge *signum(const formula *f, marked x) {
    return APPLY(f, "Where", is_infinite(f, x), x.end, sign_of(f, x.finite));
}

/* For an unmarked secret these cost nothing, since the tests are known to be false. */
static marked input(const tracker *self, size_t index) {
    const formula *f = &self->f;
    graph_edge *x = f->node->in[index];
    if (!x || self->marks[x->id].finite)
        return x ? self->marks[x->id] : (marked){0};
    graph_edge *nan = APPLY(f, "IsNaN", x), *infinite = APPLY(f, "IsInf", x);
    bool plain =
        (x->kind == EDGE_CONSTANT && x->secrecy != SECRECY_PUBLIC) || isfinite(edge_number(x));
    return (marked){plain ? x : unless(f, APPLY(f, "Or", nan, infinite), 0, x), nan,
                    APPLY(f, "Where", infinite, sign_of(f, x), formula_number(f, 0))};
}

/* The same value, with a job that fails at an infinity. */
static marked without_infinities(const formula *f, marked x) {
    graph_edge *fault = APPLY(f, "And", is_infinite(f, x), APPLY(f, "Not", x.nan));
    return (marked){APPLY(f, "Unless", x.finite, fault), APPLY(f, "Unless", x.nan, fault),
                    APPLY(f, "Expand", formula_number(f, 0), APPLY(f, "Shape", x.finite))};
}

/* ---- Operators on marked values ---- */

static marked sum(const formula *f, marked x, marked y) {
    graph_edge *opposed = versus(f, "Less", APPLY(f, "Mul", x.end, y.end), 0);
    return (marked){APPLY(f, "Add", x.finite, y.finite),
                    APPLY(f, "Or", APPLY(f, "Or", x.nan, y.nan), opposed),
                    APPLY(f, "Sign", APPLY(f, "Add", x.end, y.end))};
}

static marked negated(const formula *f, marked x) {
    return (marked){APPLY(f, "Neg", x.finite), x.nan, APPLY(f, "Neg", x.end)};
}

static marked product(const formula *f, marked x, marked y) {
    graph_edge *any = APPLY(f, "Or", is_infinite(f, x), is_infinite(f, y));
    graph_edge *sign = APPLY(f, "Mul", signum(f, x), signum(f, y));
    graph_edge *void_product = APPLY(f, "And", any, versus(f, "Equal", sign, 0));
    return (marked){APPLY(f, "Mul", x.finite, y.finite),
                    APPLY(f, "Or", APPLY(f, "Or", x.nan, y.nan), void_product),
                    APPLY(f, "Where", any, sign, formula_number(f, 0))};
}

static marked quotient(const formula *f, marked x, marked y) {
    graph_edge *above = signum(f, x), *below = signum(f, y), *vanishes = is_infinite(f, y);
    graph_edge *by_zero = versus(f, "Equal", below, 0);
    graph_edge *undefined = APPLY(f, "Or", APPLY(f, "And", by_zero, versus(f, "Equal", above, 0)),
                                  APPLY(f, "And", is_infinite(f, x), vanishes));
    graph_edge *divisor = y.finite;
    if (!divisor || divisor->kind != EDGE_CONSTANT)
        divisor = unless(f, APPLY(f, "Or", APPLY(f, "Or", by_zero, vanishes), y.nan), 1, divisor);
    return (marked){APPLY(f, "Div", unless(f, vanishes, 0, x.finite), divisor),
                    APPLY(f, "Or", APPLY(f, "Or", x.nan, y.nan), undefined),
                    APPLY(f, "Where", by_zero, above, APPLY(f, "Mul", x.end, below))};
}

static marked logarithm_or_root(const formula *f, marked x) {
    graph_edge *sign = signum(f, x), *zero = versus(f, "Equal", sign, 0);
    graph_edge *nan = APPLY(f, "Or", x.nan, versus(f, "Less", sign, 0));
    graph_edge *special = APPLY(f, "Or", nan, is_infinite(f, x));
    bool log = node_is(f->node, "Log");
    graph_edge *safe = unless(f, log ? APPLY(f, "Or", special, zero) : special, 1, x.finite);
    return (marked){formula_repeat(f, f->node, safe), nan,
                    log ? unless(f, zero, -1, x.end) : x.end};
}

static marked power(const formula *f, marked x, marked y) {
    x = without_infinities(f, x);
    y = without_infinities(f, y);
    graph_edge *exponent = f->node->in[1]->kind == EDGE_CONSTANT ? f->node->in[1] : y.finite;
    graph_edge *broken = APPLY(f, "Less", APPLY(f, "Floor", exponent), exponent);
    graph_edge *nan = APPLY(f, "Or", APPLY(f, "Or", x.nan, y.nan),
                            APPLY(f, "And", versus(f, "Less", x.finite, 0), broken));
    graph_edge *pole =
        APPLY(f, "And", versus(f, "Equal", x.finite, 0), versus(f, "Less", exponent, 0));
    graph_edge *base = unless(f, APPLY(f, "Or", nan, pole), 1, x.finite);
    return (marked){APPLY(f, "Pow", base, exponent), nan, formula_cast(f, pole, CASTOR_FLOAT32)};
}

static marked function(const formula *f, marked x) {
    x = without_infinities(f, x);
    if (node_is(f->node, "Acos Asin"))
        x.nan = APPLY(f, "Or", x.nan, versus(f, "Greater", APPLY(f, "Abs", x.finite), 1));
    x.finite = formula_repeat(f, f->node, unless(f, x.nan, 0, x.finite));
    return x;
}

static marked total(const formula *f, marked x) {
    x = without_infinities(f, x);
    graph_edge *count = formula_repeat(f, f->node, formula_cast(f, x.nan, CASTOR_FLOAT32));
    return (marked){formula_repeat(f, f->node, x.finite), versus(f, "Greater", count, 0),
                    formula_repeat(f, f->node, x.end)};
}

static marked selected(const tracker *self) {
    const formula *f = &self->f;
    graph_edge *condition = f->node->in[0];
    marked x = input(self, 1), y = input(self, 2);
    return (marked){APPLY(f, "Where", condition, x.finite, y.finite),
                    APPLY(f, "Where", condition, x.nan, y.nan),
                    APPLY(f, "Where", condition, x.end, y.end)};
}

static bool has_two_operands(const graph_node *node) {
    return node_is(node, "Add Div Mul Pow Sub");
}

static bool carries_marks(const graph_node *node, size_t index) {
    if (node_is(node, "Where"))
        return index > 0;
    return has_two_operands(node) ||
           (index == 0 &&
            (node_casts_to_float(node) ||
             node_is(node, "Abs Neg " MOVING_OPERATORS " " SOURCES " " FUNCTIONS " " TOTALS)));
}

static marked result_of(const tracker *self) {
    const formula *f = &self->f;
    const graph_node *node = f->node;
    if (node_is(node, "Where"))
        return selected(self);
    marked x = input(self, 0), y = has_two_operands(node) ? input(self, 1) : x;
    if (node_is(node, "Add Sub"))
        return sum(f, x, node_is(node, "Sub") ? negated(f, y) : y);
    if (node_is(node, "Mul"))
        return product(f, x, y);
    if (node_is(node, "Reciprocal")) {
        graph_edge *one = formula_number(f, 1);
        x = (marked){one, APPLY(f, "IsNaN", one), formula_number(f, 0)};
    }
    if (node_is(node, "Div Reciprocal"))
        return quotient(f, x, y);
    if (node_is(node, "Pow"))
        return power(f, x, y);
    if (node_is(node, "Log Sqrt"))
        return logarithm_or_root(f, x);
    if (node_is(node, SOURCES " " FUNCTIONS))
        return function(f, x);
    if (node_is(node, TOTALS))
        return total(f, x);
    return (marked){formula_repeat(f, node, x.finite),
                    node_is(node, MOVING_OPERATORS) ? formula_repeat(f, node, x.nan) : x.nan,
                    formula_repeat(f, node, x.end)};
}

/* ---- Tests ---- */

static graph_edge *tested_for_infinity(const formula *f, marked x) {
    bool low = node_int(f->node, "detect_negative", 1);
    bool high = node_int(f->node, "detect_positive", 1);
    return APPLY(f, "Or", versus(f, "Less", x.end, low ? 0 : -2),
                 versus(f, "Greater", x.end, high ? 0 : 2));
}

static graph_edge *answer(const tracker *self) {
    const formula *f = &self->f;
    marked x = input(self, 0);
    if (node_is(f->node, "IsNaN"))
        return APPLY(f, "Identity", x.nan);
    if (node_is(f->node, "IsInf"))
        return APPLY(f, "And", tested_for_infinity(f, x), APPLY(f, "Not", x.nan));
    marked y = input(self, 1);
    graph_edge *holds =
        APPLY(f, "Where", APPLY(f, "Or", is_infinite(f, x), is_infinite(f, y)),
              APPLY(f, f->node->type, x.end, y.end), APPLY(f, f->node->type, x.finite, y.finite));
    return APPLY(f, "And", holds, APPLY(f, "Not", APPLY(f, "Or", x.nan, y.nan)));
}

static bool is_test(const graph_node *node) {
    return node_is(node, "IsNaN IsInf") ||
           (node_is(node, COMPARISONS) &&
            (node->in[0] == node->in[1] || isinf(edge_number(node->in[0])) ||
             isinf(edge_number(node->in[1]))));
}

static void find_tested(bool *tested, const graph *g) {
    for (const graph_node *node = g->last; node; node = node->previous)
        for (size_t i = 0; i < node->in_count; i++)
            if (node->in[i] && (is_test(node) || (node->out[0] && tested[node->out[0]->id] &&
                                                  carries_marks(node, i))))
                tested[node->in[i]->id] = true;
}

/* ---- The rows of a Softmax that are wholly masked, and so come out as zeros ---- */

static bool is_zero(const graph_edge *edge) {
    while (node_is(edge->producer, MOVING_OPERATORS " Cast CastLike"))
        edge = edge->producer->in[0];
    if (node_is(edge->producer, "ConstantOfShape")) {
        const graph_attribute *value = node_attribute(edge->producer, "value");
        return !value || (value->kind == ATTRIBUTE_TENSOR &&
                          castor_shape_count(&value->tensor.shape) == 1 && !*value->tensor.values);
    }
    /* Of a larger weight, the graph may not show even this. */
    return edge->kind == EDGE_CONSTANT && (!edge_is_scalar(edge) || edge->constant.values[0] == 0);
}

/* Exporters replace them by zeros, which needs no work. */
static void replace_masked_rows(const formula *f) {
    const graph_node *test = f->node->in[0]->producer;
    const graph_node *softmax = node_is(test, "IsNaN") ? test->in[0]->producer : NULL;
    if (!softmax || !node_is(softmax, "Softmax") || is_zero(f->node->in[1]))
        return;
    int64_t axis = node_int(softmax, "axis", softmax->opset < 13 ? 1 : -1);
    graph_edge *sums = APPLY(f, "ReduceSum", softmax->out[0]);
    if (!sums)
        return;
    node_set_ints(f->g, sums->producer, "axes", &axis, 1);
    f->node->in[0] = versus(f, "Less", sums, 0.5);
}

/* ---- The pass ---- */

static graph_edge *unmarked(const tracker *self, graph_edge *edge) {
    const formula *f = &self->f;
    marked x = self->marks[edge->id];
    return x.finite ? APPLY(f, "Unless", x.finite, APPLY(f, "Or", x.nan, is_infinite(f, x))) : edge;
}

static void track(const tracker *self) {
    graph_node *node = self->f.node;
    bool answers = node_is(node, "IsNaN IsInf " COMPARISONS), carried = false;
    for (size_t i = 0; i < node->in_count; i++) {
        graph_edge *in = node->in[i];
        if (!in || !self->marks[in->id].finite)
            continue;
        if (answers || carries_marks(node, i))
            carried = true;
        else
            node->in[i] = inputs_have(node->row->shape_only, i) ? self->marks[in->id].finite
                                                                : unmarked(self, in);
    }
    if (graph_status(self->f.g) != CASTOR_OK)
        return;
    if (carried && answers)
        formula_finish(&self->f, answer(self));
    else if (carried || (node_is(node, SOURCES) && self->tested[node->out[0]->id]))
        self->marks[node->out[0]->id] = result_of(self);
}

castor_status graph_mark_nonfinite(graph *g) {
    for (graph_node *node = g->first; node && graph_status(g) == CASTOR_OK; node = node->next)
        if (node_is(node, "Where"))
            replace_masked_rows(&(formula){g, node});
    TRY(graph_status(g));
    tracker self = {
        {g, NULL}, calloc(g->edge_count, sizeof(marked)), calloc(g->edge_count, sizeof(bool))};
    castor_status status = self.marks && self.tested ? CASTOR_OK : FAIL_NO_MEMORY();
    if (status == CASTOR_OK) {
        find_tested(self.tested, g);
        for (self.f.node = g->first; self.f.node && graph_status(g) == CASTOR_OK;
             self.f.node = self.f.node->next)
            track(&self);
        for (size_t i = 0; i < g->output_count && graph_status(g) == CASTOR_OK; i++)
            g->outputs[i].edge = unmarked(&self, g->outputs[i].edge);
    }
    free(self.marks);
    free(self.tested);
    return status == CASTOR_OK ? graph_status(g) : status;
}
