/* What `castor model show` says of a stored model. */
#ifndef CASTOR_GRAPH_JOINT_SHOW_H
#define CASTOR_GRAPH_JOINT_SHOW_H

#include <jansson.h>

#include "graph/model.h"

/* NULL for want of memory. docs/joint-jobs.md has the keys. */
json_t *model_show(const castor_model *self, const char *name, const char *upload);

#endif
