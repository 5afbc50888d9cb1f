/* A model as nodes joined by edges, and the edits that the owner's passes make to it.
 *
 * Everything belongs to the graph. An edit that runs out of memory records that in the graph and
 * returns NULL, and every edit accepts NULL, so a rewrite needs one graph_status at its end. */
#ifndef CASTOR_GRAPH_GRAPH_H
#define CASTOR_GRAPH_GRAPH_H

#include "arith/calibration/sizes.h"
#include "base/region.h"
#include "base/shape.h"
#include "castor/model.h"

enum {
    GRAPH_MAX_NODES = 1 << 18,
    GRAPH_MAX_PORTS = 1024,
    GRAPH_MAX_BYTES = 1 << 30, /* without its constants */
    NODE_MAX_EDGES = 1 << 14,
    NODE_MAX_ATTRIBUTES = 64,
    DEFAULT_OUTPUT_BITS = 14,
    MAX_OUTPUT_BITS = 40
};

typedef struct graph_node graph_node;
typedef struct op_row op_row;

typedef enum { EDGE_RESULT, EDGE_INPUT, EDGE_CONSTANT } edge_kind;

/* A constant starts undecided, and graph/passes/secrecy.c decides it by its uses. */
typedef enum { SECRECY_UNDECIDED, SECRECY_PUBLIC, SECRECY_SECRET } edge_secrecy;

typedef struct graph_edge {
    struct graph_edge *next;
    size_t id; /* below graph.edge_count */
    const char *name;
    edge_kind kind;
    graph_node *producer; /* of a result */
    size_t uses;          /* by nodes and outputs, as of the last graph_prune */
    double size; /* of a secret float in a calibrated graph: see arith/calibration/sizes.h */

    /* Only while the owner rewrites operators: see trace.h and text.h in ml/columns. */
    const struct table_view *table;
    bool is_text;
    struct graph_edge **text_parts;

    /* Of a constant. Only the owner has the values of a secret one. */
    castor_array constant;
    edge_secrecy secrecy;
    int frac;       /* its scale if stored: WEIGHT_FRAC_BITS for a float and else 0, unless set */
    bool sided;     /* it is stored in the sided form of protocol/product.h */
    int64_t weight; /* its place among the stored weights, once the model is split */
} graph_edge;

typedef enum { ATTRIBUTE_INTS, ATTRIBUTE_FLOATS, ATTRIBUTE_TEXTS, ATTRIBUTE_TENSOR } attribute_kind;

/* A single number or text is a list of one. */
typedef struct graph_attribute {
    struct graph_attribute *next;
    const char *name;
    attribute_kind kind;
    size_t count;
    const int64_t *ints;
    const double *floats;
    const char *const *texts;
    castor_array tensor;
} graph_attribute;

struct graph_node {
    graph_node *previous, *next;
    const char *name;          /* for messages; never leaves the owner */
    const char *domain, *type; /* "" is ONNX's own domain */
    int opset;                 /* of that domain */
    const op_row *row;         /* NULL if the operator is not supported */
    graph_edge **in, **out;    /* an optional one that is left out is NULL */
    size_t in_count, out_count;
    graph_attribute *attributes;
    inner_sizes sizes; /* in a calibrated graph */
    /* Why the model is refused if it still needs this node once all are rewritten, or NULL. */
    const char *refusal;
};

typedef struct {
    castor_port port;
    graph_edge *edge;
    const castor_array *map_keys; /* of a ZipMap output; only the owner's */
    const char *const *columns;   /* of an input, if its owner has named them */
    size_t column_count;
    size_t kept_as; /* of an output that the owner keeps: one more than the number of its input */
} graph_port;

typedef struct graph {
    region memory;
    castor_status status;
    int frac_bits;
    int output_bits;                 /* float outputs are multiples of 2^-output_bits */
    bool strict;                     /* a doubt about a job's ranges fails the job */
    bool to_calibrate;               /* they will, so a weight may have any size */
    bool calibrated;                 /* its scales come from samples */
    const char *const *public_names; /* constants that the owner lets out; only the owner's */
    size_t public_name_count;
    graph_node *first, *last; /* in an order in which they can run */
    graph_edge *edges;
    size_t edge_count, constant_bytes, traced_columns;
    graph_port *inputs, *outputs;
    size_t input_count, output_count;
    graph_edge *least_output; /* NULL, or a secret magnitude below which outputs are doubtful */
    const struct joint_policy *policy; /* NULL unless the model is for joint jobs */
} graph;

castor_status graph_create(graph **out, int frac_bits);

/* Wipes the constants. Accepts NULL. */
void graph_free(graph *self);

/* The first failure of an edit, or CASTOR_OK. */
castor_status graph_status(const graph *self);

/* Zeroed memory and copies, which last as long as the graph. */
void *graph_alloc(graph *self, size_t count, size_t size);
void *graph_copy(graph *self, const void *items, size_t count, size_t size);
const char *graph_text(graph *self, const char *text);

/* ---- Edges ---- */

/* These copy the port. */
graph_edge *graph_add_input(graph *self, const castor_port *port);
void graph_add_output(graph *self, const castor_port *port, graph_edge *edge);

/* Copies the names. */
void port_name_columns(graph *self, graph_port *port, const char *const *names, size_t count);

/* A result that no node produces yet. */
graph_edge *graph_add_edge(graph *self, const char *name);

/* Copies `values`. If that is NULL, the caller fills in constant.values, which start as zeros. */
graph_edge *graph_add_constant(graph *self, const char *name, castor_dtype dtype,
                               const castor_shape *shape, const double *values,
                               edge_secrecy secrecy);

/* A secret CASTOR_TEXT constant of shape [count, longest], from UTF-8. */
graph_edge *graph_add_texts(graph *self, const char *name, const char *const *texts, size_t count);

/* Makes a result a constant. Takes the values of `array`, if it has any. */
void edge_set_constant(graph *self, graph_edge *edge, castor_array *array, edge_secrecy secrecy);

/* Wipes and frees a constant that nothing reads any more. */
void edge_drop_values(graph *self, graph_edge *edge);

/* Refuses one more constant of this shape if the host has no room for it. */
castor_status graph_fits(const graph *self, const castor_shape *shape);

/* ---- Nodes ---- */

/* Adds a node with fresh results ahead of `before`, whose name it takes, or last if that is NULL.
 * Copies the list `in`. */
graph_node *graph_add_node(graph *self, graph_node *before, const char *domain, const char *type,
                           int opset, graph_edge *const *in, size_t in_count, size_t out_count);

/* Makes a node another operator, with the same edges and no attributes. */
void node_become(graph *self, graph_node *node, const char *domain, const char *type, int opset);

/* Lengthens the node's inputs if need be. */
void node_set_input(graph *self, graph_node *node, size_t index, graph_edge *edge);
void node_set_inputs(graph *self, graph_node *node, graph_edge *const *in, size_t count);

/* NULL if the node has no such thing. */
graph_edge *node_input(const graph_node *node, size_t index);
const graph_attribute *node_attribute(const graph_node *node, const char *name);

/* A single number or text, or `fallback` if the attribute is absent or of another kind. */
int64_t node_int(const graph_node *node, const char *name, int64_t fallback);
double node_float(const graph_node *node, const char *name, double fallback);
const char *node_text(const graph_node *node, const char *name, const char *fallback);

/* These copy their arguments, and replace any attribute of that name. */
void node_set_ints(graph *self, graph_node *node, const char *name, const int64_t *ints,
                   size_t count);
void node_set_floats(graph *self, graph_node *node, const char *name, const double *floats,
                     size_t count);
void node_set_texts(graph *self, graph_node *node, const char *name, const char *const *texts,
                    size_t count);
void node_set_tensor(graph *self, graph_node *node, const char *name, const castor_array *tensor);

/* Whether the node is an operator of ONNX's own domain that `types` lists. Accepts NULL. */
bool node_is(const graph_node *node, const char *types);

/* Whether `name` is among `names`, which are separated by spaces or are NULL. */
bool name_listed(const char *names, const char *name);

/* Returns `status`, having put the node's name before the message if it is a failure. */
castor_status node_blame(const graph_node *node, castor_status status);

/* Gives `first` the result of `second`, which goes. Nothing else may read the result of `first`. */
void graph_absorb(graph *self, graph_node *first, graph_node *second);

/* A removed node keeps its links, so a loop may go on from it. It can be inserted again. */
void graph_remove_node(graph *self, graph_node *node);
void graph_insert_node(graph *self, graph_node *node, graph_node *before);

/* ---- The whole graph ---- */

/* Drops the nodes, results and constants that no output needs, and counts uses. */
void graph_prune(graph *self);

#endif
