/* The keys of a ZipMap output. They are the names of classes, so only the owner has them. */
#include "base/status.h"
#include "graph/ml/ml.h"
#include "graph/model.h"
#include "graph/onnx/importer.h"

void import_map_keys(graph *g, graph_port *output) {
    const graph_node *node = output->edge->producer;
    while (node_is(node, "Identity") && node_input(node, 0))
        node = node->in[0]->producer;
    if (!node || !name_listed("ZipMap", node->type))
        return;
    const graph_edge *labels = ml_labels(g, node, "classlabels_int64s", "classlabels_strings");
    castor_array *keys = labels ? graph_copy(g, &labels->constant, 1, sizeof *keys) : NULL;
    if (!keys)
        return;
    /* Nothing reads that edge, so its own values will be dropped. */
    keys->values =
        graph_copy(g, keys->values, (size_t)castor_shape_count(&keys->shape), sizeof(double));
    output->map_keys = keys;
}

const castor_array *castor_model_map_keys(const castor_model *self, size_t index) {
    return self && index < self->graph->output_count ? self->graph->outputs[index].map_keys : NULL;
}
