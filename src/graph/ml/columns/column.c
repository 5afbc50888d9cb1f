/* One traced column: what it is, what its steps give, and how a rewrite reads its source. */
#include <math.h>
#include <stdlib.h>

#include "graph/ml/columns/columns.h"
#include "graph/ml/columns/encoders.h"
#include "graph/ml/columns/trace.h"
#include "graph/ml/ml.h"
#include "graph/ops/expansion.h"

bool column_is_given(const table_column *self) {
    return self->source->kind == EDGE_INPUT;
}

static bool gives_floats(const graph_node *encoder) {
    return ml_node_is(encoder, "LabelEncoder") && dtype_is_float(encoder->out[0]->table->dtype);
}

bool column_has_forms(const table_column *self) {
    return column_is_given(self) || gives_floats(self->source->producer);
}

castor_dtype column_source_type(const table_column *self) {
    return self->source->table->dtype;
}

static bool holds_bits(const graph_edge *edge, int depth) {
    enum { MOST_DEPTH = 6 };
    const graph_node *node = edge ? edge->producer : NULL;
    if (!node || depth == MOST_DEPTH || !node_is(node, MOVING_OPERATORS " Concat Split"))
        return ml_node_is(node, "OneHotEncoder");
    bool all = node->in_count > 0;
    for (size_t i = 0; all && i < (node_is(node, "Concat") ? node->in_count : 1); i++)
        all = holds_bits(node->in[i], depth + 1);
    return all;
}

bool column_is_bit(const table_column *self) {
    return holds_bits(self->source, 0) || column_source_type(self) == CASTOR_BOOL;
}

bool column_has_step(const table_column *self, column_operation operation) {
    const column_step *each = self->last;
    while (each && each->operation != operation)
        each = each->before;
    return each;
}

/* One operation on doubles, rounded to float32, gives what it would in float32. */
static double after(const column_step *last, double x) {
    if (!last)
        return x;
    x = after(last->before, x);
    switch (last->operation) {
    case COLUMN_ADD:
        x += last->number;
        break;
    case COLUMN_MUL:
        x *= last->number;
        break;
    case COLUMN_DIV:
        x /= last->number;
        break;
    case COLUMN_FILL:
        x = isnan(x) ? last->number : x;
        break;
    case COLUMN_AT_LEAST:
        x = x < last->number ? last->number : x;
        break;
    case COLUMN_AT_MOST:
        x = x > last->number ? last->number : x;
        break;
    case COLUMN_CAST:
        break;
    }
    return last->dtype == CASTOR_FLOAT32 ? (float)x : x;
}

double column_apply(const table_column *self, double x) {
    return after(self->last, column_source_type(self) == CASTOR_FLOAT32 ? (float)x : x);
}

form_kind column_order_form(const table_column *self) {
    castor_dtype dtype = column_source_type(self);
    bool single = dtype == CASTOR_FLOAT32 || dtype_ends(dtype).highest < 0x1p24;
    bool rounded_first = false;
    for (const column_step *each = self->last; each; each = each->before)
        rounded_first =
            each->operation == COLUMN_CAST && (rounded_first || each->dtype == CASTOR_FLOAT32);
    return single || rounded_first ? FORM_ORDER : FORM_ORDER64;
}

/* ---- Reading ---- */

static int by_source(const void *left, const void *right) {
    const table_column *a = left, *b = right;
    if (a->source != b->source)
        return a->source->id < b->source->id ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

graph_edge *columns_picked(const formula *e, graph_edge *x, size_t width, const int64_t *places,
                           size_t count) {
    bool all = count == width;
    for (size_t i = 0; i < count; i++)
        all &= places[i] == (int64_t)i;
    return all ? x : with_int(e, ADD(e, "Gather", x, expansion_ints(e, places, count)), "axis", 1);
}

/* A copy of an encoder whose values are in that form. The two share their matches. */
static graph_edge *encoded_in_form(const formula *e, const graph_node *encoder, input_form form) {
    const castor_array *given = &encoder->in[ENCODER_VALUES]->constant;
    bool real = dtype_is_float(form_dtype(&form, given->dtype));
    graph_edge *values =
        (real ? ml_secret : ml_secret_integers)(e->g, "values", &given->shape, NULL);
    graph_edge *result = formula_repeat(e, encoder, encoder->in[0]);
    for (int64_t i = 0; result && i < castor_shape_count(&given->shape); i++)
        values->constant.values[i] = form_value(&form, given->values[i]);
    node_set_input(e->g, result ? result->producer : NULL, ENCODER_VALUES, values);
    return result;
}

/* For distinct places in rising order. */
static graph_edge *read_source(const formula *e, graph_edge *source, const int64_t *places,
                               size_t count, input_form form, castor_dtype dtype) {
    const table_view *view = source->table;
    bool given = source->kind == EDGE_INPUT;
    graph_edge *x = given ? columns_in_form(e->g, e->node, source,
                                            count < view->count ? places : NULL, count, form)
                          : source;
    if (!given && (form.kind != FORM_NUMBER || form.takes_missing))
        x = encoded_in_form(e, source->producer, form);
    if (view->shape.rank != 2)
        x = ADD(e, "Reshape", x, INTS(e, -1, (int64_t)view->count));
    x = given ? x : columns_picked(e, x, view->count, places, count);
    return form.kind == FORM_NUMBER && dtype != view->dtype ? formula_cast(e, x, dtype) : x;
}

/* Each cell is read once, and neighbours in one run, whatever the order in which they are wanted.
 */
graph_edge *columns_read(graph *g, graph_node *before, const table_column *columns, size_t count,
                         input_form form, castor_dtype dtype) {
    const formula *e = &(formula){g, before};
    table_column *sorted = graph_copy(g, columns, count, sizeof *sorted);
    int64_t *places = graph_alloc(g, count, sizeof *places);
    graph_edge **parts = graph_alloc(g, count, sizeof(graph_edge *));
    if (!count || !sorted || !places || !parts)
        return NULL;
    qsort(sorted, count, sizeof *sorted, by_source);
    size_t distinct = 0, part_count = 0;
    for (size_t i = 0; i < count; i++)
        if (i == 0 || by_source(&sorted[i], &sorted[distinct - 1]) != 0)
            sorted[distinct++] = sorted[i];
    for (size_t first = 0, end = 0; first < distinct; first = end) {
        for (; end < distinct && sorted[end].source == sorted[first].source; end++)
            places[end] = sorted[end].index;
        parts[part_count++] =
            read_source(e, sorted[first].source, places + first, end - first, form, dtype);
    }
    graph_edge *all = part_count == 1
                          ? parts[0]
                          : with_int(e, formula_apply(e, "Concat", parts, part_count), "axis", 1);
    for (size_t i = 0; i < count; i++)
        places[i] =
            (table_column *)bsearch(&columns[i], sorted, distinct, sizeof *sorted, by_source) -
            sorted;
    return columns_picked(e, all, distinct, places, count);
}

graph_edge *table_shaped(const formula *e, graph_edge *x, const castor_shape *shape) {
    castor_shape asked = *shape;
    asked.dims[0] = -1;
    return shape->rank == 2
               ? x
               : ADD(e, "Reshape", x, expansion_ints(e, asked.dims, (size_t)asked.rank));
}

graph_edge *table_read(const formula *e, const table_view *view, input_form form) {
    return table_shaped(e,
                        columns_read(e->g, e->node, view->columns, view->count, form, view->dtype),
                        &view->shape);
}
