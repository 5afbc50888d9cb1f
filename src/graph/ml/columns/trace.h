/* Where the columns of a table come from. Pipelines select, join, cast, impute and scale columns
 * before a model reads them. The owner follows each column through that work, so that a rewrite can
 * go back to the client's own cell, in the form that suits it, and fold the rest into its weights.
 *
 * Which steps a column has follows from the public graph alone. Their numbers are secrets. */
#ifndef CASTOR_GRAPH_ML_COLUMNS_TRACE_H
#define CASTOR_GRAPH_ML_COLUMNS_TRACE_H

#include "graph/passes/formula.h"
#include "plan/form.h"

typedef enum {
    COLUMN_ADD,
    COLUMN_MUL,
    COLUMN_DIV,
    COLUMN_CAST,
    COLUMN_FILL, /* NaN becomes the number */
    COLUMN_AT_LEAST,
    COLUMN_AT_MOST
} column_operation;

typedef struct column_step {
    const struct column_step *before; /* NULL for the first */
    column_operation operation;
    double number;
    castor_dtype dtype; /* of its result */
} column_step;

typedef struct {
    /* An input of the model, or else the result that the trace stops at, such as an encoder's. */
    graph_edge *source;
    int64_t index; /* among the elements of one row of the source */
    const column_step *last;
} table_column;

typedef struct table_view {
    castor_shape shape; /* the first axis runs over rows, and may be CASTOR_FREE */
    castor_dtype dtype;
    size_t count; /* the elements of a row */
    const table_column *columns;
} table_view;

/* For graph_rewrite, which calls the second on each node just before the node's own rewrite. */
void table_trace_inputs(graph *g);
void table_trace(graph *g, graph_node *node);

/* For an input of the node that is being rewritten. If nothing else is known of it, it is its own
 * source, with no steps. NULL for text, and if the size of a row is open or over 65,536. */
const table_view *table_of(graph *g, graph_edge *edge);

/* Whether the source is an input of the model, which comes in any form. */
bool column_is_given(const table_column *self);

/* Whether the source comes in any form: it is given, or is one of an encoder's floats. */
bool column_has_forms(const table_column *self);

/* Whether the source holds only zeros and ones, as a one-hot encoder's result does. */
bool column_is_bit(const table_column *self);

/* The type of the source. */
castor_dtype column_source_type(const table_column *self);

bool column_has_step(const table_column *self, column_operation operation);

/* Bit for bit what onnxruntime makes of the source's value x. For NaN that is the imputed value, or
 * else NaN. It is monotone in x, but whether it rises is a secret. */
double column_apply(const table_column *self, double x);

/* FORM_ORDER if the nearest float32 decides a given column's value, and else FORM_ORDER64. */
form_kind column_order_form(const table_column *self);

/* The sources of these columns, without their steps, as [rows][count] from new nodes ahead of
 * `before`. Any form but the plain number needs columns that have forms. Numbers are cast to
 * `dtype`. */
graph_edge *columns_read(graph *g, graph_node *before, const table_column *columns, size_t count,
                         input_form form, castor_dtype dtype);

/* The same for all of a table, in its shape. */
graph_edge *table_read(const formula *e, const table_view *view, input_form form);

/* x, which is [rows][count], in a table's shape. */
graph_edge *table_shaped(const formula *e, graph_edge *x, const castor_shape *shape);

/* The columns of x, which is [rows][width], at these places. */
graph_edge *columns_picked(const formula *e, graph_edge *x, size_t width, const int64_t *places,
                           size_t count);

/* The element of `from` that broadcasts to element `at` of `to`. */
size_t broadcast_place(size_t at, const castor_shape *to, const castor_shape *from);

#endif
