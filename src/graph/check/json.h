/* Pieces of the JSON that castor_model_inspect and castor_model_check give. */
#ifndef CASTOR_GRAPH_CHECK_JSON_H
#define CASTOR_GRAPH_CHECK_JSON_H

#include <jansson.h>

#include "graph/graph.h"

/* A name from a file, which need not be UTF-8. */
json_t *json_name(const char *name);

/* JSON has no infinity or NaN, so those become the strings "inf", "-inf" and "nan". */
json_t *json_any_number(double number);

/* An object with the node's name and operator. */
json_t *json_node(const graph_node *node);

/* Takes `report`, which may be NULL for want of memory. The caller frees *out. */
castor_status json_finish(char **out, json_t *report);

#endif
