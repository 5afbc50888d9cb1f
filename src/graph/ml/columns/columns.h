/* The operator Columns, which stands for a part of an input in one of the forms of plan/form.h. The
 * client works it out, so it costs the parties nothing. Its form and its columns are public. */
#ifndef CASTOR_GRAPH_ML_COLUMNS_COLUMNS_H
#define CASTOR_GRAPH_ML_COLUMNS_COLUMNS_H

#include "graph/op.h"
#include "plan/form.h"

#define COLUMNS_ATTRIBUTES "columns first_column form part single takes_missing"

/* These places along the last axis of a model's input, or all of it if `columns` is NULL, from new
 * nodes ahead of `before`. FORM_NUMBER keeps the input's type, FORM_MISSING gives booleans, and the
 * others int64. */
graph_edge *columns_in_form(graph *g, graph_node *before, graph_edge *input, const int64_t *columns,
                            size_t count, input_form form);

/* False for any other node than a Columns. */
bool node_form(input_form *out, const graph_node *node);

value *columns_function(op_context *op);

#endif
