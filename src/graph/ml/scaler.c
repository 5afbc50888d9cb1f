#include "graph/ml/scaler.h"

#include <string.h>

#include "graph/ml/columns/affine.h"
#include "graph/ml/columns/bayes.h"
#include "graph/ml/columns/power.h"
#include "graph/ml/ml.h"
#include "graph/passes/secrecy/round.h"

enum { MOST_COLUMNS = 1 << 12 };

value *scaler_function(op_context *op) {
    value *x = op->in[SCALER_X];
    x = dtype_is_float(x->dtype) ? x : v_cast(x, CASTOR_FLOAT32);
    value *centred =
        v_sub(ml_at_scale(op, x, ml_finest_scale(op->frac_bits) - 2), op->in[SCALER_OFFSET]);
    return factor_apply(op, centred, SCALER_FACTOR, v_mul);
}

/* Two bits short of the finest scale, a difference of two values in range still fits. */
graph_edge *scaler_add(graph *g, graph_node *before, graph_edge *x, const castor_array *offset,
                       const castor_array *factors) {
    graph_node *node = graph_add_node(g, before, ML_DOMAIN, "Scaler", 1, &x, 1, 1);
    if (!node)
        return NULL;
    graph_edge *stored = ml_secret(g, "offset", &offset->shape, offset->values);
    if (stored)
        stored->frac -= 2;
    node_set_inputs(g, node, (graph_edge *[]){x, stored}, 2);
    factor_store(g, node, SCALER_FACTOR, "scale", factors);
    return node->out[0];
}

static bool fits_columns(const table_view *view, const castor_array *row) {
    int64_t count = castor_shape_count(&row->shape);
    castor_shape one = view->shape, both;
    one.dims[0] = 1;
    return shape_broadcast(&both, &one, &row->shape) && shape_equal(&both, &one) &&
           (count == 1 || count == (int64_t)view->count);
}

graph_edge *scaler_apply(graph *g, graph_node *before, graph_edge *x, const castor_array *offset,
                         const castor_array *factors) {
    if (table_is_affine(x->table) && fits_columns(x->table, offset) &&
        fits_columns(x->table, factors))
        return affine_values(g, before, x->table, offset, factors);
    return scaler_add(g, before, x, offset, factors);
}

static castor_array as_row(number_list list) {
    return (castor_array){CASTOR_FLOAT32, *SHAPE((int64_t)list.count), (double *)list.at};
}

castor_status scaler_rewrite(graph *g, graph_node *node) {
    castor_array offset = as_row(ml_numbers(g, node, "offset"));
    castor_array factors = as_row(ml_numbers(g, node, "scale"));
    if (offset.shape.dims[0] == 0 || factors.shape.dims[0] == 0)
        return FAIL(CASTOR_INVALID, "offset and scale must be given");
    const table_view *view = node->out_count && node->out[0] ? node->out[0]->table : NULL;
    if (table_is_affine(view))
        return ml_replace(g, node, affine_values(g, node, view, NULL, NULL));
    graph_edge *result = power_standardized(g, node, node->in[0], &offset, &factors);
    return ml_replace(g, node,
                      result ? result : scaler_add(g, node, node->in[0], &offset, &factors));
}

/* ---- Mul and Div ---- */

/* Whether the edge is a weight with one float for each column, or one for all. */
static bool is_row(const graph_edge *edge) {
    if (!edge || edge->kind != EDGE_CONSTANT || edge->secrecy == SECRECY_PUBLIC ||
        !dtype_is_float(edge->constant.dtype))
        return false;
    const castor_shape *shape = &edge->constant.shape;
    int64_t count = castor_shape_count(shape);
    if (count == 1 && number_is_sentinel(edge->constant.values[0])) /* a mask's */
        return false;
    return (shape->rank == 1 || shape->rank == 2) && shape->dims[shape->rank - 1] == count &&
           count >= 1 && count <= MOST_COLUMNS;
}

castor_status scaler_recognize(graph *g, graph_node *node) {
    graph_edge *x = node->in[0];
    if (node->in_count != 2 || !node->in[1] || node->out_count != 1 || !node->out[0])
        return CASTOR_OK;
    if (bayes_recognize(g, node) || !is_row(node->in[1]))
        return graph_status(g);
    castor_array offset = {CASTOR_FLOAT32, *SHAPE(1), &(double){0}};
    if (node_is(x->producer, "Sub") && is_row(node_input(x->producer, 1))) {
        offset = x->producer->in[1]->constant;
        x = x->producer->in[0];
    }
    const table_view *view = node->out[0]->table;
    if (table_is_affine(view) && view->shape.rank == 2 && x->table && !table_is_scaled(x->table))
        return ml_replace(g, node, affine_values(g, node, view, NULL, NULL));
    if (!ml_is_table(g, x))
        return CASTOR_OK;
    castor_array factors = node->in[1]->constant;
    size_t count = (size_t)castor_shape_count(&factors.shape);
    factors.values = graph_copy(g, factors.values, count, sizeof(double));
    TRY(graph_status(g));
    for (size_t i = 0; i < count && node_is(node, "Div"); i++)
        factors.values[i] = 1 / factors.values[i];
    return ml_replace(g, node, scaler_add(g, node, x, &offset, &factors));
}
