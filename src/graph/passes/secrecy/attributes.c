/* Turning numbers that came as attributes into scalars, which can be secret. An exporter writes a
 * learnt slope or bound as an attribute wherever the operator has no input for it. */
#include <math.h>
#include <stdio.h>

#include "graph/passes/formula.h"
#include "graph/passes/fused.h"
#include "graph/passes/passes.h"
#include "graph/passes/secrecy/round.h"

static graph_edge *named_scalar(const formula *f, const char *attribute, castor_dtype dtype,
                                double number) {
    char name[256];
    snprintf(name, sizeof name, "%.200s.%s", f->node->name, attribute);
    return graph_add_constant(f->g, name, dtype, SCALAR_SHAPE, &number, SECRECY_UNDECIDED);
}

/* ---- The operators as formulas of their first input and of up to two numbers ---- */

static graph_edge *leaky_relu(const formula *f, graph_edge *x, graph_edge *const *with) {
    graph_edge *positive = APPLY(f, "Relu", x);
    return APPLY(f, "Add", positive, APPLY(f, "Mul", APPLY(f, "Sub", x, positive), with[0]));
}

static graph_edge *exponential_unit(const formula *f, graph_edge *x, graph_edge *alpha,
                                    graph_edge *width) {
    graph_edge *positive = APPLY(f, "Relu", x), *negative = APPLY(f, "Sub", x, positive);
    graph_edge *decay = APPLY(f, "Exp", width ? APPLY(f, "Div", negative, width) : negative);
    decay = APPLY(f, "Sub", decay, formula_number(f, 1));
    return APPLY(f, "Add", positive, APPLY(f, "Mul", decay, alpha));
}

static graph_edge *elu(const formula *f, graph_edge *x, graph_edge *const *with) {
    return exponential_unit(f, x, with[0], NULL);
}

static graph_edge *celu(const formula *f, graph_edge *x, graph_edge *const *with) {
    return exponential_unit(f, x, with[0], with[0]);
}

static graph_edge *selu(const formula *f, graph_edge *x, graph_edge *const *with) {
    return APPLY(f, "Mul", elu(f, x, with), with[1]);
}

static graph_edge *hard_sigmoid(const formula *f, graph_edge *x, graph_edge *const *with) {
    graph_edge *line = APPLY(f, "Add", APPLY(f, "Mul", x, with[0]), with[1]);
    return APPLY(f, "Clip", line, formula_number(f, 0), formula_number(f, 1));
}

static graph_edge *swish(const formula *f, graph_edge *x, graph_edge *const *with) {
    return APPLY(f, "Mul", x, APPLY(f, "Sigmoid", APPLY(f, "Mul", x, with[0])));
}

static graph_edge *thresholded_relu(const formula *f, graph_edge *x, graph_edge *const *with) {
    return APPLY(f, "Where", APPLY(f, "Greater", x, with[0]), x, formula_number(f, 0));
}

static graph_edge *shrink(const formula *f, graph_edge *x, graph_edge *const *with) {
    graph_edge *low = APPLY(f, "Less", x, APPLY(f, "Neg", with[1]));
    graph_edge *above = APPLY(f, "Where", APPLY(f, "Greater", x, with[1]),
                              APPLY(f, "Sub", x, with[0]), formula_number(f, 0));
    return APPLY(f, "CastLike", APPLY(f, "Where", low, APPLY(f, "Add", x, with[0]), above), x);
}

static graph_edge *clip(const formula *f, graph_edge *x, graph_edge *const *with) {
    return APPLY(f, "Clip", x, with[0], with[1]);
}

static graph_edge *pad(const formula *f, graph_edge *x, graph_edge *const *with) {
    graph_edge *result = formula_repeat(f, f->node, x);
    if (result) {
        node_set_input(f->g, result->producer, 2, with[0]);
        node_set_floats(f->g, result->producer, "value", &(double){0}, 1);
    }
    return result;
}

/* Scaled constants are folded, so this costs nothing where the operands are weights. */
static graph_edge *gemm(const formula *f, graph_edge *x, graph_edge *const *with) {
    graph_edge *right = APPLY(f, "Mul", f->node->in[1], with[0]);
    graph_edge *bias = APPLY(f, "Mul", node_input(f->node, 2), with[1]);
    graph_edge *result = right ? formula_repeat(f, f->node, x) : NULL;
    if (result) {
        node_set_inputs(f->g, result->producer, (graph_edge *[]){x, right, bias}, bias ? 3 : 2);
        node_set_floats(f->g, result->producer, "alpha", &(double){1}, 1);
        node_set_floats(f->g, result->producer, "beta", &(double){1}, 1);
    }
    return result;
}

static graph_edge *attention(const formula *f, graph_edge *x, graph_edge *const *with) {
    graph_edge *queries = APPLY(f, "Mul", x, with[0]);
    if (queries) {
        f->node->in[0] = queries;
        node_set_floats(f->g, f->node, "scale", &(double){1}, 1);
    }
    return NULL; /* the node stays, with all its outputs */
}

typedef struct {
    const char *type;
    graph_edge *(*write)(const formula *f, graph_edge *x, graph_edge *const *with);
    const char *attributes[2];
    double defaults[2];
} expansion;

static const expansion expansions[] = {
    {"LeakyRelu", leaky_relu, {"alpha"}, {0.01}},
    {"Elu", elu, {"alpha"}, {1}},
    {"Celu", celu, {"alpha"}, {1}},
    {"Selu", selu, {"alpha", "gamma"}, {1.6732632423543772, 1.0507009873554805}},
    {"HardSigmoid", hard_sigmoid, {"alpha", "beta"}, {0.2, 0.5}},
    {"Swish", swish, {"alpha"}, {1}},
    {"ThresholdedRelu", thresholded_relu, {"alpha"}, {1}},
    {"Shrink", shrink, {"bias", "lambd"}, {0, 0.5}},
    {"Clip", clip, {"min", "max"}, {-INFINITY, INFINITY}},
    {"Pad", pad, {"value"}, {0}},
    {"Gemm", gemm, {"alpha", "beta"}, {1, 1}},
    {"Attention", attention, {"scale"}, {1}},
};

static void expand(const formula *f, const expansion *how) {
    double numbers[2] = {0};
    bool learnt = false;
    for (int i = 0; i < 2 && how->attributes[i]; i++) {
        numbers[i] = node_float(f->node, how->attributes[i], how->defaults[i]);
        learnt |= !number_is_round(numbers[i]) && (float)numbers[i] != (float)how->defaults[i];
    }
    graph_edge *with[2] = {0};
    for (int i = 0; learnt && i < 2 && how->attributes[i]; i++)
        with[i] = named_scalar(f, how->attributes[i], CASTOR_FLOAT32, numbers[i]);
    if (learnt)
        formula_finish(f, how->write(f, f->node->in[0], with));
}

static void expand_filling(const formula *f) {
    const graph_attribute *value = node_attribute(f->node, "value");
    if (!value || value->kind != ATTRIBUTE_TENSOR ||
        castor_shape_count(&value->tensor.shape) != 1 || number_is_round(value->tensor.values[0]))
        return;
    graph_edge *filler = named_scalar(f, "value", value->tensor.dtype, value->tensor.values[0]);
    formula_finish(f, APPLY(f, "Expand", filler, f->node->in[0]));
}

castor_status graph_lift_attributes(graph *g) {
    for (graph_node *node = g->first; node && graph_status(g) == CASTOR_OK; node = node->next) {
        if (node_is(node, "ConstantOfShape"))
            expand_filling(&(formula){g, node});
        for (size_t i = 0; i < COUNT_OF(expansions); i++)
            if (node_is(node, expansions[i].type))
                expand(&(formula){g, node}, &expansions[i]);
    }
    return graph_status(g);
}
