/* Writing the public graph. All that the daemons learn of a model passes through this file. */
#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/joint/policy.h"
#include "graph/op.h"
#include "graph/passes/passes.h"
#include "proto/graph.pb-c.h"

typedef struct {
    region memory;
    uint32_t *numbers; /* by edge */
    uint32_t edge_count;
    PublicGraph message;
} packer;

/* A message of this type with its defaults, or NULL. */
static void *new_message(packer *self, const ProtobufCMessageDescriptor *type) {
    void *message = region_alloc(&self->memory, 1, type->sizeof_message);
    if (message)
        protobuf_c_message_init(type, message);
    return message;
}

static PublicTensor *pack_tensor(packer *self, const castor_array *array, bool with_values) {
    PublicTensor *tensor = new_message(self, &public_tensor__descriptor);
    if (!tensor)
        return NULL;
    tensor->dtype = array->dtype;
    tensor->n_dims = (size_t)array->shape.rank;
    tensor->dims = (int64_t *)array->shape.dims;
    size_t count = with_values ? (size_t)castor_shape_count(&array->shape) : 0;
    if (dtype_is_float(array->dtype)) {
        tensor->n_floats = count;
        tensor->floats = count ? array->values : NULL;
        return tensor;
    }
    tensor->n_ints = count;
    tensor->ints = region_alloc(&self->memory, count, sizeof *tensor->ints);
    for (size_t i = 0; tensor->ints && i < count; i++)
        tensor->ints[i] = op_saturate(array->values[i]);
    return tensor->ints ? tensor : NULL;
}

static castor_status pack_constant(packer *self, const graph_edge *edge) {
    if (!edge || edge->kind != EDGE_CONSTANT || self->numbers[edge->id])
        return CASTOR_OK;
    bool public = edge->secrecy == SECRECY_PUBLIC;
    PublicTensor *tensor = pack_tensor(self, &edge->constant, public);
    if (!tensor)
        return CASTOR_NO_MEMORY;
    tensor->has_frac = !public;
    tensor->frac = edge->frac;
    tensor->has_sided = tensor->sided = edge->sided;
    self->message.constants[self->message.n_constants++] = tensor;
    self->numbers[edge->id] = ++self->edge_count;
    return CASTOR_OK;
}

static castor_status pack_attribute(PublicAttribute **out, packer *self,
                                    const graph_attribute *source) {
    PublicAttribute *attribute = *out = new_message(self, &public_attribute__descriptor);
    if (!attribute)
        return CASTOR_NO_MEMORY;
    attribute->name = (char *)source->name;
    attribute->kind = source->kind;
    attribute->n_ints = source->ints ? source->count : 0;
    attribute->ints = (int64_t *)source->ints;
    attribute->n_floats = source->floats ? source->count : 0;
    attribute->floats = (double *)source->floats;
    attribute->n_texts = source->texts ? source->count : 0;
    attribute->texts = (char **)source->texts;
    if (source->kind != ATTRIBUTE_TENSOR)
        return CASTOR_OK;
    attribute->tensor = pack_tensor(self, &source->tensor, true);
    return attribute->tensor ? CASTOR_OK : CASTOR_NO_MEMORY;
}

static castor_status pack_node(packer *self, const graph_node *source) {
    size_t attribute_count = 0;
    for (const graph_attribute *each = source->attributes; each; each = each->next)
        attribute_count++;
    PublicNode *node = new_message(self, &public_node__descriptor);
    if (!node)
        return CASTOR_NO_MEMORY;
    node->domain = (char *)source->domain;
    node->type = (char *)source->type;
    node->opset = source->opset;
    node->output_count = (uint32_t)source->out_count;
    node->inputs = region_alloc(&self->memory, source->in_count, sizeof *node->inputs);
    node->attributes = region_alloc(&self->memory, attribute_count, sizeof(void *));
    if (!node->inputs || !node->attributes)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < source->in_count; i++)
        node->inputs[node->n_inputs++] = source->in[i] ? self->numbers[source->in[i]->id] : 0;
    for (size_t i = 0; i < source->out_count; i++) {
        self->edge_count++;
        if (source->out[i])
            self->numbers[source->out[i]->id] = self->edge_count;
    }
    for (const graph_attribute *each = source->attributes; each; each = each->next)
        TRY(pack_attribute(&node->attributes[node->n_attributes++], self, each));
    self->message.nodes[self->message.n_nodes++] = node;
    return CASTOR_OK;
}

static castor_status pack_port(PublicPort **out, packer *self, const graph_port *source) {
    PublicPort *port = *out = new_message(self, &public_port__descriptor);
    char **names = region_alloc(&self->memory, CASTOR_MAX_RANK, sizeof *names);
    if (!port || !names)
        return CASTOR_NO_MEMORY;
    port->name = (char *)source->port.name;
    port->dtype = source->port.dtype;
    port->any_rank = source->port.shape.rank == CASTOR_FREE;
    port->n_dims = port->n_dim_names = (size_t)MAX(source->port.shape.rank, 0);
    port->dims = (int64_t *)source->port.shape.dims;
    port->dim_names = names;
    for (size_t axis = 0; axis < port->n_dims; axis++)
        names[axis] = (char *)(source->port.dim_names[axis] ? source->port.dim_names[axis] : "");
    port->n_columns = source->column_count;
    port->columns = (char **)source->columns;
    port->has_kept_as = source->kept_as != 0;
    port->kept_as = (uint32_t)source->kept_as;
    port->edge = self->numbers[source->edge->id];
    return CASTOR_OK;
}

static castor_status pack_sizes(packer *self, const castor_model *model) {
    PublicSizes *sizes = self->message.sizes = new_message(self, &public_sizes__descriptor);
    uint8_t *edges = region_alloc(&self->memory, self->edge_count + 1, 1);
    uint8_t *nodes = region_alloc(&self->memory, model->node_count, SIZE_KINDS);
    if (!sizes || !edges || !nodes)
        return CASTOR_NO_MEMORY;
    for (const graph_edge *edge = model->graph->edges; edge; edge = edge->next)
        if (self->numbers[edge->id])
            edges[self->numbers[edge->id]] = size_code(edge->size);
    for (size_t i = 0; i < model->node_count * SIZE_KINDS; i++)
        nodes[i] = size_code(model->nodes[i / SIZE_KINDS]->sizes.of[i % SIZE_KINDS]);
    sizes->edges = (ProtobufCBinaryData){self->edge_count + 1, edges};
    sizes->nodes = (ProtobufCBinaryData){model->node_count * SIZE_KINDS, nodes};
    return CASTOR_OK;
}

static castor_status pack_graph(packer *self, const castor_model *model) {
    const graph *g = model->graph;
    PublicGraph *message = &self->message;
    message->version = g->policy ? POLICY_FORMAT_VERSION : MODEL_FORMAT_VERSION;
    message->frac_bits = g->frac_bits;
    message->public_weights = model->public_weights;
    message->has_output_bits = message->has_strict = true;
    message->output_bits = (uint32_t)g->output_bits;
    message->strict = g->strict;
    self->numbers = region_alloc(&self->memory, g->edge_count, sizeof *self->numbers);
    message->inputs = region_alloc(&self->memory, g->input_count, sizeof(void *));
    message->constants = region_alloc(&self->memory, g->edge_count, sizeof(void *));
    message->nodes = region_alloc(&self->memory, model->node_count, sizeof(void *));
    message->outputs = region_alloc(&self->memory, g->output_count, sizeof(void *));
    if (!self->numbers || !message->inputs || !message->constants || !message->nodes ||
        !message->outputs)
        return CASTOR_NO_MEMORY;

    for (size_t i = 0; i < g->input_count; i++) {
        self->numbers[g->inputs[i].edge->id] = ++self->edge_count;
        TRY(pack_port(&message->inputs[message->n_inputs++], self, &g->inputs[i]));
    }
    for (const graph_node *node = g->first; node; node = node->next)
        for (size_t i = 0; i < node->in_count; i++)
            TRY(pack_constant(self, node->in[i]));
    for (size_t i = 0; i < g->output_count; i++)
        TRY(pack_constant(self, g->outputs[i].edge));
    TRY(pack_constant(self, g->least_output));
    message->has_least_output = g->least_output != NULL;
    message->least_output = g->least_output ? self->numbers[g->least_output->id] : 0;
    for (const graph_node *node = g->first; node; node = node->next)
        TRY(pack_node(self, node));
    for (size_t i = 0; i < g->output_count; i++)
        TRY(pack_port(&message->outputs[message->n_outputs++], self, &g->outputs[i]));
    TRY(policy_pack(message, &self->memory, g->policy));
    return g->calibrated ? pack_sizes(self, model) : CASTOR_OK;
}

static castor_status serialise(uint8_t **bytes, size_t *size, const PublicGraph *message) {
    size_t needed = public_graph__get_packed_size(message);
    if (needed > MODEL_MAX_PACKED_BYTES)
        return FAIL(CASTOR_INVALID, "the model's public graph takes %zu MiB, and the limit is %d",
                    needed >> 20, MODEL_MAX_PACKED_BYTES >> 20);
    *bytes = malloc(needed);
    if (!*bytes)
        return FAIL_NO_MEMORY();
    *size = public_graph__pack(message, *bytes);
    return CASTOR_OK;
}

castor_status model_pack(uint8_t **bytes, size_t *size, const castor_model *self) {
    *bytes = NULL;
    *size = 0;
    TRY(graph_require_supported(self->graph));
    packer work = {.message = PUBLIC_GRAPH__INIT};
    castor_status status = pack_graph(&work, self);
    if (status == CASTOR_OK)
        status = serialise(bytes, size, &work.message);
    region_free(&work.memory);
    return status;
}
