/* Linear models. */
#include "graph/ml/linear.h"

#include <string.h>

#include "graph/ml/columns/affine.h"
#include "graph/ml/factor.h"
#include "graph/ml/ml.h"

enum { IN_X, IN_INTERCEPTS, IN_COEFFICIENTS, IN_LABELS = IN_COEFFICIENTS + FACTOR_PARTS };

static value *scores(op_context *op) {
    /* What was a MatMul keeps the rank of its input. */
    bool any_rank = op_int(op, "matmul", 0);
    if (any_rank)
        op_mixes(op, IN_X, op->in[IN_X]->shape.rank - 1, CASTOR_MAX_RANK);
    value *x = any_rank ? op->in[IN_X] : ml_samples(op);
    value *sums = factor_apply(op, x, IN_COEFFICIENTS, v_matmul);
    if (!op_rank(op, IN_COEFFICIENTS, 2, 2))
        return NULL;
    return op_shaped_like(v_add(sums, op->in[IN_INTERCEPTS]), sums);
}

static value *regressor(op_context *op) {
    return ml_transform(op, scores(op));
}

static value *classifier(op_context *op) {
    value *raw = scores(op);
    if (raw && raw->shape.rank == 2 && raw->shape.dims[1] == 1) {
        /* One score stands for two classes. As in onnxruntime, only LOGISTIC transforms it. */
        value *both = v_append(v_neg(raw), raw, 1);
        bool logistic = strcmp(op_text(op, "post_transform", ""), "LOGISTIC") == 0;
        op->out[1] = logistic ? v_sigmoid(both) : v_append(v_offset(v_neg(raw), 1), raw, 1);
        return ml_best_label(op->in[IN_LABELS], both);
    }
    op->out[1] = ml_transform(op, raw);
    return ml_best_label(op->in[IN_LABELS], raw);
}

static castor_status store_sums(graph *g, graph_node *node, const char *name, castor_array weights,
                                const double *intercepts) {
    affine_take_sums(g, node, &weights, &intercepts);
    node_set_input(g, node, IN_INTERCEPTS,
                   ml_secret(g, "intercepts", SHAPE(weights.shape.dims[1]), intercepts));
    factor_store(g, node, IN_COEFFICIENTS, name, &weights);
    return graph_status(g);
}

/* The file has the coefficients as [columns][features]. They are stored the other way round. */
static castor_status store_weights(graph *g, graph_node *node, int64_t columns) {
    number_list given = ml_numbers(g, node, "coefficients");
    number_list intercepts = ml_numbers(g, node, "intercepts");
    if (columns < 1 || given.count == 0 || given.count % (size_t)columns ||
        (intercepts.count && intercepts.count != (size_t)columns))
        return FAIL(CASTOR_INVALID, "the coefficients and intercepts do not fit together");
    int64_t features = (int64_t)given.count / columns;
    castor_array turned = {CASTOR_FLOAT32, *SHAPE(features, columns),
                           graph_alloc(g, given.count, sizeof(double))};
    TRY(graph_status(g));
    for (int64_t i = 0; i < features * columns; i++)
        turned.values[i] = given.at[i % columns * features + i / columns];
    return store_sums(g, node, "coefficients", turned, intercepts.at);
}

static castor_status regressor_rewrite(graph *g, graph_node *node) {
    return store_weights(g, node, node_int(node, "targets", 1));
}

static castor_status classifier_rewrite(graph *g, graph_node *node) {
    graph_edge *labels = ml_labels(g, node, "classlabels_ints", "classlabels_strings");
    TRY(graph_status(g));
    if (!labels)
        return FAIL(CASTOR_INVALID, "it has no class labels");
    node_set_input(g, node, IN_LABELS, labels);
    int64_t intercepts = (int64_t)ml_numbers(g, node, "intercepts").count;
    return store_weights(g, node, intercepts ? intercepts : labels->constant.shape.dims[0]);
}

castor_status linear_recognize(graph *g, graph_node *node) {
    const graph_edge *weights = node_input(node, 1);
    if (node->in_count != 2 || !weights || weights->kind != EDGE_CONSTANT ||
        weights->secrecy == SECRECY_PUBLIC || weights->constant.dtype != CASTOR_FLOAT64 ||
        weights->constant.shape.rank != 2 ||
        !(ml_is_table(g, node->in[IN_X]) || table_is_affine(node->in[IN_X]->table)))
        return CASTOR_OK;
    node_become(g, node, ML_DOMAIN, "LinearRegressor", 1);
    node_set_ints(g, node, "matmul", &(int64_t){1}, 1);
    return store_sums(g, node, weights->name, weights->constant, NULL);
}

static const op_row rows[] = {
    {ML_OP("LinearRegressor", IN_LABELS, regressor, regressor_rewrite),
     .attributes = "matmul post_transform", .private_attributes = "coefficients intercepts targets",
     .note = "No PROBIT or SOFTMAX_ZERO transform."},
    {ML_OP("LinearClassifier", IN_LABELS + 1, classifier, classifier_rewrite), .max_outputs = 2,
     .attributes = ML_CLASSIFIER_ATTRIBUTES,
     .private_attributes = "classlabels_ints classlabels_strings coefficients intercepts "
                           "multi_class",
     .note = "As LinearRegressor."},
};

const op_family linear_family = {"Linear models (ai.onnx.ml)", rows, COUNT_OF(rows)};
