/* The probabilities of classes from those of each pair, as libsvm and onnxruntime find them. */
#ifndef CASTOR_GRAPH_ML_COUPLING_H
#define CASTOR_GRAPH_ML_COUPLING_H

#include "arith/value.h"

/* `wins` is [samples][pairs]: for each pair of classes in order, the probability of the first. */
value *coupled_probabilities(value *wins, int64_t classes);

#endif
