/* The nodes that lead to an edge are lowered, with stand-ins for the inputs and the weights. Free
 * sizes are given several values in turn, and the number must be the same each time. */
#include "graph/onnx/static_values.h"

#include <stdio.h>
#include <string.h>

#include "graph/evaluate.h"
#include "graph/ml/ml.h"
#include "graph/passes/fused.h"

enum { ATTEMPTS = 3, ATTEMPT_BYTES = 1 << 29, LARGEST_KNOWN = 1024 };

static const int64_t attempt_sizes[ATTEMPTS] = {1, 64, 96};

typedef struct {
    const pending *source;
    bool entered, done;
    bool sized;  /* it depends on a free size */
    bool learnt; /* its values, if known, depend on a constant that could be a weight */
    bool listed; /* they depend on a list of integers, which is a weight or not by its other uses */
    bool shaped; /* one of those two has gone into a shape on the way to it */
} edge_traits;

struct static_values {
    builder *builders[ATTEMPTS]; /* one that has failed is out of the running */
    /* By edge. The stack has room for every edge, since a chain can be as long as the graph. */
    value **values[ATTEMPTS];
    edge_traits *traits;
    graph_edge **stack;
    size_t capacity;
    const pending *newest; /* of the constants that `traits` has */
    int32_t stand_ins;
};

void static_values_free(static_values *self) {
    for (int attempt = 0; self && attempt < ATTEMPTS; attempt++)
        builder_free(self->builders[attempt]);
}

static void *lengthened(graph *g, const void *items, size_t count, size_t capacity, size_t size) {
    void *longer = graph_alloc(g, capacity, size);
    return longer && count ? memcpy(longer, items, count * size) : longer;
}

/* Takes in the edges and constants that have been added since the last time. */
static castor_status catch_up(importer *im) {
    graph *g = im->g;
    im->static_values =
        im->static_values ? im->static_values : graph_alloc(g, 1, sizeof *im->static_values);
    TRY(graph_status(g));
    static_values *self = im->static_values;
    if (g->edge_count > self->capacity) {
        size_t old = self->capacity, room = self->capacity = 2 * g->edge_count;
        for (int attempt = 0; attempt < ATTEMPTS; attempt++)
            self->values[attempt] =
                lengthened(g, self->values[attempt], old, room, sizeof(value *));
        self->traits = lengthened(g, self->traits, old, room, sizeof *self->traits);
        self->stack = graph_alloc(g, room, sizeof(graph_edge *));
        TRY(graph_status(g));
    }
    for (int attempt = 0; attempt < ATTEMPTS; attempt++)
        if (!self->builders[attempt]) {
            TRY(builder_create(&self->builders[attempt], g->frac_bits, ATTEMPT_BYTES));
            builder_limit_work(self->builders[attempt], USUAL_KNOWN_WORK);
        }
    for (const pending *each = im->constants; each != self->newest; each = each->next)
        self->traits[each->edge->id].source = each;
    self->newest = im->constants;
    return CASTOR_OK;
}

static void see_input(static_values *self, const graph_port *input) {
    const castor_port *port = &input->port;
    if (port->shape.rank == CASTOR_FREE || !castor_dtype_name(port->dtype))
        return;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        castor_shape shape = port->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            if (shape.dims[axis] == CASTOR_FREE) {
                shape.dims[axis] = attempt_sizes[attempt];
                self->traits[input->edge->id].sized = true;
            }
        self->values[attempt][input->edge->id] =
            v_input(self->builders[attempt], self->stand_ins, port->dtype, &shape);
    }
    self->stand_ins++;
}

static castor_status see_constant(importer *im, const graph_edge *edge) {
    static_values *self = im->static_values;
    edge_traits *own = &self->traits[edge->id];
    if (own->source)
        TRY(import_pending(im, own->source));
    const castor_array *array = &edge->constant;
    own->learnt =
        array->dtype != CASTOR_INT64 && array->dtype != CASTOR_INT32 && array->dtype != CASTOR_BOOL;
    own->listed = castor_shape_count(&array->shape) > 1;
    /* Fitted rows may be of any size, and no public value may that meets a secret. */
    bool known = castor_shape_count(&array->shape) <= LARGEST_KNOWN &&
                 !(dtype_is_float(array->dtype) && array->shape.rank > 1);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++)
        self->values[attempt][edge->id] =
            known ? v_known(self->builders[attempt], array->dtype, &array->shape, array->values)
                  : v_input(self->builders[attempt], self->stand_ins, array->dtype, &array->shape);
    self->stand_ins++;
    return CASTOR_OK;
}

/* Whether the node's function may be called: the graph has not been validated or rewritten yet. */
static bool can_lower(value *const *values, const graph_node *node) {
    const op_row *row = node->row;
    if (!row || row->function == op_unexpanded || node->in_count > (size_t)row->max_inputs ||
        node->in_count < (size_t)row->min_inputs)
        return false;
    if (ml_node_is(node, "Imputer")) /* its values are still attributes */
        return false;
    for (size_t i = 0; i < node->in_count; i++) {
        bool optional = i >= (size_t)row->min_inputs && row->max_inputs != OP_VARIADIC;
        if (node->in[i] ? !values[node->in[i]->id] : !optional)
            return false;
    }
    return true;
}

/* A list that an operator takes as it is, for its shape or axes, is no weight. */
static bool may_shape_by_weight(const graph_node *node, size_t input, const edge_traits *in) {
    return inputs_have(node->row->publics, input) &&
           (in->learnt ||
            (in->listed && (node->in[input]->producer || inputs_have(node->row->learnt, input))));
}

static void see_node(static_values *self, const graph *g, graph_node *node) {
    edge_traits joint = {.entered = true, .done = true};
    for (size_t i = 0; i < node->in_count; i++) {
        if (!node->in[i] || !node->row)
            continue;
        const edge_traits *in = &self->traits[node->in[i]->id];
        bool reads_values = !inputs_have(node->row->shape_only, i);
        joint.sized |= in->sized;
        joint.learnt |= in->learnt && reads_values;
        joint.listed |= in->listed && reads_values;
        joint.shaped |= in->shaped || may_shape_by_weight(node, i, in);
    }
    for (size_t i = 0; i < node->out_count; i++)
        if (node->out[i]) {
            self->traits[node->out[i]->id] = joint;
            node->out[i]->uses = node->row && i < (size_t)MAX(node->row->max_outputs, 1);
        }
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        value **values = self->values[attempt];
        if (can_lower(values, node) &&
            node_evaluate(values, NULL, self->builders[attempt], g, node) == CASTOR_OK)
            node_fit_integers(values, self->builders[attempt], node);
    }
}

/* The first input of the edge's node that has not been reached, or NULL. */
static graph_edge *next_needed(const static_values *self, const graph_edge *edge) {
    for (size_t i = 0; edge->producer && i < edge->producer->in_count; i++)
        if (edge->producer->in[i] && !self->traits[edge->producer->in[i]->id].entered)
            return edge->producer->in[i];
    return NULL;
}

static castor_status see(importer *im, graph_edge *wanted) {
    TRY(catch_up(im));
    static_values *self = im->static_values;
    size_t depth = 0;
    self->stack[depth++] = wanted;
    while (depth) {
        graph_edge *edge = self->stack[depth - 1];
        self->traits[edge->id].entered = true;
        graph_edge *needed = self->traits[edge->id].done ? NULL : next_needed(self, edge);
        if (needed) {
            self->stack[depth++] = needed;
            continue;
        }
        depth--;
        if (self->traits[edge->id].done)
            continue;
        self->traits[edge->id].done = true;
        if (edge->producer)
            see_node(self, im->g, edge->producer);
        if (edge->kind == EDGE_CONSTANT)
            TRY(see_constant(im, edge));
        for (size_t i = 0; edge->kind == EDGE_INPUT && i < im->g->input_count; i++)
            if (im->g->inputs[i].edge == edge)
                see_input(self, &im->g->inputs[i]);
    }
    return CASTOR_OK;
}

/* NULL, with *number set, if the attempts that got this far agree. */
static const char *judge(int64_t *number, const static_values *self, const graph_edge *edge) {
    int agreeing = 0;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        value *x = self->values[attempt][edge->id];
        if (!x || builder_status(self->builders[attempt]) != CASTOR_OK)
            continue;
        if (!x->known || self->traits[edge->id].learnt)
            return "that depends on a secret";
        const double *data = castor_shape_count(&x->shape) == 1 ? v_data(x) : NULL;
        if (!data)
            return "that is malformed";
        if (agreeing++ && op_saturate(*data) != *number)
            return "that depends on a free size";
        *number = op_saturate(*data);
    }
    return agreeing >= (self->traits[edge->id].sized ? 2 : 1)
               ? NULL
               : "that cannot be resolved on loading";
}

static void assume(resolver *self, graph_edge *edge, int64_t number) {
    region *memory = &self->e.g->memory;
    self->assumed = region_grow(memory, self->assumed, self->assumed_count, sizeof(graph_edge *));
    self->expected = region_grow(memory, self->expected, self->assumed_count, sizeof number);
    if (!self->assumed || !self->expected || self->assumed_count + 1 == NODE_MAX_EDGES) {
        self->obstacle = "that is too long";
        return;
    }
    self->assumed[self->assumed_count] = edge;
    self->expected[self->assumed_count++] = number;
}

/* An assumption is a parameter, so the secrecy rule judges the constants that it is made of. */
static bool must_assume(const edge_traits *traits) {
    return traits->sized || traits->listed || traits->shaped;
}

int64_t static_value_of(resolver *self, graph_edge *edge) {
    graph *g = self->e.g;
    if (!self->obstacle && !edge)
        self->obstacle = "that is malformed";
    if (!self->obstacle && g->status == CASTOR_OK)
        g->status = see(self->importer, edge);
    if (!self->obstacle && g->status != CASTOR_OK)
        self->obstacle = "that failed";
    int64_t number = 0;
    if (!self->obstacle)
        self->obstacle = judge(&number, self->importer->static_values, edge);
    if (!self->obstacle && must_assume(&self->importer->static_values->traits[edge->id]))
        assume(self, edge, number);
    return self->obstacle ? 0 : number;
}

graph_edge *size_along(const resolver *self, graph_edge *x, int64_t axis) {
    graph_edge *shape = ADD(&self->e, "Shape", x);
    return ADD(&self->e, "Gather", shape, expansion_int(&self->e, axis));
}

graph_edge *resolver_join(resolver *self, graph_edge **parts, size_t count, int64_t axis,
                          bool stack) {
    const formula *e = &self->e;
    if (!self->obstacle && count == 0)
        self->obstacle = "that has nothing to join";
    if (self->obstacle)
        return NULL;
    graph_edge *axes = INTS(e, axis);
    for (size_t i = 0; stack && i < count; i++)
        parts[i] = ADD(e, "Unsqueeze", parts[i], axes);
    return with_int(e, node_output(expansion_add(e, "Concat", parts, count, 1), 0), "axis", axis);
}

/* x, which a job may read only if all that was assumed holds. */
static graph_edge *guard_tensor(const resolver *self, graph_edge *x) {
    if (self->obstacle || self->assumed_count == 0)
        return x;
    graph *g = self->e.g;
    graph_node *guard =
        graph_add_node(g, self->e.node, FUSED_DOMAIN, "Assume", FUSED_OPSET, &x, 1, 1);
    for (size_t i = self->assumed_count; i-- > 0;)
        node_set_input(g, guard, i + 1, self->assumed[i]);
    node_set_ints(g, guard, "values", self->expected, self->assumed_count);
    return node_output(guard, 0);
}

/* A sequence is guarded element by element. */
static graph_edge *guarded(const resolver *self, graph_edge *x) {
    const graph_node *list = past_links(x) ? past_links(x)->producer : NULL;
    if (self->assumed_count == 0 || !list || !node_is(list, "SequenceConstruct"))
        return guard_tensor(self, x);
    graph_node *copy = expansion_add(&self->e, list->type, list->in, list->in_count, 1);
    for (size_t i = 0; copy && i < copy->in_count; i++)
        copy->in[i] = guard_tensor(self, copy->in[i]);
    return node_output(copy, 0);
}

castor_status resolver_finish(resolver *self, graph_edge *const *results, size_t count) {
    graph *g = self->e.g;
    graph_node *node = self->e.node;
    TRY(graph_status(g));
    if (!self->obstacle && node->out_count > count)
        self->obstacle = "that is malformed";
    if (self->obstacle) {
        char type[96];
        snprintf(type, sizeof type, "%s %s", node->type, self->obstacle);
        node_become(g, node, "", type, node->opset);
        return graph_status(g);
    }
    for (size_t i = 0; i < node->out_count; i++)
        if (node->out[i] && results[i])
            expansion_link(&self->e, node->out[i], guarded(self, results[i]));
        else if (node->out[i])
            return node_blame(node, FAIL(CASTOR_INVALID, "nothing gives its output %zu", i));
    graph_remove_node(g, node);
    return graph_status(g);
}
