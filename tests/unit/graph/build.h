/* Small graphs for tests, which need no ONNX file. */
#ifndef CASTOR_TESTS_GRAPH_BUILD_H
#define CASTOR_TESTS_GRAPH_BUILD_H

#include <criterion/criterion.h>

#include "graph/model.h"

#define SUCCEEDS(call) cr_assert_eq(call, CASTOR_OK, "%s", castor_error())

/* A graph with the float32 input "x", which is *x. */
graph *start_graph(graph_edge **x, const castor_shape *shape);

/* Random float32 values from 0.5 to 1.5, which the seed fixes. */
graph_edge *add_random(graph *g, const castor_shape *shape, unsigned seed);

graph_edge *add_number(graph *g, castor_dtype dtype, double number);

graph_edge *add_list(graph *g, const double *values, size_t count);
#define INTS(g, ...) \
    add_list(g, (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double))

/* Adds a node of opset 18, and gives its result. */
graph_edge *add_operator(graph *g, const char *type, graph_edge *const *in, size_t count);
#define APPLY(g, type, ...)                              \
    add_operator(g, type, (graph_edge *[]){__VA_ARGS__}, \
                 sizeof((graph_edge *[]){__VA_ARGS__}) / sizeof(graph_edge *))

/* Sets an attribute of the node that gives `result`, and returns that. */
graph_edge *with_ints(graph *g, graph_edge *result, const char *name, const int64_t *ints,
                      size_t count);
#define WITH(g, result, name, ...)                       \
    with_ints(g, result, name, (int64_t[]){__VA_ARGS__}, \
              sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Makes `y` the output and runs the owner's passes. Takes the graph. */
castor_model *finish_model(graph *g, graph_edge *y);

#endif
