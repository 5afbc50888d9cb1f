/* What the operators of ai.onnx.ml share. They keep what they have learned in attributes, which
 * would be public. So each has a rewrite, run by the owner, that turns those attributes into secret
 * inputs, and a function that computes with those inputs. */
#ifndef CASTOR_GRAPH_ML_ML_H
#define CASTOR_GRAPH_ML_ML_H

#include "base/status.h"
#include "graph/ops/family.h"

/* The start of a row. `inputs` counts those that the rewrite adds. */
#define ML_OP(op_name, inputs, op_function, op_rewrite)                                        \
    OP(op_name, 1, inputs, inputs, op_function), .domain = ML_DOMAIN, .rewrite = (op_rewrite), \
                                                 .rows = ROWS_LEADING

/* For a count that an attribute gives with no data behind it. */
enum { ML_MAX_COLUMNS = 1 << 20 };

/* ---- For rewrites ---- */

typedef struct {
    const double *at;
    size_t count;
} number_list;

/* The numbers of an attribute, or of its twin that ends in "_as_tensor". Empty if there are none.
 */
number_list ml_numbers(graph *g, const graph_node *node, const char *name);

/* A secret constant at the finest scale. If `values` is NULL, it starts as zeros. */
graph_edge *ml_secret(graph *g, const char *name, const castor_shape *shape, const double *values);
graph_edge *ml_secret_integers(graph *g, const char *name, const castor_shape *shape,
                               const double *values);

/* A secret list from whichever of the two attributes the node has. NULL if it has neither. */
graph_edge *ml_labels(graph *g, const graph_node *node, const char *integers, const char *texts);

/* Makes the node a copy of `result`. */
castor_status ml_replace(graph *g, graph_node *node, graph_edge *result);

/* As node_is, for an operator of ai.onnx.ml. */
bool ml_node_is(const graph_node *node, const char *types);

/* Whether the edge holds columns of an input of floats with two axes. */
bool ml_is_table(const graph *g, const graph_edge *edge);

/* ---- For functions ---- */

/* The most fractional bits that a value in range can have: 40 by default. */
int ml_finest_scale(int frac_bits);

/* x at a scale that suits the default range. A calibrated x keeps its own. */
value *ml_at_scale(const op_context *op, value *x, int frac);

/* x, and the job fails if any element of `fault` is true. A known one is refused with `reason`. */
value *ml_unless(value *x, value *fault, const char *reason);

/* Input 0 as floats of [samples][features]. */
value *ml_samples(op_context *op);

/* Applies the node's post_transform to scores of [samples][columns]. */
value *ml_transform(op_context *op, value *scores);

/* Gives the label of the highest score, or of the first among equals. */
value *ml_best_label(value *labels, value *scores);

#define ML_CLASSIFIER_ATTRIBUTES "normalized post_transform"

#endif
