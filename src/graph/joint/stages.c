/* Every stage lowers the whole graph, and so has the same scales. The plan keeps only what the
 * stage's outputs need. */
#include "graph/joint/stages.h"

#include <string.h>

#include "arith/indexing/arrange.h"
#include "arith/ports/joined.h"
#include "base/status.h"
#include "base/util.h"
#include "graph/evaluate.h"

static void count_stages(joint_stages *self) {
    const graph *g = self->model->graph;
    bool with_rows = false, without = false;
    for (size_t i = 0; i < g->output_count; i++) {
        const edge_rows *output = &self->edges[g->outputs[i].edge->id];
        self->has_rows[i] = output->axis != NO_AXIS;
        if (!self->model->graph->policy->recipients[i])
            continue;
        self->totals = MAX(self->totals, output->level);
        *(self->has_rows[i] ? &with_rows : &without) = true;
    }
    self->sliced = self->totals + with_rows;
    self->count = self->sliced + without;
}

castor_status stages_find(joint_stages *out, region *memory, const castor_model *model,
                          const castor_shape *shapes, bool by_id, int64_t all_rows) {
    const graph *g = model->graph;
    *out = (joint_stages){model, by_id, all_rows,
                          .edges = region_alloc(memory, g->edge_count, sizeof *out->edges),
                          .has_rows = region_alloc(memory, g->output_count + 1, sizeof(bool))};
    if (!out->edges || !out->has_rows)
        return CASTOR_NO_MEMORY;
    castor_status status = model_trace_totals(out->edges, model, shapes);
    if (status == CASTOR_OK)
        count_stages(out);
    if (out->totals > MAX_LEVELS)
        status = FAIL(CASTOR_INVALID, "it takes more than %d totals in a row", MAX_LEVELS);
    if (status != CASTOR_INVALID)
        return status;
    if (by_id)
        return FAIL(status, "this model's rows cannot be matched by id: %s", castor_error());
    memset(out->has_rows, 0, g->output_count * sizeof(bool));
    *out = (joint_stages){model, .whole = true, .has_rows = out->has_rows, .count = 1};
    return CASTOR_OK;
}

castor_status stages_find_declared(joint_stages *out, region *memory, const castor_model *model) {
    const graph *g = model->graph;
    castor_shape *shapes = region_alloc(memory, g->input_count + 1, sizeof *shapes);
    if (!shapes)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < g->input_count; i++) {
        const castor_shape *declared = &g->inputs[i].port.shape;
        shapes[i] = declared->rank == CASTOR_FREE ? *SHAPE(1, 1) : *declared;
        for (int axis = 0; axis < shapes[i].rank; axis++)
            shapes[i].dims[axis] = shapes[i].dims[axis] == CASTOR_FREE ? 1 : shapes[i].dims[axis];
    }
    return stages_find(out, memory, model, shapes, true, 1);
}

int64_t stages_runs(const joint_stages *self, int stage, int64_t slice_rows) {
    return stage < self->sliced ? (int64_t)ceil_div((size_t)self->all_rows, (size_t)slice_rows) : 1;
}

typedef struct {
    lowering_hooks hooks;
    const joint_stages *stages;
    int stage;
    const castor_shape *shapes;
    joined_rows rows;
    value *count;
    value **totals; /* by edge, with their whole range */
    int32_t total_count;
} stage_lowering;

static bool adds_totals(const stage_lowering *self) {
    return self->stage < self->stages->totals;
}

static bool is_sliced(const stage_lowering *self) {
    return self->stage < self->stages->sliced;
}

/* Leaves the inputs as they are. */
static value *begin(lowering_hooks *hooks, builder *b, size_t input) {
    stage_lowering *self = (stage_lowering *)hooks;
    const graph *g = self->stages->model->graph;
    if (input > 0)
        return NULL;
    self->totals = builder_alloc(b, g->edge_count, sizeof(value *));
    self->rows = joined_begin(b, self->stages->by_id, g->strict || g->calibrated,
                              self->shapes[0].dims[0], self->stages->all_rows);
    self->count = joined_count(&self->rows, adds_totals(self) && self->stage == 0);
    return NULL;
}

/* The node's input with the rows along axis 0, reduced along its other axes. */
static value *terms_of(const stage_lowering *self, const graph_node *node, value *x,
                       uint32_t reduced) {
    const edge_rows *in = &self->stages->edges[node->in[0]->id];
    int rank = x->shape.rank, kept = 0, order[CASTOR_MAX_RANK] = {in->axis}, placed = 1;
    for (uint32_t wanted = 0; wanted <= 1; wanted++)
        for (int axis = 0; axis < rank; axis++)
            if (axis != in->axis && (reduced >> axis & 1) == wanted) {
                order[placed++] = axis;
                kept += !wanted;
            }
    x = node_is(node, "ReduceSumSquare") ? v_mul(x, x) : node_is(node, "ReduceL1") ? v_abs(x) : x;
    x = v_transpose(x, order);
    if (!x)
        return NULL;
    int64_t outer = in->per_row / in->run, rows = self->rows.rows;
    int64_t left = shape_span(&x->shape, 1, 1 + kept), rest = shape_span(&x->shape, 1 + kept, rank);
    x = v_transpose(v_reshape(x, SHAPE(outer, rows, in->run, left, rest)), (int[]){1, 3, 0, 2, 4});
    x = v_merge_axes(x, 2, 5);
    if (outer * in->run * rest == 1)
        return x;
    return node_is(node, "ReduceMean") ? v_mean(x, 2) : v_sum(x, 2);
}

/* Replaces the result that the node has just been given, which is of one slice. */
static castor_status take_total(stage_lowering *self, value **values, const graph_node *node,
                                uint32_t reduced) {
    const graph_edge *edge = node->out[0];
    value *plain = values[edge->id];
    bool adding = adds_totals(self) && self->stages->edges[edge->id].level == self->stage + 1;
    value *terms = terms_of(self, node, values[node->in[0]->id], reduced);
    value *total = joined_total(&self->rows, terms, self->total_count++, adding);
    if (node_is(node, "ReduceMean"))
        total = joined_mean(&self->rows, total, self->count);
    else if (!dtype_is_float(plain->dtype))
        total = v_in_type(v_assume(total, 0x1p52), false);
    total = self->totals[edge->id] = v_reshape(total, &plain->shape);
    values[edge->id] = total ? v_assume(total, v_limit(total)) : NULL;
    return node_blame(node, builder_status(self->rows.builder));
}

/* What stands for the known value of an edge that follows the number of rows. */
static value *secret_count(const stage_lowering *self, const graph_edge *edge, value *known) {
    const edge_rows *rows = &self->stages->edges[edge->id];
    value *number = v_offset(v_scale(self->count, rows->each), rows->base);
    return v_reshape(v_cast(number, known->dtype), &known->shape);
}

static bool takes_secret(value *const *values, const graph_node *node) {
    for (size_t i = 0; i < node->in_count; i++)
        if (node_computes_with(node, i) && !values[node->in[i]->id]->known)
            return true;
    return false;
}

static castor_status evaluate(lowering_hooks *hooks, value **values, builder *b,
                              const graph_node *node) {
    stage_lowering *self = (stage_lowering *)hooks;
    const edge_rows *edges = self->stages->edges;
    value **known = builder_alloc(b, node->in_count + 1, sizeof(value *));
    bool secret = takes_secret(values, node);
    for (size_t i = 0; secret && i < node->in_count && builder_status(b) == CASTOR_OK; i++) {
        const graph_edge *in = node->in[i];
        if (node_computes_with(node, i) && edges[in->id].counts && values[in->id]->known) {
            known[i] = values[in->id];
            values[in->id] = secret_count(self, in, known[i]);
        }
    }
    TRY(builder_status(b));
    uint32_t mixed[OP_MIXED_INPUTS];
    TRY(node_evaluate(values, mixed, b, self->stages->model->graph, node));
    for (size_t i = 0; i < node->in_count; i++)
        if (known[i])
            values[node->in[i]->id] = known[i];
    if (node->row->rows == ROWS_RESHAPED && self->totals[node->in[0]->id])
        self->totals[node->out[0]->id] =
            v_reshape(self->totals[node->in[0]->id], &values[node->out[0]->id]->shape);
    bool totals = node->out[0] && edges[node->out[0]->id].is_total;
    return totals ? take_total(self, values, node, mixed[0]) : CASTOR_OK;
}

static bool withholds(lowering_hooks *hooks, size_t output) {
    const stage_lowering *self = (stage_lowering *)hooks;
    return adds_totals(self) || !self->stages->model->graph->policy->recipients[output] ||
           self->stages->has_rows[output] != is_sliced(self);
}

static value *deliver(lowering_hooks *hooks, size_t output, value *x) {
    const stage_lowering *self = (stage_lowering *)hooks;
    const graph_edge *edge = self->stages->model->graph->outputs[output].edge;
    if (withholds(hooks, output))
        return NULL;
    if (self->totals[edge->id])
        x = v_cast(self->totals[edge->id], x->dtype);
    else if (self->stages->edges[edge->id].counts)
        x = secret_count(self, edge, x);
    return joined_output(&self->rows, x, self->stages->has_rows[output]);
}

static castor_status finish(lowering_hooks *hooks, plan **out) {
    const stage_lowering *self = (stage_lowering *)hooks;
    if (self->stages->by_id && is_sliced(self) && !adds_totals(self))
        v_output(self->rows.counted, PORT_COUNTED);
    return joined_finish(out, &self->rows, is_sliced(self), self->stage == self->stages->count - 1);
}

castor_status stages_lower(plan **out, const joint_stages *self, int stage,
                           const castor_shape *shapes, size_t memory_limit) {
    *out = NULL;
    if (stage < 0 || stage >= self->count)
        return FAIL(CASTOR_INVALID, "the job has no stage %d", stage);
    if (self->whole)
        return model_lower(out, self->model, shapes, memory_limit);
    stage_lowering work = {.hooks = {begin, evaluate, deliver, withholds, finish},
                           .stages = self,
                           .stage = stage,
                           .shapes = shapes};
    return model_lower_with(out, self->model, shapes, &work.hooks, memory_limit);
}
