/* The owner's passes, in the order in which they run. Each expects a sorted graph whose uses are
 * counted, and leaves one once graph_prune has run. None may decide anything by a secret value. */
#ifndef CASTOR_GRAPH_PASSES_PASSES_H
#define CASTOR_GRAPH_PASSES_PASSES_H

#include <jansson.h>

#include "graph/graph.h"

/* Puts the nodes in order and prunes them. Refuses a cycle, and a value that nothing gives. */
castor_status graph_sort(graph *g);

/* Runs the operators' own rewrites, drops their private attributes, and bypasses Identity. */
castor_status graph_rewrite(graph *g);

/* Checks the ports, and each node against its row. Daemons run this too. */
castor_status graph_validate(graph *g);

/* Makes every constant public or secret, by what its uses need. */
castor_status graph_classify(graph *g);

/* Computes the nodes whose inputs are all constants. A result is secret if an input is. */
castor_status graph_fold(graph *g);

/* Turns BatchNormalization and division by a weight into products, pools before Relu, and marks
 * the scores of a Softmax that IsNaN guards. */
castor_status graph_simplify(graph *g);

/* Joins the pieces of GELU, LayerNorm and RMSNorm. */
castor_status graph_fuse(graph *g);

/* Makes biases secret, also those of rank 0. */
castor_status graph_hide_biases(graph *g);

/* ---- Unsupported operators ---- */

bool graph_is_supported(const graph *g);

/* Their names, each once, as the keys of an object that the caller owns. */
json_t *graph_unsupported(const graph *g);

/* Fails, naming them all, if there are any. */
castor_status graph_require_supported(const graph *g);

#endif
