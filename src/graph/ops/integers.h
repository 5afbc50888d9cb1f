/* Known integers that are too long for the doubles that hold them. */
#ifndef CASTOR_GRAPH_OPS_INTEGERS_H
#define CASTOR_GRAPH_OPS_INTEGERS_H

#include "graph/op.h"

/* From here on, a double may have rounded an integer. */
#define LONG_INTEGER 0x1p53

/* Exporters write 2^63 - 1 for "to the end", so a long integer may be moved, compared with short
 * ones and used as a limit. Refuses any node whose result could depend on its low bits. `values`
 * is by edge, and has the node's results. */
castor_status op_check_integers(value *const *values, const graph_node *node);

#endif
