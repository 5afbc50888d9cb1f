/* The operators of ai.onnx.ml that prepare features and dress results. */
#include <string.h>

#include "arith/indexing/lookup.h"
#include "graph/ml/columns/affine.h"
#include "graph/ml/columns/columns.h"
#include "graph/ml/columns/encoders.h"
#include "graph/ml/columns/thresholds.h"
#include "graph/ml/ml.h"
#include "graph/ml/scaler.h"
#include "graph/ops/expansion.h"
#include "graph/ops/numeric.h"

static value *as_floats(value *x) {
    return dtype_is_float(x->dtype) ? x : v_cast(x, CASTOR_FLOAT32);
}

static value *normalizer(op_context *op) {
    enum { MAX_NORM, L1_NORM, L2_NORM };
    int norm = op_choice(op, "norm", CHOICES("MAX", "L1", "L2"));
    value *x = ml_samples(op), *y = NULL;
    if (norm == MAX_NORM)
        y = numeric_fraction(x, v_fold_along(x, 1, v_max));
    else
        y = norm == L1_NORM ? numeric_l1_direction(x, 1) : numeric_l2_direction(x, 1);
    return v_reshape(y, &op->in[0]->shape);
}

/* A classifier makes its own probabilities add up to 1 more cheaply and more exactly. */
static castor_status normalizer_rewrite(graph *g, graph_node *node) {
    graph_node *source = node->in[0]->producer;
    if (source && name_listed(source->row->attributes, "normalized") && source->out_count == 2 &&
        source->out[1] == node->in[0] && node->in[0]->uses == 1 &&
        name_listed("SOFTMAX LOGISTIC", node_text(source, "post_transform", "NONE")) &&
        strcmp(node_text(node, "norm", "MAX"), "L1") == 0) {
        node_set_ints(g, source, "normalized", &(int64_t){1}, 1);
        node_become(g, node, "", "Identity", 1);
    }
    return graph_status(g);
}

static value *extract_features(op_context *op) {
    value *x = op->in[0], *indices = op->in[1];
    int last = x->shape.rank - (x->dtype == CASTOR_TEXT ? 2 : 1);
    if (last < 0 || dtype_is_float(indices->dtype))
        return REFUSE(op, "it takes a list or a table, and integer indices");
    op_mixes(op, 0, last, last + 1);
    value *found = v_gather(x, last, v_merge_axes(indices, 0, indices->shape.rank));
    return last == 0 ? v_unsqueeze(found, 0) : found;
}

/* Reads only these columns, so that the others may be missing or large. */
static castor_status extractor_rewrite(graph *g, graph_node *node) {
    const table_view *view = node->out_count && node->out[0] ? node->out[0]->table : NULL;
    if (!view || !table_is_affine(view) || table_is_scaled(view))
        return CASTOR_OK;
    const formula *e = &(formula){g, node};
    return ml_replace(g, node,
                      dtype_is_float(view->dtype) ? affine_values(g, node, view, NULL, NULL)
                                                  : table_read(e, view, (input_form){0}));
}

static value *vectorize(op_context *op) {
    int_list widths = op_ints(op, "inputdimensions");
    value **parts = builder_alloc(op->builder, op->in_count, sizeof(value *));
    if (!parts || widths.count != op->in_count)
        return REFUSE(op, "inputdimensions must hold a width for each input");
    for (size_t i = 0; i < op->in_count; i++) {
        int rank = op->in[i]->shape.rank;
        op_mixes(op, i, rank > 1, rank);
        value *table = v_merge_axes(as_floats(op->in[i]), rank > 1, rank);
        table = rank > 1 ? table : v_unsqueeze(table, 0);
        if (!table || widths.at[i] < 0 || widths.at[i] > ML_MAX_COLUMNS)
            return REFUSE(op, "a width must be from 0 to %d", ML_MAX_COLUMNS);
        parts[i] = v_pad(table, 1, 0, widths.at[i] - table->shape.dims[1], PAD_ZERO);
    }
    return v_concat(parts, op->in_count, 1);
}

static value *binarizer(op_context *op) {
    return v_cast(v_less(op->in[1], op->in[0]), op->in[0]->dtype);
}

static castor_status binarizer_rewrite(graph *g, graph_node *node) {
    double threshold = node_float(node, "threshold", 0);
    const formula *e = &(formula){g, node};
    graph_edge *above = thresholds_compare(g, node, "Greater", node->in[0],
                                           &(castor_array){CASTOR_FLOAT32, {0}, &threshold});
    if (above)
        return ml_replace(g, node, formula_cast(e, above, node->in[0]->table->dtype));
    node_set_input(g, node, 1, ml_secret(g, "threshold", SCALAR_SHAPE, &threshold));
    return graph_status(g);
}

/* A secret list from the attribute of floats, or else from that of integers. NULL if neither. */
static graph_edge *floats_or_integers(graph *g, const graph_node *node, const char *floats,
                                      const char *integers) {
    number_list list = ml_numbers(g, node, floats);
    if (list.count > 0)
        return ml_secret(g, floats, SHAPE((int64_t)list.count), list.at);
    return ml_labels(g, node, integers, "");
}

static value *imputer(op_context *op) {
    value *x = op->in[0];
    if (!op->in[2])
        return REFUSE(op, "it has no values to impute");
    return op->in[1] ? op_shaped_like(v_where(v_equal(x, op->in[1]), op->in[2], x), x) : x;
}

/* Where the trace of columns fails, as for an input of any width. */
static graph_edge *imputed_input(const formula *e, graph_edge *fill) {
    graph_edge *x = e->node->in[0];
    return ADD(e, "Where",
               columns_in_form(e->g, e->node, x, NULL, 0, (input_form){.kind = FORM_MISSING}), fill,
               columns_in_form(e->g, e->node, x, NULL, 0, (input_form){.takes_missing = true}));
}

/* Only the client's own cells can be NaN, and no value can be infinite. */
static castor_status imputer_rewrite(graph *g, graph_node *node) {
    graph_edge *fill = floats_or_integers(g, node, "imputed_value_floats", "imputed_value_int64s");
    TRY(graph_status(g));
    if (!fill)
        return FAIL(CASTOR_INVALID, "it has no values to impute");
    bool real = dtype_is_float(fill->constant.dtype);
    double missing = real ? node_float(node, "replaced_value_float", 0)
                          : (double)node_int(node, "replaced_value_int64", 0);
    const formula *e = &(formula){g, node};
    const table_view *view = node->out_count && node->out[0] ? node->out[0]->table : NULL;
    if (isnan(missing) && table_is_affine(view))
        return ml_replace(g, node, affine_values(g, node, view, NULL, NULL));
    if (isnan(missing) && node->in[0]->kind == EDGE_INPUT)
        return ml_replace(g, node, imputed_input(e, fill));
    /* Read as plain numbers, the cells are refused if they are NaN or infinite. A copy would let a
     * later node read them as if there had been no imputer. */
    if (!isfinite(missing) && node->in[0]->table)
        return ml_replace(g, node, formula_cast(e, node->in[0], node->in[0]->table->dtype));
    if (!isfinite(missing)) {
        node_become(g, node, "", "Identity", 1);
        return graph_status(g);
    }
    graph_edge *sought =
        (real ? ml_secret : ml_secret_integers)(g, "replaced_value", SCALAR_SHAPE, &missing);
    node_set_inputs(g, node, (graph_edge *[]){node->in[0], sought, fill}, 3);
    return graph_status(g);
}

static const op_row rows[] = {
    {OP("Scaler", 1, SCALER_INPUTS, SCALER_INPUTS, scaler_function), .domain = ML_DOMAIN,
     .rewrite = scaler_rewrite, .private_attributes = "offset scale", .rows = ROWS_KEPT},
    {ML_OP("Normalizer", 1, normalizer, normalizer_rewrite), .attributes = "norm"},
    {ML_OP("Binarizer", 2, binarizer, binarizer_rewrite), .private_attributes = "threshold"},
    {OP("Imputer", 1, 1, 3, imputer), .domain = ML_DOMAIN, .rewrite = imputer_rewrite,
     .rows = ROWS_LEADING,
     .private_attributes = "imputed_value_floats imputed_value_int64s replaced_value_float "
                           "replaced_value_int64",
     .note = "It finds NaN in the inputs, and not in what the graph computes."},
    {OP("OneHotEncoder", 1, 2, ENCODER_INPUTS, one_hot_function), .domain = ML_DOMAIN,
     .rewrite = one_hot_rewrite, .rows = ROWS_KEPT, .attributes = "texts zeros",
     .private_attributes = "cats_int64s cats_strings",
     .note = "With zeros = 0, an unknown category fails the job."},
    {OP("LabelEncoder", 2, 3, ENCODER_INPUTS, label_encoder_function), .domain = ML_DOMAIN,
     .rewrite = label_encoder_rewrite, .rows = ROWS_KEPT, .attributes = "texts",
     .private_attributes = "default_float default_int64 default_string default_tensor keys_floats "
                           "keys_int64s keys_strings keys_tensor values_floats values_int64s "
                           "values_strings values_tensor",
     .note = "Of equal keys the first counts, and from opset 4 their values must agree."},
    {ELEMENTWISE("ArrayFeatureExtractor", 1, 2, extract_features), .domain = ML_DOMAIN,
     .rewrite = extractor_rewrite, .steers = INPUT(1)},
    {OP("FeatureVectorizer", 1, 1, OP_VARIADIC, vectorize), .domain = ML_DOMAIN,
     .attributes = "inputdimensions", .rows = ROWS_KEPT},
    {ML_OP("ZipMap", 1, op_identity, NULL),
     .private_attributes = "classlabels_int64s classlabels_strings",
     .note = "Gives a matrix with one column for each class."},
};

const op_family feature_family = {"Features and labels (ai.onnx.ml)", rows, COUNT_OF(rows)};
