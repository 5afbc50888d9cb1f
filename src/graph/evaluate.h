/* Running nodes on values: one in float64, or a whole model into a plan. */
#ifndef CASTOR_GRAPH_EVALUATE_H
#define CASTOR_GRAPH_EVALUATE_H

#include "graph/model.h"
#include "graph/op.h"

/* Runs a node on values[id] of its inputs, and sets those of its outputs that are used. `mixed`,
 * unless NULL, gets what the operator told op_mixes. */
castor_status node_evaluate(value **values, uint32_t mixed[OP_MIXED_INPUTS], builder *b,
                            const graph *g, const graph_node *node);

/* Wraps the known integers among a node's results into their type as onnxruntime does, or refuses.
 */
castor_status node_fit_integers(value **values, builder *b, const graph_node *node);

/* A known float32 value as onnxruntime would hold it, which matters in arithmetic on shapes. */
value *value_as_stored(value *x);

/* The caller frees *out. */
castor_status value_copy(castor_array *out, value *known);

/* What a step of a stream, or a stage of a joint job, does in its own way. A NULL from `input`
 * leaves that input as it is, and one from `output` withholds that output. */
typedef struct lowering_hooks lowering_hooks;
struct lowering_hooks {
    value *(*input)(lowering_hooks *self, builder *b, size_t index);
    castor_status (*evaluate)(lowering_hooks *self, value **values, builder *b,
                              const graph_node *node);
    value *(*output)(lowering_hooks *self, size_t index, value *x);
    /* Whether no one sees an output of this plan, so that its size raises no doubt. */
    bool (*withholds)(lowering_hooks *self, size_t index);
    castor_status (*finish)(lowering_hooks *self, plan **out); /* NULL for builder_finish */
};

/* model_lower, with hooks unless they are NULL. */
castor_status model_lower_with(plan **out, const castor_model *self, const castor_shape *shapes,
                               lowering_hooks *hooks, size_t memory_limit);

/* A model built for some input shapes. It all belongs to the builder. */
typedef struct {
    builder *builder;
    value **values;                     /* by edge; NULL for one that is not used */
    uint32_t (*mixed)[OP_MIXED_INPUTS]; /* by label */
    int *weight_fracs;                  /* see lowering_weight_fracs */
    lowering_hooks *hooks;
} lowering;

/* Free out->builder in any case. */
castor_status lowering_run(lowering *out, const castor_model *model, const castor_shape *shapes,
                           size_t memory_limit);

/* For each weight of a calibrated model, the finest scale at which no node needs to rescale it. */
castor_status lowering_weight_fracs(int *fracs, const castor_model *model,
                                    const castor_shape *shapes);

#endif
