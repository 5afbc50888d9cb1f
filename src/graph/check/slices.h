/* A batch of inputs, cut so that the float64 results of all nodes fit in memory for each slice. */
#ifndef CASTOR_GRAPH_CHECK_SLICES_H
#define CASTOR_GRAPH_CHECK_SLICES_H

#include "graph/evaluate.h"

typedef struct {
    castor_array *arrays; /* one for each input */
    castor_shape *shapes;
    lowering lowered; /* the model, built for those shapes */
    bool rebuilt;     /* `lowered` is not that of the slice before */
} slice;

/* Calls `visit` with each slice in turn, or once with the whole batch if its rows depend on each
 * other. Refuses inputs that the model does not take. */
castor_status slices_visit(const castor_model *model, const castor_array *inputs, size_t count,
                           castor_status (*visit)(void *context, const slice *part), void *context);

#endif
