/* Which constants are public: those that an operator must know, those of rank 0, and integers and
 * booleans that only steer positions or masks. All else is secret, and bias.c then hides biases.
 *
 * This is settled before folding, on the constants as the file has them, so that whatever is
 * computed from a weight stays secret even if it ends up as a scalar or an index. Only types, ranks
 * and uses are looked at, never values. */
#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/op.h"
#include "graph/passes/passes.h"

enum { NEED_DATA = 1, NEED_STEERING = 2, NEED_PUBLIC = 4 };

/* A float parameter has at most two numbers for each axis. Anything larger is a weight. */
enum { LARGEST_FLOAT_PARAMETER = 2 * CASTOR_MAX_RANK };

typedef struct {
    const graph_edge *source; /* an input of the model that the edge's values depend on */
    bool per_job;             /* it depends on an input of the model, if only on its sizes */
    unsigned needs;           /* of all its uses */
    graph_edge *twin;         /* of a constant: its copy, for the uses that disagree with it */
    bool chosen;              /* a rewrite has settled this constant's secrecy */
} edge_facts;

static const graph_edge *source_of(const edge_facts *facts, const graph_node *node) {
    for (size_t i = 0; i < node->in_count; i++)
        if (node->in[i] && !inputs_have(node->row->shape_only, i) && facts[node->in[i]->id].source)
            return facts[node->in[i]->id].source;
    return NULL;
}

/* CastLike reads only the type of its second input, which is the same in every job. */
static bool runs_per_job(const edge_facts *facts, const graph_node *node) {
    for (size_t i = 0; i < (node_is(node, "CastLike") ? 1 : node->in_count); i++)
        if (node->in[i] && facts[node->in[i]->id].per_job)
            return true;
    return false;
}

static void trace_sources(edge_facts *facts, const graph *g) {
    for (const graph_edge *edge = g->edges; edge; edge = edge->next) {
        facts[edge->id].source = edge->kind == EDGE_INPUT ? edge : NULL;
        facts[edge->id].per_job = edge->kind == EDGE_INPUT;
        facts[edge->id].chosen = edge->secrecy != SECRECY_UNDECIDED;
    }
    for (const graph_node *node = g->first; node; node = node->next) {
        const graph_edge *source = source_of(facts, node);
        bool per_job = runs_per_job(facts, node);
        for (size_t i = 0; i < node->out_count; i++)
            if (node->out[i]) {
                facts[node->out[i]->id].source = source;
                facts[node->out[i]->id].per_job = per_job;
            }
    }
}

/* Integers that become floats are quantised weights, whatever they go on to steer. */
static bool makes_floats(const graph_node *node) {
    return node->row->biases || node_is(node, "CastLike") ||
           (node_is(node, "Cast") && dtype_is_float((castor_dtype)node_int(node, "to", 0)));
}

/* What a node asks of the inputs that it computes with. Steering passes back only through work on
 * shapes and constants: a table that the client's input indexes is learned, even if of integers. */
static unsigned passed_need(const edge_facts *facts, const graph_node *node) {
    unsigned needs = 0;
    for (size_t i = 0; i < node->out_count; i++)
        if (node->out[i])
            needs |= facts[node->out[i]->id].source ? NEED_DATA : facts[node->out[i]->id].needs;
    if (needs & NEED_PUBLIC)
        return NEED_PUBLIC;
    if (needs == 0) /* only its shape is read */
        return 0;
    return needs == NEED_STEERING && !makes_floats(node) ? NEED_STEERING : NEED_DATA;
}

static bool reads_inputs(const edge_facts *facts, const graph_node *node) {
    for (size_t i = 0; i < node->out_count; i++)
        if (node->out[i])
            return facts[node->out[i]->id].source;
    return false;
}

static bool is_shape(const graph_edge *edge) {
    for (int steps = 0; steps < 4 && node_is(edge->producer, "Gather Slice Squeeze Unsqueeze");
         steps++)
        edge = edge->producer->in[0];
    return node_is(edge->producer, "Shape Size");
}

/* Positions and masks steer if they apply to the client's data or to a shape, or if they follow an
 * input's size, as a causal mask does. Otherwise they make a weight, and are its bits or codes. */
static bool only_steers(const edge_facts *facts, const graph_node *node, size_t input) {
    return inputs_have(node->row->steers, input) &&
           (reads_inputs(facts, node) || facts[node->in[input]->id].per_job ||
            is_shape(node->in[0]));
}

static unsigned input_need(const edge_facts *facts, const graph_node *node, size_t input,
                           unsigned passed) {
    if (inputs_have(node->row->shape_only, input))
        return 0;
    if (inputs_have(node->row->publics, input) || passed == NEED_PUBLIC)
        return NEED_PUBLIC;
    return only_steers(facts, node, input) ? NEED_STEERING : passed;
}

static castor_status check_public(const edge_facts *facts, const graph_node *node, size_t input) {
    const graph_edge *edge = node->in[input], *source = facts[edge->id].source;
    if (source)
        return FAIL(CASTOR_INVALID,
                    "its input %zu must be public, but depends on the secret input '%s'", input,
                    source->name);
    bool parameter = inputs_have(node->row->publics, input) ||
                     !dtype_is_float(edge->constant.dtype) ||
                     castor_shape_count(&edge->constant.shape) <= LARGEST_FLOAT_PARAMETER;
    if (edge->secrecy == SECRECY_SECRET || !parameter)
        return FAIL(CASTOR_INVALID, "its result must be public, but depends on the weight '%s'",
                    edge->name);
    return CASTOR_OK;
}

static castor_status gather_needs(edge_facts *facts, const graph *g) {
    for (size_t i = 0; i < g->output_count; i++)
        facts[g->outputs[i].edge->id].needs |= NEED_DATA;
    for (const graph_node *node = g->last; node; node = node->previous) {
        unsigned passed = passed_need(facts, node);
        for (size_t i = 0; i < node->in_count; i++) {
            if (!node->in[i])
                continue;
            unsigned need = input_need(facts, node, i, passed);
            if (need == NEED_PUBLIC)
                TRY(node_blame(node, check_public(facts, node, i)));
            facts[node->in[i]->id].needs |= need;
        }
    }
    return CASTOR_OK;
}

static graph_edge *copy_constant(graph *g, const graph_edge *edge, edge_secrecy secrecy) {
    const castor_array *array = &edge->constant;
    return graph_add_constant(g, edge->name, array->dtype, &array->shape, array->values, secrecy);
}

static bool may_show(const graph_edge *edge, unsigned this_need, unsigned all_needs) {
    const castor_array *array = &edge->constant;
    if (this_need == NEED_PUBLIC || array->shape.rank == 0)
        return true;
    bool whole = !dtype_is_float(array->dtype) && array->dtype != CASTOR_TEXT;
    return whole && this_need == NEED_STEERING &&
           (!(all_needs & NEED_DATA) || all_needs & NEED_PUBLIC);
}

/* Exporters merge equal constants, so one may serve as both an exponent and a weight. The weight
 * then gets a copy of its own, or the graph would show its value. */
static void settle_use(graph *g, graph_edge **use, edge_facts *facts, unsigned need) {
    graph_edge *edge = *use;
    if (edge->kind != EDGE_CONSTANT || facts[edge->id].chosen)
        return;
    edge_facts *own = &facts[edge->id];
    need = need ? need : own->needs & NEED_STEERING;
    edge_secrecy secrecy = may_show(edge, need, own->needs) ? SECRECY_PUBLIC : SECRECY_SECRET;
    if (edge->secrecy == SECRECY_UNDECIDED)
        edge->secrecy = secrecy;
    if (edge->secrecy == secrecy)
        return;
    own->twin = own->twin ? own->twin : copy_constant(g, edge, secrecy);
    *use = own->twin ? own->twin : edge;
}

static void settle(graph *g, edge_facts *facts) {
    for (graph_node *node = g->first; node; node = node->next) {
        unsigned passed = passed_need(facts, node);
        for (size_t i = 0; i < node->in_count; i++)
            if (node->in[i])
                settle_use(g, &node->in[i], facts, input_need(facts, node, i, passed));
    }
    for (size_t i = 0; i < g->output_count; i++)
        settle_use(g, &g->outputs[i].edge, facts, NEED_DATA);
}

castor_status graph_classify(graph *g) {
    edge_facts *facts = calloc(g->edge_count, sizeof *facts);
    if (!facts)
        return FAIL_NO_MEMORY();
    trace_sources(facts, g);
    castor_status status = gather_needs(facts, g);
    if (status == CASTOR_OK)
        settle(g, facts);
    free(facts);
    return status == CASTOR_OK ? graph_status(g) : status;
}
