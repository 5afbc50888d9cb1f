/* From an ONNX file's bytes to a graph, in order and without its dead nodes. */
#ifndef CASTOR_GRAPH_ONNX_IMPORT_H
#define CASTOR_GRAPH_ONNX_IMPORT_H

#include "graph/graph.h"
#include "proto/onnx.pb-c.h"

/* Protocol buffers go no further. Larger models keep their weights in external files. */
#define ONNX_MAX_BYTES ((size_t)INT32_MAX)

enum { ONNX_NEWEST_IR = 14 };

/* AttributeProto.AttributeType */
enum {
    TYPE_FLOAT = 1,
    TYPE_INT = 2,
    TYPE_STRING = 3,
    TYPE_TENSOR = 4,
    TYPE_FLOATS = 6,
    TYPE_INTS = 7,
    TYPE_STRINGS = 8,
    TYPE_SPARSE_TENSOR = 11
};

/* External data is read from beside the model's `path`, or refused if that is NULL. If an operator
 * is not supported, its node has no row and no constant is read. */
castor_status import_onnx(graph *g, const void *bytes, size_t size, const char *path);

/* The caller frees *out. */
castor_status import_tensor(castor_array *out, graph *g, const TensorProto *tensor,
                            const char *path);
castor_status import_sparse_tensor(castor_array *out, graph *g, const SparseTensorProto *sparse,
                                   const char *path);

/* Gives `node` this attribute under `name`. */
castor_status import_attribute(graph *g, graph_node *node, const char *name,
                               const AttributeProto *attribute, const char *path);

/* The value of a Constant node, from its one attribute. The caller frees *out. */
castor_status import_constant(castor_array *out, graph *g, const AttributeProto *attribute,
                              const char *path);

#endif
