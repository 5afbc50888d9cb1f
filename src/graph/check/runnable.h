/* Finding out, before a model is stored, that no job could run it. */
#ifndef CASTOR_GRAPH_CHECK_RUNNABLE_H
#define CASTOR_GRAPH_CHECK_RUNNABLE_H

#include "graph/model.h"

/* Refuses a model that fails whatever its free sizes are. In doubt it passes. */
castor_status model_require_runnable(const castor_model *self);

#endif
