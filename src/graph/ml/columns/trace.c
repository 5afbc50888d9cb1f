#include "graph/ml/columns/trace.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "graph/evaluate.h"
#include "graph/ml/ml.h"
#include "graph/passes/passes.h"
#include "plan/fixed.h"

enum {
    MOST_COLUMNS = 1 << 16,
    MOST_CELLS = 1 << 20,  /* in a table whose rows are fixed */
    MOST_TRACED = 1 << 22, /* columns, in all of a graph */
    MOST_STEPS = 16,
    MOST_DEPTH = 256, /* of the nodes behind a value whose shape is wanted */
    SCRATCH_BYTES = 1 << 28,
    TRIES = 2
};

/* Two batches show which axis is the free one. */
static castor_shape tried_shape(castor_shape shape, int try) {
    if (shape.dims[0] == CASTOR_FREE)
        shape.dims[0] = 2 + try;
    return shape;
}

static castor_shape joint_shape(const castor_shape tried[TRIES]) {
    castor_shape shape = tried[0];
    if (shape.rank > 0 && !shape_equal(&shape, &tried[1]))
        shape.dims[0] = CASTOR_FREE;
    for (int try = 0; try < TRIES; try++) {
        castor_shape expected = tried_shape(shape, try);
        shape.rank = shape_equal(&expected, &tried[try]) ? shape.rank : 0;
    }
    return shape;
}

/* Gives the edge a view whose columns the caller fills in, or NULL if it can have none. */
static table_column *add_view(graph *g, graph_edge *edge, castor_dtype dtype, castor_shape shape) {
    castor_shape tried = tried_shape(shape, 0);
    int64_t cells = shape.rank > 0 ? castor_shape_count(&tried) : 0;
    size_t count = cells > 0 ? (size_t)(cells / tried.dims[0]) : 0;
    if (!edge || !count || count > MOST_COLUMNS || cells > MOST_CELLS || dtype == CASTOR_TEXT ||
        g->traced_columns + count > MOST_TRACED)
        return NULL;
    g->traced_columns += count;
    table_column *columns = graph_alloc(g, count, sizeof *columns);
    table_view view = {shape, dtype, count, columns};
    edge->table = columns ? graph_copy(g, &view, 1, sizeof view) : NULL;
    return edge->table ? columns : NULL;
}

static void make_source(graph *g, graph_edge *edge, castor_dtype dtype, castor_shape shape) {
    table_column *columns = add_view(g, edge, dtype, shape);
    for (size_t i = 0; columns && i < edge->table->count; i++)
        columns[i] = (table_column){edge, (int64_t)i, NULL};
}

void table_trace_inputs(graph *g) {
    for (const graph_port *input = g->inputs; input < g->inputs + g->input_count; input++)
        if (input->port.shape.rank <= 2 && castor_dtype_name(input->port.dtype))
            make_source(g, input->edge, input->port.dtype, input->port.shape);
}

/* ---- The shape of a computed value, from lowering the nodes behind it ---- */

typedef struct {
    const graph *g;
    builder *b;
    value **values;
    int try;
} sizer;

static value *stand_in(const sizer *self, const graph_edge *edge) {
    const castor_array *array = &edge->constant;
    if (edge->kind == EDGE_CONSTANT)
        return dtype_is_float(array->dtype) && edge->secrecy != SECRECY_PUBLIC
                   ? v_weight(self->b, 0, array->dtype, &array->shape,
                              edge->frac ? edge->frac : WEIGHT_FRAC_BITS, true)
                   : v_known(self->b, array->dtype, &array->shape, array->values);
    for (size_t i = 0; i < self->g->input_count; i++) {
        const castor_port *port = &self->g->inputs[i].port;
        castor_shape shape = tried_shape(port->shape, self->try);
        if (self->g->inputs[i].edge == edge && shape.rank >= 0 && castor_shape_count(&shape) > 0)
            return v_input(self->b, (int32_t)i, port->dtype, &shape);
    }
    return NULL;
}

static value *lowered(const sizer *self, const graph_edge *edge, int depth) {
    graph_node *node = edge->kind == EDGE_RESULT ? edge->producer : NULL;
    if (self->values[edge->id])
        return self->values[edge->id];
    if (!node)
        return self->values[edge->id] = stand_in(self, edge);
    if (depth == MOST_DEPTH || !node->row || node_validate(node) != CASTOR_OK)
        return NULL;
    for (size_t i = 0; i < node->in_count; i++) {
        if (node->in[i]) /* a rewrite's new results are not yet counted */
            node->in[i]->uses = MAX(node->in[i]->uses, 1);
        if (node->in[i] && !lowered(self, node->in[i], depth + 1))
            return NULL;
    }
    bool done = node_evaluate(self->values, NULL, self->b, self->g, node) == CASTOR_OK;
    return done ? self->values[edge->id] : NULL;
}

static bool find_shape(castor_shape *shape, castor_dtype *dtype, const graph *g,
                       const graph_edge *edge, int try) {
    sizer work = {g, NULL, calloc(g->edge_count, sizeof(value *)), try};
    value *x = work.values && builder_create(&work.b, g->frac_bits, SCRATCH_BYTES) == CASTOR_OK
                   ? lowered(&work, edge, 0)
                   : NULL;
    if (x) {
        *shape = x->shape;
        *dtype = x->dtype;
    }
    builder_free(work.b);
    free(work.values);
    return x;
}

const table_view *table_of(graph *g, graph_edge *edge) {
    if (!edge || edge->table || edge->kind != EDGE_RESULT)
        return edge ? edge->table : NULL;
    castor_shape tried[TRIES];
    castor_dtype dtype = 0;
    for (int try = 0; try < TRIES; try++)
        if (!find_shape(&tried[try], &dtype, g, edge, try))
            return NULL;
    make_source(g, edge, dtype, joint_shape(tried));
    return edge->table;
}

/* ---- Operators that move columns. They are run on the columns' numbers. ---- */

typedef struct {
    const graph_node *node;
    size_t operands, total; /* the first inputs, which are tables, and all their columns */
    builder *b;
    value **values;
} mover;

static value *numbered(const mover *self, const table_view *view, size_t first, int try) {
    castor_shape shape = tried_shape(view->shape, try);
    value *rows = v_scale(v_unsqueeze(v_iota(self->b, shape.dims[0]), 1), (double)self->total);
    value *places = v_offset(v_iota(self->b, (int64_t)view->count), (double)first);
    return v_reshape(v_add(rows, places), &shape);
}

static bool run_on_numbers(const mover *self, const graph *g, int try) {
    const graph_node *node = self->node;
    for (size_t i = 0, first = 0; i < node->in_count; i++) {
        const graph_edge *in = node->in[i];
        if (i < self->operands) {
            self->values[in->id] = numbered(self, in->table, first, try);
            first += in->table->count;
        } else if (in) {
            self->values[in->id] =
                v_known(self->b, in->constant.dtype, &in->constant.shape, in->constant.values);
        }
    }
    uint32_t mixed[OP_MIXED_INPUTS];
    return builder_status(self->b) == CASTOR_OK &&
           node_evaluate(self->values, mixed, self->b, g, node) == CASTOR_OK && !(mixed[0] & 1);
}

static bool keeps_rows(const mover *self, value *result, int try) {
    int64_t rows = tried_shape(self->node->in[0]->table->shape, try).dims[0];
    const double *numbers = result ? v_data(result) : NULL;
    if (!numbers || result->shape.rank == 0 || result->shape.dims[0] != rows)
        return false;
    int64_t count = castor_shape_count(&result->shape) / rows;
    for (int64_t i = 0, total = (int64_t)self->total; i < rows * count; i++) {
        int64_t first = (int64_t)numbers[i % count];
        if (first >= total || (int64_t)numbers[i] != first + i / count * total)
            return false;
    }
    return true;
}

static void note_moved(const mover *self, graph *g, graph_edge *edge, value *const found[TRIES]) {
    if (!keeps_rows(self, found[0], 0) || !keeps_rows(self, found[1], 1))
        return;
    table_column *all = builder_alloc(self->b, self->total, sizeof *all);
    for (size_t i = 0, first = 0; all && i < self->operands; i++) {
        const table_view *view = self->node->in[i]->table;
        memcpy(all + first, view->columns, view->count * sizeof *all);
        first += view->count;
    }
    castor_shape shape = joint_shape((castor_shape[]){found[0]->shape, found[1]->shape});
    const double *numbers = all ? v_data(found[0]) : NULL;
    table_column *columns =
        numbers ? add_view(g, edge, self->node->in[0]->table->dtype, shape) : NULL;
    for (size_t i = 0; columns && i < edge->table->count; i++)
        columns[i] = all[(size_t)numbers[i]];
}

static void follow(mover *self, graph *g) {
    const graph_node *node = self->node;
    self->values = builder_alloc(self->b, g->edge_count, sizeof(value *));
    value *(*found)[TRIES] = builder_alloc(self->b, node->out_count, sizeof *found);
    for (int try = 0; try < TRIES; try++) {
        if (!self->values || !found || !run_on_numbers(self, g, try))
            return;
        for (size_t i = 0; i < node->out_count; i++)
            found[i][try] = node->out[i] ? self->values[node->out[i]->id] : NULL;
    }
    for (size_t i = 0; i < node->out_count; i++)
        note_moved(self, g, node->out[i], found[i]);
}

static void trace_move(graph *g, const graph_node *node) {
    mover work = {node, .operands = node_is(node, "Concat") ? node->in_count : 1};
    bool any = false;
    if (node_validate(node) != CASTOR_OK)
        return;
    for (size_t i = 0; i < node->in_count; i++) {
        if (i >= work.operands && node->in[i] && node->in[i]->kind != EDGE_CONSTANT)
            return;
        any |= i < work.operands && node->in[i]->table;
    }
    for (size_t i = 0; i < work.operands; i++) {
        const table_view *view = any ? table_of(g, node->in[i]) : NULL;
        if (!view || view->dtype != node->in[0]->table->dtype)
            return;
        work.total += view->count;
    }
    if (builder_create(&work.b, g->frac_bits, SCRATCH_BYTES) == CASTOR_OK)
        follow(&work, g);
    builder_free(work.b);
}

/* ---- Operators that add steps ---- */

typedef struct {
    column_operation operation;
    castor_dtype dtype;
    castor_array numbers; /* broadcast over the table */
    double sign;
} change;

static change by_list(column_operation operation, number_list list, double sign,
                      castor_dtype dtype) {
    castor_array row = {dtype, *SHAPE((int64_t)list.count), (double *)list.at};
    row.shape.rank = list.count != 1;
    return (change){operation, dtype, row, sign};
}

static change by_number(column_operation operation, double number, castor_dtype dtype) {
    static const double one = 1;
    return by_list(operation, (number_list){&one, 1}, number, dtype);
}

size_t broadcast_place(size_t at, const castor_shape *to, const castor_shape *from) {
    size_t place = 0, stride = 1;
    for (int back = 1; back <= from->rank; back++) {
        size_t length = (size_t)to->dims[to->rank - back];
        size_t own = (size_t)from->dims[from->rank - back];
        place += own == 1 ? 0 : at % length * stride;
        stride *= own;
        at /= length;
    }
    return place;
}

static int step_count(const table_column *column) {
    int count = 0;
    for (const column_step *each = column->last; each; each = each->before)
        count++;
    return count;
}

static void add_steps(graph *g, graph_edge *result, const table_view *view, const change *changes,
                      size_t count) {
    castor_shape row = view->shape;
    row.dims[0] = 1;
    castor_shape wide = row;
    for (size_t k = 0; k < count; k++)
        if (!shape_broadcast(&wide, &wide, &changes[k].numbers.shape) || wide.rank != row.rank ||
            wide.dims[0] != 1)
            return;
    for (size_t i = 0; i < view->count; i++)
        if (step_count(&view->columns[i]) >= MOST_STEPS)
            return;
    castor_shape shape = wide;
    shape.dims[0] = view->shape.dims[0];
    table_column *columns = add_view(g, result, changes[count - 1].dtype, shape);
    column_step *steps =
        columns ? graph_alloc(g, result->table->count * count, sizeof *steps) : NULL;
    for (size_t i = 0; columns && i < result->table->count; i++) {
        columns[i] = view->columns[broadcast_place(i, &wide, &row)];
        for (const change *each = changes; steps && each < changes + count; each++) {
            double number = each->numbers.values[broadcast_place(i, &wide, &each->numbers.shape)];
            *steps =
                (column_step){columns[i].last, each->operation, each->sign * number, each->dtype};
            columns[i].last = steps++;
        }
    }
}

static bool is_plain_float(castor_dtype dtype) {
    return dtype == CASTOR_FLOAT32 || dtype == CASTOR_FLOAT64;
}

static bool is_constant(const graph_edge *edge, castor_dtype dtype) {
    return edge && edge->kind == EDGE_CONSTANT && edge->constant.dtype == dtype;
}

enum { MOST_CHANGES = 4 };

static size_t changes_of_arithmetic(change *out, const graph_node *node, size_t table,
                                    castor_dtype dtype) {
    const graph_edge *other = node_input(node, 1 - table);
    if (!is_plain_float(dtype) || !is_constant(other, dtype) || (table && node_is(node, "Div")))
        return 0;
    size_t count = 0;
    bool minus = node_is(node, "Sub");
    if (minus && table)
        out[count++] = by_number(COLUMN_MUL, -1, dtype);
    column_operation operation = node_is(node, "Mul")   ? COLUMN_MUL
                                 : node_is(node, "Div") ? COLUMN_DIV
                                                        : COLUMN_ADD;
    out[count++] = (change){operation, dtype, other->constant, minus && !table ? -1 : 1};
    return count;
}

static size_t changes_of_clip(change *out, const graph_node *node, castor_dtype dtype) {
    size_t count = 0;
    for (size_t i = 1; i <= 2; i++) {
        const graph_edge *limit = node_input(node, i);
        if (limit && !is_constant(limit, dtype))
            return 0;
        if (limit)
            out[count++] =
                (change){i == 1 ? COLUMN_AT_LEAST : COLUMN_AT_MOST, dtype, limit->constant, 1};
    }
    return count;
}

static size_t changes_of_scaler(change *out, graph *g, const graph_node *node, castor_dtype dtype) {
    castor_dtype inner = dtype == CASTOR_FLOAT64 ? dtype : CASTOR_FLOAT32;
    size_t count = 0;
    if (dtype != inner)
        out[count++] = by_number(COLUMN_CAST, 0, inner);
    out[count++] = by_list(COLUMN_ADD, ml_numbers(g, node, "offset"), -1, inner);
    out[count++] = by_list(COLUMN_MUL, ml_numbers(g, node, "scale"), 1, inner);
    if (inner != CASTOR_FLOAT32)
        out[count++] = by_number(COLUMN_CAST, 0, CASTOR_FLOAT32);
    return count;
}

static size_t changes_of(change *out, graph *g, const graph_node *node, size_t table) {
    castor_dtype dtype = node->in[table]->table->dtype;
    if (node_is(node, "Add Div Mul Sub"))
        return changes_of_arithmetic(out, node, table, dtype);
    if (node_is(node, "Clip"))
        return changes_of_clip(out, node, dtype);
    if (ml_node_is(node, "Scaler"))
        return changes_of_scaler(out, g, node, dtype);
    if (ml_node_is(node, "Imputer")) {
        *out = by_list(COLUMN_FILL, ml_numbers(g, node, "imputed_value_floats"), 1, dtype);
        return is_plain_float(dtype) && isnan(node_float(node, "replaced_value_float", 0));
    }
    castor_dtype to = (castor_dtype)node_int(node, "to", 0);
    *out = by_number(COLUMN_CAST, 0, to);
    return node_is(node, "Cast") &&
           (is_plain_float(to) || (to == CASTOR_INT64 && !dtype_is_float(dtype)));
}

void table_trace(graph *g, graph_node *node) {
    if (!node_input(node, 0) || node->out_count == 0 || !node->out[0])
        return;
    if (ml_node_is(node->in[0]->producer, "LabelEncoder") && !node->in[0]->is_text)
        table_of(g, node->in[0]);
    if (node_is(node, "Concat Flatten Gather Identity Reshape Slice Split Squeeze Unsqueeze") ||
        ml_node_is(node, "ArrayFeatureExtractor")) {
        trace_move(g, node);
        return;
    }
    size_t table = node_is(node, "Add Mul Sub") && node->in[0]->kind == EDGE_CONSTANT;
    const table_view *view = node_input(node, table) ? node->in[table]->table : NULL;
    change changes[MOST_CHANGES];
    size_t count = view ? changes_of(changes, g, node, table) : 0;
    if (count && node_is(node, "Cast") && changes->dtype == view->dtype)
        node->out[0]->table = view;
    else if (count)
        add_steps(g, node->out[0], view, changes, count);
}
