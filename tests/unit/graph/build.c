#include "build.h"

#include <stdlib.h>

#include "plan/fixed.h"

graph *start_graph(graph_edge **x, const castor_shape *shape) {
    graph *g = NULL;
    SUCCEEDS(graph_create(&g, DEFAULT_FRAC_BITS));
    *x = graph_add_input(g, &(castor_port){"x", CASTOR_FLOAT32, *shape, {0}});
    return g;
}

graph_edge *add_random(graph *g, const castor_shape *shape, unsigned seed) {
    graph_edge *edge =
        graph_add_constant(g, "private name", CASTOR_FLOAT32, shape, NULL, SECRECY_UNDECIDED);
    cr_assert_not_null(edge);
    for (int64_t i = 0; i < castor_shape_count(shape); i++)
        edge->constant.values[i] = 0.5 + rand_r(&seed) / (double)RAND_MAX;
    return edge;
}

graph_edge *add_number(graph *g, castor_dtype dtype, double number) {
    return graph_add_constant(g, "private name", dtype, SCALAR_SHAPE, &number, SECRECY_UNDECIDED);
}

graph_edge *add_list(graph *g, const double *values, size_t count) {
    return graph_add_constant(g, "private name", CASTOR_INT64, SHAPE((int64_t)count), values,
                              SECRECY_UNDECIDED);
}

graph_edge *add_operator(graph *g, const char *type, graph_edge *const *in, size_t count) {
    graph_node *node = graph_add_node(g, NULL, "", type, 18, in, count, 1);
    cr_assert_not_null(node);
    node->name = "private name";
    return node->out[0];
}

graph_edge *with_ints(graph *g, graph_edge *result, const char *name, const int64_t *ints,
                      size_t count) {
    node_set_ints(g, result->producer, name, ints, count);
    return result;
}

castor_model *finish_model(graph *g, graph_edge *y) {
    graph_add_output(g, &(castor_port){"y", CASTOR_FLOAT32, {.rank = CASTOR_FREE}, {0}}, y);
    castor_model *model = NULL;
    SUCCEEDS(model_from_graph(&model, g, 0));
    return model;
}
