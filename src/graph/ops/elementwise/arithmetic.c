/* Elementwise arithmetic. */
#include "arith/functions/inverse_trigonometric.h"
#include "graph/ml/columns/power.h"
#include "graph/ml/scaler.h"
#include "graph/ops/family.h"
#include "graph/ops/numeric.h"
#include "graph/ops/quantized/layers.h"

static value *divide(value *x, value *y) {
    bool real = dtype_is_float(x->dtype) || dtype_is_float(y->dtype);
    return real ? v_div(x, y) : numeric_truncate_divide(x, y);
}

static value *modulo(op_context *op) {
    value *x = op->in[0], *y = op->in[1];
    value *quotient =
        op_int(op, "fmod", 0) ? numeric_truncate_divide(x, y) : numeric_floor_divide(x, y);
    return v_sub(x, v_mul(quotient, y));
}

static bool is_integer_input(const graph *g, const graph_edge *edge) {
    for (size_t i = 0; i < g->input_count; i++)
        if (g->inputs[i].edge == edge)
            return !dtype_is_float(g->inputs[i].port.dtype);
    return false;
}

static bool is_whole(const castor_array *array) {
    for (int64_t i = 0, count = castor_shape_count(&array->shape); i < count; i++)
        if (array->values[i] != trunc(array->values[i]))
            return false;
    return true;
}

/* A whole power of integers is exact only if its exponent is known, which makes that a parameter.
 */
static castor_status publish_exponent(graph *g, graph_node *node) {
    const graph_edge *given = node_input(node, 1);
    if (given && given->kind == EDGE_CONSTANT && given->secrecy == SECRECY_UNDECIDED &&
        is_integer_input(g, node->in[0]) && is_whole(&given->constant))
        node_set_input(g, node, 1,
                       graph_add_constant(g, given->name, given->constant.dtype,
                                          &given->constant.shape, given->constant.values,
                                          SECRECY_PUBLIC));
    return graph_status(g);
}

static value *power(value *x, value *exponent) {
    if (!dtype_is_float(x->dtype) && !exponent->known)
        return builder_refuse(
            x->builder,
            "a power of integers needs a public exponent, such as a constant of rank 0");
    value *result = numeric_power(x, exponent);
    return result && result->dtype != x->dtype ? v_cast(result, x->dtype) : result;
}

static value *reciprocal(value *x) {
    return v_div(op_number(x, 1), x);
}

static bool is_one(const graph_edge *edge) {
    return edge && edge->kind == EDGE_CONSTANT && edge->secrecy != SECRECY_SECRET &&
           edge->constant.shape.rank == 0 && edge->constant.values[0] == 1;
}

/* 1 / (1 + exp(z)) becomes a Sigmoid, which holds where the exponential would overflow. */
static castor_status recognize_sigmoid(graph *g, graph_node *node) {
    const graph_node *sum = node->in[0]->producer;
    for (size_t side = 0; side < 2 && node_is(sum, "Add"); side++) {
        const graph_edge *term = node_input(sum, side);
        if (!term || !node_is(term->producer, "Exp") || !is_one(node_input(sum, 1 - side)))
            continue;
        graph_edge *z = node_input(term->producer, 0);
        graph_node *negated = graph_add_node(g, node, "", "Neg", node->opset, &z, 1, 1);
        node_become(g, node, "", "Sigmoid", node->opset);
        node_set_input(g, node, 0, negated ? negated->out[0] : NULL);
        break;
    }
    return graph_status(g);
}

static castor_status recognize_product(graph *g, graph_node *node) {
    return quantized_layer_recognize(g, node) ? CASTOR_OK : scaler_recognize(g, node);
}

static value *sign(value *x) {
    return v_sub(numeric_is_positive(x), numeric_is_negative(x));
}

static value *round_down(value *x) {
    return v_floor(numeric_as_stored(x));
}

static value *round_up_whole(value *x) {
    return v_neg(round_down(v_neg(x)));
}

static value *round_even(value *x) {
    return numeric_round(numeric_as_stored(x));
}

static value *fold_inputs(op_context *op) {
    value **parts = builder_alloc(op->builder, op->in_count, sizeof(value *));
    if (!parts)
        return NULL;
    for (size_t i = 0; i < op->in_count; i++)
        parts[i] = op->in[i];
    return v_fold(parts, op->in_count, op->row->binary);
}

static value *mean(op_context *op) {
    return v_scale(fold_inputs(op), 1 / (double)op->in_count);
}

#define VARIADIC(op_name, op_function, on_values) \
    OP(op_name, 6, 1, OP_VARIADIC, op_function), .binary = (on_values), .rows = ROWS_KEPT

static const op_row rows[] = {
    {BINARY("Add", 7, v_add), .rewrite = power_recognize},
    {BINARY("Sub", 7, v_sub)},
    {BINARY("Mul", 7, v_mul), .rewrite = recognize_product},
    {BINARY("Div", 7, divide), .rewrite = scaler_recognize,
     .note = "Secret integers must be within the range of floats."},
    {ELEMENTWISE("Mod", 10, 2, modulo), .attributes = "fmod", .note = "As Div."},
    {BINARY("Pow", 7, power), .steers = INPUT(1), .rewrite = publish_exponent,
     .note = "A base of integers needs a constant exponent, which is public if it is whole."},
    {UNARY("Neg", 6, v_neg)},
    {UNARY("Abs", 6, v_abs)},
    {UNARY("Sign", 9, sign)},
    {UNARY("Floor", 6, round_down)},
    {UNARY("Ceil", 6, round_up_whole)},
    {UNARY("Round", 11, round_even)},
    {UNARY("Reciprocal", 6, reciprocal), .rewrite = recognize_sigmoid},
    {UNARY("Sqrt", 6, v_sqrt)},
    {UNARY("Exp", 6, v_exp)},
    {UNARY("Log", 6, v_log)},
    {UNARY("Erf", 9, v_erf)},
    {UNARY("Sin", 7, v_sin)},
    {UNARY("Cos", 7, v_cos)},
    {UNARY("Asin", 7, v_asin), .note = "A secret beyond 1 or -1 fails the job."},
    {UNARY("Acos", 7, v_acos), .note = "As Asin."},
    {UNARY("Atan", 7, v_atan)},
    {VARIADIC("Sum", fold_inputs, v_add)},
    {VARIADIC("Mean", mean, v_add)},
    {VARIADIC("Max", fold_inputs, v_max)},
    {VARIADIC("Min", fold_inputs, v_min)},
};

const op_family arithmetic_family = {"Arithmetic", rows, COUNT_OF(rows)};
