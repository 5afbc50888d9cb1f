#include "graph/ml/columns/power.h"

#include <string.h>

#include "graph/ml/columns/affine.h"
#include "graph/ml/ml.h"
#include "graph/ops/expansion.h"
#include "graph/passes/fused.h"
#include "plan/fixed.h"

/* With u = logarithm - origin and t = exponent * u, a branch gives base + slope * u * expm1(t) / t,
 * and its gain is slope / exponent. Each weight is [branches][columns]. A second branch is for
 * negative cells. */
enum {
    IN_LOGS,
    IN_ORIGINS,
    IN_BASES,
    IN_GAINS,
    IN_SLOPES,
    IN_EXPONENTS = IN_SLOPES + FACTOR_PARTS
};

/* ---- The parties' half ---- */

/* expm1(t) / t, for |t| up to 1/2. */
static value *growth(value *t) {
    enum { DEGREE = 6 };
    value *sum = v_offset(v_scale(t, 1.0 / (DEGREE + 1)), 1);
    for (int k = DEGREE; k > 1; k--)
        sum = v_offset(v_mul_within(v_scale(t, 1.0 / k), sum, 1), 1);
    return sum;
}

static value *of_branch(value *terms) {
    return v_squeeze(v_sum(terms, 1), 1);
}

value *power_function(op_context *op) {
    if (!op_rank(op, IN_LOGS, 2, 2) || !op_rank(op, IN_ORIGINS, 2, 2))
        return NULL;
    op_mixes(op, IN_LOGS, 1, 2);
    value *logs = v_unsqueeze(op->in[IN_LOGS], 1), *chosen = op_number(logs, 1);
    if (op->in[IN_ORIGINS]->shape.dims[0] == 2) {
        value *negative = v_less(logs, op_number(logs, 0));
        chosen = v_append(v_not(negative), negative, 1);
    }
    value *u = v_mul(chosen, v_sub(ml_at_scale(op, logs, ml_finest_scale(op->frac_bits) - 2),
                                   op->in[IN_ORIGINS]));
    value *t = of_branch(factor_apply(op, u, IN_EXPONENTS, v_mul));
    value *near =
        v_mul(of_branch(factor_apply(op, u, IN_SLOPES, v_mul)), growth(v_clip(t, -0.5, 0.5)));
    value *far =
        v_mul(of_branch(v_mul(chosen, v_unsqueeze(op->in[IN_GAINS], 0))), v_offset(v_exp(t), -1));
    return v_add(of_branch(v_mul(chosen, v_unsqueeze(op->in[IN_BASES], 0))),
                 v_where(v_less(v_abs(t), op_number(t, 0.5)), near, far));
}

/* ---- Finding it. In a pattern x is the table, and constants are numbered. ---- */

#define ONE "Div(x, x)"
#define BELOW_ZERO "Less(x, Sub(x, x))"
#define RISING(base) \
    "Add(Mul(Div(Sub(Pow(" base ", [0]), " ONE "), [0]), [1]), Mul(Log(" base "), [2]))"
#define MIRRORED "Sub(" ONE ", x)"
#define FALLING                                                                           \
    "Add(Mul(Div(Sub(" ONE ", Pow(" MIRRORED ", [3])), [3]), [4]), Mul(Neg(Log(" MIRRORED \
    ")), [5]))"

static const char box_cox[] = RISING("x");
static const char yeo_johnson[] =
    "Add(Mul(" RISING("Add(x, " ONE ")") ", Cast(Not(" BELOW_ZERO "))), Mul(" FALLING
                                         ", Cast(" BELOW_ZERO ")))";

/* The constants of a branch: its exponents, and which columns take the power and the logarithm. */
enum { EXPONENTS, BY_POWER, BY_LOG, CONSTANTS };

typedef struct {
    graph_edge *x;
    const castor_array *constants[2 * CONSTANTS];
    int64_t branches, columns;
} transform;

static bool binds_constant(transform *self, size_t number, const graph_edge *edge) {
    const castor_array *array = &edge->constant, *earlier = self->constants[number];
    if (edge->kind != EDGE_CONSTANT || array->shape.rank != 1 || array->shape.dims[0] < 1 ||
        (self->columns && self->columns != array->shape.dims[0]))
        return false;
    self->columns = array->shape.dims[0];
    self->constants[number] = array;
    return !earlier ||
           memcmp(earlier->values, array->values, (size_t)self->columns * sizeof(double)) == 0;
}

static bool follows(transform *self, const char **pattern, graph_edge *edge) {
    const char *word = *pattern + strspn(*pattern, "(), ");
    size_t length = strcspn(word, "(), ");
    *pattern = word + length;
    if (!edge || *word == '[')
        return edge && binds_constant(self, (size_t)(word[1] - '0'), edge);
    if (*word == 'x') {
        self->x = self->x ? self->x : edge;
        return self->x == edge;
    }
    const graph_node *node = edge->producer;
    if (!node || *node->domain || strlen(node->type) != length ||
        strncmp(node->type, word, length) != 0 ||
        node->in_count != (node_is(node, "Cast Log Neg Not") ? 1 : 2))
        return false;
    for (size_t i = 0; i < node->in_count; i++)
        if (!follows(self, pattern, node->in[i]))
            return false;
    return true;
}

static bool find_transform(transform *out, const graph_edge *edge) {
    const char *patterns[] = {box_cox, yeo_johnson};
    bool found = false;
    for (int64_t i = 0; i < 2 && !found; i++) {
        *out = (transform){.branches = i + 1};
        found = follows(out, &patterns[i], (graph_edge *)edge);
    }
    for (int64_t i = 0; found && i < out->branches * out->columns; i++) {
        const castor_array *const *own = out->constants + i / out->columns * CONSTANTS;
        int64_t column = i % out->columns;
        bool by_log = own[EXPONENTS]->values[column] == 0;
        found = own[BY_POWER]->values[column] == !by_log && own[BY_LOG]->values[column] == by_log;
    }
    return found;
}

/* ---- The owner's half ---- */

/* Of the client's own cells, the client takes the logarithm. */
static graph_edge *given_logarithms(const formula *e, const table_view *view, form_kind kind) {
    bool filled = column_has_step(view->columns, COLUMN_FILL);
    for (size_t i = 0; i < view->count; i++)
        if (!column_is_given(&view->columns[i]) ||
            column_has_step(&view->columns[i], COLUMN_FILL) != filled)
            return NULL;
    graph_edge *logs = table_read(e, view, (input_form){kind, .takes_missing = filled});
    if (!filled)
        return logs;
    graph_edge *fills = ml_secret(e->g, "imputed_value_floats", SHAPE((int64_t)view->count), NULL);
    for (size_t i = 0; fills && i < view->count; i++)
        fills->constant.values[i] =
            form_value(&(input_form){.kind = kind}, column_apply(&view->columns[i], NAN));
    return ADD(e, "Where", table_read(e, view, (input_form){.kind = FORM_MISSING}), fills, logs);
}

static graph_edge *logarithms(const formula *e, const transform *self) {
    const table_view *view = self->x->table;
    bool plain = table_is_affine(view) && !table_is_scaled(view);
    graph_edge *logs =
        plain ? given_logarithms(e, view, self->branches == 1 ? FORM_LOG : FORM_LOG1P) : NULL;
    if (logs || self->branches == 1)
        return logs ? logs : APPLY(e, "Log", self->x);
    graph_edge *magnitudes = APPLY(e, "Add", APPLY(e, "Abs", self->x), formula_number(e, 1));
    return APPLY(e, "Mul", APPLY(e, "Sign", self->x), APPLY(e, "Log", magnitudes));
}

enum { ORIGIN, BASE, GAIN, SLOPE, EXPONENT, NUMBERS };

/* A negative cell's logarithm is negative, so that branch is expm1(e * log) / e for e = -lambda.
 * `side` is the sign of the branch's values, or 0 if they have both. Its origin is where it is near
 * the mean, but for a branch that grows at least a deviation out, so that t stays small. */
static void fit_branch(double out[NUMBERS], double exponent, double mean, double factor, int side) {
    double centre =
        side ? side * fmax(side * mean, side * exponent > 0 ? fabs(1 / factor) : 0) : mean;
    centre = 1 + exponent * centre > 0 && isfinite(centre) ? centre : 0;
    double slope = factor * (1 + exponent * centre), limit = fixed_limit(MAX_FRAC_BITS);
    out[ORIGIN] = exponent == 0 ? centre : log1p(exponent * centre) / exponent;
    out[BASE] = (centre - mean) * factor;
    out[GAIN] = fmax(fmin(slope / exponent, limit), -limit);
    out[SLOPE] = slope;
    out[EXPONENT] = exponent;
}

static double number_for(const castor_array *row, int64_t column) {
    return row->values[castor_shape_count(&row->shape) == 1 ? 0 : column];
}

static bool has_each_column(const castor_array *row, int64_t columns) {
    return row->shape.rank == 1 && (row->shape.dims[0] == 1 || row->shape.dims[0] == columns);
}

graph_edge *power_standardized(graph *g, graph_node *before, const graph_edge *x,
                               const castor_array *offset, const castor_array *factors) {
    const formula *e = &(formula){g, before};
    transform found;
    if (!find_transform(&found, x) || !has_each_column(offset, found.columns) ||
        !has_each_column(factors, found.columns))
        return NULL;
    castor_shape *shape = SHAPE(found.branches, found.columns);
    size_t count = (size_t)(found.branches * found.columns);
    double *table = graph_alloc(g, NUMBERS * count, sizeof *table), own[NUMBERS];
    for (size_t i = 0; table && i < count; i++) {
        int64_t column = (int64_t)i % found.columns, branch = (int64_t)i / found.columns;
        double lambda = found.constants[branch * CONSTANTS + EXPONENTS]->values[column];
        double mean = number_for(offset, column);
        fit_branch(own, branch ? -lambda : lambda, mean, number_for(factors, column),
                   found.branches == 1 ? 0
                   : branch            ? -1
                                       : 1);
        for (size_t k = 0; k < NUMBERS; k++)
            table[k * count + i] = own[k];
    }
    if (!table)
        return NULL;
    graph_edge *in[] = {logarithms(e, &found),
                        ml_secret(g, "origins", shape, table + ORIGIN * count),
                        ml_secret(g, "bases", shape, table + BASE * count),
                        graph_add_constant(g, "gains", CASTOR_FLOAT32, shape, table + GAIN * count,
                                           SECRECY_SECRET)};
    graph_node *node =
        graph_add_node(g, before, FUSED_DOMAIN, "Power", FUSED_OPSET, in, COUNT_OF(in), 1);
    if (!node)
        return NULL;
    in[IN_ORIGINS]->frac -= 2;
    factor_store(g, node, IN_SLOPES, "slopes",
                 &(castor_array){CASTOR_FLOAT32, *shape, table + SLOPE * count});
    factor_store(g, node, IN_EXPONENTS, "lambdas",
                 &(castor_array){CASTOR_FLOAT32, *shape, table + EXPONENT * count});
    return node->out[0];
}

castor_status power_recognize(graph *g, graph_node *node) {
    transform found;
    if (node->out_count != 1 || !node->out[0] || !find_transform(&found, node->out[0]))
        return CASTOR_OK;
    for (const graph_node *later = node->next; later && node->out[0]->uses == 1;
         later = later->next)
        if (ml_node_is(later, "Scaler") && node_input(later, 0) == node->out[0])
            return CASTOR_OK;
    castor_array zero = {CASTOR_FLOAT32, *SHAPE(1), &(double){0}};
    castor_array one = {CASTOR_FLOAT32, *SHAPE(1), &(double){1}};
    return ml_replace(g, node, power_standardized(g, node, node->out[0], &zero, &one));
}
