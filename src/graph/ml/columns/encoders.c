#include "graph/ml/columns/encoders.h"

#include <stdlib.h>
#include <string.h>

#include "arith/indexing/lookup.h"
#include "graph/ml/columns/text.h"
#include "graph/ml/columns/trace.h"
#include "graph/ml/ml.h"
#include "graph/ops/expansion.h"

/* ---- The parties' half ---- */

static value *none_of(value *found) {
    value *count = v_sum(found, -1);
    return v_sub(op_number(count, 1), count);
}

/* Adds a last axis that is 1 at the key that a cell equals. */
static value *matches(op_context *op, value *cells) {
    value *const *in = op->in;
    if (!op_rank(op, ENCODER_KEYS, 1, 1))
        return NULL;
    bool texts = op_int(op, "texts", 0);
    wide_integer x = {v_unsqueeze(cells, -1), v_unsqueeze(in[ENCODER_HIGH_CELLS], -1)};
    wide_integer keys = {in[ENCODER_KEYS], in[ENCODER_HIGH_KEYS]};
    value *found =
        v_cast(v_wide_equal(x, keys, texts ? DIGEST_SHIFT : ORDER_PART_BITS), CASTOR_INT64);
    if (!in[ENCODER_MISSING])
        return found;
    /* "NA" is missing only if it is no category. */
    value *missing = v_unsqueeze(in[ENCODER_MISSING], -1);
    missing = texts ? v_mul_within(missing, none_of(found), 1) : missing;
    found = v_add(found, v_mul_within(missing, in[ENCODER_IF_MISSING], 1));
    return v_cast(v_as_bit(found), CASTOR_INT64);
}

value *one_hot_function(op_context *op) {
    value *found = matches(op, v_cast(op->in[ENCODER_CELLS], CASTOR_INT64));
    if (!found || op_int(op, "zeros", 1))
        return v_cast(found, CASTOR_FLOAT32);
    value *count = v_sum(found, -1), *unknown = v_less(count, op_number(count, 1));
    found =
        ml_unless(found, unknown,
                  "a cell holds a category that it does not know, which it was fitted to refuse");
    return v_cast(found, CASTOR_FLOAT32);
}

value *label_encoder_function(op_context *op) {
    value *x = op->in[ENCODER_CELLS], *values = op->in[ENCODER_VALUES];
    if (!op_rank(op, ENCODER_VALUES, 1, 2))
        return NULL;
    value *found = v_merge_axes(matches(op, x), 0, x->shape.rank);
    value *selectors = v_append(found, none_of(found), 1);
    value *rows = v_select_rows(selectors, v_merge_axes(values, 1, values->shape.rank));
    rows = values->shape.rank == 1 ? v_squeeze(rows, 1) : rows;
    return v_replace_axes(rows, 0, 1, &x->shape);
}

/* ---- The owner's half: keys and values from the attributes ---- */

/* The first of these attributes that holds anything, as a list. Its type is 0 if there is none. */
static castor_array list_among(graph *g, const graph_node *node, const char *names) {
    for (const graph_attribute *each = node->attributes; each; each = each->next) {
        if (!name_listed(names, each->name) || each->count == 0)
            continue;
        if (each->kind == ATTRIBUTE_TEXTS) {
            graph_edge *texts = graph_add_texts(g, each->name, each->texts, each->count);
            return texts ? texts->constant : (castor_array){0};
        }
        if (each->kind == ATTRIBUTE_TENSOR)
            return each->tensor.shape.rank == 1 + (each->tensor.dtype == CASTOR_TEXT)
                       ? each->tensor
                       : (castor_array){0};
        number_list list = ml_numbers(g, node, each->name);
        return (castor_array){each->kind == ATTRIBUTE_INTS ? CASTOR_INT64 : CASTOR_FLOAT32,
                              *SHAPE((int64_t)list.count), (double *)list.at};
    }
    return (castor_array){0};
}

/* A list of numbers or digests that the caller may change. */
static castor_array keys_among(graph *g, const graph_node *node, const char *names) {
    castor_array keys = list_among(g, node, names);
    if (keys.dtype == CASTOR_TEXT)
        return text_digests(g, &keys);
    keys.values = graph_copy(g, keys.values, (size_t)keys.shape.dims[0], sizeof(double));
    return keys;
}

bool encoder_gives_text(const graph_node *node) {
    const graph_attribute *tensor = node_attribute(node, "values_tensor");
    return node_attribute(node, "values_strings") ||
           (tensor && tensor->tensor.dtype == CASTOR_TEXT);
}

static castor_array default_value(graph *g, const graph_node *node, castor_dtype dtype) {
    static const double zero = 0, minus_one = -1;
    bool text = dtype == CASTOR_TEXT, real = dtype_is_float(dtype);
    castor_array given = list_among(g, node,
                                    text   ? "default_string default_tensor"
                                    : real ? "default_float default_tensor"
                                           : "default_int64 default_tensor");
    if (given.dtype && (given.dtype == CASTOR_TEXT) == text && given.shape.dims[0] == 1)
        return given;
    graph_edge *unused = text ? graph_add_texts(g, "", CHOICES("_Unused"), 1) : NULL;
    return unused ? unused->constant
                  : (castor_array){dtype, *SHAPE(1), (double *)(real ? &zero : &minus_one)};
}

static graph_edge *values_and_default(graph *g, const graph_node *node) {
    castor_array given =
        list_among(g, node, "values_floats values_int64s values_strings values_tensor");
    castor_array fallback = default_value(g, node, given.dtype);
    if (!given.dtype || graph_status(g) != CASTOR_OK)
        return NULL;
    int64_t count = given.shape.dims[0], own = shape_span(&given.shape, 1, given.shape.rank);
    int64_t last = castor_shape_count(&fallback.shape), width = MAX(own, last);
    castor_shape shape = {given.shape.rank, {count + 1, width}};
    graph_edge *values =
        dtype_is_float(given.dtype)
            ? ml_secret(g, "values", &shape, NULL)
            : graph_add_constant(g, "values", given.dtype, &shape, NULL, SECRECY_SECRET);
    for (int64_t i = 0; values && i < count * own; i++)
        values->constant.values[i / own * width + i % own] = given.values[i];
    for (int64_t i = 0; values && i < last; i++)
        values->constant.values[count * width + i] = fallback.values[i];
    return values;
}

static bool same_key(double x, double y) {
    return x == y || (isnan(x) && isnan(y));
}

static int by_key_then_place(const void *a, const void *b) {
    const double *x = *(const double *const *)a, *y = *(const double *const *)b;
    if (isnan(*x) != isnan(*y))
        return isnan(*x) ? 1 : -1;
    return *x < *y ? -1 : *x > *y ? 1 : (x > y) - (x < y);
}

static double **sorted_keys(graph *g, const castor_array *keys) {
    size_t count = (size_t)keys->shape.dims[0];
    double **sorted = graph_alloc(g, count, sizeof *sorted);
    for (size_t i = 0; sorted && i < count; i++)
        sorted[i] = &keys->values[i];
    if (sorted)
        qsort(sorted, count, sizeof *sorted, by_key_then_place);
    return sorted;
}

/* A match adds its value and takes the default off, so one whose value is the default changes
 * nothing. That sets a repeated key aside, and the public count of keys does not show it. */
static castor_status set_repeats_aside(graph *g, castor_array *keys, castor_array *values,
                                       bool must_agree) {
    size_t count = (size_t)keys->shape.dims[0];
    size_t width = (size_t)shape_span(&values->shape, 1, values->shape.rank);
    double **sorted = sorted_keys(g, keys);
    TRY(graph_status(g));
    for (size_t i = 1, first = 0; i < count; i++) {
        first = same_key(*sorted[i], *sorted[first]) ? first : i;
        if (first == i)
            continue;
        double *kept = values->values + (size_t)(sorted[first] - keys->values) * width;
        double *repeat = values->values + (size_t)(sorted[i] - keys->values) * width;
        if (must_agree && memcmp(kept, repeat, width * sizeof *kept) != 0)
            return FAIL(CASTOR_INVALID, "a key is listed with two values, of which ONNX takes the "
                                        "last and onnxruntime the first");
        memcpy(repeat, values->values + count * width, width * sizeof *repeat);
        *sorted[i] = keys->dtype == CASTOR_DIGEST ? 0 : *sorted[i]; /* no text's digest */
    }
    return CASTOR_OK;
}

/* ---- The owner's half: cells and keys in one form ---- */

/* A NaN gets a key that no cell has. */
static graph_edge *keys_in_form(graph *g, const castor_array *keys, form_kind kind, int part) {
    graph_edge *half = ml_secret_integers(g, "keys", &keys->shape, NULL);
    input_form form = {kind, .part = part};
    for (int64_t i = 0; half && i < keys->shape.dims[0]; i++)
        half->constant.values[i] = isnan(keys->values[i]) ? form_value(&form, INFINITY) + 1
                                                          : form_value(&form, keys->values[i]);
    return half;
}

/* The key that pandas or an imputer would have made of a missing text, or -1. Among others, "NA"
 * is Namibia. */
static int64_t key_of_missing_text(const castor_array *keys) {
    static const char *const words[] = {"", "nan", "NaN", "None", "null", "NULL", "<NA>", "NA"};
    int64_t count = keys->shape.dims[0];
    for (size_t k = 0; k < COUNT_OF(words) - (count > 1); k++) {
        double digest = text_digest(words[k], strlen(words[k]), false);
        for (int64_t i = 0; i < count; i++)
            if (keys->values[i] == digest)
                return i;
    }
    return -1;
}

static void match_texts(const formula *e, const castor_array *keys, graph_edge **in) {
    graph_edge *text = in[ENCODER_CELLS];
    in[ENCODER_CELLS] = text_part(e, text, 0);
    in[ENCODER_HIGH_CELLS] = text_part(e, text, 1);
    in[ENCODER_MISSING] = text_part(e, text, DIGEST_PARTS);
    in[ENCODER_KEYS] = keys_in_form(e->g, keys, FORM_DIGEST, 0);
    in[ENCODER_HIGH_KEYS] = keys_in_form(e->g, keys, FORM_DIGEST, 1);
    in[ENCODER_IF_MISSING] = ml_secret_integers(e->g, "key of a missing value", &keys->shape, NULL);
    int64_t missing = key_of_missing_text(keys);
    if (in[ENCODER_IF_MISSING] && missing >= 0)
        in[ENCODER_IF_MISSING]->constant.values[missing] = 1;
    node_set_ints(e->g, e->node, "texts", &(int64_t){1}, 1);
}

/* Whether the cells are the client's own numbers, of the keys' kind, and at most imputed. */
static bool cells_are_given(const table_view *view, castor_dtype key_type) {
    bool given = view && dtype_is_float(view->dtype) == dtype_is_float(key_type);
    for (size_t i = 0; given && i < view->count; i++) {
        const table_column *column = &view->columns[i];
        given = column_is_given(column) &&
                dtype_is_float(column_source_type(column)) == dtype_is_float(key_type);
        for (const column_step *each = column->last; each; each = each->before)
            given &= each->operation == COLUMN_FILL ||
                     (each->operation == COLUMN_CAST && each->dtype == CASTOR_INT64);
    }
    return given;
}

static graph_edge *cells_in_form(const formula *e, const table_view *view, form_kind kind,
                                 int part) {
    input_form form = {kind, part,
                       .takes_missing = kind != FORM_MISSING && dtype_is_float(view->dtype)};
    return table_read(e, view, form);
}

/* A missing cell comes as 0, so its match with that key is taken back. */
static graph_edge *matches_if_missing(const formula *e, const table_view *view,
                                      const castor_array *keys) {
    graph *g = e->g;
    castor_shape shape = view->shape;
    int64_t count = keys->shape.dims[0];
    shape.dims[0] = 1;
    shape.dims[shape.rank++] = count;
    graph_edge *rows = ml_secret_integers(g, "key of a missing value", &shape, NULL);
    for (size_t column = 0; rows && column < view->count; column++) {
        double imputed = column_apply(&view->columns[column], NAN);
        bool findable = !isnan(imputed) || e->node->opset >= 4; /* as in onnxruntime */
        for (int64_t i = 0; i < count; i++)
            rows->constant.values[(int64_t)column * count + i] =
                (findable && same_key(keys->values[i], imputed)) - (keys->values[i] == 0);
    }
    return rows;
}

static void match_numbers(const formula *e, const castor_array *keys, graph_edge **in) {
    const table_view *view = in[ENCODER_CELLS]->table;
    if (!cells_are_given(view, keys->dtype) || view->shape.rank == CASTOR_MAX_RANK) {
        in[ENCODER_KEYS] = (dtype_is_float(keys->dtype) ? ml_secret : ml_secret_integers)(
            e->g, "keys", &keys->shape, keys->values);
        return;
    }
    form_kind kind =
        view->dtype == CASTOR_FLOAT32 && keys->dtype == CASTOR_FLOAT32 ? FORM_ORDER : FORM_ORDER64;
    in[ENCODER_CELLS] = cells_in_form(e, view, kind, 0);
    in[ENCODER_KEYS] = keys_in_form(e->g, keys, kind, 0);
    if (kind == FORM_ORDER64) {
        in[ENCODER_HIGH_CELLS] = cells_in_form(e, view, kind, 1);
        in[ENCODER_HIGH_KEYS] = keys_in_form(e->g, keys, kind, 1);
    }
    if (dtype_is_float(view->dtype)) {
        in[ENCODER_MISSING] = cells_in_form(e, view, FORM_MISSING, 0);
        in[ENCODER_IF_MISSING] = matches_if_missing(e, view, keys);
    }
}

static castor_status set_inputs(graph *g, graph_node *node, const castor_array *keys,
                                graph_edge *values) {
    graph_edge *in[ENCODER_INPUTS] = {node->in[0], [ENCODER_VALUES] = values};
    if (node->in[0]->is_text && keys->dtype != CASTOR_DIGEST)
        return FAIL(CASTOR_INVALID, "it is given text, but its keys are numbers");
    (keys->dtype == CASTOR_DIGEST ? match_texts : match_numbers)(&(formula){g, node}, keys, in);
    node_set_inputs(g, node, in, ENCODER_INPUTS);
    return graph_status(g);
}

castor_status one_hot_rewrite(graph *g, graph_node *node) {
    castor_array keys = keys_among(g, node, "cats_int64s cats_strings");
    TRY(graph_status(g));
    if (keys.dtype != CASTOR_INT64 && keys.dtype != CASTOR_DIGEST)
        return FAIL(CASTOR_INVALID, "it has no categories");
    double **sorted = sorted_keys(g, &keys);
    TRY(graph_status(g));
    for (int64_t i = 1; i < keys.shape.dims[0]; i++)
        if (*sorted[i] == *sorted[i - 1])
            return FAIL(CASTOR_INVALID, "a category is listed twice");
    return set_inputs(g, node, &keys, NULL);
}

castor_status label_encoder_rewrite(graph *g, graph_node *node) {
    castor_array keys = keys_among(g, node, "keys_floats keys_int64s keys_strings keys_tensor");
    graph_edge *values = values_and_default(g, node);
    TRY(graph_status(g));
    if (!keys.dtype || !values || keys.shape.dims[0] + 1 != values->constant.shape.dims[0])
        return FAIL(CASTOR_INVALID, "it must have keys, and a value for each");
    TRY(set_repeats_aside(g, &keys, &values->constant, node->opset >= 4));
    return set_inputs(g, node, &keys, values);
}

bool encoders_refuse_unknown(const graph *g) {
    const graph_node *node = g->first;
    while (node && !(ml_node_is(node, "OneHotEncoder") && !node_int(node, "zeros", 1)))
        node = node->next;
    return node;
}
