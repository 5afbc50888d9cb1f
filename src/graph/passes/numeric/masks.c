/* Numbers that stand for infinity. The arithmetic knows one kind: a very negative constant, which
 * masks a score. This pass writes other masks in that way, and has the job fail if such a number is
 * selected where it masks nothing. */
#include <math.h>
#include <stdlib.h>

#include "base/status.h"
#include "graph/op.h"
#include "graph/passes/formula.h"
#include "graph/passes/passes.h"
#include "plan/fixed.h"

/* What becomes of an edge's values. */
enum {
    LOW_MASKS = 1,  /* a very low one hides a score */
    HIGH_MASKS = 2, /* a very high one does, since it is subtracted or the least is taken */
    SHOWN = 4,      /* the size of a very low one may show in an output */
    LOGGED = 8,     /* the same, but only through a LogSoftmax */
    POLARITY = LOW_MASKS | HIGH_MASKS
};

#define SCORE_READERS \
    "ArgMax Exp Hardmax LogSoftmax MaxPool ReduceLogSumExp ReduceMax Sigmoid Softmax TopK"
#define SATURATING_OPERATORS                                                        \
    "Clip Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Max Relu Sign " \
    "Softplus Tanh"

enum { ATTENTION_MASK = 3, MOST_STEPS = 8 };

static unsigned flipped(unsigned polarity) {
    return (polarity & LOW_MASKS ? HIGH_MASKS : 0) | (polarity & HIGH_MASKS ? LOW_MASKS : 0);
}

static bool is_huge(double number) {
    return -number <= PUBLIC_ATTENTION_MASK_THRESHOLD;
}

static bool passes_values(const graph_node *node) {
    return node_is(node, MOVING_OPERATORS " CastLike Trilu") || node_casts_to_float(node) ||
           name_listed("MayHoldMask", node->type);
}

/* The node that computes the edge's values, or NULL. */
static const graph_node *origin_of(const graph_edge *edge) {
    for (int step = 0; step < MOST_STEPS && edge->producer && passes_values(edge->producer); step++)
        edge = edge->producer->in[0];
    return edge->producer;
}

static unsigned polarity_of_input(const graph_node *node, size_t input, unsigned polarity) {
    if (node_is(node, "Add Sum Concat") || (node_is(node, "Sub") && input == 0) ||
        (node_is(node, "Where") && input > 0) || (passes_values(node) && input == 0))
        return polarity;
    if (node_is(node, "Neg Sub"))
        return flipped(polarity);
    if (!node_is(node, "Mul") && !(node_is(node, "Div") && input == 0))
        return 0;
    /* A secret factor of scores is a temperature, and so is positive. */
    const graph_edge *factor = node->in[1 - input];
    if (!edge_is_scalar(factor) && isnan(edge_number(factor)))
        return 0;
    return edge_number(factor) < 0 ? flipped(polarity) : polarity;
}

static unsigned effect_of_input(const graph_node *node, size_t input, unsigned effect) {
    if (inputs_have(node->row->shape_only, input))
        return 0;
    if ((node_is(node, SCORE_READERS) && input == 0) ||
        (node_is(node, "Attention") && input == ATTENTION_MASK))
        return LOW_MASKS | (node_is(node, "LogSoftmax") && effect & (SHOWN | LOGGED) ? LOGGED : 0);
    if (node_is(node, "ArgMin ReduceMin") && input == 0)
        return HIGH_MASKS;
    if (node_is(node, SATURATING_OPERATORS))
        return 0;
    return (effect & ~(unsigned)POLARITY) | polarity_of_input(node, input, effect & POLARITY);
}

static void find_effects(uint8_t *effects, const graph *g) {
    for (size_t i = 0; i < g->output_count; i++)
        effects[g->outputs[i].edge->id] = SHOWN;
    for (const graph_node *node = g->last; node; node = node->previous) {
        unsigned effect = 0;
        for (size_t i = 0; i < node->out_count; i++)
            effect |= node->out[i] ? effects[node->out[i]->id] : 0;
        for (size_t i = 0; i < node->in_count; i++)
            if (node->in[i])
                effects[node->in[i]->id] |= (uint8_t)effect_of_input(node, i, effect);
    }
}

/* A mask's large number is public even if it is not round. It is selected, or it multiplies a
 * comparison, 1 - keep or keep - 1. */
static void publish_mask(const formula *f) {
    graph_node *node = f->node;
    for (size_t i = 0; i < node->in_count && node_is(node, "Mul Where"); i++) {
        const graph_edge *large = node->in[i];
        if (large->secrecy != SECRECY_UNDECIDED || !is_huge(fabs(edge_unit_number(large))))
            continue;
        const graph_node *marks = node_is(node, "Mul") ? origin_of(node->in[1 - i]) : NULL;
        bool flips = marks && node_is(marks, "Sub") &&
                     (edge_number(marks->in[0]) == 1 || edge_number(marks->in[1]) == 1);
        graph_edge *shown =
            flips || node_is(node, "Where") ||
                    node_is(marks, "Equal Greater GreaterOrEqual Less LessOrEqual Not")
                ? formula_number(f, edge_unit_number(large))
                : NULL;
        node->in[i] = shown ? shown : node->in[i];
    }
}

/* ---- A large number that is subtracted. It goes in with the other sign, and the Neg that makes
 * up for that moves along until it meets the subtraction. ---- */

/* Whether the edge is 0 where a score stays and -1 where it goes, as keep - 1 is. */
static bool marks_by_minus_one(const graph_edge *edge) {
    const graph_node *node = origin_of(edge);
    if (!node)
        return false;
    if (node_is(node, "Add"))
        return edge_number(node->in[0]) == -1 || edge_number(node->in[1]) == -1;
    /* TorchScript's 1 may have the shape [1], and so be a weight. */
    return node_is(node, "Neg") ||
           (node_is(node, "Sub") && (edge_is_scalar(node->in[1]) || edge_number(node->in[1]) == 1));
}

static const graph_edge *past_cast(const graph_edge *edge) {
    return node_is(edge->producer, "CastLike") ? edge->producer->in[0] : edge;
}

/* Any weight may, since its values may not be looked at. */
static bool may_hold_high_mask(const graph_edge *edge) {
    edge = past_cast(edge);
    const castor_array *array = &edge->constant;
    if (edge->kind != EDGE_CONSTANT || !dtype_is_float(array->dtype))
        return false;
    if (edge->secrecy != SECRECY_PUBLIC)
        return edge->secrecy == SECRECY_SECRET;
    for (int64_t i = 0, count = castor_shape_count(&array->shape); i < count; i++)
        if (is_huge(array->values[i]))
            return true;
    return false;
}

static bool is_to_turn(const graph_edge *edge) {
    return node_is(edge->producer, "Neg") || may_hold_high_mask(edge);
}

static graph_edge *negative(const formula *f, graph_edge *edge) {
    if (node_is(edge->producer, "Neg"))
        return edge->producer->in[0];
    if (!may_hold_high_mask(edge))
        return APPLY(f, "Neg", edge);
    const graph_edge *given = past_cast(edge);
    const castor_array *array = &given->constant;
    graph_edge *copy =
        graph_add_constant(f->g, given->name, array->dtype, &array->shape, NULL, given->secrecy);
    for (int64_t i = 0, count = castor_shape_count(&array->shape); copy && i < count; i++)
        copy->constant.values[i] = -array->values[i];
    if (copy)
        copy->frac = given->frac;
    return copy;
}

/* The stand-in for a large number hides a score only if its factor is not tiny. */
static graph_edge *firm(const formula *f, graph_edge *marks, const graph_edge *mask) {
    enum { HIDDEN_BELOW = -64 };
    if (!is_huge(edge_number(mask)))
        return marks;
    double least = HIDDEN_BELOW / fixed_attention_mask(f->g->frac_bits);
    graph_edge *size = APPLY(f, "Abs", marks);
    return APPLY(f, "Unless", marks,
                 APPLY(f, "And", APPLY(f, "Greater", size, formula_number(f, 0)),
                       APPLY(f, "Less", size, formula_number(f, least))));
}

static void turn_product(const formula *f, unsigned polarity) {
    graph_node *node = f->node;
    for (int side = 0; side < 2; side++) {
        graph_edge *mask = node->in[side], *marks = node->in[1 - side];
        bool by_minus_one = marks_by_minus_one(marks) && may_hold_high_mask(mask);
        if (polarity == LOW_MASKS && by_minus_one)
            formula_finish(f,
                           APPLY(f, "Mul", firm(f, negative(f, marks), mask), negative(f, mask)));
        else if (polarity == HIGH_MASKS && is_to_turn(mask) && !by_minus_one)
            formula_finish(
                f, APPLY(f, "Neg", APPLY(f, "Mul", firm(f, marks, mask), negative(f, mask))));
        else
            continue;
        return;
    }
}

/* For a node that gives minus its result on minus the inputs that carry the mask. */
static void turn_inputs(const formula *f) {
    graph_node *node = f->node;
    bool wanted = false;
    for (size_t i = 0; i < node->in_count; i++)
        wanted |= node->in[i] && polarity_of_input(node, i, HIGH_MASKS) && is_to_turn(node->in[i]);
    for (size_t i = 0; wanted && i < node->in_count && graph_status(f->g) == CASTOR_OK; i++)
        if (node->in[i] && polarity_of_input(node, i, HIGH_MASKS))
            node->in[i] = negative(f, node->in[i]);
    if (wanted)
        formula_finish(f, APPLY(f, "Neg", formula_repeat(f, node, node->in[0])));
}

/* keep * 1e9 - 1e9 is (1 - keep) * -1e9. */
static graph_edge *without_cancelling(const formula *f) {
    const graph_node *term = f->node->in[0]->producer;
    double large = edge_number(f->node->in[1]);
    for (int side = 0; side < 2 && is_huge(large) && node_is(term, "Mul"); side++)
        if (edge_number(term->in[side]) == large)
            return APPLY(
                f, "Mul",
                firm(f, APPLY(f, "Sub", formula_number(f, 1), term->in[1 - side]), term->in[side]),
                formula_number(f, -large));
    return NULL;
}

static void turn_minimum(const formula *f) {
    graph_edge *scores = negative(f, f->node->in[0]);
    if (node_is(f->node, "ArgMin")) {
        formula_finish(f, formula_repeat_as(f, f->node, "ArgMax", scores));
        return;
    }
    graph_edge *largest = formula_repeat_as(f, f->node, "ReduceMax", scores);
    formula_finish(f, APPLY(f, "Neg", APPLY(f, "ShownMaximum", largest, scores)));
}

static void turn_masks(const formula *f, unsigned polarity) {
    graph_node *node = f->node;
    if (node_is(node, "Div") && is_huge(1 / edge_number(node->in[1]))) {
        graph_edge *factor = formula_number(f, 1 / edge_number(node->in[1]));
        node->in[1] = factor ? factor : node->in[1];
        node_become(f->g, node, "", "Mul", node->opset);
    }
    if (node_is(node, "Mul")) {
        turn_product(f, polarity);
    } else if (polarity == HIGH_MASKS) {
        turn_inputs(f);
    } else if (node_is(node, "Neg") && is_to_turn(node->in[0])) {
        formula_finish(f, APPLY(f, "Identity", negative(f, node->in[0])));
    } else if (node_is(node, "Sub") && is_to_turn(node->in[1])) {
        graph_edge *result = without_cancelling(f);
        formula_finish(f, result ? result : APPLY(f, "Add", node->in[0], negative(f, node->in[1])));
    }
}

/* ---- The logarithm of a mask ---- */

/* Also of keep + 1e-45 and of max(keep, 1e-30), whose floor is below the last bit. */
static void mask_by_logarithm(const formula *f, unsigned effect) {
    graph_edge *x = f->node->in[0];
    const graph_node *guard = x->producer;
    double floor = node_is(guard, "Clip") ? node_float(guard, "min", NAN) : NAN;
    bool first = node_is(guard, "Add Max") && edge_unit_number(guard->in[0]) > 0;
    if (node_is(guard, "Add Clip Max") && isnan(floor))
        floor = edge_unit_number(node_input(guard, !first));
    bool guarded = floor > 0 && floor < ldexp(1, -f->g->frac_bits);
    if (effect & (guarded ? SHOWN : SHOWN | LOGGED))
        return;
    graph_edge *keep = guarded ? guard->in[first] : x;
    graph_edge *hidden = APPLY(f, guarded && !node_is(guard, "Add") ? "LessOrEqual" : "Equal", keep,
                               formula_number(f, 0));
    graph_edge *rest = APPLY(f, "Log", APPLY(f, "Where", hidden, formula_number(f, 1), x));
    formula_finish(
        f, APPLY(f, "Where", hidden, formula_number(f, guarded ? log(floor) : -INFINITY), rest));
}

/* ---- A number that no value can hold ---- */

static bool is_unfit(const formula *f, const graph_edge *edge, unsigned effect) {
    edge = past_cast(edge);
    if (!edge_is_scalar(edge) || edge->secrecy != SECRECY_PUBLIC)
        return false;
    double number = edge->constant.values[0], end = fixed_limit(f->g->frac_bits);
    end = !dtype_is_float(edge->constant.dtype) ? INTEGER_LIMIT : f->g->to_calibrate ? 0x1p63 : end;
    bool masks = dtype_is_float(edge->constant.dtype) && is_huge(-number) && !(effect & SHOWN);
    return !(fabs(number) <= end) && !masks;
}

/* The maximum of a row that is wholly masked would come out as the stand-in. */
static void guard_maximum(const formula *f) {
    graph_edge *scores = f->node->in[0];
    if (node_is(scores->producer, MOVING_OPERATORS " Add Cast Concat Div Mul Sub Sum Where"))
        formula_finish(f, APPLY(f, "ShownMaximum", formula_repeat(f, f->node, scores), scores));
}

static void guard_selection(const formula *f, unsigned effect) {
    graph_edge *const *in = f->node->in;
    if (is_unfit(f, in[1], effect))
        formula_finish(f, APPLY(f, "WhereNever", in[0], in[1], in[2]));
    else if (is_unfit(f, in[2], effect))
        formula_finish(f, APPLY(f, "WhereNever", APPLY(f, "Not", in[0]), in[2], in[1]));
}

/* ---- The passes ---- */

static void resolve(const formula *f, unsigned effect) {
    graph_node *node = f->node;
    if (effect & POLARITY)
        publish_mask(f);
    if (node_is(node, "Log") && (effect & POLARITY) == LOW_MASKS)
        mask_by_logarithm(f, effect);
    else if (node_is(node, "ArgMin ReduceMin") && node_is(node->in[0]->producer, "Neg"))
        turn_minimum(f);
    else if (node_is(node, "ReduceLogSumExp ReduceMax") && effect & SHOWN)
        guard_maximum(f);
    else if (effect & POLARITY)
        turn_masks(f, effect & POLARITY);
    if (node_is(node, "Where") && node->out[0] && node->out[0]->producer == node)
        guard_selection(f, effect);
}

/* A mask that is a weight is known by its place and its shape: a matrix that is added to scores. */
static void allow_stored_masks(const formula *f, unsigned effect) {
    for (size_t i = 0; i < f->node->in_count; i++) {
        graph_edge *weight = f->node->in[i];
        if (!weight || weight->secrecy != SECRECY_SECRET || node_is(f->node, "Mul Div") ||
            !dtype_is_float(weight->constant.dtype) ||
            effect_of_input(f->node, i, effect) != LOW_MASKS)
            continue;
        const castor_shape *shape = &weight->constant.shape;
        if (shape->rank >= 2 && shape->dims[shape->rank - 1] > 1 &&
            shape->dims[shape->rank - 2] > 1)
            f->node->in[i] = APPLY(f, "NearMasks", weight);
    }
}

static castor_status visit_with_effects(graph *g,
                                        void (*visit)(const formula *f, unsigned effect)) {
    uint8_t *effects = calloc(g->edge_count, sizeof *effects);
    if (!effects)
        return FAIL_NO_MEMORY();
    find_effects(effects, g);
    for (graph_node *node = g->first; node && graph_status(g) == CASTOR_OK; node = node->next)
        visit(&(formula){g, node}, node->out[0] ? effects[node->out[0]->id] : 0);
    free(effects);
    return graph_status(g);
}

castor_status graph_resolve_masks(graph *g) {
    TRY(visit_with_effects(g, resolve));
    graph_prune(g);
    return visit_with_effects(g, allow_stored_masks);
}
