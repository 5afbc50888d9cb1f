/* The owner's choice of a key for each feature, and the tests as cuts of those keys. */
#ifndef CASTOR_GRAPH_ML_TREES_KEYS_H
#define CASTOR_GRAPH_ML_TREES_KEYS_H

#include "graph/ml/columns/trace.h"
#include "graph/ml/trees/forest.h"
#include "graph/ml/trees/tables.h"

typedef enum {
    KEY_FLOAT,   /* float_order of a cell */
    KEY_DOUBLE,  /* double_order of a cell */
    KEY_INTEGER, /* a computed integer, as it is */
    KEY_NUMBER,  /* a computed float, at the finest scale */
    KEY_KINDS
} key_kind;

typedef struct {
    key_kind kind;
    const table_column *column; /* NULL if the feature is its source, with no steps between */
    bool single;                /* the trees take it as a float32 */
    bool takes_missing;
    int32_t high, low; /* its keys, by where they have a missing value */
} feature_key;

typedef struct {
    feature_key *features;
    int64_t feature_count, key_count;
    bool wide;
    int finest_scale;
    graph_edge *parts[PART_LIMIT];
    const char *part_names[PART_LIMIT];
    int64_t part_columns[PART_LIMIT];
    size_t part_count;
} forest_keys;

/* Adds the nodes that give the parts, ahead of `node`. It goes by the public graph alone, unless
 * that leaves the number of features open. */
castor_status keys_choose(forest_keys *out, graph *g, graph_node *node, const forest *f);

/* Turns every test into cuts that send each key where onnxruntime sends its feature. */
castor_status keys_cut(const forest_keys *self, graph *g, forest *f);

#endif
