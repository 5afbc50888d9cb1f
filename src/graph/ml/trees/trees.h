/* The tree ensembles. The owner rewrites each as an operator of castor's own domain, whose inputs
 * are those of tables.h. */
#ifndef CASTOR_GRAPH_ML_TREES_TREES_H
#define CASTOR_GRAPH_ML_TREES_TREES_H

#include <jansson.h>

#include "graph/op.h"

/* Equal votes differ by the rounding of their float32 weights. Each class yields this much to the
 * one before it, which puts them in order. */
#define TIE_MARGIN 0x1p-22

#define FOREST_ATTRIBUTES "aggregate columns key_run normalized parts post_transform score_exponent"

/* A regressor may predict amounts far beyond the range of other values. Its scores are stored
 * divided by 2 to this power, which leaves them the precision of any weight. */
enum { SCORE_EXPONENT = 16 };

castor_status tree_regressor_rewrite(graph *g, graph_node *node);
castor_status tree_classifier_rewrite(graph *g, graph_node *node);
castor_status tree_ensemble_rewrite(graph *g, graph_node *node);

value *forest_regressor(op_context *op);
value *forest_classifier(op_context *op);

/* What the parties learn of a forest's size. NULL for any other node. The caller owns it. */
json_t *forest_summary(const graph_node *node);

/* Has a forest's large tables stored in sided form. Does nothing to any other node. */
void forest_side_tables(const graph_node *node);

/* The scores of a forest that version 0.1.0 stored, whose tables are the inputs before `end`. */
value *old_forest_scores(op_context *op, size_t end);
enum { OLD_FOREST_INPUTS = 6 };

#endif
