/* The trees of a node as the owner reads them. All memory is the graph's. */
#ifndef CASTOR_GRAPH_ML_TREES_FOREST_H
#define CASTOR_GRAPH_ML_TREES_FOREST_H

#include "graph/graph.h"

/* The work counts the nodes of all trees, and those that several trees share once for each. */
enum { FOREST_MAX_DEPTH = 512, FOREST_MAX_WORK = 1 << 27 };

/* The numbers of TreeEnsemble. */
typedef enum { LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF } node_mode;

/* Several branches may lead to one node, as they do in LightGBM's categorical splits. */
typedef struct tree_node {
    /* Where the test holds and where it fails. Once it is cut: where the keys up to the first cut
     * go, and where those up to the second do. Further cuts go on by turns. */
    struct tree_node *next[2];
    union {
        const double *values; /* the threshold, or the members of a set */
        const int64_t *cuts;  /* rising */
    };
    int32_t count;         /* of those */
    int32_t feature;       /* once it is cut, its key */
    int32_t vote;          /* of a leaf: one more than the number of its first, or 0 */
    int32_t visit, number; /* for the layout */
    int16_t height;        /* 1 for a leaf, and 0 if no root leads here */
    uint8_t mode;
    bool missing_holds;
} tree_node;

/* An attribute's numbers, of whichever kind. */
typedef struct {
    const int64_t *ints;
    const double *floats;
    size_t count;
} attribute_list;

static inline double list_at(const attribute_list *list, size_t i) {
    return list->ints ? (double)list->ints[i] : list->floats ? list->floats[i] : 0;
}

typedef struct {
    tree_node *nodes, **roots;
    size_t node_count, tree_count;
    int64_t features; /* one more than the highest that is tested */
    bool takes_missing;
    /* What the leaves add to the columns of the scores. */
    attribute_list vote_columns, vote_weights;
    int32_t *next_vote;
} forest;

/* Reads a TreeEnsemble if `votes` is NULL, and else an older node, whose votes have that prefix. */
castor_status forest_read(forest *out, graph *g, const graph_node *node, const char *votes);

#endif
