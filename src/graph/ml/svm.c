/* Support vector machines. A kernel is a function of x * vectors + shifts, into which the owner
 * folds gamma and coef0. The decisions are kernels * duals + rho. */
#include <string.h>

#include "arith/calibration/ranges.h"
#include "graph/ml/columns/affine.h"
#include "graph/ml/coupling.h"
#include "graph/ml/ml.h"
#include "graph/ml/scaler.h"
#include "graph/ops/numeric.h"
#include "plan/fixed.h"

enum {
    IN_X,
    IN_RHO,
    IN_VECTORS,
    IN_SHIFTS = IN_VECTORS + FACTOR_PARTS,
    IN_DUALS,
    IN_LABELS,
    IN_SLOPES,
    IN_BIASES
};
enum { GAMMA, COEF0, DEGREE, KERNEL_PARAMETERS };

/* The linear kernel needs no duals: they are multiplied into its vectors. */
static value *decisions(op_context *op) {
    enum { LINEAR, POLY, RBF, SIGMOID };
    int kernel = op_choice(op, "kernel_type", CHOICES("LINEAR", "POLY", "RBF", "SIGMOID"));
    if (!op_rank(op, IN_VECTORS, 2, 2) || !op_rank(op, IN_DUALS, 2, 2))
        return NULL;
    if (kernel != LINEAR && (!op->in[IN_SHIFTS] || !op->in[IN_DUALS]))
        return REFUSE(op, "the kernel lacks its coefficients");
    value *x = ml_samples(op);
    x = kernel == RBF ? ml_at_scale(op, x, op->frac_bits + 2) : x;
    value *sums = factor_apply(op, x, IN_VECTORS, v_matmul);
    if (kernel == LINEAR)
        return op_shaped_like(v_add(sums, op->in[IN_RHO]), sums);
    sums = v_add(sums, op->in[IN_SHIFTS]);
    if (kernel == RBF)
        sums = v_exp(v_sub(sums, v_sum(v_mul(x, x), 1)));
    else
        sums = kernel == POLY ? numeric_power_of(sums, op_float(op, "degree", 1)) : v_tanh(sums);
    sums = v_matmul(sums, op->in[IN_DUALS]);
    return op_shaped_like(v_add(sums, op->in[IN_RHO]), sums);
}

static value *regressor(op_context *op) {
    value *y = decisions(op);
    if (!op_int(op, "one_class", 0))
        return y;
    return v_where(v_less(op_number(y, 0), y), op_number(y, 1), op_number(y, -1));
}

/* Each pair of classes has a decision: above zero it is a vote for the first, else for the second.
 */
static value *count_votes(value *scores, int64_t classes) {
    builder *b = scores->builder;
    int64_t pairs = scores->shape.dims[1];
    if (classes < 2 || classes > pairs + 1 || classes * (classes - 1) / 2 != pairs)
        return builder_refuse(b, "there must be one decision for each pair of classes");
    double *swings = builder_alloc(b, (size_t)(pairs * classes), sizeof *swings), *row = swings;
    if (!swings)
        return NULL;
    for (int64_t first = 0; first < classes; first++)
        for (int64_t second = first + 1; second < classes; second++, row += classes) {
            row[first] = 1;
            row[second] = -1;
        }
    value *won = v_cast(v_less(op_number(scores, 0), scores), CASTOR_INT64);
    value *votes = v_matmul(won, v_known(b, CASTOR_INT64, SHAPE(pairs, classes), swings));
    return v_within(v_add(votes, v_iota(b, classes)), (double)classes);
}

static value *classifier(op_context *op) {
    value *scores = decisions(op), *labels = op->in[IN_LABELS];
    if (!scores || !labels || !op_rank(op, IN_LABELS, 1, 2))
        return REFUSE(op, "it has no class labels");
    int64_t classes = labels->shape.dims[0];
    value *best = ml_best_label(labels, count_votes(scores, classes));
    if (best && op->in[IN_SLOPES] && op_wants(op, 1)) {
        value *against = v_add(v_mul(scores, op->in[IN_SLOPES]), op->in[IN_BIASES]);
        value *wins = op_shaped_like(v_sigmoid(v_neg(against)), scores);
        builder_calibrate(op->builder, NULL); /* its values have bounds of their own */
        op->out[1] = coupled_probabilities(wins, classes);
        builder_calibrate(op->builder, op->calibrated ? &op->node->sizes : NULL);
    } else {
        op->out[1] = classes == 2 ? v_append(v_neg(scores), scores, 1) : scores;
    }
    return best;
}

/* ---- The owner's half ---- */

typedef struct {
    int64_t count, features, columns;
    const double *vectors; /* [count][features] */
    graph_edge *duals;     /* [count][columns] */
} machine;

/* Room for the factors of `columns` sums. */
static castor_array new_factors(graph *g, const machine *m, int64_t columns) {
    return (castor_array){CASTOR_FLOAT32, *SHAPE(m->features, columns),
                          graph_alloc(g, (size_t)(m->features * columns), sizeof(double))};
}

static castor_status store_linear(graph *g, graph_node *node, const machine *m) {
    castor_array factors = new_factors(g, m, m->columns);
    TRY(graph_status(g));
    const double *duals = m->duals->constant.values;
    for (int64_t i = 0; i < m->count * m->features; i++)
        for (int64_t column = 0; column < m->columns; column++)
            factors.values[i % m->features * m->columns + column] +=
                m->vectors[i] * duals[i / m->features * m->columns + column];
    const double *rho = node->in[IN_RHO]->constant.values;
    affine_take_sums(g, node, &factors, &rho);
    node_set_input(g, node, IN_RHO, ml_secret(g, "rho", SHAPE(m->columns), rho));
    factor_store(g, node, IN_VECTORS, "support_vectors", &factors);
    return graph_status(g);
}

/* Puts a Scaler ahead of the node, which centres the features on the vectors and multiplies them by
 * `unit`, so that their squares stay small. Gives the centre. */
static const double *centre_features(graph *g, graph_node *node, const machine *m, double unit) {
    double *centre = graph_alloc(g, (size_t)m->features, sizeof *centre);
    if (!centre)
        return NULL;
    for (int64_t i = 0; i < m->count * m->features; i++)
        centre[i % m->features] += m->vectors[i] / (double)m->count;
    node->in[IN_X] = scaler_apply(g, node, node->in[IN_X],
                                  &(castor_array){CASTOR_FLOAT32, *SHAPE(m->features), centre},
                                  &(castor_array){CASTOR_FLOAT32, *SHAPE(1), &unit});
    return centre;
}

static castor_status store_kernel(graph *g, graph_node *node, const machine *m, bool radial) {
    number_list parameters = ml_numbers(g, node, "kernel_params");
    if (parameters.count != KERNEL_PARAMETERS)
        return FAIL(CASTOR_INVALID, "kernel_params must hold gamma, coef0 and degree");
    double gamma = parameters.at[GAMMA];
    const double *centre = radial ? centre_features(g, node, m, sqrt(gamma)) : NULL;
    castor_array factors = new_factors(g, m, m->count);
    graph_edge *shifts = ml_secret(g, "kernel_params", SHAPE(m->count), NULL);
    TRY(graph_status(g));
    for (int64_t i = 0; i < m->count * m->features; i++) {
        int64_t vector = i / m->features, feature = i % m->features;
        double scaled = centre ? (m->vectors[i] - centre[feature]) * sqrt(gamma) : 0;
        double *shift = &shifts->constant.values[vector];
        factors.values[feature * m->count + vector] = centre ? 2 * scaled : gamma * m->vectors[i];
        *shift = centre ? *shift - scaled * scaled : parameters.at[COEF0];
    }
    factor_store(g, node, IN_VECTORS, "support_vectors", &factors);
    node_set_input(g, node, IN_SHIFTS, shifts);
    m->duals->frac = WEIGHT_FRAC_BITS;
    node_set_input(g, node, IN_DUALS, m->duals);
    if (strcmp(node_text(node, "kernel_type", ""), "POLY") == 0)
        node_set_floats(g, node, "degree", &parameters.at[DEGREE], 1);
    return graph_status(g);
}

static castor_status store_machine(graph *g, graph_node *node, machine *m, number_list vectors) {
    number_list rho = ml_numbers(g, node, "rho");
    const char *kernel = node_text(node, "kernel_type", "LINEAR");
    TRY(graph_status(g));
    if (strcmp(node_text(node, "post_transform", "NONE"), "NONE") != 0)
        return FAIL(CASTOR_INVALID, "post_transform is not supported");
    if (vectors.count == 0 || vectors.count % (size_t)m->count || rho.count != (size_t)m->columns)
        return FAIL(CASTOR_INVALID, "support_vectors and rho do not fit the coefficients");
    m->vectors = vectors.at;
    m->features = (int64_t)vectors.count / m->count;
    node_set_input(g, node, IN_RHO, ml_secret(g, "rho", SHAPE(m->columns), rho.at));
    if (strcmp(kernel, "LINEAR") == 0)
        return store_linear(g, node, m);
    return store_kernel(g, node, m, strcmp(kernel, "RBF") == 0);
}

/* With no support vectors, the coefficients are the one vector of a linear kernel. */
static castor_status regressor_rewrite(graph *g, graph_node *node) {
    number_list vectors = ml_numbers(g, node, "support_vectors");
    number_list duals = ml_numbers(g, node, "coefficients");
    if (duals.count == 0)
        return FAIL(CASTOR_INVALID, "it has no coefficients");
    bool plain = node_int(node, "n_supports", 0) == 0;
    if (plain)
        node_set_texts(g, node, "kernel_type", CHOICES("LINEAR"), 1);
    machine m = {plain ? 1 : (int64_t)duals.count, .columns = 1};
    m.duals = ml_secret(g, "coefficients", SHAPE(m.count, 1), plain ? &(double){1} : duals.at);
    return store_machine(g, node, &m, plain ? duals : vectors);
}

/* The file has one row of coefficients for each other class. A vector counts only in the decisions
 * between its own class and another. */
static void spread_duals(const machine *m, const double *given, number_list per_class) {
    int64_t classes = (int64_t)per_class.count, vector = 0;
    for (int64_t own = 0; own < classes; own++)
        for (int64_t end = vector + (int64_t)per_class.at[own]; vector < end; vector++)
            for (int64_t row = 0; row < classes - 1; row++) {
                int64_t other = row + (row >= own), low = MIN(own, other), high = MAX(own, other);
                int64_t pair = low * (2 * classes - low - 1) / 2 + high - low - 1;
                m->duals->constant.values[vector * m->columns + pair] =
                    given[row * m->count + vector];
            }
}

/* Platt's sigmoid turns each decision into a probability. */
static castor_status store_sigmoids(graph *g, graph_node *node, int64_t pairs) {
    number_list slopes = ml_numbers(g, node, "prob_a"), biases = ml_numbers(g, node, "prob_b");
    if (slopes.count == 0)
        return CASTOR_OK;
    if (slopes.count != (size_t)pairs || biases.count != (size_t)pairs)
        return FAIL(CASTOR_INVALID,
                    "prob_a and prob_b must have a number for each pair of classes");
    node_set_input(
        g, node, IN_SLOPES,
        graph_add_constant(g, "prob_a", CASTOR_FLOAT32, SHAPE(pairs), slopes.at, SECRECY_SECRET));
    node_set_input(g, node, IN_BIASES, ml_secret(g, "prob_b", SHAPE(pairs), biases.at));
    return graph_status(g);
}

static castor_status classifier_rewrite(graph *g, graph_node *node) {
    graph_edge *labels = ml_labels(g, node, "classlabels_ints", "classlabels_strings");
    number_list per_class = ml_numbers(g, node, "vectors_per_class");
    number_list given = ml_numbers(g, node, "coefficients");
    TRY(graph_status(g));
    int64_t classes = labels ? labels->constant.shape.dims[0] : 0;
    double total = 0;
    for (size_t i = 0; i < per_class.count; i++)
        total += per_class.at[i] >= 0 ? floor(per_class.at[i]) : NAN;
    if (classes < 2 || per_class.count != (size_t)classes || !(total > 0) ||
        total * (double)(classes - 1) != (double)given.count)
        return FAIL(CASTOR_INVALID, "the labels, vectors_per_class and coefficients do not fit");
    machine m = {(int64_t)total, .columns = classes * (classes - 1) / 2};
    m.duals = ml_secret(g, "coefficients", SHAPE(m.count, m.columns), NULL);
    TRY(graph_status(g));
    spread_duals(&m, given.at, per_class);
    node_set_input(g, node, IN_LABELS, labels);
    TRY(store_sigmoids(g, node, m.columns));
    return store_machine(g, node, &m, ml_numbers(g, node, "support_vectors"));
}

#define MACHINE(op_name, inputs, op_function, op_rewrite)                                         \
    OP(op_name, 1, IN_SHIFTS, inputs, op_function), .domain = ML_DOMAIN, .rewrite = (op_rewrite), \
                                                    .rows = ROWS_LEADING
#define MACHINE_ATTRIBUTES "coefficients kernel_params post_transform rho support_vectors "

static const op_row rows[] = {
    {MACHINE("SVMRegressor", IN_LABELS, regressor, regressor_rewrite),
     .attributes = "degree kernel_type one_class",
     .private_attributes = MACHINE_ATTRIBUTES "n_supports", .note = "No post_transform."},
    {MACHINE("SVMClassifier", IN_BIASES + 1, classifier, classifier_rewrite), .max_outputs = 2,
     .attributes = "degree kernel_type",
     .private_attributes = MACHINE_ATTRIBUTES "classlabels_ints classlabels_strings prob_a prob_b "
                                              "vectors_per_class",
     .note = "No post_transform."},
};

const op_family svm_family = {"Support vector machines (ai.onnx.ml)", rows, COUNT_OF(rows)};
