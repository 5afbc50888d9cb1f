/* Which constants are public: the parameters that an operator must know, integers and booleans that
 * only steer positions or masks, and round scalars. Other scalars are left to scalars.c, and all
 * else is secret.
 *
 * This is decided before folding, on the constants as the file has them, so that whatever is
 * computed from a weight stays secret even if it ends up as a scalar or an index. A parameter that
 * is computed from a weight is refused. */
#include <math.h>
#include <stdlib.h>

#include "base/status.h"
#include "graph/op.h"
#include "graph/passes/formula.h"
#include "graph/passes/passes.h"
#include "graph/passes/secrecy/round.h"

enum {
    NEED_DATA = 1,
    NEED_STEERING = 2,
    NEED_PARAMETER = 4, /* it is a parameter, or one of the pieces that are joined into one */
    NEED_DERIVED = 8,   /* a parameter is computed from it */
    NEED_EXPOSED = 16,  /* the same, by an operator that takes it as a weight */
    NEED_PUBLIC = NEED_PARAMETER | NEED_DERIVED | NEED_EXPOSED
};

/* A float parameter has at most two numbers for each axis. Anything larger is a weight. */
enum { LARGEST_FLOAT_PARAMETER = 2 * CASTOR_MAX_RANK };

typedef struct {
    const graph_edge *source;  /* an input of the model that the edge's values depend on */
    bool per_job;              /* it depends on an input of the model, if only on its sizes */
    unsigned needs;            /* of all its uses */
    const graph_node *steered; /* a node that has a parameter made of it */
    graph_edge *copies[SECRECY_SECRET + 1]; /* of a constant, for its uses of each secrecy */
    bool copied;
    bool chosen; /* the owner or a rewrite has decided its secrecy */
} edge_traits;

static const graph_edge *source_of(const edge_traits *traits, const graph_node *node) {
    for (size_t i = 0; i < node->in_count; i++)
        if (node->in[i] && !inputs_have(node->row->shape_only, i) && traits[node->in[i]->id].source)
            return traits[node->in[i]->id].source;
    return NULL;
}

/* CastLike reads only the type of its second input, which is the same in every job. */
static bool runs_per_job(const edge_traits *traits, const graph_node *node) {
    for (size_t i = 0; i < (node_is(node, "CastLike") ? 1 : node->in_count); i++)
        if (node->in[i] && traits[node->in[i]->id].per_job)
            return true;
    return false;
}

static void trace_sources(edge_traits *traits, const graph *g) {
    for (const graph_edge *edge = g->edges; edge; edge = edge->next) {
        traits[edge->id].source = edge->kind == EDGE_INPUT ? edge : NULL;
        traits[edge->id].per_job = edge->kind == EDGE_INPUT;
        traits[edge->id].chosen = edge->secrecy != SECRECY_UNDECIDED;
    }
    for (const graph_node *node = g->first; node; node = node->next) {
        const graph_edge *source = source_of(traits, node);
        bool per_job = runs_per_job(traits, node);
        for (size_t i = 0; i < node->out_count; i++)
            if (node->out[i]) {
                traits[node->out[i]->id].chosen = !per_job && edge_is_named(g, node->out[i]);
                traits[node->out[i]->id].source = source;
                traits[node->out[i]->id].per_job = per_job;
            }
    }
}

/* Integers that become floats are quantised weights, whatever they go on to steer. */
static bool makes_floats(const graph_node *node) {
    return node->row->learnt || node_is(node, "CastLike") || node_casts_to_float(node);
}

/* What a node asks of the inputs that it computes with. Steering passes back only through work on
 * shapes and constants: a table that the client's input indexes is learned, even if of integers. */
static unsigned passed_need(const edge_traits *traits, const graph_node *node) {
    unsigned needs = 0;
    for (size_t i = 0; i < node->out_count; i++)
        if (node->out[i]) {
            const edge_traits *result = &traits[node->out[i]->id];
            needs |= result->source || result->chosen ? NEED_DATA : result->needs;
        }
    if (needs & NEED_PUBLIC) {
        bool joins = node_is(node, "Concat Flatten Reshape Squeeze Unsqueeze");
        return (needs & NEED_PUBLIC) | (joins ? 0 : NEED_DERIVED);
    }
    if (needs == 0) /* only its shape is read */
        return 0;
    return needs == NEED_STEERING && !makes_floats(node) ? NEED_STEERING : NEED_DATA;
}

static bool reads_inputs(const edge_traits *traits, const graph_node *node) {
    for (size_t i = 0; i < node->out_count; i++)
        if (node->out[i])
            return traits[node->out[i]->id].source;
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
static bool only_steers(const edge_traits *traits, const graph_node *node, size_t input) {
    return inputs_have(node->row->steers, input) &&
           (reads_inputs(traits, node) || traits[node->in[input]->id].per_job ||
            is_shape(node->in[0]));
}

static unsigned input_need(const edge_traits *traits, const graph_node *node, size_t input,
                           unsigned passed) {
    if (inputs_have(node->row->shape_only, input))
        return 0;
    bool weight = inputs_have(node->row->learnt, input);
    if (weight && node->out[0] && traits[node->out[0]->id].chosen)
        return NEED_DATA;
    if (inputs_have(node->row->publics, input))
        return weight ? NEED_EXPOSED : NEED_PARAMETER;
    if (passed & NEED_PUBLIC)
        return weight ? NEED_EXPOSED : passed;
    return only_steers(traits, node, input) ? NEED_STEERING : passed;
}

static const graph_node *steered_by(const edge_traits *traits, const graph_node *node,
                                    size_t input) {
    for (size_t i = 0; i < node->out_count && !inputs_have(node->row->publics, input); i++)
        if (node->out[i] && traits[node->out[i]->id].steered)
            return traits[node->out[i]->id].steered;
    return node;
}

static castor_status gather_needs(edge_traits *traits, const graph *g) {
    for (size_t i = 0; i < g->output_count; i++)
        traits[g->outputs[i].edge->id].needs |= NEED_DATA;
    for (const graph_node *node = g->last; node; node = node->previous) {
        unsigned passed = passed_need(traits, node);
        for (size_t i = 0; i < node->in_count; i++) {
            if (!node->in[i])
                continue;
            edge_traits *own = &traits[node->in[i]->id];
            unsigned need = input_need(traits, node, i, passed);
            own->needs |= need;
            if (need & NEED_PUBLIC && own->source)
                return node_blame(node, FAIL(CASTOR_INVALID,
                                             "its input %zu must be public, but depends on the "
                                             "secret input '%s'",
                                             i, own->source->name));
            if (need & NEED_PUBLIC)
                own->steered = steered_by(traits, node, i);
        }
    }
    return CASTOR_OK;
}

/* ---- Settling each use of a constant ---- */

typedef struct {
    const graph_node *node; /* NULL for an output of the model */
    size_t input;
    unsigned need;
} use;

static bool is_round(const castor_array *array) {
    for (int64_t i = 0, count = castor_shape_count(&array->shape); i < count; i++)
        if (!number_is_round(array->values[i]))
            return false;
    return true;
}

/* Whether a constant that a parameter is made of is no weight. Exporters merge equal constants, so
 * one that is also computed with may still be a size, if it is whole or round. */
static bool is_parameter(const edge_traits *traits, const graph_edge *edge, const use *by) {
    const castor_array *array = &edge->constant;
    int64_t count = castor_shape_count(&array->shape);
    bool real = dtype_is_float(array->dtype);
    bool shared = traits[edge->id].needs & NEED_DATA && !is_round(array);
    if (real && (shared || count > LARGEST_FLOAT_PARAMETER))
        return false;
    if (array->shape.rank == 0 || by->need == NEED_PARAMETER)
        return true;
    bool meets_sizes = count <= LARGEST_FLOAT_PARAMETER && runs_per_job(traits, by->node) &&
                       !inputs_have(by->node->row->publics, by->input);
    if (real)
        return meets_sizes && node_is(by->node, "Mul Div") && !(by->need & NEED_EXPOSED);
    bool indices =
        array->dtype == CASTOR_INT64 || array->dtype == CASTOR_INT32 || array->dtype == CASTOR_BOOL;
    return indices && (meets_sizes || (!(by->need & NEED_EXPOSED) && (!shared || count == 1)));
}

/* Relative positions fall into buckets by a logarithm, and some lie exactly on a border. */
static bool is_base_of_logarithm(const use *by) {
    return by->node && node_is(by->node, "Div") && by->input == 1 &&
           node_is(by->node->in[0]->producer, "Log");
}

/* TorchScript writes an attention's scale as [1] / sqrt(a size). */
static bool inverts_root_of_size(const graph_edge *edge, const use *by) {
    if (!node_is(by->node, "Div") || by->input != 0 || !edge_is_scalar(edge) ||
        edge->constant.values[0] != 1 || !node_is(by->node->in[1]->producer, "Sqrt"))
        return false;
    const graph_edge *size = by->node->in[1]->producer->in[0];
    return node_is(size->producer, "Cast") && is_shape(size->producer->in[0]);
}

static edge_secrecy secrecy_for(const graph_edge *edge, const use *by, unsigned all_needs) {
    const castor_array *array = &edge->constant;
    if (by->need & NEED_PUBLIC || inverts_root_of_size(edge, by))
        return SECRECY_PUBLIC;
    if (array->dtype == CASTOR_TEXT || (by->node && inputs_have(by->node->row->learnt, by->input)))
        return SECRECY_SECRET;
    bool real = dtype_is_float(array->dtype), steers = by->need == NEED_STEERING;
    if (array->shape.rank == 0) {
        double number = array->values[0];
        steers &= number == trunc(number) || is_base_of_logarithm(by);
        return steers || number_is_round(number) ? SECRECY_PUBLIC : SECRECY_UNDECIDED;
    }
    /* TorchScript gives some scalars the shape [1]. */
    if (edge_is_scalar(edge) && number_is_sentinel(array->values[0]))
        return SECRECY_PUBLIC;
    steers &= !real && (!(all_needs & NEED_DATA) || all_needs & NEED_PUBLIC);
    return steers ? SECRECY_PUBLIC : SECRECY_SECRET;
}

/* One constant may serve as both an exponent and a weight. Each then gets a copy of its own. */
static void give_copy(graph *g, graph_edge **place, edge_traits *own, edge_secrecy secrecy) {
    graph_edge *edge = *place;
    const castor_array *array = &edge->constant;
    if (!own->copied) {
        own->copied = true;
        own->copies[secrecy] = edge;
        edge->secrecy = secrecy;
    } else if (!own->copies[secrecy]) {
        own->copies[secrecy] =
            graph_add_constant(g, edge->name, array->dtype, &array->shape, array->values, secrecy);
    }
    *place = own->copies[secrecy] ? own->copies[secrecy] : edge;
}

static castor_status check_use(const edge_traits *traits, const graph_edge *edge, const use *by) {
    if (edge->kind != EDGE_CONSTANT || !(by->need & NEED_PUBLIC) ||
        (traits[edge->id].chosen ? edge->secrecy == SECRECY_PUBLIC
                                 : is_parameter(traits, edge, by)))
        return CASTOR_OK;
    return node_blame(steered_by(traits, by->node, by->input),
                      FAIL(CASTOR_INVALID,
                           "its shape is public, but depends on the weight '%s'; give --public "
                           "'%s' if the daemons and clients may see that",
                           edge->name, edge->name));
}

static void classify_use(graph *g, graph_edge **place, edge_traits *traits, use by) {
    if ((*place)->kind != EDGE_CONSTANT || traits[(*place)->id].chosen)
        return;
    edge_traits *own = &traits[(*place)->id];
    by.need = by.need ? by.need : own->needs & NEED_STEERING;
    give_copy(g, place, own, secrecy_for(*place, &by, own->needs));
}

static castor_status classify_uses(graph *g, edge_traits *traits) {
    for (graph_node *node = g->first; node; node = node->next) {
        unsigned passed = passed_need(traits, node);
        /* A copy has no traits, so all of a node's uses are checked before any is decided. */
        for (size_t i = 0; i < node->in_count; i++)
            if (node->in[i])
                TRY(check_use(traits, node->in[i],
                              &(use){node, i, input_need(traits, node, i, passed)}));
        for (size_t i = 0; i < node->in_count; i++)
            if (node->in[i])
                classify_use(g, &node->in[i], traits,
                             (use){node, i, input_need(traits, node, i, passed)});
    }
    for (size_t i = 0; i < g->output_count; i++)
        classify_use(g, &g->outputs[i].edge, traits, (use){.need = NEED_DATA});
    return CASTOR_OK;
}

castor_status graph_classify(graph *g) {
    edge_traits *traits = calloc(g->edge_count, sizeof *traits);
    if (!traits)
        return FAIL_NO_MEMORY();
    trace_sources(traits, g);
    castor_status status = gather_needs(traits, g);
    if (status == CASTOR_OK)
        status = classify_uses(g, traits);
    free(traits);
    return status == CASTOR_OK ? graph_status(g) : status;
}
