/* Activation functions. */
#include "graph/ops/elementwise/activation.h"

#include "graph/ops/family.h"

/* Below this, Mish is under 1e-5. */
#define MISH_CUTOFF (-14.0)

static value *relu(value *x) {
    return dtype_is_float(x->dtype) ? v_relu(x) : v_max(x, op_number(x, 0));
}

value *activation_leaky_relu(value *x, double alpha) {
    return v_add(v_scale(x, alpha), v_scale(v_relu(x), 1 - alpha));
}

value *activation_hard_sigmoid(value *x, double alpha, double beta) {
    return v_clip(v_offset(v_scale(x, alpha), beta), 0, 1);
}

value *activation_softsign(value *x) {
    return v_div(x, v_offset(v_abs(x), 1));
}

value *activation_elu(value *x, double alpha) {
    value *positive = v_relu(x);
    return v_add(positive, v_scale(v_offset(v_exp(v_sub(x, positive)), -1), alpha));
}

static value *leaky_relu(op_context *op) {
    return activation_leaky_relu(op->in[0], op_float(op, "alpha", 0.01));
}

static value *parametric_relu(value *x, value *slope) {
    value *positive = relu(x);
    return op_shaped_like(v_add(positive, v_mul(v_sub(x, positive), slope)), x);
}

static value *thresholded_relu(op_context *op) {
    value *x = op->in[0];
    return v_where(v_less(op_number(x, op_float(op, "alpha", 1)), x), x, op_number(x, 0));
}

static value *elu(op_context *op) {
    return activation_elu(op->in[0], op_float(op, "alpha", 1));
}

static value *selu(op_context *op) {
    value *unscaled = activation_elu(op->in[0], op_float(op, "alpha", 1.6732632423543772));
    return v_scale(unscaled, op_float(op, "gamma", 1.0507009873554805));
}

static value *celu(op_context *op) {
    double alpha = op_float(op, "alpha", 1);
    if (alpha == 0)
        return REFUSE(op, "alpha must not be 0");
    value *x = op->in[0], *positive = v_relu(x);
    value *decay = v_exp(v_scale(v_sub(x, positive), 1 / alpha));
    return v_add(positive, v_scale(v_offset(decay, -1), alpha));
}

static value *hard_sigmoid(op_context *op) {
    return activation_hard_sigmoid(op->in[0], op_float(op, "alpha", 0.2),
                                   op_float(op, "beta", 0.5));
}

static value *hard_swish(value *x) {
    return v_mul(x, activation_hard_sigmoid(x, 1.0 / 6, 0.5));
}

static value *swish(op_context *op) {
    return v_mul(op->in[0], v_sigmoid(v_scale(op->in[0], op_float(op, "alpha", 1))));
}

/* Far to the left, x would magnify the small error of a gate that should be zero. */
static value *mish(value *x) {
    return v_mul(x->known ? x : v_clip(x, MISH_CUTOFF, INFINITY), v_tanh(v_softplus(x)));
}

static value *gelu(op_context *op) {
    bool by_tanh = op_choice(op, "approximate", CHOICES("none", "tanh"));
    return by_tanh ? v_gelu_tanh(op->in[0]) : v_gelu(op->in[0]);
}

static value *shrink(op_context *op) {
    value *x = op->in[0];
    double bias = op_float(op, "bias", 0), lambda = op_float(op, "lambd", 0.5);
    value *low = v_less(x, v_scalar(op->builder, CASTOR_FLOAT64, -lambda));
    value *high = v_less(v_scalar(op->builder, CASTOR_FLOAT64, lambda), x);
    value *above = v_where(high, v_offset(x, -bias), op_number(x, 0));
    return v_cast(v_where(low, v_offset(x, bias), above), x->dtype);
}

static bool is_known_or_absent(value *x) {
    return !x || x->known;
}

static value *clip_between(value *x, double lowest, double highest) {
    if (!x)
        return NULL;
    /* Exporters write the ends of the type for "no bound". A secret cannot reach them. */
    bool real = dtype_is_float(x->dtype);
    double reach = x->known ? INFINITY : v_limit(x);
    lowest = lowest < -reach ? -INFINITY : lowest;
    highest = highest > reach ? INFINITY : highest;
    if (real)
        return isinf(lowest) && isinf(highest) ? x : v_clip(x, lowest, highest);
    value *raised = isinf(lowest) ? x : v_max(x, op_number(x, lowest));
    return isinf(highest) ? raised : v_min(raised, op_number(x, highest));
}

static value *clip(op_context *op) {
    value *x = op->in[0];
    value *low = is_known_or_absent(op->in[1]) ? NULL : op->in[1];
    value *high = is_known_or_absent(op->in[2]) ? NULL : op->in[2];
    double highest = high ? INFINITY : op_input_float(op, 2, op_float(op, "max", INFINITY));
    double lowest = low ? -INFINITY : op_input_float(op, 1, op_float(op, "min", -INFINITY));
    x = clip_between(low ? v_max(x, low) : x, fmin(lowest, highest), highest);
    return high ? v_min(x, high) : x;
}

static const op_row rows[] = {
    {UNARY("Relu", 6, relu)},
    {ELEMENTWISE("LeakyRelu", 6, 1, leaky_relu), .attributes = "alpha"},
    {BINARY("PRelu", 7, parametric_relu), .learnt = INPUT(1)},
    {ELEMENTWISE("ThresholdedRelu", 10, 1, thresholded_relu), .attributes = "alpha"},
    {OP("Clip", 6, 1, 3, clip), .attributes = "max min", .rows = ROWS_KEPT},
    {ELEMENTWISE("Elu", 6, 1, elu), .attributes = "alpha"},
    {ELEMENTWISE("Selu", 6, 1, selu), .attributes = "alpha gamma"},
    {ELEMENTWISE("Celu", 12, 1, celu), .attributes = "alpha"},
    {ELEMENTWISE("Gelu", 20, 1, gelu), .attributes = "approximate"},
    {UNARY("Sigmoid", 6, v_sigmoid)},
    {UNARY("Tanh", 6, v_tanh)},
    {ELEMENTWISE("HardSigmoid", 6, 1, hard_sigmoid), .attributes = "alpha beta"},
    {UNARY("HardSwish", 14, hard_swish)},
    {ELEMENTWISE("Swish", 24, 1, swish), .attributes = "alpha"},
    {UNARY("Mish", 18, mish)},
    {UNARY("Softplus", 1, v_softplus)},
    {UNARY("Softsign", 1, activation_softsign)},
    {ELEMENTWISE("Shrink", 9, 1, shrink), .attributes = "bias lambd"},
};

const op_family activation_family = {"Activations", rows, COUNT_OF(rows)};
