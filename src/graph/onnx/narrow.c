/* Following ONNX's narrow types through a graph that holds their values in wider ones. */
#include "base/status.h"
#include "graph/onnx/importer.h"
#include "io/elements.h"

static int constant_type(const pending *source) {
    const AttributeProto *attribute = source->attribute;
    const SparseTensorProto *sparse = attribute ? attribute->sparse_tensor : source->sparse;
    const TensorProto *tensor = sparse ? sparse->values : attribute ? attribute->t : source->tensor;
    return tensor ? tensor->data_type : 0;
}

static int64_t input_type(const int64_t *types, const graph_node *node, size_t input) {
    return node_input(node, input) ? types[node->in[input]->id] : 0;
}

/* Right if it is narrow, and of no use otherwise. */
static int64_t result_type(const int64_t *types, const graph_node *node) {
    if (node_is(node, "Cast"))
        return node_int(node, "to", 0);
    if (node_is(node, "CastLike Where"))
        return input_type(types, node, 1);
    bool quantizes = name_listed("QuantizeLinear", node->type);
    if (quantizes || name_listed("DequantizeLinear", node->type)) {
        int64_t named = node_int(node, "output_dtype", 0);
        return named ? named : input_type(types, node, quantizes ? 2 : 1);
    }
    bool own_type = node_is(node, "ArgMax ArgMin Equal Greater GreaterOrEqual IsInf IsNaN Less "
                                  "LessOrEqual NonZero Shape Size");
    return own_type ? 0 : input_type(types, node, 0);
}

castor_status name_narrow_types(importer *self) {
    graph *g = self->g;
    int64_t *types = graph_alloc(g, g->edge_count, sizeof *types);
    TRY(graph_status(g));
    for (const pending *source = self->constants; source; source = source->next)
        types[source->edge->id] = constant_type(source);
    for (size_t i = 0; i < g->input_count; i++)
        types[g->inputs[i].edge->id] = self->input_types[i];
    for (graph_node *node = g->first; node; node = node->next) {
        int64_t type = result_type(types, node);
        if (!narrow_type_of(type))
            continue;
        for (size_t i = 0; i < (node_is(node, "Split") ? node->out_count : 1); i++)
            if (node->out[i])
                types[node->out[i]->id] = type;
        if (name_listed("QuantizeLinear", node->type))
            node_set_ints(g, node, "output_dtype", &type, 1);
        if (node_is(node, "CastLike")) {
            graph_attribute *kept = node->attributes;
            node_become(g, node, "", "Cast", node->opset);
            node->attributes = kept;
            node->in_count = 1;
            node_set_ints(g, node, "to", &type, 1);
        }
    }
    return graph_status(g);
}
