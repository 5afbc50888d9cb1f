#include "graph/evaluate.h"

#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/ops/integers.h"
#include "graph/passes/passes.h"
#include "graph/stream/kept.h"
#include "plan/fixed.h"

static size_t slots(size_t present, int most) {
    return MAX(present, most == OP_VARIADIC ? 1 : (size_t)MAX(most, 1));
}

static castor_status run_operator(value **values, op_context *op) {
    const graph_node *node = op->node;
    value **in =
        builder_alloc(op->builder, slots(node->in_count, op->row->max_inputs), sizeof(value *));
    op->out =
        builder_alloc(op->builder, slots(node->out_count, op->row->max_outputs), sizeof(value *));
    TRY(builder_status(op->builder));
    for (size_t i = 0; i < node->in_count; i++) {
        in[i] = node->in[i] ? values[node->in[i]->id] : NULL;
        if (in[i] && !in[i]->known && inputs_have(op->row->publics, i))
            return FAIL(CASTOR_INVALID, "its input %zu must be public, but is secret", i);
    }
    op->in = in;
    op->out[0] = op->row->function(op);
    TRY(builder_status(op->builder));
    for (size_t i = 0; i < node->out_count; i++) {
        if (!op_wants(op, i))
            continue;
        if (!op->out[i])
            return FAIL(CASTOR_INVALID, "output %zu is not supported", i);
        values[node->out[i]->id] = op->out[i];
    }
    return CASTOR_OK;
}

castor_status node_evaluate(value **values, uint32_t mixed[OP_MIXED_INPUTS], builder *b,
                            const graph *g, const graph_node *node) {
    op_context op = {b,
                     node,
                     node->row,
                     node->opset,
                     g->frac_bits,
                     g->calibrated,
                     .in_count = node->in_count,
                     .out_count = node->out_count};
    TRY(node_blame(node, run_operator(values, &op)));
    if (mixed)
        memcpy(mixed, op.mixed, sizeof op.mixed);
    return CASTOR_OK;
}

value *value_as_stored(value *x) {
    return x && x->known && x->dtype == CASTOR_FLOAT32 ? v_cast(x, CASTOR_FLOAT32) : x;
}

/* Elsewhere, as in a reduction or a cast of floats, runtimes differ or saturate. */
static bool wraps(value **values, const graph_node *node) {
    return node_is(node, "Add Sub Mul Neg BitShift Cast CastLike") &&
           !dtype_is_float(values[node->in[0]->id]->dtype);
}

castor_status node_fit_integers(value **values, builder *b, const graph_node *node) {
    TRY(node_blame(node, op_check_integers(values, node)));
    for (size_t i = 0; i < node->out_count; i++)
        if (node->out[i])
            values[node->out[i]->id] = v_in_type(values[node->out[i]->id], wraps(values, node));
    return node_blame(node, builder_status(b));
}

castor_status value_copy(castor_array *out, value *known) {
    const double *data = v_data(known);
    TRY(builder_status(known->builder));
    TRY(castor_array_zeros(out, known->dtype, &known->shape));
    size_t count = (size_t)castor_shape_count(&known->shape);
    if (count)
        memcpy(out->values, data, count * sizeof *data);
    return CASTOR_OK;
}

static void add_constant(lowering *self, const castor_model *model, const graph_edge *edge) {
    if (!edge || edge->kind != EDGE_CONSTANT || self->values[edge->id])
        return;
    const castor_array *array = &edge->constant;
    value *x = edge->secrecy == SECRECY_PUBLIC
                   ? v_known(self->builder, array->dtype, &array->shape, array->values)
               : edge->sided ? v_sided_weight(self->builder, edge->weight, array->dtype,
                                              &array->shape, edge->frac)
                             : v_weight(self->builder, edge->weight, array->dtype, &array->shape,
                                        edge->frac, model->public_weights);
    int *frac = self->weight_fracs ? &self->weight_fracs[edge->weight] : NULL;
    self->values[edge->id] = model->graph->calibrated ? v_weight_of_size(x, edge->size, frac) : x;
}

/* An operator on integers may use floats inside, but counts on their default scale. */
static bool has_floats(const lowering *self, const graph_node *node) {
    for (size_t i = 0; i < node->in_count; i++)
        if (node->in[i] && dtype_is_float(self->values[node->in[i]->id]->dtype))
            return true;
    return node->out[0] && node->out[0]->size > 0;
}

static castor_status add_node(lowering *self, const castor_model *model, size_t label) {
    const graph_node *node = model->nodes[label];
    builder_label(self->builder, (int32_t)label);
    for (size_t i = 0; i < node->in_count; i++)
        add_constant(self, model, node->in[i]);
    bool calibrated = model->graph->calibrated && has_floats(self, node);
    builder_calibrate(self->builder, calibrated ? &node->sizes : NULL);
    TRY(self->hooks
            ? self->hooks->evaluate(self->hooks, self->values, self->builder, node)
            : node_evaluate(self->values, self->mixed[label], self->builder, model->graph, node));
    TRY(node_fit_integers(self->values, self->builder, node));
    for (size_t i = 0; i < node->out_count; i++) {
        const graph_edge *edge = node->out[i];
        value *x = edge ? value_as_stored(self->values[edge->id]) : NULL;
        if (x)
            self->values[edge->id] = calibrated ? v_of_size(x, edge->size) : x;
    }
    return node_blame(node, builder_status(self->builder));
}

static castor_status add_output(lowering *self, const castor_model *model, size_t index) {
    const graph_port *output = &model->graph->outputs[index];
    add_constant(self, model, output->edge);
    value *x = self->values[output->edge->id];
    TRY(builder_status(self->builder));
    castor_dtype declared = output->port.dtype;
    if (dtype_is_float(x->dtype) != dtype_is_float(declared) ||
        (x->dtype == CASTOR_TEXT) != (declared == CASTOR_TEXT))
        return FAIL(CASTOR_INVALID, "it is declared as %s, but is %s", castor_dtype_name(declared),
                    castor_dtype_name(x->dtype));
    /* A last rescale belongs to the node that made it necessary. */
    for (size_t label = 0; label < model->node_count; label++)
        if (model->nodes[label] == output->edge->producer)
            builder_label(self->builder, (int32_t)label);
    x = x->dtype == declared ? x : v_cast(x, declared);
    v_release(x && self->hooks ? self->hooks->output(self->hooks, index, x) : x, (int32_t)index,
              model->graph->output_bits);
    return builder_status(self->builder);
}

/* The largest rounding error that a public factor has magnified. */
static double magnified_error(const lowering *self, const castor_model *model) {
    double largest = 0;
    for (const graph_node *node = model->graph->first; node; node = node->next)
        if (node_is(node, "Mul Div") &&
            (self->values[node->in[0]->id]->known || self->values[node->in[1]->id]->known))
            largest = MAX(largest, v_rounding_error(self->values[node->out[0]->id]));
    return largest;
}

static value *first_element(value *x) {
    for (int axis = 0; x && axis < x->shape.rank; axis++)
        x = v_slice(x, axis, 0, 1, 1);
    return x;
}

/* An output's first element stands for its size. Labels have none, and count as zero. */
static castor_status doubt_small_outputs(lowering *self, const castor_model *model) {
    const graph *g = model->graph;
    double for_factors = fixed_least_exact(magnified_error(self, model), g->frac_bits);
    if (!g->least_output && for_factors == 0)
        return CASTOR_OK;
    value *least = v_scalar(self->builder, CASTOR_FLOAT64, for_factors), *label = NULL;
    add_constant(self, model, g->least_output);
    if (g->least_output)
        least = v_add(self->values[g->least_output->id], least);
    bool sized = false;
    for (size_t i = 0; i < g->output_count; i++) {
        value *x = self->values[g->outputs[i].edge->id];
        if (x->known || (self->hooks && self->hooks->withholds(self->hooks, i)))
            continue;
        sized |= dtype_is_float(x->dtype);
        if (dtype_is_float(x->dtype))
            v_doubt_within(first_element(x), least);
        else
            label = first_element(x);
    }
    if (!sized)
        v_doubt_within(v_scale(label, 0), least);
    return builder_status(self->builder);
}

static castor_status lower(lowering *out, const castor_model *model, const castor_shape *shapes,
                           size_t memory_limit) {
    static const inner_sizes no_sizes;
    const graph *g = model->graph;
    TRY(graph_require_supported(g));
    TRY(model_accepts(model, shapes, g->input_count));
    TRY(builder_create(&out->builder, g->frac_bits, memory_limit));
    builder_limit_work(out->builder, USUAL_KNOWN_WORK);
    out->values = builder_alloc(out->builder, g->edge_count, sizeof(value *));
    out->mixed = builder_alloc(out->builder, model->node_count, sizeof *out->mixed);
    TRY(builder_status(out->builder));
    for (size_t i = 0; i < g->input_count; i++) {
        const graph_port *input = &g->inputs[i];
        value *own = out->hooks ? out->hooks->input(out->hooks, out->builder, i) : NULL;
        out->values[input->edge->id] =
            own ? own
                : v_input_of_size(out->builder, (int32_t)i, input->port.dtype, &shapes[i],
                                  g->calibrated ? input->edge->size : 0);
    }
    TRY(builder_status(out->builder));
    for (size_t label = 0; label < model->node_count; label++)
        TRY(add_node(out, model, label));
    builder_calibrate(out->builder, g->calibrated ? &no_sizes : NULL);
    for (size_t i = 0; i < g->output_count; i++) {
        castor_status status = add_output(out, model, i);
        if (status != CASTOR_OK)
            return FAIL(status, "output '%s': %s", g->outputs[i].port.name, castor_error());
    }
    return g->calibrated ? CASTOR_OK : doubt_small_outputs(out, model);
}

castor_status lowering_run(lowering *out, const castor_model *model, const castor_shape *shapes,
                           size_t memory_limit) {
    *out = (lowering){0};
    return lower(out, model, shapes, memory_limit);
}

castor_status lowering_weight_fracs(int *fracs, const castor_model *model,
                                    const castor_shape *shapes) {
    for (size_t i = 0; i < model->weight_count; i++)
        fracs[i] = model->weights[i]->frac;
    lowering sizing = {.weight_fracs = fracs};
    castor_status status = lower(&sizing, model, shapes, 0);
    builder_free(sizing.builder);
    return status;
}

castor_status model_lower(plan **out, const castor_model *self, const castor_shape *shapes,
                          size_t memory_limit) {
    *out = NULL;
    TRY(graph_allows_runs(self->graph));
    return model_lower_with(out, self, shapes, NULL, memory_limit);
}

castor_status model_lower_with(plan **out, const castor_model *self, const castor_shape *shapes,
                               lowering_hooks *hooks, size_t memory_limit) {
    *out = NULL;
    lowering lowered = {.hooks = hooks};
    castor_status status = lower(&lowered, self, shapes, memory_limit);
    if (status == CASTOR_OK && (self->graph->strict || self->graph->calibrated))
        builder_make_strict(lowered.builder);
    if (status == CASTOR_OK)
        status = hooks && hooks->finish ? hooks->finish(hooks, out)
                                        : builder_finish(out, lowered.builder);
    builder_free(lowered.builder);
    return status;
}
