/* Between a cache and its product, exporters repeat the heads and scale the keys. Done as written,
 * the first would copy the cache and the second would open all of it again. So each edge is also
 * followed as a view with those two put off, and the product does them to its other operand. */
#ifndef CASTOR_GRAPH_STREAM_CACHE_VIEWS_H
#define CASTOR_GRAPH_STREAM_CACHE_VIEWS_H

#include "graph/evaluate.h"

/* The edge is `factor` times `base`, with each slice along `axis` there `repeats` times. Zeroed for
 * an edge that is only itself. */
typedef struct {
    value *base;
    double factor;
    int axis;
    int64_t repeats;
    bool of_cache;
} cache_view;

/* Marks an edge as a cache, before its node is evaluated. */
static inline cache_view cache_view_start(void) {
    return (cache_view){.factor = 1, .repeats = 1, .of_cache = true};
}

/* As node_evaluate, with one view for each edge. */
castor_status cache_views_evaluate(cache_view *views, value **values, builder *b, const graph *g,
                                   const graph_node *node);

/* node_evaluate with another value for the first input. */
castor_status node_evaluate_on(value **values, builder *b, const graph *g, const graph_node *node,
                               value *first);

#endif
