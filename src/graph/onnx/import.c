#include "graph/onnx/import.h"

#include <inttypes.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/onnx/importer.h"
#include "graph/onnx/static_values.h"
#include "graph/ops/expansion.h"
#include "graph/passes/fused.h"
#include "graph/passes/passes.h"
#include "graph/proto.h"
#include "io/tensor_proto.h"

enum { MAX_FUNCTIONS = 1024, MAX_OPSETS = 64 };

#define CONTROL_FLOW "If Loop Scan"
#define SEQUENCES                                                                              \
    "ConcatFromSequence SequenceAt SequenceEmpty SequenceErase SequenceInsert SequenceLength " \
    "SplitToSequence"

static castor_status add_constant(importer *self, scope *in, const char *name, pending source) {
    memo *last = &(memo){0};
    if (in->enclosing)
        TRY(memo_of(&last, self,
                    source.tensor   ? (const void *)source.tensor
                    : source.sparse ? (const void *)source.sparse
                                    : source.attribute));
    if (last->constant)
        return scope_bind(self, in, name, last->constant);
    TRY(scope_define(&source.edge, self, in, name));
    if (!source.edge)
        return CASTOR_OK;
    last->constant = source.edge;
    source.edge->kind = EDGE_CONSTANT;
    source.next = self->constants;
    self->constants = graph_copy(self->g, &source, 1, sizeof source);
    return graph_status(self->g);
}

static castor_status add_initializers(importer *self, scope *in, const GraphProto *source) {
    for (size_t i = 0; i < source->n_initializer; i++) {
        const TensorProto *tensor = source->initializer[i];
        TRY(add_constant(self, in, tensor->name, (pending){.tensor = tensor}));
    }
    for (size_t i = 0; i < source->n_sparse_initializer; i++) {
        const SparseTensorProto *sparse = source->sparse_initializer[i];
        TRY(add_constant(self, in, sparse->values ? sparse->values->name : NULL,
                         (pending){.sparse = sparse}));
    }
    return CASTOR_OK;
}

static const char *domain_of(const char *domain) {
    return !domain || strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static int find_opset(OpsetProto *const *opsets, size_t count, const char *domain) {
    for (size_t i = 0; i < MIN(count, MAX_OPSETS); i++)
        if (strcmp(domain_of(opsets[i]->domain), domain) == 0)
            return (int)MAX(0, MIN(opsets[i]->version, INT16_MAX));
    return 0;
}

static int opset_of(const importer *self, const scope *in, const char *domain) {
    const FunctionProto *function = in->function;
    int opset = function ? find_opset(function->opset_import, function->n_opset_import, domain) : 0;
    return opset ? opset
                 : find_opset(self->model->opset_import, self->model->n_opset_import, domain);
}

/* A later opset may give an operator another meaning. Only the domains of nodes are judged, since
 * onnxruntime saves a model with every domain that it has. */
static castor_status check_opset(const importer *self, const scope *in, const char *domain) {
    int opset = opset_of(self, in, domain), newest = op_newest_opset(domain);
    if (newest && opset > newest)
        return FAIL(CASTOR_INVALID, "it uses opset %d of %s, and castor reads up to %d", opset,
                    *domain ? domain : "ai.onnx", newest);
    return CASTOR_OK;
}

static castor_status add_attributes(importer *self, graph_node *node, const scope *in,
                                    const NodeProto *source) {
    for (size_t i = 0; i < source->n_attribute; i++) {
        const char *name = proto_text(source->attribute[i]->name);
        const AttributeProto *attribute = scope_resolve(in, source->attribute[i]);
        if (!attribute || (attribute->has_g && !node->row))
            continue;
        castor_status status = import_attribute(self->g, node, name, attribute, self->path);
        if (status != CASTOR_OK)
            return node_blame(node, FAIL(status, "attribute %s: %s", name, castor_error()));
    }
    return CASTOR_OK;
}

graph_edge *past_links(graph_edge *edge) {
    enum { MOST_LINKS = 64 }; /* they could form a cycle */
    for (int i = 0; i < MOST_LINKS && edge && node_is(edge->producer, "Identity"); i++)
        edge = node_input(edge->producer, 0);
    return edge;
}

/* A node of a loop's body that has the inputs of its last run has that run's results too. */
static castor_status share_with_last_run(importer *self, graph_node *node,
                                         const NodeProto *source) {
    memo *last = NULL;
    TRY(memo_of(&last, self, source));
    bool same = node->row && last->node && last->node->in_count == node->in_count;
    for (size_t i = 0; same && i < node->in_count; i++)
        same = past_links(node->in[i]) == past_links(last->node->in[i]);
    if (!same) {
        last->node = node;
        return CASTOR_OK;
    }
    for (size_t i = 0; i < node->out_count; i++)
        expansion_link(&(formula){self->g, node}, node->out[i], last->node->out[i]);
    graph_remove_node(self->g, node);
    return graph_status(self->g);
}

static castor_status add_operator(importer *self, scope *in, const NodeProto *source) {
    const char *domain = domain_of(source->domain), *name = scope_name_of(self, in, source);
    graph_node *node = graph_add_node(self->g, NULL, domain, proto_text(source->op_type),
                                      opset_of(self, in, domain), NULL, 0, 0);
    graph_edge **edges =
        graph_alloc(self->g, source->n_input + source->n_output, sizeof(graph_edge *));
    TRY(graph_status(self->g));
    node->name = name;
    node->in = edges;
    node->out = edges + source->n_input;
    node->out_count = source->n_output;
    if (strcmp(domain, FUSED_DOMAIN) == 0)
        node->row = NULL;
    for (size_t i = 0; i < source->n_input; i++) {
        TRY(scope_look_up(&node->in[i], self, in, source->input[i]));
        node->in_count = node->in[i] ? i + 1 : node->in_count;
    }
    for (size_t i = 0; i < source->n_output; i++) {
        TRY(scope_define(&node->out[i], self, in, source->output[i]));
        if (node->out[i])
            node->out[i]->producer = node;
    }
    bool resolved = node_is(node, CONTROL_FLOW " " SEQUENCES);
    if (node->row || resolved)
        TRY(add_attributes(self, node, in, source));
    if (!resolved)
        return in->enclosing && !in->call ? share_with_last_run(self, node, source) : CASTOR_OK;
    return node_is(node, SEQUENCES) ? resolve_sequence(self, node)
                                    : resolve_control_flow(self, in, node, source);
}

static castor_status add_nodes(importer *self, scope *in, NodeProto *const *nodes, size_t count);

static castor_status add_body(importer *self, scope *outer, scope *inner) {
    const NodeProto *call = inner->call;
    const FunctionProto *function = inner->function;
    for (size_t i = 0; i < function->n_input; i++) {
        graph_edge *given = NULL;
        TRY(scope_look_up(&given, self, outer, i < call->n_input ? call->input[i] : NULL));
        TRY(scope_bind(self, inner, function->input[i], given));
    }
    TRY(add_nodes(self, inner, function->node, function->n_node));
    for (size_t i = 0; i < MIN(function->n_output, call->n_output); i++) {
        graph_edge *result = NULL, *named = NULL;
        TRY(scope_look_up(&result, self, inner, function->output[i]));
        TRY(scope_define(&named, self, outer, call->output[i]));
        expansion_link(&(formula){self->g, NULL}, named, result);
    }
    return graph_status(self->g);
}

static castor_status add_call(importer *self, scope *outer, const NodeProto *call,
                              const FunctionProto *function) {
    if (outer->depth == MAX_NESTING)
        return FAIL(CASTOR_INVALID, "function %s is called more than %d deep",
                    proto_text(function->name), MAX_NESTING);
    scope inner = {
        NULL, NULL, outer, call, function, scope_name_of(self, outer, call), outer->depth + 1};
    castor_status status = add_body(self, outer, &inner);
    tree_free(inner.bindings);
    return status;
}

static const FunctionProto *find_function(const ModelProto *model, const NodeProto *node) {
    for (size_t i = 0; i < model->n_functions; i++) {
        const FunctionProto *function = model->functions[i];
        if (strcmp(proto_text(function->name), proto_text(node->op_type)) == 0 &&
            strcmp(domain_of(function->domain), domain_of(node->domain)) == 0 &&
            strcmp(proto_text(function->overload), proto_text(node->overload)) == 0)
            return function;
    }
    return NULL;
}

castor_status import_count_node(importer *self) {
    if (++self->node_count > GRAPH_MAX_NODES)
        return FAIL(CASTOR_INVALID, "it has over %d nodes, with its loops unrolled",
                    GRAPH_MAX_NODES);
    return CASTOR_OK;
}

static castor_status add_node(importer *self, scope *in, const NodeProto *node) {
    const char *type = proto_text(node->op_type);
    TRY(import_count_node(self));
    if (MAX(node->n_input, node->n_output) > NODE_MAX_EDGES ||
        node->n_attribute > NODE_MAX_ATTRIBUTES)
        return FAIL(CASTOR_INVALID, "a %s node has over %d inputs or outputs, or %d attributes",
                    type, NODE_MAX_EDGES, NODE_MAX_ATTRIBUTES);
    const FunctionProto *function = find_function(self->model, node);
    if (function)
        return add_call(self, in, node, function);
    TRY(check_opset(self, in, domain_of(node->domain)));
    if (*domain_of(node->domain) || strcmp(type, "Constant") != 0)
        return add_operator(self, in, node);
    const AttributeProto *held =
        node->n_attribute == 1 ? scope_resolve(in, node->attribute[0]) : NULL;
    if (!held || node->n_output != 1)
        return FAIL(CASTOR_INVALID, "Constant '%s' must have one value and one output",
                    proto_text(node->name));
    return add_constant(self, in, node->output[0], (pending){.attribute = held});
}

static castor_status add_nodes(importer *self, scope *in, NodeProto *const *nodes, size_t count) {
    for (size_t i = 0; i < count; i++)
        TRY(add_node(self, in, nodes[i]));
    return CASTOR_OK;
}

castor_status import_body(importer *self, scope *in, const GraphProto *source) {
    TRY(add_initializers(self, in, source));
    return add_nodes(self, in, source->node, source->n_node);
}

/* The type is left for graph_validate to judge, after the operators. */
static castor_status read_port(castor_port *out, const ValueInfoProto *info) {
    *out = (castor_port){.name = proto_text(info->name), .shape.rank = CASTOR_FREE};
    const TensorTypeProto *tensor = info->type ? info->type->tensor_type : NULL;
    if (!*out->name)
        return FAIL(CASTOR_INVALID, "an input or output has no name");
    out->dtype = tensor ? tensor_proto_dtype(tensor->elem_type) : 0;
    if (!tensor || !tensor->shape)
        return CASTOR_OK;
    if (tensor->shape->n_dim > CASTOR_MAX_RANK)
        return FAIL(CASTOR_INVALID, "'%s' has over %d axes", out->name, CASTOR_MAX_RANK);
    out->shape.rank = (int)tensor->shape->n_dim;
    for (int axis = 0; axis < out->shape.rank; axis++) {
        const DimensionProto *dim = tensor->shape->dim[axis];
        out->shape.dims[axis] = dim->dim_value > 0 ? dim->dim_value : CASTOR_FREE;
        if (dim->dim_value <= 0 && *proto_text(dim->dim_param))
            out->dim_names[axis] = dim->dim_param;
    }
    return CASTOR_OK;
}

static castor_status add_input(importer *self, scope *in, const ValueInfoProto *info) {
    castor_port port;
    TRY(read_port(&port, info));
    graph_edge *known = NULL;
    if (scope_find(&known, in, port.name) && known->kind == EDGE_CONSTANT)
        return CASTOR_OK;
    if (port.dtype && self->g->input_count < GRAPH_MAX_PORTS)
        self->input_types[self->g->input_count] = info->type->tensor_type->elem_type;
    return scope_bind(self, in, port.name, graph_add_input(self->g, &port));
}

static castor_status add_output(importer *self, scope *in, const ValueInfoProto *info) {
    castor_port port;
    TRY(read_port(&port, info));
    /* ZipMap is the one supported operator that gives a sequence. */
    if (info->type && info->type->has_sequence_type)
        port = (castor_port){port.name, CASTOR_FLOAT32, {2, {CASTOR_FREE, CASTOR_FREE}}, {0}};
    graph_edge *edge = NULL;
    TRY(scope_look_up(&edge, self, in, port.name));
    graph_add_output(self->g, &port, edge);
    TRY(graph_status(self->g));
    import_map_keys(self->g, &self->g->outputs[self->g->output_count - 1]);
    return graph_status(self->g);
}

static castor_status add_graph(importer *self, scope *in, const GraphProto *source) {
    TRY(add_initializers(self, in, source));
    for (size_t i = 0; i < source->n_input; i++)
        TRY(add_input(self, in, source->input[i]));
    TRY(add_nodes(self, in, source->node, source->n_node));
    for (size_t i = 0; i < source->n_output; i++)
        TRY(add_output(self, in, source->output[i]));
    return CASTOR_OK;
}

castor_status import_pending(importer *self, const pending *source) {
    if (source->edge->constant.values)
        return CASTOR_OK;
    castor_array array;
    castor_status status;
    if (source->tensor)
        status = import_tensor(&array, self->g, source->tensor, self->path);
    else if (source->sparse)
        status = import_sparse_tensor(&array, self->g, source->sparse, self->path);
    else
        status = import_constant(&array, self->g, source->attribute, self->path);
    if (status != CASTOR_OK)
        return FAIL(status, "constant '%s': %s", source->edge->name, castor_error());
    edge_set_constant(self->g, source->edge, &array, SECRECY_UNDECIDED);
    return CASTOR_OK;
}

static castor_status add_model(importer *self) {
    const ModelProto *model = self->model;
    if (!model)
        return FAIL(CASTOR_INVALID, "it is cut off, damaged or not an ONNX model");
    if (!model->graph || !model->n_opset_import)
        return FAIL(CASTOR_INVALID, "it is cut off or not an ONNX model: it has no %s",
                    model->graph ? "opset" : "graph");
    if (model->ir_version > ONNX_NEWEST_IR)
        return FAIL(CASTOR_INVALID, "it has IR version %" PRId64 ", and castor reads up to %d",
                    model->ir_version, ONNX_NEWEST_IR);
    if (model->n_functions > MAX_FUNCTIONS)
        return FAIL(CASTOR_INVALID, "it has over %d local functions", MAX_FUNCTIONS);
    scope top = {0};
    castor_status status = add_graph(self, &top, model->graph);
    tree_free(top.bindings);
    static_values_free(self->static_values);
    TRY(status);
    TRY(graph_sort(self->g));
    if (!graph_is_supported(self->g))
        return CASTOR_OK;
    for (const pending *source = self->constants; source; source = source->next)
        if (source->edge->uses)
            TRY(import_pending(self, source));
    TRY(name_narrow_types(self));
    return fold_long_integers(self);
}

castor_status import_onnx(graph *g, const void *bytes, size_t size, const char *path) {
    if (size == 0)
        return FAIL(CASTOR_INVALID, "it is empty, not an ONNX model");
    if (size > ONNX_MAX_BYTES)
        return FAIL(CASTOR_INVALID, "it is over 2 GiB, which no ONNX file is");
    region memory = {0};
    importer self = {g, proto_parse(&memory, &model_proto__descriptor, bytes, size), size,
                     .path = path};
    castor_status status = add_model(&self);
    tree_free(self.memos);
    region_free(&self.subgraphs);
    region_free(&memory);
    return status;
}
