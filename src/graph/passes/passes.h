/* The owner's passes, in the order in which they run. Each expects a sorted graph whose uses are
 * counted, and leaves one once graph_prune has run. None may decide anything by a secret value,
 * beyond whether a scalar is round or belongs to a unit, which makes it public, and whether a head
 * is tied. */
#ifndef CASTOR_GRAPH_PASSES_PASSES_H
#define CASTOR_GRAPH_PASSES_PASSES_H

#include <jansson.h>

#include "graph/graph.h"

/* Puts the nodes in order and prunes them. Refuses a cycle, and a value that nothing gives. */
castor_status graph_sort(graph *g);

/* All that follow. */
castor_status graph_run_passes(graph *g);

/* Makes the constants that the owner has named public. It runs again once rewrites have made more.
 */
castor_status graph_publish_named(graph *g);
bool edge_is_named(const graph *g, const graph_edge *edge);

/* Runs the operators' own rewrites, drops their private attributes, and bypasses Identity. */
castor_status graph_rewrite(graph *g);

/* Checks the ports, and each node against its row. Daemons run this too. */
castor_status graph_validate(graph *g);
castor_status node_validate(const graph_node *node);

/* Writes out the operators whose attributes hold a number that may be learnt. */
castor_status graph_lift_attributes(graph *g);

/* Makes constants public or secret, by what their uses need. A scalar that nothing makes public
 * stays undecided, so that the passes up to graph_hide_scalars can recognise a unit by it. */
castor_status graph_classify(graph *g);

/* Gives undecided scalars the types that CastLike and Pow ask for. */
castor_status graph_type_scalars(graph *g);

/* Computes the nodes whose inputs are all constants. A result is public only if they all are, or if
 * the owner has named it. */
castor_status graph_fold(graph *g);

/* Refuses a name of the owner's that no constant has. */
castor_status graph_check_names(graph *g);

/* Turns BatchNormalization and division by a weight into products, pools before Relu, and marks
 * the scores of a Softmax that IsNaN guards. */
castor_status graph_simplify(graph *g);

/* Joins the pieces of GELU, LayerNorm and RMSNorm. */
castor_status graph_fuse(graph *g);

/* Puts on the queries alone a public scale of which queries and keys each have the root. */
castor_status graph_join_attention_scales(graph *g);

/* Multiplies an undecided scalar into the factor next to it. */
castor_status graph_merge_factors(graph *g);

/* Takes logarithms and roots of probabilities from the scores behind them. */
castor_status graph_take_logarithms(graph *g);

/* Gives the tests for NaN and infinities their answers. */
castor_status graph_mark_nonfinite(graph *g);

/* Writes masks as very negative constants, and guards the constants that no value can hold. */
castor_status graph_resolve_masks(graph *g);

/* Gives functions harmless arguments at the elements that a Where drops. */
castor_status graph_guard_dropped(graph *g);

/* Makes the undecided scalars secret, but for an attention's scale. */
castor_status graph_hide_scalars(graph *g);

/* Has a product read an embedding table where it read a copy of its transpose. */
castor_status graph_tie_weights(graph *g);

/* Multiplies a norm's weights into the matrices that follow it. */
castor_status graph_move_norm_weights(graph *g);

/* Sets the graph's least_output from the largest weight that multiplies anything. */
castor_status graph_limit_magnification(graph *g);

/* Marks the weights that are stored in sided form. It follows the others, unless the weights are
 * public. */
castor_status graph_side_weights(graph *g);

/* ---- Unsupported operators ---- */

bool graph_is_supported(const graph *g);

/* Their names, each once, as the keys of an object that the caller owns. */
json_t *graph_unsupported(const graph *g);

/* Fails, naming them all, if there are any. */
castor_status graph_require_supported(const graph *g);

#endif
