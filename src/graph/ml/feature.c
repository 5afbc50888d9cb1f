/* The operators of ai.onnx.ml that prepare features and dress results. */
#include <stdlib.h>
#include <string.h>

#include "arith/indexing/lookup.h"
#include "graph/ml/ml.h"
#include "graph/ml/scaler.h"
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

/* One that looks for NaN gets no input 1. No input can be infinite. */
static castor_status imputer_rewrite(graph *g, graph_node *node) {
    graph_edge *fill = floats_or_integers(g, node, "imputed_value_floats", "imputed_value_int64s");
    TRY(graph_status(g));
    if (!fill)
        return FAIL(CASTOR_INVALID, "it has no values to impute");
    bool real = dtype_is_float(fill->constant.dtype);
    double missing = real ? node_float(node, "replaced_value_float", 0)
                          : (double)node_int(node, "replaced_value_int64", 0);
    if (isinf(missing)) {
        node_become(g, node, "", "Identity", 1);
        return graph_status(g);
    }
    graph_edge *sought = NULL;
    if (!isnan(missing))
        sought =
            (real ? ml_secret : ml_secret_integers)(g, "replaced_value", SCALAR_SHAPE, &missing);
    node_set_inputs(g, node, (graph_edge *[]){node->in[0], sought, fill}, 3);
    return graph_status(g);
}

static value *one_hot_encoder(op_context *op) {
    if (!op_rank(op, 1, 1, 1))
        return NULL;
    value *x = v_unsqueeze(v_cast(op->in[0], CASTOR_INT64), -1);
    return v_cast(v_equal(x, op->in[1]), CASTOR_FLOAT32);
}

static castor_status one_hot_rewrite(graph *g, graph_node *node) {
    graph_edge *categories = ml_labels(g, node, "cats_int64s", "");
    TRY(graph_status(g));
    if (!categories)
        return FAIL(CASTOR_INVALID, "only integer categories are supported");
    node_set_input(g, node, 1, categories);
    return graph_status(g);
}

/* The values have one more row than the keys: the default. */
static value *label_encoder(op_context *op) {
    if (!op_rank(op, 1, 1, 1) || !op_rank(op, 2, 1, 2))
        return NULL;
    value *x = op->in[0], *values = op->in[2];
    value *found = v_equal(v_unsqueeze(v_merge_axes(x, 0, x->shape.rank), 1), op->in[1]);
    found = v_cast(found, CASTOR_INT64);
    value *selectors = v_append(found, v_sub(op_number(found, 1), v_sum(found, 1)), 1);
    value *rows = v_select_rows(selectors, v_merge_axes(values, 1, values->shape.rank));
    rows = values->shape.rank == 1 ? v_squeeze(rows, 1) : rows;
    return v_replace_axes(rows, 0, 1, &x->shape);
}

static graph_edge *values_and_default(graph *g, const graph_node *node) {
    const graph_attribute *names = node_attribute(node, "values_strings");
    if (names && names->kind == ATTRIBUTE_TEXTS) {
        const char **texts = graph_alloc(g, names->count + 1, sizeof *texts);
        for (size_t i = 0; texts && i <= names->count; i++)
            texts[i] =
                i < names->count ? names->texts[i] : node_text(node, "default_string", "_Unused");
        return texts ? graph_add_texts(g, "values", texts, names->count + 1) : NULL;
    }
    bool real = node_attribute(node, "values_floats");
    number_list list = ml_numbers(g, node, real ? "values_floats" : "values_int64s");
    graph_edge *values =
        (real ? ml_secret : ml_secret_integers)(g, "values", SHAPE((int64_t)list.count + 1), NULL);
    for (size_t i = 0; values && i < list.count; i++)
        values->constant.values[i] = list.at[i];
    if (values)
        values->constant.values[list.count] = real ? node_float(node, "default_float", 0)
                                                   : (double)node_int(node, "default_int64", -1);
    return values;
}

static int by_key_then_place(const void *a, const void *b) {
    const double *x = *(const double *const *)a, *y = *(const double *const *)b;
    if (isnan(*x) != isnan(*y))
        return isnan(*x) ? 1 : -1;
    return *x < *y ? -1 : *x > *y ? 1 : (x > y) - (x < y);
}

/* A match adds its value and takes the default off, so one whose value is the default changes
 * nothing. That sets a repeated key aside, and the public count of keys does not show it. */
static castor_status set_repeats_aside(graph *g, const castor_array *keys, castor_array *values,
                                       bool must_agree) {
    size_t count = (size_t)keys->shape.dims[0];
    size_t width = (size_t)shape_span(&values->shape, 1, values->shape.rank);
    const double **sorted = graph_alloc(g, count, sizeof *sorted);
    TRY(graph_status(g));
    for (size_t i = 0; i < count; i++)
        sorted[i] = &keys->values[i];
    qsort(sorted, count, sizeof *sorted, by_key_then_place);
    for (size_t i = 1, first = 0; i < count; i++) {
        first = *sorted[i] == *sorted[first] ? first : i;
        if (first == i)
            continue;
        double *kept = values->values + (size_t)(sorted[first] - keys->values) * width;
        double *repeat = values->values + (size_t)(sorted[i] - keys->values) * width;
        if (must_agree && memcmp(kept, repeat, width * sizeof *kept) != 0)
            return FAIL(CASTOR_INVALID, "a key is listed with two values, of which ONNX takes the "
                                        "last and onnxruntime the first");
        memcpy(repeat, values->values + count * width, width * sizeof *repeat);
    }
    return CASTOR_OK;
}

static castor_status label_encoder_rewrite(graph *g, graph_node *node) {
    graph_edge *keys = floats_or_integers(g, node, "keys_floats", "keys_int64s");
    graph_edge *values = values_and_default(g, node);
    TRY(graph_status(g));
    if (!keys || keys->constant.shape.dims[0] + 1 != values->constant.shape.dims[0])
        return FAIL(CASTOR_INVALID, "it must have numbers as keys, and a value for each");
    node_set_inputs(g, node, (graph_edge *[]){node->in[0], keys, values}, 3);
    return set_repeats_aside(g, &keys->constant, &values->constant, node->opset >= 4);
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
     .note = "An input that holds NaN is refused, as everywhere."},
    {ML_OP("OneHotEncoder", 2, one_hot_encoder, one_hot_rewrite),
     .private_attributes = "cats_int64s cats_strings zeros",
     .note = "Integer categories. An unknown one always gives zeros."},
    {OP("LabelEncoder", 2, 3, 3, label_encoder), .domain = ML_DOMAIN,
     .rewrite = label_encoder_rewrite, .rows = ROWS_LEADING,
     .private_attributes = "default_float default_int64 default_string keys_floats keys_int64s "
                           "values_floats values_int64s values_strings",
     .note = "The keys must be numbers. Of equal keys the first counts, and from opset 4 their "
             "values must agree."},
    {ELEMENTWISE("ArrayFeatureExtractor", 1, 2, extract_features), .domain = ML_DOMAIN,
     .steers = INPUT(1)},
    {OP("FeatureVectorizer", 1, 1, OP_VARIADIC, vectorize), .domain = ML_DOMAIN,
     .attributes = "inputdimensions", .rows = ROWS_KEPT},
    {ML_OP("ZipMap", 1, op_identity, NULL),
     .private_attributes = "classlabels_int64s classlabels_strings",
     .note = "Gives a matrix with one column for each class."},
};

const op_family feature_family = {"Features and labels (ai.onnx.ml)", rows, COUNT_OF(rows)};
