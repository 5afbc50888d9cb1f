/* A model evaluated in float64, which a check holds the plan to and calibration measures. */
#ifndef CASTOR_GRAPH_CHECK_REFERENCE_H
#define CASTOR_GRAPH_CHECK_REFERENCE_H

#include "graph/evaluate.h"

typedef struct {
    const graph *graph;
    const double **values; /* by edge, in row-major order; NULL for one that is not used */
    castor_array *results; /* by edge: the values that are this struct's own */
} reference;

/* For the model's owner. `lowered` is the model built for the shapes of `inputs`, and both must
 * outlive *out. `sizes`, unless NULL, has an entry for each node, which is widened to what the node
 * computes inside. Call reference_free in any case. */
castor_status reference_run(reference *out, const castor_model *model, const lowering *lowered,
                            const castor_array *inputs, inner_sizes *sizes);
void reference_free(reference *self);

#endif
