/* Reading a public graph, which may come from anyone. */
#include <stdio.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/joint/policy.h"
#include "graph/passes/passes.h"
#include "graph/proto.h"
#include "graph/stream/kept.h"
#include "plan/fixed.h"
#include "proto/graph.pb-c.h"

#define MALFORMED(what) FAIL(CASTOR_INVALID, "%s is malformed", what)

typedef struct {
    graph *g;
    graph_edge **edges; /* by number, and NULL for 0 */
    size_t edge_count;
} unpacker;

/* Takes the type and shape alone. */
static castor_status describe_tensor(castor_array *out, const PublicTensor *tensor) {
    if (!tensor || tensor->n_dims > CASTOR_MAX_RANK || !castor_dtype_name(tensor->dtype))
        return MALFORMED("a tensor");
    *out = (castor_array){tensor->dtype, {.rank = (int)tensor->n_dims}, NULL};
    for (size_t axis = 0; axis < tensor->n_dims; axis++)
        out->shape.dims[axis] = tensor->dims[axis];
    return castor_shape_count(&out->shape) < 0 ? MALFORMED("a shape") : CASTOR_OK;
}

/* The caller frees *out. */
static castor_status unpack_tensor(castor_array *out, const PublicTensor *tensor) {
    castor_array like;
    TRY(describe_tensor(&like, tensor));
    bool real = dtype_is_float(like.dtype);
    size_t count = real ? tensor->n_floats : tensor->n_ints;
    if ((int64_t)count != castor_shape_count(&like.shape))
        return MALFORMED("a tensor's data");
    TRY(castor_array_zeros(out, like.dtype, &like.shape));
    for (size_t i = 0; i < count; i++)
        out->values[i] = real ? tensor->floats[i] : (double)tensor->ints[i];
    return CASTOR_OK;
}

static castor_status unpack_constant(unpacker *self, const PublicTensor *tensor) {
    graph_edge *edge = self->edges[self->edge_count++] = graph_add_edge(self->g, "a constant");
    TRY(graph_status(self->g));
    castor_array array;
    if (!tensor->has_frac) {
        TRY(unpack_tensor(&array, tensor));
        edge_set_constant(self->g, edge, &array, SECRECY_PUBLIC);
        return CASTOR_OK;
    }
    TRY(describe_tensor(&array, tensor));
    bool real = dtype_is_float(array.dtype);
    int shift = real && self->g->calibrated ? 2 * MOST_SIZE_BITS : 0;
    if (tensor->frac < -shift || tensor->frac > (real ? USABLE_BITS + shift : 0))
        return MALFORMED("a weight's scale");
    edge_set_constant(self->g, edge, &array, SECRECY_SECRET);
    edge->frac = tensor->frac;
    edge->sided = (real || edge->constant.dtype == CASTOR_INT64) && tensor->sided;
    return CASTOR_OK;
}

static castor_status unpack_attribute(graph *g, graph_node *node, const PublicAttribute *source) {
    castor_array array;
    switch (source->kind) {
    case ATTRIBUTE_INTS:
        node_set_ints(g, node, source->name, source->ints, source->n_ints);
        break;
    case ATTRIBUTE_FLOATS:
        node_set_floats(g, node, source->name, source->floats, source->n_floats);
        break;
    case ATTRIBUTE_TEXTS:
        node_set_texts(g, node, source->name, (const char *const *)source->texts, source->n_texts);
        break;
    case ATTRIBUTE_TENSOR:
        TRY(unpack_tensor(&array, source->tensor));
        node_set_tensor(g, node, source->name, &array);
        castor_array_free(&array);
        break;
    default:
        return MALFORMED("an attribute");
    }
    return graph_status(g);
}

static castor_status unpack_node(unpacker *self, const PublicNode *source, size_t label) {
    if (source->n_inputs > NODE_MAX_EDGES || source->n_attributes > NODE_MAX_ATTRIBUTES)
        return MALFORMED("a node");
    char name[24];
    snprintf(name, sizeof name, "%zu", label);
    graph_node *node = graph_add_node(self->g, NULL, source->domain, source->type, source->opset,
                                      NULL, 0, source->output_count);
    TRY(graph_status(self->g));
    node->name = graph_text(self->g, name);
    for (size_t i = source->n_inputs; i-- > 0;) {
        if (source->inputs[i] >= self->edge_count)
            return MALFORMED("the order of its nodes");
        node_set_input(self->g, node, i, self->edges[source->inputs[i]]);
    }
    for (size_t i = 0; i < node->out_count; i++)
        self->edges[self->edge_count++] = node->out[i];
    for (size_t i = 0; i < source->n_attributes; i++)
        TRY(unpack_attribute(self->g, node, source->attributes[i]));
    return graph_status(self->g);
}

static castor_status unpack_port(castor_port *out, const PublicPort *source) {
    if (source->n_dims > (source->any_rank ? 0 : CASTOR_MAX_RANK) ||
        source->n_dim_names != source->n_dims)
        return MALFORMED("a port");
    *out = (castor_port){source->name, source->dtype,
                         .shape.rank = source->any_rank ? CASTOR_FREE : (int)source->n_dims};
    for (size_t axis = 0; axis < source->n_dims; axis++) {
        if (source->dims[axis] < CASTOR_FREE)
            return MALFORMED("a port");
        out->shape.dims[axis] = source->dims[axis];
        out->dim_names[axis] = *source->dim_names[axis] ? source->dim_names[axis] : NULL;
    }
    return CASTOR_OK;
}

static castor_status make_room(unpacker *self, const PublicGraph *source) {
    enum { MOST_EDGES = 4 * GRAPH_MAX_NODES };
    size_t count = 1 + source->n_inputs + source->n_constants;
    for (size_t i = 0; i < source->n_nodes; i++) {
        if (source->nodes[i]->output_count < 1 || source->nodes[i]->output_count > NODE_MAX_EDGES)
            return MALFORMED("a node");
        count += source->nodes[i]->output_count;
    }
    if (count > MOST_EDGES)
        return FAIL(CASTOR_INVALID, "it has over %d edges", MOST_EDGES);
    self->edges = graph_alloc(self->g, count, sizeof(graph_edge *));
    self->edge_count = 1;
    return graph_status(self->g);
}

static castor_status unpack_sizes(unpacker *self, const PublicSizes *sizes, size_t node_count) {
    bool valid =
        sizes->edges.len == self->edge_count && sizes->nodes.len == node_count * SIZE_KINDS;
    for (size_t i = 1; valid && i < self->edge_count; i++)
        valid = size_from_code(&self->edges[i]->size, sizes->edges.data[i]);
    const uint8_t *code = sizes->nodes.data;
    for (graph_node *node = self->g->first; node; node = node->next)
        for (int kind = 0; valid && kind < SIZE_KINDS; kind++)
            valid = size_from_code(&node->sizes.of[kind], *code++);
    return valid ? CASTOR_OK : MALFORMED("the list of scales");
}

static castor_status unpack_graph(graph *g, const PublicGraph *source) {
    unpacker self = {.g = g};
    castor_port port;
    if (source->output_bits > MAX_OUTPUT_BITS)
        return MALFORMED("the outputs' scale");
    g->output_bits = (int)source->output_bits;
    g->strict = source->strict;
    g->calibrated = source->sizes != NULL;
    TRY(make_room(&self, source));
    for (size_t i = 0; i < source->n_inputs; i++) {
        TRY(unpack_port(&port, source->inputs[i]));
        self.edges[self.edge_count++] = graph_add_input(g, &port);
        TRY(graph_status(g));
        port_name_columns(g, &g->inputs[i], (const char *const *)source->inputs[i]->columns,
                          source->inputs[i]->n_columns);
    }
    for (size_t i = 0; i < source->n_constants; i++)
        TRY(unpack_constant(&self, source->constants[i]));
    for (size_t i = 0; i < source->n_nodes; i++)
        TRY(unpack_node(&self, source->nodes[i], i));
    for (size_t i = 0; i < source->n_outputs; i++) {
        uint32_t number = source->outputs[i]->edge;
        if (number == 0 || number >= self.edge_count)
            return MALFORMED("an output");
        TRY(unpack_port(&port, source->outputs[i]));
        graph_add_output(g, &port, self.edges[number]);
        TRY(graph_status(g));
        if (source->outputs[i]->kept_as)
            TRY(graph_keep_numbered(g, i, source->outputs[i]->kept_as - 1));
    }
    TRY(graph_status(g));
    if (source->least_output >= self.edge_count)
        return MALFORMED("the least output");
    g->least_output = self.edges[source->least_output];
    if (g->least_output &&
        (g->least_output->secrecy != SECRECY_SECRET || g->least_output->constant.shape.rank != 0))
        return MALFORMED("the least output");
    if (source->sizes)
        TRY(unpack_sizes(&self, source->sizes, source->n_nodes));
    TRY(policy_unpack(&g->policy, g, source));
    graph_prune(g);
    return graph_validate(g);
}

static castor_status parse(const PublicGraph **out, region *memory, const uint8_t *bytes,
                           size_t size) {
    if (size > MODEL_MAX_PACKED_BYTES)
        return FAIL(CASTOR_INVALID, "it is over %d MiB", MODEL_MAX_PACKED_BYTES >> 20);
    const PublicHeader *header = proto_parse(memory, &public_header__descriptor, bytes, size);
    if (header && (header->version < 1 || header->version > POLICY_FORMAT_VERSION))
        return FAIL(CASTOR_INVALID, "it has format version %u, and this castor reads 1 to %d",
                    header->version, POLICY_FORMAT_VERSION);
    region_free(memory);
    *out = proto_parse(memory, &public_graph__descriptor, bytes, size);
    bool whole = *out && ((*out)->version == 1 || ((*out)->has_output_bits && (*out)->has_strict));
    return whole ? CASTOR_OK : FAIL(CASTOR_INVALID, "it is cut off or damaged");
}

castor_status model_unpack(castor_model **out, const uint8_t *bytes, size_t size) {
    *out = NULL;
    region memory = {0};
    graph *g = NULL;
    const PublicGraph *source = NULL;
    castor_status status = parse(&source, &memory, bytes, size);
    if (status == CASTOR_OK)
        status = graph_create(&g, source->frac_bits);
    if (status == CASTOR_OK)
        status = unpack_graph(g, source);
    if (status == CASTOR_OK)
        status = model_index(out, g, source->public_weights);
    region_free(&memory);
    if (status == CASTOR_OK)
        return CASTOR_OK;
    graph_free(g);
    return FAIL(status, "the public graph: %s", castor_error());
}
