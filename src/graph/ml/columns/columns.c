#include "graph/ml/columns/columns.h"

#include <string.h>

#include "graph/ops/family.h"
#include "graph/passes/fused.h"

static void set_unless_zero(graph *g, graph_node *node, const char *name, int64_t number) {
    if (number)
        node_set_ints(g, node, name, &number, 1);
}

static graph_edge *one_run(graph *g, graph_node *before, graph_edge *input,
                           const input_form *form) {
    graph_node *node =
        graph_add_node(g, before, FUSED_DOMAIN, "Columns", FUSED_OPSET, &input, 1, 1);
    if (!node)
        return NULL;
    set_unless_zero(g, node, "form", form->kind);
    set_unless_zero(g, node, "part", form->part);
    set_unless_zero(g, node, "takes_missing", form->takes_missing);
    set_unless_zero(g, node, "single", form->single);
    set_unless_zero(g, node, "first_column", form->first_column);
    set_unless_zero(g, node, "columns", form->columns);
    return node->out[0];
}

graph_edge *columns_in_form(graph *g, graph_node *before, graph_edge *input, const int64_t *columns,
                            size_t count, input_form form) {
    graph_edge **runs = graph_alloc(g, count, sizeof(graph_edge *));
    if (!input || !runs)
        return NULL;
    form.first_column = form.columns = 0;
    if (!columns || count == 0)
        return one_run(g, before, input, &form);
    size_t run_count = 0;
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && columns[end] == columns[end - 1] + 1)
            end++;
        form.first_column = columns[first];
        form.columns = (int64_t)(end - first);
        runs[run_count++] = one_run(g, before, input, &form);
    }
    if (run_count == 1)
        return runs[0];
    graph_node *joined = graph_add_node(g, before, "", "Concat", FUSED_OPSET, runs, run_count, 1);
    if (!joined)
        return NULL;
    node_set_ints(g, joined, "axis", &(int64_t){-1}, 1);
    return joined->out[0];
}

static int small_int(const graph_node *node, const char *name) {
    return (int)MIN(MAX(node_int(node, name, 0), -1), INT16_MAX);
}

bool node_form(input_form *out, const graph_node *node) {
    if (!node || strcmp(node->domain, FUSED_DOMAIN) != 0 || strcmp(node->type, "Columns") != 0)
        return false;
    *out = (input_form){(form_kind)small_int(node, "form"), small_int(node, "part"),
                        node_int(node, "takes_missing", 0), node_int(node, "single", 0),
                        node_int(node, "first_column", 0),  node_int(node, "columns", 0)};
    return true;
}

value *columns_function(op_context *op) {
    value *x = op->in[0];
    input_form form;
    if (!node_form(&form, op->node) || !form_is_valid(&form) || op->node->in[0]->kind != EDGE_INPUT)
        return REFUSE(op, "it takes an input of the model, and a form that castor knows");
    if ((x->dtype == CASTOR_TEXT) != (form.kind == FORM_DIGEST))
        return REFUSE(op, "input '%s' is %s, but is used as %s", op->node->in[0]->name,
                      castor_dtype_name(x->dtype), x->dtype == CASTOR_TEXT ? "numbers" : "text");
    int last = x->shape.rank - 1;
    if (form.columns && (last < 0 || form.first_column + form.columns > x->shape.dims[last]))
        return REFUSE(op, "input '%s' has no column %" PRId64, op->node->in[0]->name,
                      form.first_column + form.columns - 1);
    if (form.columns)
        op_mixes(op, 0, last, last + 1);
    return v_in_form(x, &form, op->calibrated && op->node->out[0] ? op->node->out[0]->size : 0);
}
