/* What the parts of the importer share. */
#ifndef CASTOR_GRAPH_ONNX_IMPORTER_H
#define CASTOR_GRAPH_ONNX_IMPORTER_H

#include "graph/onnx/import.h"

/* Of calls and subgraphs within each other. */
enum { MAX_NESTING = 32 };

/* A constant that is read only once the graph is known to need it. It has one of the sources. */
typedef struct pending {
    struct pending *next;
    graph_edge *edge;
    const TensorProto *tensor;
    const SparseTensorProto *sparse;
    const AttributeProto *attribute;
} pending;

typedef struct static_values static_values;

typedef struct {
    graph *g;
    const ModelProto *model;
    size_t size; /* of its file */
    const char *path;
    pending *constants;
    int input_types[GRAPH_MAX_PORTS]; /* as ONNX numbers them */
    size_t node_count;
    region subgraphs;
    void *memos; /* a tsearch tree */
    static_values *static_values;
} importer;

/* The main graph, one call of a local function, or one run of a subgraph. */
typedef struct scope {
    void *bindings;          /* a tsearch tree */
    struct scope *enclosing; /* of a subgraph, which sees its names */
    const struct scope *caller;
    const NodeProto *call;
    const FunctionProto *function;
    const char *name;
    int depth;
} scope;

/* ---- scope.c ---- */

void tree_free(void *tree);

/* Whether this scope itself binds the name. */
bool scope_find(graph_edge **out, const scope *in, const char *name);

/* Makes `name` stand for `edge`, or for nothing. */
castor_status scope_bind(importer *self, scope *in, const char *name, graph_edge *edge);

/* The edge that a node reads, and the one that it gives. *out is NULL for the empty name, which
 * marks what is left out. A name met for the first time is bound to a fresh edge, since a file may
 * use a value before the node that gives it. */
castor_status scope_look_up(graph_edge **out, importer *self, scope *in, const char *name);
castor_status scope_define(graph_edge **out, importer *self, scope *in, const char *name);

/* Follows a reference to the calling node's attribute. NULL if that has none and no default. */
const AttributeProto *scope_resolve(const scope *in, const AttributeProto *attribute);

/* A node with no name goes by its first output. */
const char *scope_name_of(importer *self, const scope *in, const NodeProto *node);

const AttributeProto *find_attribute(AttributeProto *const *list, size_t count, const char *name);

/* What last came of a part of the file. A loop's body is parsed once, and all its runs share its
 * constants and whatever they compute from those alone. */
typedef struct {
    const void *source;
    const GraphProto *subgraph;
    graph_edge *constant;
    graph_node *node;
} memo;

castor_status memo_of(memo **out, importer *self, const void *source);

/* ---- import.c ---- */

/* The edge that a chain of Identity nodes copies. Accepts NULL. */
graph_edge *past_links(graph_edge *edge);

/* Adds a graph's initializers and nodes. */
castor_status import_body(importer *self, scope *in, const GraphProto *source);

/* Counts one more node against the limit. */
castor_status import_count_node(importer *self);

/* Does nothing if the constant has been read. */
castor_status import_pending(importer *self, const pending *source);

/* ---- Operators that have no row, and are resolved on the spot. `node` has just been added from
 * `source`. If it cannot be resolved it stays, as an unsupported one whose type says why. ---- */

castor_status resolve_control_flow(importer *self, scope *in, graph_node *node,
                                   const NodeProto *source);
castor_status resolve_sequence(importer *self, graph_node *node);

/* ---- These two run last, on a sorted graph whose constants have been read. ---- */

/* Writes into attributes which narrow type, such as int4, a QuantizeLinear or CastLike gives. The
 * graph itself knows only the wider types that hold them. */
castor_status name_narrow_types(importer *self);

/* Computes the elementwise nodes on int64 constants that are too long for a double. */
castor_status fold_long_integers(importer *self);

/* Keeps the keys of an output that a ZipMap gives. */
void import_map_keys(graph *g, graph_port *output);

#endif
