/* The client's text. It reaches the parties as the halves of a digest, and as a bit that says
 * whether it may stand for a missing value. Each of these passes through a copy of the nodes that
 * the text would have passed. */
#ifndef CASTOR_GRAPH_ML_COLUMNS_TEXT_H
#define CASTOR_GRAPH_ML_COLUMNS_TEXT_H

#include "graph/passes/formula.h"

/* Two digests count as equal if high * 2^DIGEST_SHIFT + low is: one chance in 2^55 for other texts.
 */
enum { DIGEST_SHIFT = 24 };

/* That part of FORM_DIGEST of an edge of text, as integers. */
graph_edge *text_part(const formula *e, graph_edge *text, int part);

/* The digests of an array of text, in the graph's memory. */
castor_array text_digests(graph *g, const castor_array *texts);

/* For each node in turn, before its own rewrite: notes which results depend on the client's text,
 * and has Equal, Shape and Size read digests. */
void text_trace(graph *g, graph_node *node);

/* Refuses a node that reads a text input as it is. */
castor_status text_check_uses(const graph *g);

#endif
