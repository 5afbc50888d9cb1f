/* Whether a model keeps the rows of a batch apart. It is built for one, two and three rows, which
 * shows the axis of each edge that grows with the batch. Each node must then carry that axis from
 * its inputs to its outputs, as its row of the table allows, and nothing else that it computes with
 * may depend on the number of rows. A joint job also allows totals over the rows. */
#include "graph/rows.h"

#include <stdlib.h>
#include <string.h>

#include "arith/indexing/arrange.h"
#include "base/status.h"
#include "base/util.h"
#include "graph/evaluate.h"
#include "graph/ml/ml.h"

enum { BATCHES = 3, BATCH_BYTES = 1 << 30 };

typedef struct {
    const graph *graph;
    lowering batches[BATCHES]; /* batch t has t + 1 rows */
    edge_rows *edges;
    bool takes_totals;
} tracer;

static value *value_in(const tracer *self, int batch, const graph_edge *edge) {
    return edge ? self->batches[batch].values[edge->id] : NULL;
}

static edge_rows find_axis(const tracer *self, const graph_edge *edge) {
    const castor_shape *one = &value_in(self, 0, edge)->shape;
    const castor_shape *two = &value_in(self, 1, edge)->shape;
    edge_rows found = {.axis = NO_AXIS};
    for (int axis = 0; axis < one->rank; axis++)
        if (one->dims[axis] != two->dims[axis])
            found = (edge_rows){axis, one->dims[axis], .run = one->dims[axis]};
    for (int batch = 1; batch < BATCHES; batch++) {
        castor_shape expected = *one;
        if (found.axis != NO_AXIS)
            expected.dims[found.axis] *= batch + 1;
        value *x = value_in(self, batch, edge);
        found.irregular |=
            !shape_equal(&x->shape, &expected) || x->known != value_in(self, 0, edge)->known;
    }
    return found;
}

/* Whether a known value is the same in every batch, and all along the axis that grows. */
static bool is_steady(const tracer *self, const graph_edge *edge, int axis) {
    value *first = value_in(self, 0, edge);
    first = axis == NO_AXIS ? first : v_slice(first, axis, 0, 1, 1);
    for (int batch = 0; batch < BATCHES; batch++) {
        value *x = value_in(self, batch, edge);
        const double *found = v_data(x), *expected = v_data(v_expand(first, &x->shape));
        size_t bytes = (size_t)castor_shape_count(&x->shape) * sizeof *found;
        if (bytes && (!found || !expected || memcmp(found, expected, bytes) != 0))
            return false;
    }
    return true;
}

bool node_computes_with(const graph_node *node, size_t input) {
    return node->in[input] && !inputs_have(node->row->shape_only | node->row->publics, input);
}

/* Whether the result follows this input with no threshold that a larger batch could cross. */
static bool follows_evenly(const tracer *self, const graph_node *node, size_t input) {
    if (node_is(node, "Cast")) {
        castor_dtype to = value_in(self, 0, node->out[0])->dtype;
        return dtype_is_float(to) ||
               (to != CASTOR_BOOL && !dtype_is_float(value_in(self, 0, node->in[0])->dtype));
    }
    bool moves =
        node->row->rows == ROWS_RESHAPED || node_is(node, "Gather Slice Split Expand Transpose");
    return (moves && input == 0) || node_is(node, "Concat Add Sub Mul");
}

/* Exporters divide a sum by the first size of a shape, or by that less one. */
static void trace_count(const tracer *self, edge_rows *out, const graph_edge *edge) {
    double at[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        value *x = value_in(self, batch, edge);
        const double *data = castor_shape_count(&x->shape) == 1 ? v_data(x) : NULL;
        if (!data)
            return;
        at[batch] = *data;
    }
    out->each = at[1] - at[0];
    out->base = at[0] - out->each;
    out->counts = at[2] - at[1] == out->each;
    out->level = out->counts;
}

static void trace_known(tracer *self, const graph_node *node, const graph_edge *edge) {
    edge_rows *out = &self->edges[edge->id];
    out->varies = out->irregular || !is_steady(self, edge, out->axis);
    for (size_t i = 0; i < node->in_count; i++) {
        /* Where the result grows with the batch, a parameter has only given it its size. */
        bool sizes = out->axis != NO_AXIS && inputs_have(node->row->publics, i);
        if (!node->in[i] || sizes || inputs_have(node->row->shape_only, i))
            continue;
        const edge_rows *in = &self->edges[node->in[i]->id];
        out->suspect |= in->suspect || (in->varies && !follows_evenly(self, node, i));
    }
    if (self->takes_totals && out->varies && !out->irregular && !out->suspect)
        trace_count(self, out, edge);
}

/* ArrayFeatureExtractor lays the numbers that it finds out as a reshape would their indices. */
static bool reshapes(const tracer *self, const graph_node *node, size_t input) {
    return node->row->rows == ROWS_RESHAPED ||
           (input == 1 && ml_node_is(node, "ArrayFeatureExtractor") &&
            self->edges[node->in[0]->id].axis == NO_AXIS &&
            value_in(self, 0, node->in[0])->dtype != CASTOR_TEXT);
}

/* A reshape keeps the distance between rows, counted in elements. */
static bool carry_through_reshape(const tracer *self, edge_rows *out, const graph_edge *source,
                                  const graph_edge *edge) {
    const edge_rows *in = &self->edges[source->id];
    const castor_shape *from = &value_in(self, 0, source)->shape;
    const castor_shape *to = &value_in(self, 0, edge)->shape;
    int64_t distance = in->run * shape_span(from, in->axis + 1, from->rank);
    int64_t after = shape_span(to, out->axis + 1, to->rank);
    if (distance == 0 || after == 0 || distance % after != 0)
        return false;
    out->run = distance / after;
    return out->per_row % out->run == 0;
}

/* Whether one input's rows reach the output apart. Sets out->run for the first secret one. */
static bool carry(const tracer *self, edge_rows *out, bool *has_run, size_t label,
                  const graph_node *node, size_t input) {
    const edge_rows *in = &self->edges[node->in[input]->id];
    uint32_t mixed = self->batches[BATCHES - 1].mixed[label][MIN(input, OP_MIXED_INPUTS - 1)];
    if (node->row->rows == ROWS_UNKNOWN || mixed >> in->axis & 1 || in->per_row != out->per_row)
        return false;
    if (node->row->rows == ROWS_LEADING && (input != 0 || in->axis != 0 || out->axis != 0))
        return false;
    if (value_in(self, 0, node->in[input])->known)
        return true;
    if (!*has_run)
        out->run = in->run;
    *has_run = true;
    return out->run == in->run;
}

/* Whether a value with no rows is copied to each of them, as a class token is. */
static bool is_spread(const tracer *self, const graph_node *node, const graph_edge *edge) {
    const castor_shape *from = &value_in(self, 0, node->in[0])->shape;
    int axis = self->edges[edge->id].axis - (value_in(self, 0, edge)->shape.rank - from->rank);
    return node->row->rows == ROWS_REPEATED && (axis < 0 || from->dims[axis] == 1);
}

static bool parameters_hold(const tracer *self, const graph_node *node) {
    bool sizes = node->row->rows == ROWS_RESHAPED || node->row->rows == ROWS_REPEATED ||
                 node_is(node, "Resize");
    for (size_t i = 0; i < node->in_count; i++) {
        if (!node->in[i] || inputs_have(node->row->shape_only, i))
            continue;
        const edge_rows *in = &self->edges[node->in[i]->id];
        if (in->counts && node_computes_with(node, i))
            continue;
        if ((in->varies || in->suspect) && !(sizes && inputs_have(node->row->publics, i)))
            return false;
    }
    return true;
}

/* For each element of the node's result, its row-major place in input 0. NULL on failure. */
static const double *places_picked(const tracer *self, int batch, const graph_node *node) {
    const lowering *built = &self->batches[batch];
    value **data = &built->values[node->in[0]->id], **result = &built->values[node->out[0]->id];
    value *real_data = *data, *real_result = *result;
    *data =
        v_reshape(v_iota(built->builder, castor_shape_count(&real_data->shape)), &real_data->shape);
    bool done =
        *data && node_evaluate(built->values, NULL, built->builder, self->graph, node) == CASTOR_OK;
    const double *places = done ? v_data(*result) : NULL;
    *data = real_data;
    *result = real_result;
    return places;
}

static bool rows_lead(const edge_rows *edge) {
    return edge->axis == 0 && edge->run == edge->per_row;
}

/* Exporters write mask[range(batch), ...] as a look-up whose public positions name the rows. */
static bool picks_from_own_row(const tracer *self, const graph_node *node) {
    if (!node_is(node, "Gather GatherND") || !value_in(self, 0, node->in[1])->known ||
        self->edges[node->in[1]->id].suspect || !rows_lead(&self->edges[node->in[0]->id]) ||
        !rows_lead(&self->edges[node->out[0]->id]))
        return false;
    int64_t taken = castor_shape_count(&value_in(self, 0, node->out[0])->shape);
    double stride = (double)castor_shape_count(&value_in(self, 0, node->in[0])->shape);
    const double *alone = places_picked(self, 0, node);
    for (int batch = 1; batch < BATCHES; batch++) {
        const double *places = places_picked(self, batch, node);
        for (int64_t row = 0; row <= batch; row++)
            for (int64_t i = 0; i < taken; i++)
                if (!alone || !places || places[row * taken + i] != alone[i] + (double)row * stride)
                    return false;
    }
    return true;
}

static bool is_total(const tracer *self, size_t label, const graph_node *node) {
    if (!self->takes_totals || !node_is(node, "ReduceSum ReduceMean ReduceSumSquare ReduceL1"))
        return false;
    int axis = self->edges[node->in[0]->id].axis;
    return axis != NO_AXIS && self->batches[BATCHES - 1].mixed[label][0] >> axis & 1 &&
           (!node_is(node, "ReduceMean") || dtype_is_float(value_in(self, 0, node->in[0])->dtype));
}

static bool trace_secret(tracer *self, size_t label, const graph_node *node,
                         const graph_edge *edge) {
    edge_rows *out = &self->edges[edge->id];
    if (out->irregular)
        return false;
    for (size_t i = 0; i < node->in_count; i++)
        if (node_computes_with(node, i))
            out->level = MAX(out->level, self->edges[node->in[i]->id].level);
    if (picks_from_own_row(self, node))
        return true;
    if (!parameters_hold(self, node))
        return false;
    out->is_total = is_total(self, label, node);
    out->level += out->is_total;
    if (out->is_total)
        return true;
    bool fed = false, has_run = false;
    for (size_t i = 0; i < node->in_count; i++) {
        if (!node_computes_with(node, i) || self->edges[node->in[i]->id].axis == NO_AXIS)
            continue;
        if (out->axis == NO_AXIS)
            return false;
        if (reshapes(self, node, i))
            return carry_through_reshape(self, out, node->in[i], edge);
        if (!carry(self, out, &has_run, label, node, i))
            return false;
        fed = true;
    }
    return fed || out->axis == NO_AXIS || is_spread(self, node, edge);
}

static bool may_leave(const tracer *self, const edge_rows *out) {
    bool placed = rows_lead(out) || (self->takes_totals && out->axis == NO_AXIS);
    return out->counts || (placed && !out->varies && !out->suspect);
}

static castor_status trace(tracer *self, const castor_model *model) {
    const graph *g = model->graph;
    for (const graph_edge *edge = g->edges; edge; edge = edge->next)
        if (value_in(self, 0, edge))
            self->edges[edge->id] = find_axis(self, edge);
    for (size_t label = 0; label < model->node_count; label++) {
        const graph_node *node = model->nodes[label];
        for (size_t i = 0; i < node->out_count; i++) {
            value *x = value_in(self, 0, node->out[i]);
            if (x && x->known)
                trace_known(self, node, node->out[i]);
            else if (x && !trace_secret(self, label, node, node->out[i]))
                return node_blame(node, FAIL(CASTOR_INVALID, "it mixes rows, and is no sum or "
                                                             "mean of floats over them"));
        }
    }
    for (size_t i = 0; i < g->output_count; i++)
        if (!may_leave(self, &self->edges[g->outputs[i].edge->id]))
            return FAIL(CASTOR_INVALID,
                        "output '%s' is neither a total nor has the rows along its first axis",
                        g->outputs[i].port.name);
    return CASTOR_OK;
}

static castor_status build_batches(tracer *self, const castor_model *model, castor_shape *shapes) {
    for (int batch = 0; batch < BATCHES; batch++) {
        for (size_t i = 0; i < model->graph->input_count; i++)
            shapes[i].dims[0] = batch + 1;
        TRY(lowering_run(&self->batches[batch], model, shapes, BATCH_BYTES));
    }
    return CASTOR_OK;
}

static castor_status trace_model(tracer *self, const castor_model *model,
                                 const castor_shape *shapes) {
    size_t count = model->graph->input_count;
    for (size_t i = 0; i < count; i++)
        if (shapes[i].rank == 0 || shapes[i].dims[0] != shapes[0].dims[0])
            return FAIL(CASTOR_INVALID, "input '%s' does not have the rows along its first axis",
                        model->graph->inputs[i].port.name);
    if (count == 0)
        return FAIL(CASTOR_INVALID, "the model has no input");
    castor_shape *small = malloc(count * sizeof *small);
    if (!small)
        return FAIL_NO_MEMORY();
    castor_status status = build_batches(self, model, memcpy(small, shapes, count * sizeof *small));
    if (status == CASTOR_OK)
        status = trace(self, model);
    for (int batch = 0; batch < BATCHES; batch++)
        builder_free(self->batches[batch].builder);
    free(small);
    return status;
}

castor_status model_trace_totals(edge_rows *edges, const castor_model *self,
                                 const castor_shape *shapes) {
    return trace_model(&(tracer){self->graph, .edges = edges, .takes_totals = true}, self, shapes);
}

bool model_rows_independent(const castor_model *self, const castor_shape *shapes) {
    tracer work = {self->graph, .edges = calloc(self->graph->edge_count, sizeof *work.edges)};
    bool independent = work.edges && trace_model(&work, self, shapes) == CASTOR_OK;
    free(work.edges);
    return independent;
}
