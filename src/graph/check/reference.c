#include "graph/check/reference.h"

#include <stdlib.h>

#include "base/status.h"

/* Each node has a builder of its own, so that its temporaries end with it. */
static castor_status run_node(reference *self, value **values, builder *b, const lowering *lowered,
                              const graph_node *node) {
    for (size_t i = 0; i < node->in_count; i++)
        if (node->in[i]) {
            size_t id = node->in[i]->id;
            value *like = lowered->values[id];
            values[id] = v_known(b, like->dtype, &like->shape, self->values[id]);
            values[id] = like->known ? values[id] : v_standing_for_secret(values[id]);
        }
    TRY(node_evaluate(values, NULL, b, self->graph, node));
    for (size_t i = 0; i < node->out_count; i++) {
        if (!node->out[i] || !node->out[i]->uses)
            continue;
        size_t id = node->out[i]->id;
        if (!shape_equal(&values[id]->shape, &lowered->values[id]->shape))
            return node_blame(node, FAIL(CASTOR_INVALID, "its shape depends on a secret"));
        TRY(value_copy(&self->results[id], values[id]));
        self->values[id] = self->results[id].values;
    }
    return CASTOR_OK;
}

/* What the plan knows already, such as arithmetic on shapes, is taken from there. */
static bool borrow_known(reference *self, const lowering *lowered, const graph_node *node) {
    bool all = true;
    for (size_t i = 0; i < node->out_count; i++) {
        value *x = node->out[i] ? lowered->values[node->out[i]->id] : NULL;
        if (x && x->known)
            self->values[node->out[i]->id] = v_data(x);
        all &= !x || x->known;
    }
    return all;
}

static castor_status run_nodes(reference *self, value **values, const castor_model *model,
                               const lowering *lowered, inner_sizes *sizes) {
    for (size_t label = 0; label < model->node_count; label++) {
        const graph_node *node = model->nodes[label];
        bool known = borrow_known(self, lowered, node);
        TRY(builder_status(lowered->builder));
        if (known)
            continue;
        builder *b = NULL;
        TRY(builder_create(&b, self->graph->frac_bits, 0));
        builder_measure(b, sizes ? &sizes[label] : NULL);
        castor_status status = run_node(self, values, b, lowered, node);
        builder_free(b);
        TRY(status);
    }
    return CASTOR_OK;
}

castor_status reference_run(reference *out, const castor_model *model, const lowering *lowered,
                            const castor_array *inputs, inner_sizes *sizes) {
    const graph *g = model->graph;
    *out = (reference){g, calloc(g->edge_count, sizeof *out->values),
                       calloc(g->edge_count, sizeof *out->results)};
    value **values = builder_alloc(lowered->builder, g->edge_count, sizeof(value *));
    if (!out->values || !out->results || !values)
        return FAIL_NO_MEMORY();
    for (const graph_edge *edge = g->edges; edge; edge = edge->next)
        out->values[edge->id] = edge->constant.values;
    for (size_t i = 0; i < g->input_count; i++)
        out->values[g->inputs[i].edge->id] = inputs[i].values;
    return run_nodes(out, values, model, lowered, sizes);
}

void reference_free(reference *self) {
    for (size_t id = 0; self->results && id < self->graph->edge_count; id++)
        castor_array_free(&self->results[id]);
    free(self->results);
    free(self->values);
    *self = (reference){0};
}
