/* Which outputs of a model are its inputs at the next step of a stream. It follows from the public
 * graph. */
#ifndef CASTOR_GRAPH_STREAM_KEPT_H
#define CASTOR_GRAPH_STREAM_KEPT_H

#include "graph/model.h"

enum { NOT_GROWING = -1 };
#define NO_PORT SIZE_MAX

/* Marks the outputs that the owner keeps. */
castor_status graph_keep(graph *g, const castor_kept *pairs, size_t count);
castor_status graph_keep_numbered(graph *g, size_t output, size_t input);

/* The other port of a kept pair, or NO_PORT. */
size_t kept_input_of(const graph *g, size_t output);
size_t kept_output_of(const graph *g, size_t input);

/* The edge of an output, ahead of any casts to its own type. */
const graph_edge *kept_source(const graph *g, size_t output);

/* A cache is a kept output that is its input with more rows. This is their axis, or NOT_GROWING. */
int kept_growing_axis(const graph *g, size_t output);

/* The first output that is a cache, or NO_PORT. */
size_t graph_first_cache(const graph *g);

/* Refuses a job of one run, which would show what the owner keeps. */
castor_status graph_allows_runs(const graph *g);

/* The shape of a kept input's zeros. `shapes` has those of the inputs that are not kept. */
castor_status kept_default_shape(castor_shape *out, const graph *g, size_t input,
                                 const castor_shape *shapes);

#endif
