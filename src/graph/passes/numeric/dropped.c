/* Elements that a Where drops, as in where(x > 0, v / x, 0). They are computed all the same, and
 * would raise the range alarm. So where elementwise nodes feed nothing but one arm, a function
 * among them gets a harmless argument wherever that arm is not chosen. */
#include <math.h>
#include <stdlib.h>

#include "base/status.h"
#include "graph/op.h"
#include "graph/passes/formula.h"
#include "graph/passes/passes.h"

#define HARMLESS_AT_ZERO "Acos Asin Exp Sqrt"
#define HARMLESS_AT_ONE "Div Log Mod Pow Reciprocal"
#define ELEMENTWISE_OPERATORS                                                                  \
    HARMLESS_AT_ZERO " " HARMLESS_AT_ONE " Abs Add And Atan Cast CastLike Ceil Celu Clip Cos " \
                     "Elu Equal Erf Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish "  \
                     "Identity LeakyRelu Less LessOrEqual Max Mean Min Mish Mul Neg Not Or "   \
                     "PRelu Relu Round Selu Sigmoid Sign Sin Softplus Softsign Sub Sum Swish " \
                     "Tanh Unless Where WhereNever Xor"

/* Of nested selections, only so many of the innermost count. */
enum { MOST_ARMS = 4 };

typedef struct {
    const graph_node *where; /* NULL for no arm */
    size_t input;
} arm;

typedef struct {
    arm sole;     /* the innermost arm that all of its uses feed */
    bool used;    /* `sole` has been set */
    bool of_data; /* it depends on the values of an input */
} edge_traits;

static arm outer(const edge_traits *traits, arm inner) {
    return traits[inner.where->out[0]->id].sole;
}

static arm common_arm(const edge_traits *traits, arm first, arm second) {
    for (int i = 0; i < MOST_ARMS && first.where; i++, first = outer(traits, first)) {
        arm other = second;
        for (int j = 0; j < MOST_ARMS && other.where; j++, other = outer(traits, other))
            if (other.where == first.where && other.input == first.input)
                return first;
    }
    return (arm){0};
}

static arm arm_of_use(const edge_traits *traits, const graph_node *node, size_t input) {
    if (!node->out[0] || !name_listed(ELEMENTWISE_OPERATORS, node->type))
        return (arm){0};
    bool selects = name_listed("Where WhereNever", node->type) && input > 0;
    return selects ? (arm){node, input} : traits[node->out[0]->id].sole;
}

static void find_arms(edge_traits *traits, const graph *g) {
    for (size_t i = 0; i < g->output_count; i++)
        traits[g->outputs[i].edge->id].used = true;
    for (const graph_node *node = g->last; node; node = node->previous)
        for (size_t i = 0; i < node->in_count; i++) {
            if (!node->in[i])
                continue;
            edge_traits *own = &traits[node->in[i]->id];
            arm fed = arm_of_use(traits, node, i);
            own->sole = own->used ? common_arm(traits, own->sole, fed) : fed;
            own->used = true;
        }
}

static void find_data(edge_traits *traits, const graph *g) {
    for (size_t i = 0; i < g->input_count; i++)
        traits[g->inputs[i].edge->id].of_data = true;
    for (const graph_node *node = g->first; node; node = node->next) {
        bool of_data = false;
        for (size_t i = 0; i < node->in_count; i++)
            of_data |= node->in[i] && !inputs_have(node->row->shape_only, i) &&
                       traits[node->in[i]->id].of_data;
        for (size_t i = 0; i < node->out_count; i++)
            if (node->out[i])
                traits[node->out[i]->id].of_data = of_data;
    }
}

static graph_edge *chosen(const formula *f, arm by) {
    return by.input == 1 ? by.where->in[0] : APPLY(f, "Not", by.where->in[0]);
}

/* Returns whether the node needed a guard. */
static bool guard(const formula *f, const edge_traits *traits) {
    graph_node *node = f->node;
    if (!node_is(node, HARMLESS_AT_ZERO " " HARMLESS_AT_ONE))
        return false;
    graph_edge **argument = &node->in[node_is(node, "Div Mod")];
    arm by = traits[node->out[0]->id].sole;
    if (!by.where || !traits[(*argument)->id].of_data)
        return false;
    graph_edge *needed = chosen(f, by);
    for (int i = 1; i < MOST_ARMS && (by = outer(traits, by)).where; i++)
        needed = APPLY(f, "And", needed, chosen(f, by));
    double exponent = node_is(node, "Pow") ? edge_number(node->in[1]) : NAN;
    bool zero = node_is(node, HARMLESS_AT_ZERO) || (exponent > 0 && exponent == trunc(exponent));
    graph_edge *harmless = APPLY(f, zero ? "ZeroIfDropped" : "OneIfDropped", *argument, needed);
    *argument = harmless ? harmless : *argument;
    return true;
}

castor_status graph_guard_dropped(graph *g) {
    edge_traits *traits = calloc(g->edge_count, sizeof *traits);
    if (!traits)
        return FAIL_NO_MEMORY();
    find_arms(traits, g);
    find_data(traits, g);
    bool guarded = false;
    for (graph_node *node = g->first; node && graph_status(g) == CASTOR_OK; node = node->next)
        guarded |= guard(&(formula){g, node}, traits);
    free(traits);
    TRY(graph_status(g));
    /* The file may compute a condition after the arms. */
    return guarded ? graph_sort(g) : CASTOR_OK;
}
