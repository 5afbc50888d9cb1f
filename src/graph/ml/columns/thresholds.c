#include "graph/ml/columns/thresholds.h"

#include <string.h>

#include "graph/ml/columns/trace.h"
#include "graph/ml/ml.h"
#include "graph/ops/expansion.h"
#include "graph/passes/fused.h"

/* The answer is BASE, plus IF_BELOW for a cell below its cut, plus IF_MISSING for a missing one. */
enum {
    IN_CELLS,
    IN_CUTS,
    IN_BASE,
    IN_IF_BELOW,
    IN_HIGH_CELLS,
    IN_HIGH_CUTS,
    IN_MISSING,
    IN_IF_MISSING
};

value *thresholds_function(op_context *op) {
    value *const *in = op->in;
    value *below = v_wide_less((wide_integer){in[IN_CELLS], in[IN_HIGH_CELLS]},
                               (wide_integer){in[IN_CUTS], in[IN_HIGH_CUTS]}, ORDER_PART_BITS);
    value *sum = v_add(v_within(in[IN_BASE], 1), v_mul_within(below, in[IN_IF_BELOW], 1));
    if (in[IN_MISSING])
        sum = v_add(sum, v_mul_within(in[IN_MISSING], in[IN_IF_MISSING], 1));
    return v_as_bit(sum);
}

typedef struct {
    const table_column *column;
    const char *comparison;
    double threshold;
    form_kind form;
} test;

static bool holds(const test *self, double source) {
    double x = column_apply(self->column, source);
    bool less = strncmp(self->comparison, "Less", strlen("Less")) == 0;
    return (less ? x < self->threshold : x > self->threshold) ||
           (x == self->threshold && strstr(self->comparison, "OrEqual"));
}

/* The least order at which the answer is not that of the lowest number. */
static int64_t find_cut(const test *self) {
    int64_t top = self->form == FORM_ORDER ? float_order(INFINITY) : double_order(INFINITY);
    int64_t low = -top, high = top + 1;
    bool first = holds(self, -INFINITY);
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        double x = self->form == FORM_ORDER ? float_of_order(middle) : double_of_order(middle);
        *(holds(self, x) == first ? &low : &high) = middle;
    }
    return high;
}

static void store(graph_edge *const *in, size_t at, const test *self) {
    int64_t cut = find_cut(self), unit = (int64_t)1 << ORDER_PART_BITS, high = cut / unit;
    int below = holds(self, -INFINITY), above = !below;
    in[IN_CUTS]->constant.values[at] = (double)(cut % unit);
    in[IN_BASE]->constant.values[at] = above;
    in[IN_IF_BELOW]->constant.values[at] = below - above;
    if (in[IN_HIGH_CUTS])
        in[IN_HIGH_CUTS]->constant.values[at] = (double)high;
    if (in[IN_IF_MISSING])
        in[IN_IF_MISSING]->constant.values[at] = holds(self, NAN) - (0 < cut ? below : above);
}

graph_edge *thresholds_compare(graph *g, graph_node *before, const char *comparison,
                               const graph_edge *x, const castor_array *thresholds) {
    const formula *e = &(formula){g, before};
    const table_view *view = x->table;
    if (!view || !dtype_is_float(view->dtype))
        return NULL;
    form_kind form = column_order_form(view->columns);
    bool filled = column_has_step(view->columns, COLUMN_FILL);
    for (const table_column *each = view->columns; each < view->columns + view->count; each++)
        if (!column_is_given(each) || column_order_form(each) != form ||
            column_has_step(each, COLUMN_FILL) != filled)
            return NULL;
    castor_shape row = view->shape, wide;
    row.dims[0] = 1;
    if (!shape_broadcast(&wide, &row, &thresholds->shape) || wide.rank != row.rank ||
        wide.dims[0] != 1)
        return NULL;
    graph_edge *in[THRESHOLD_INPUTS] = {
        table_read(e, view, (input_form){form, .takes_missing = filled})};
    if (form == FORM_ORDER64)
        in[IN_HIGH_CELLS] = table_read(e, view, (input_form){form, 1, .takes_missing = filled});
    if (filled)
        in[IN_MISSING] = table_read(e, view, (input_form){.kind = FORM_MISSING});
    for (size_t i = IN_CUTS; i < THRESHOLD_INPUTS; i++)
        if (i <= IN_IF_BELOW || (i == IN_HIGH_CUTS && in[IN_HIGH_CELLS]) ||
            (i == IN_IF_MISSING && filled))
            in[i] = ml_secret_integers(g, "thresholds", &wide, NULL);
    graph_node *node =
        graph_add_node(g, before, FUSED_DOMAIN, "Thresholds", FUSED_OPSET, in, THRESHOLD_INPUTS, 1);
    for (size_t i = 0; graph_status(g) == CASTOR_OK && i < (size_t)castor_shape_count(&wide); i++)
        store(in, i,
              &(test){&view->columns[broadcast_place(i, &wide, &row)], comparison,
                      thresholds->values[broadcast_place(i, &wide, &thresholds->shape)], form});
    return node_output(node, 0);
}

/* A scalar may be public, which is cheaper, and is left to the passes. */
castor_status thresholds_recognize(graph *g, graph_node *node) {
    const graph_edge *limits = node_input(node, 1);
    if (node->in_count != 2 || !limits || limits->kind != EDGE_CONSTANT ||
        limits->secrecy == SECRECY_PUBLIC || limits->constant.shape.rank == 0 ||
        !dtype_is_float(limits->constant.dtype))
        return CASTOR_OK;
    graph_edge *result = thresholds_compare(g, node, node->type, node->in[0], &limits->constant);
    return result ? ml_replace(g, node, result) : graph_status(g);
}
