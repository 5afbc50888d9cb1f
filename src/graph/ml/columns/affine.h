/* Columns that are scaled, shifted and imputed on their way from the client. Raw cells run from
 * rates to Unix times, which no one scale holds, so they come as digits. Each digit meets a factor
 * of its own, and only the result must be in range. */
#ifndef CASTOR_GRAPH_ML_COLUMNS_AFFINE_H
#define CASTOR_GRAPH_ML_COLUMNS_AFFINE_H

#include "graph/ml/columns/trace.h"
#include "graph/op.h"

/* Whether some column is the client's own, and no step of any is a limit. Accepts NULL. */
bool table_is_affine(const table_view *view);

/* Whether any column is more than cast and imputed. */
bool table_is_scaled(const table_view *view);

/* (x - offset) * factor for an affine table x, from new nodes ahead of `before`. Each array is NULL
 * or has one number, or one for each column. */
graph_edge *affine_values(graph *g, graph_node *before, const table_view *view,
                          const castor_array *offset, const castor_array *factor);

/* For a node that computes input 0 * weights + intercepts, where weights is [columns][results]. If
 * that input is affine, this moves the sums over the client's columns into new nodes. It then
 * changes the input, and gives both arrays new values in the graph's memory. */
void affine_take_sums(graph *g, graph_node *node, castor_array *weights, const double **intercepts);

enum { AFFINE_INPUTS = 8 };
value *affine_function(op_context *op);

#endif
