/* The owner's way from a forest whose tests are cut to the tables of tables.h. */
#ifndef CASTOR_GRAPH_ML_TREES_LAYOUT_H
#define CASTOR_GRAPH_ML_TREES_LAYOUT_H

#include "graph/ml/trees/keys.h"

typedef struct {
    graph_edge *tables[FOREST_TABLES], **stages; /* all but the base; the scores are zeros */
    size_t stage_count;
    int64_t key_run;
    const tree_node **leaves; /* [trees][runs * run], or NULL where a tree has fewer */
} forest_layout;

castor_status forest_lay_out(forest_layout *out, graph *g, forest *f, const forest_keys *keys,
                             int64_t columns);

/* Where a list has word 0 of an entry. Its further words are list.runs apart. */
double *list_entry(const graph_edge *list, int64_t tree, int64_t entry);

#endif
