/* A forest as it is stored. Every tree is walked in the same stages of up to three levels. A sample
 * enters a stage at one of its slots, which holds a full subtree with its tests in heap order, and
 * leaves by an exit, which names a slot of the next stage or, at the end, a row of the scores. A
 * leaf that ends early is a subtree with one place at every exit.
 *
 * A stage that follows d levels has 2^d slots, or as many as the largest tree has leaves. So the
 * shapes show that count, the number of trees and the greatest depth, and nothing else. */
#ifndef CASTOR_GRAPH_ML_TREE_H
#define CASTOR_GRAPH_ML_TREE_H

#include "graph/op.h"

enum { TREE_STAGE_LEVELS = 3 };

/* Equal votes differ by the rounding of their float32 weights. Each class yields this much to the
 * one before it, which puts them in order. */
#define TIE_MARGIN 0x1p-22

/* The node's inputs. A classifier has its labels after the last stage. */
enum {
    TREE_X,
    TREE_SCORES, /* [trees][leaves][columns] */
    TREE_BASE,   /* [columns] */
    TREE_STAGES
};

/* The inputs of each stage: [trees][slots][tests], and one more exit than tests. */
enum { STAGE_FEATURES, STAGE_THRESHOLDS, STAGE_EXITS, STAGE_INPUTS };

castor_status tree_regressor_rewrite(graph *g, graph_node *node);
castor_status tree_classifier_rewrite(graph *g, graph_node *node);

#endif
