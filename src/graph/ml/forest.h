/* The trees of a TreeEnsemble node as the owner reads them. */
#ifndef CASTOR_GRAPH_ML_FOREST_H
#define CASTOR_GRAPH_ML_FOREST_H

#include "graph/ml/scaler.h"

enum { FOREST_MAX_DEPTH = 512 };

/* Every test has been turned into "feature <= threshold". */
typedef struct tree_node {
    double tree, id;
    size_t listed; /* its place in the attributes */
    bool has_parent;
    struct tree_node *low, *high; /* where the test holds and where it fails; NULL in a leaf */
    double feature, threshold;
    double *scores; /* of a leaf: where its row of the stored scores is, once that is laid out */
} tree_node;

typedef struct {
    tree_node *nodes; /* ordered by tree and id */
    tree_node **roots;
    size_t node_count, tree_count;
    int depth;      /* of the deepest tree */
    int64_t leaves; /* of the tree that has most */
} forest;

/* The thresholds come out in the units of the scaling's source. All memory is the graph's. */
castor_status forest_read(forest *out, graph *g, const graph_node *node, const scaling *features);

/* NULL if there is no such node. */
tree_node *forest_find(const forest *self, double tree, double id);

#endif
