/* RNN, GRU and LSTM, unrolled. The inputs of all steps go through one matrix product, and the two
 * directions share their rounds. */
#include <strings.h>

#include "graph/ops/elementwise/activation.h"
#include "graph/ops/family.h"

enum { IN_X, IN_W, IN_R, IN_BIAS, IN_LENGTHS, IN_HIDDEN, IN_CELL, IN_PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

/* A row's variant is its number of gates. */
enum { RNN_GATES = 1, GRU_GATES = 3, LSTM_GATES = 4 };

typedef enum { SIGMOID, TANH, RELU, SOFTSIGN, SOFTPLUS, LEAKY_RELU, ELU, HARD_SIGMOID } curve;

static const struct {
    const char *name;
    int parameters;
    double alpha, beta;
} curves[] = {
    {"Sigmoid", 0, 0, 0},  {"Tanh", 0, 0, 0},
    {"Relu", 0, 0, 0},     {"Softsign", 0, 0, 0},
    {"Softplus", 0, 0, 0}, {"LeakyRelu", 1, 0.01, 0},
    {"Elu", 1, 1, 0},      {"HardSigmoid", 2, 0.2, 0.5},
};

typedef struct {
    curve kind;
    double alpha, beta;
} activation;

/* One direction. The states are [batch][size]. */
typedef struct {
    op_context *op;
    int64_t size;
    activation activations[3];
    value *recurrence, *recurrent_bias, *peepholes; /* [size][gates * size], and vectors */
    value *hidden, *cell;
} pass;

static value *activate(const pass *p, int which, value *x) {
    const activation *a = &p->activations[which];
    switch (a->kind) {
    case SIGMOID:
        return v_sigmoid(x);
    case TANH:
        return v_tanh(x);
    case RELU:
        return v_relu(x);
    case SOFTSIGN:
        return activation_softsign(x);
    case SOFTPLUS:
        return v_softplus(x);
    case LEAKY_RELU:
        return activation_leaky_relu(x, a->alpha);
    case ELU:
        return activation_elu(x, a->alpha);
    default:
        return activation_hard_sigmoid(x, a->alpha, a->beta);
    }
}

static value *gate(const pass *p, int which, value *x) {
    double clip = op_float(p->op, "clip", INFINITY);
    return activate(p, which, isfinite(clip) ? v_clip(x, -clip, clip) : x);
}

static double next_parameter(const graph_attribute *list, size_t *used, double fallback) {
    bool given = list && list->kind == ATTRIBUTE_FLOATS && *used < list->count;
    return given ? list->floats[(*used)++] : fallback;
}

static void read_activations(pass *passes, op_context *op, size_t directions) {
    int gates = op->row->variant;
    size_t each = (size_t)MAX(gates - 1, 1), alphas = 0, betas = 0;
    const graph_attribute *names = node_attribute(op->node, "activations");
    if (names && (names->kind != ATTRIBUTE_TEXTS || names->count < each * directions)) {
        REFUSE(op, "activations must name %zu functions", each * directions);
        return;
    }
    for (size_t i = 0; i < each * directions; i++) {
        size_t kind = names || (i % each == 0 && gates > 1) ? SIGMOID : TANH;
        while (names && strcasecmp(names->texts[i], curves[kind].name) != 0) {
            if (++kind == COUNT_OF(curves)) {
                REFUSE(op, "activation \"%.40s\" is not supported", names->texts[i]);
                return;
            }
        }
        activation *a = &passes[i / each].activations[i % each];
        *a = (activation){(curve)kind, curves[kind].alpha, curves[kind].beta};
        if (curves[kind].parameters > 0)
            a->alpha =
                next_parameter(node_attribute(op->node, "activation_alpha"), &alphas, a->alpha);
        if (curves[kind].parameters > 1)
            a->beta = next_parameter(node_attribute(op->node, "activation_beta"), &betas, a->beta);
    }
}

/* The columns of `count` gates. */
static value *columns(const pass *p, value *x, int first, int count) {
    return v_slice(x, -1, first * p->size, count * p->size, 1);
}

static value *plus(value *x, value *optional) {
    return optional ? v_add(x, optional) : x;
}

static value *recur(const pass *p, value *state, int first, int count) {
    value *product = v_matmul(state, columns(p, p->recurrence, first, count));
    return plus(product, columns(p, p->recurrent_bias, first, count));
}

static void step_rnn(pass *p, value *input) {
    p->hidden = gate(p, 0, v_add(input, recur(p, p->hidden, 0, 1)));
}

static void step_gru(pass *p, value *input) {
    value *gates = gate(p, 0, v_add(columns(p, input, 0, 2), recur(p, p->hidden, 0, 2)));
    value *update = columns(p, gates, 0, 1), *reset = columns(p, gates, 1, 1);
    value *memory = op_int(p->op, "linear_before_reset", 0)
                        ? v_mul(reset, recur(p, p->hidden, 2, 1))
                        : recur(p, v_mul(reset, p->hidden), 2, 1);
    value *candidate = gate(p, 1, v_add(columns(p, input, 2, 1), memory));
    p->hidden = v_add(candidate, v_mul(update, v_sub(p->hidden, candidate)));
}

static value *peeping_gate(const pass *p, value *sums, int index) {
    value *seen = v_mul(columns(p, p->peepholes, index, 1), p->cell);
    return gate(p, 0, plus(columns(p, sums, index, 1), seen));
}

/* ONNX orders the gates as input, output, forget and cell. */
static void step_lstm(pass *p, value *input) {
    value *sums = v_add(input, recur(p, p->hidden, 0, LSTM_GATES));
    value *enter = peeping_gate(p, sums, 0);
    value *keep =
        op_int(p->op, "input_forget", 0) ? v_offset(v_neg(enter), 1) : peeping_gate(p, sums, 2);
    p->cell = v_add(v_mul(keep, p->cell), v_mul(enter, gate(p, 1, columns(p, sums, 3, 1))));
    p->hidden = v_mul(peeping_gate(p, sums, 1), activate(p, 2, p->cell));
}

static value *slice_of(value *x, int axis, int64_t index) {
    return v_squeeze(v_slice(x, axis, index, 1, 1), axis);
}

/* Gives [steps][batch][size] from `inputs` of [steps][batch][gates * size]. Past the end of its
 * sequence, a row keeps its state and gives zeros. */
static value *run_pass(pass *p, value *inputs, bool backwards) {
    op_context *op = p->op;
    int64_t steps = inputs ? inputs->shape.dims[0] : 0;
    value **outputs = inputs ? builder_alloc(op->builder, (size_t)steps, sizeof(value *)) : NULL;
    value *lengths = v_unsqueeze(op->in[IN_LENGTHS], 1);
    int gates = op->row->variant;
    for (int64_t i = 0; outputs && i < steps && !op_failed(op); i++) {
        int64_t t = backwards ? steps - 1 - i : i;
        value *hidden = p->hidden, *cell = p->cell, *input = slice_of(inputs, 0, t);
        (gates == LSTM_GATES ? step_lstm : gates == GRU_GATES ? step_gru : step_rnn)(p, input);
        outputs[t] = p->hidden;
        if (lengths) {
            value *running = v_less(op_number(lengths, (double)t), lengths);
            outputs[t] = v_where(running, p->hidden, op_number(hidden, 0));
            p->hidden = v_where(running, p->hidden, hidden);
            p->cell = v_where(running, p->cell, cell);
        }
    }
    return outputs ? v_stack(outputs, (size_t)steps, 0) : NULL;
}

static value *optional_input(const op_context *op, size_t input) {
    return input < op->in_count ? op->in[input] : NULL;
}

static bool check_shapes(op_context *op, int64_t directions, bool batch_first) {
    if (!op_rank(op, IN_X, 3, 3) || !op_rank(op, IN_R, 3, 3))
        return false;
    const int64_t *dims = op->in[IN_X]->shape.dims;
    int64_t batch = dims[!batch_first], size = op->in[IN_R]->shape.dims[2];
    int64_t width = op->row->variant * size;
    if (dims[batch_first] < 1 || op_int(op, "hidden_size", size) != size)
        return REFUSE(op, "the sequence is empty, or hidden_size differs from the weights");
    castor_shape state =
        batch_first ? *SHAPE(batch, directions, size) : *SHAPE(directions, batch, size);
    const castor_shape *expected[] = {
        [IN_W] = SHAPE(directions, width, dims[2]),
        [IN_R] = SHAPE(directions, width, size),
        [IN_BIAS] = SHAPE(directions, 2 * width),
        [IN_LENGTHS] = SHAPE(batch),
        [IN_HIDDEN] = &state,
        [IN_CELL] = &state,
        [IN_PEEPHOLES] = SHAPE(directions, 3 * size),
    };
    for (size_t i = IN_W; i < op->in_count; i++)
        if (op->in[i] && !shape_equal(&op->in[i]->shape, expected[i]))
            return REFUSE(op, "input %zu has shape %s, not %s", i,
                          shape_format(&op->in[i]->shape).text, shape_format(expected[i]).text);
    return true;
}

/* Sets up a direction, and gives its gates' inputs at every step. */
static value *start_pass(pass *p, op_context *op, int64_t direction, bool batch_first) {
    int gates = op->row->variant;
    value *x = op->in[IN_X], *bias = slice_of(op->in[IN_BIAS], 0, direction);
    p->op = op;
    p->size = op->in[IN_R]->shape.dims[2];
    p->recurrence = v_move_axis(slice_of(op->in[IN_R], 0, direction), 0, 1);
    p->recurrent_bias = columns(p, bias, gates, gates);
    p->peepholes = slice_of(optional_input(op, IN_PEEPHOLES), 0, direction);
    value *zeros = v_filled(op->builder, x->dtype, SHAPE(x->shape.dims[!batch_first], p->size), 0);
    value *hidden = slice_of(op->in[IN_HIDDEN], batch_first, direction);
    value *cell = slice_of(optional_input(op, IN_CELL), batch_first, direction);
    p->hidden = hidden ? hidden : zeros;
    p->cell = cell ? cell : zeros;
    value *product = v_matmul(x, v_move_axis(slice_of(op->in[IN_W], 0, direction), 0, 1));
    return v_move_axis(plus(product, columns(p, bias, 0, gates)), batch_first, 0);
}

static value *recurrent(op_context *op) {
    int way = op_choice(op, "direction", CHOICES("forward", "reverse", "bidirectional"));
    size_t directions = way == BIDIRECTIONAL ? 2 : 1;
    bool batch_first = op_int(op, "layout", 0);
    pass passes[2] = {0};
    read_activations(passes, op, directions);
    if (op_failed(op) || !check_shapes(op, (int64_t)directions, batch_first))
        return NULL;
    op_mixes(op, IN_X, batch_first, batch_first + 1);
    op_mixes(op, IN_X, 2, 3);
    value *outputs[2], *hidden[2], *cell[2];
    for (size_t i = 0; i < directions; i++) {
        value *inputs = start_pass(&passes[i], op, (int64_t)i, batch_first);
        outputs[i] = run_pass(&passes[i], inputs, way == REVERSE || i == 1);
        hidden[i] = passes[i].hidden;
        cell[i] = passes[i].cell;
    }
    if (op_wants(op, 1))
        op->out[1] = v_stack(hidden, directions, batch_first);
    if (op_wants(op, 2))
        op->out[2] = v_stack(cell, directions, batch_first);
    value *all = v_stack(outputs, directions, 1);
    return batch_first ? v_move_axis(all, 2, 0) : all;
}

#define RECURRENT_ATTRIBUTES \
    "activation_alpha activation_beta activations clip direction hidden_size layout"
#define RECURRENT(op_name, gates, inputs, outputs)                                      \
    OP(op_name, 7, 3, inputs, recurrent), .variant = (gates), .max_outputs = (outputs), \
                                          .steers = INPUT(IN_LENGTHS), .rows = ROWS_KEPT

static const op_row rows[] = {
    {RECURRENT("RNN", RNN_GATES, 6, 2), .attributes = RECURRENT_ATTRIBUTES,
     .note = "No Affine, ScaledTanh or ThresholdedRelu activation."},
    {RECURRENT("GRU", GRU_GATES, 6, 2), .attributes = RECURRENT_ATTRIBUTES " linear_before_reset",
     .note = "As RNN."},
    {RECURRENT("LSTM", LSTM_GATES, 8, 3), .attributes = RECURRENT_ATTRIBUTES " input_forget",
     .note = "As RNN."},
};

const op_family recurrent_family = {"Recurrent networks", rows, COUNT_OF(rows)};
