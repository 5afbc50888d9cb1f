/* Where the rows of a batch lie in each edge of a model, and where totals are taken over them. */
#ifndef CASTOR_GRAPH_ROWS_H
#define CASTOR_GRAPH_ROWS_H

#include "graph/model.h"

enum { NO_AXIS = -1 };

typedef struct {
    int axis;        /* that grows with the batch */
    int64_t per_row; /* its size with one row */
    int64_t run;     /* of a secret: position p on that axis is of row p / run % rows */
    bool irregular;  /* its shape changes in some other way */
    bool varies;     /* known, and not the same for every row of every batch tried */
    bool suspect;    /* known, and perhaps otherwise in a batch larger than those tried */

    bool is_total; /* a sum or a mean over the rows */
    bool counts;   /* known, and the one number base + each * rows */
    double base, each;
    int level; /* how many totals or counts must be taken, one after another, to get it */
} edge_rows;

/* Whether an operator reads the values of this input, and may be given secret ones. */
bool node_computes_with(const graph_node *node, size_t input);

/* Fills `edges`, which has an entry for each edge and starts zeroed. Fails with CASTOR_INVALID,
 * naming the input, node or output, unless rows meet only in sums and means over all of them. */
castor_status model_trace_totals(edge_rows *edges, const castor_model *self,
                                 const castor_shape *shapes);

#endif
