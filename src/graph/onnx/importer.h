/* What the parts of the importer share. */
#ifndef CASTOR_GRAPH_ONNX_IMPORTER_H
#define CASTOR_GRAPH_ONNX_IMPORTER_H

#include "graph/onnx/import.h"

/* A constant that is read only once the graph is known to need it. It has one of the sources. */
typedef struct pending {
    struct pending *next;
    graph_edge *edge;
    const TensorProto *tensor;
    const SparseTensorProto *sparse;
    const AttributeProto *attribute;
} pending;

typedef struct {
    graph *g;
    const ModelProto *model;
    const char *path;
    pending *constants;
    int input_types[GRAPH_MAX_PORTS]; /* as ONNX numbers them */
    size_t node_count;
    region branches; /* the parsed branches of If nodes */
} importer;

/* The main graph, or one call of a local function. */
typedef struct scope {
    void *bindings; /* a tsearch tree */
    const struct scope *caller;
    const NodeProto *call;
    const FunctionProto *function;
    const char *name; /* of the call */
    int depth;
} scope;

/* These two run last, on a sorted graph whose constants have been read. */

/* Writes into attributes which narrow type, such as int4, a QuantizeLinear or CastLike gives. The
 * graph itself knows only the wider types that hold them. */
castor_status name_narrow_types(importer *self);

/* Computes the elementwise nodes on int64 constants that are too long for a double. */
castor_status fold_long_integers(importer *self);

#endif
