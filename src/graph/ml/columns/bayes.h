/* scikit-learn's GaussianNB. A class that a row is far from has a log-likelihood far out of range,
 * and all that matters is that it is much lower than the best. */
#ifndef CASTOR_GRAPH_ML_COLUMNS_BAYES_H
#define CASTOR_GRAPH_ML_COLUMNS_BAYES_H

#include "graph/op.h"

/* For a Div of squared deviations by variances: makes it terms that differ from the true ones only
 * where that changes no result, and returns true. */
bool bayes_recognize(graph *g, graph_node *node);

value *bayes_function(op_context *op);

#endif
