/* A backward pass is one plan, so its products share openings and rounds, it changes every gradient
 * or none, and only the saved values that it really reads must be unchanged.
 *
 * Gradients are kept for whole variables. That of a view is spread over its variable, and an
 * operation in place takes over the gradient of the part that it wrote. */
#include <stdlib.h>
#include <string.h>

#include "session/call.h"
#include "session/gradient/tape.h"
#include "session/gradient/unview.h"

/* Where gradients gather: at a tape node, or at a marked variable. */
typedef struct {
    tape_node *node;
    variable *variable;
    size_t *operands, result,
        extra; /* the call's inputs; a variable's `result` is its old gradient */
    value *gradient;
} gradient_sum;

typedef struct {
    call call;
    edge loss;
    gradient_sum *nodes, *leaves; /* nodes from the last made to the first */
    size_t node_count, leaf_count;
} pass;

static gradient_sum *find_sum(const pass *self, const edge *e) {
    const variable *whole = e->view.variable;
    if (e->source) {
        size_t at = e->source->hint;
        return at < self->node_count && self->nodes[at].node == e->source ? &self->nodes[at] : NULL;
    }
    size_t at = whole->leaf_hint;
    return e->to_variable && at < self->leaf_count && self->leaves[at].variable == whole
               ? &self->leaves[at]
               : NULL;
}

static castor_status append(gradient_sum **list, size_t *count, size_t *hint, pass *self,
                            gradient_sum item) {
    gradient_sum *grown = region_grow(&self->call.memory, *list, *count, sizeof item);
    if (!grown)
        return CASTOR_NO_MEMORY;
    *list = grown;
    *hint = (*count)++;
    grown[*hint] = item;
    return CASTOR_OK;
}

static castor_status visit(pass *self, const edge *e) {
    variable *whole = e->view.variable;
    if (find_sum(self, e))
        return CASTOR_OK;
    if (e->source && !e->source->op)
        return FAIL(CASTOR_INVALID, "an earlier backward pass has been through these operations, "
                                    "and has let go of their values");
    if (e->source)
        return append(&self->nodes, &self->node_count, &e->source->hint, self,
                      (gradient_sum){.node = e->source});
    if (e->to_variable && whole->marked)
        return append(&self->leaves, &self->leaf_count, &whole->leaf_hint, self,
                      (gradient_sum){.variable = whole});
    return CASTOR_OK;
}

static int latest_first(const void *left, const void *right) {
    const gradient_sum *a = left, *b = right;
    return (a->node->serial < b->node->serial) - (a->node->serial > b->node->serial);
}

static castor_status collect(pass *self) {
    TRY(visit(self, &self->loss));
    for (size_t at = 0; at < self->node_count; at++)
        for (size_t i = 0; i < self->nodes[at].node->count; i++)
            TRY(visit(self, &self->nodes[at].node->operands[i]));
    if (self->leaf_count == 0)
        return FAIL(CASTOR_INVALID, "the loss was not computed from a marked share, or recording "
                                    "was off");
    if (self->node_count > 1)
        qsort(self->nodes, self->node_count, sizeof(gradient_sum), latest_first);
    for (size_t at = 0; at < self->node_count; at++)
        self->nodes[at].node->hint = at;
    return CASTOR_OK;
}

/* ---- The key ---- */

static void key_place(call *c, const view *seen) {
    view whole = view_whole(seen->variable);
    view_hash_layout(&c->key, seen);
    view_hash_layout(&c->key, &whole);
}

static void key_edge(pass *self, const edge *e) {
    const gradient_sum *to = find_sum(self, e);
    call_key_number(&self->call, !to            ? 0
                                 : to->variable ? self->leaves - to - 1
                                                : to - self->nodes + 1);
    key_place(&self->call, &e->view);
}

static void read_node(pass *self, gradient_sum *at) {
    call *c = &self->call;
    const tape_node *r = at->node;
    call_key(c, r->op->name, strlen(r->op->name) + 1);
    call_key(c, &r->with, sizeof r->with);
    call_key_number(c, 4 * (int64_t)r->count + 2 * r->in_place + (r->extra.variable != NULL));
    key_place(c, &r->result);
    at->result = call_read(c, &r->result);
    if (r->extra.variable)
        at->extra = call_read(c, &r->extra);
    at->operands = call_alloc(c, r->count, sizeof *at->operands);
    for (size_t i = 0; at->operands && i < r->count; i++) {
        at->operands[i] = call_read(c, &r->operands[i].view);
        key_edge(self, &r->operands[i]);
    }
}

/* ---- The formula ---- */

static void gather(gradient_sum *at, value *gradient) {
    if (at)
        at->gradient = at->gradient ? v_add(at->gradient, gradient) : gradient;
}

static value *over_variable(value *gradient, const view *seen) {
    return gradient_unview(formula_sum_to(gradient, &seen->layout.shape), &seen->layout,
                           &seen->variable->words->shape);
}

static void go_through(pass *self, const gradient_sum *at) {
    call *c = &self->call;
    const tape_node *r = at->node;
    value **in = builder_alloc(c->builder, r->count, sizeof(value *));
    for (size_t i = 0; in && i < r->count; i++)
        in[i] = formula_promote(call_value(c, at->operands[i]), r->op->operands);
    value *whole = formula_fine(at->gradient);
    terms t = {.with = &r->with,
               .in = in,
               .count = r->count,
               .extra = r->extra.variable ? call_value(c, at->extra) : NULL,
               .out = call_value(c, at->result),
               .gradient = formula_view(whole, &r->result.layout)};
    if (builder_status(c->builder) != CASTOR_OK)
        return;
    for (size_t i = 0; i < r->count; i++) {
        gradient_sum *to = find_sum(self, &r->operands[i]);
        if (to)
            gather(to, over_variable(r->op->backward(&t, i), &r->operands[i].view));
    }
    if (r->in_place && tensor_bytes(&r->result.layout) < tensor_bytes(r->result.variable->words))
        gather(find_sum(self, &r->operands[0]),
               v_sub(whole, over_variable(t.gradient, &r->result)));
}

static void build(call *c, void *context) {
    pass *self = context;
    const view *loss = &self->loss.view;
    gather(find_sum(self, &self->loss),
           over_variable(v_filled(c->builder, CASTOR_FLOAT64, &loss->layout.shape, 1), loss));
    for (size_t at = 0; at < self->node_count && builder_status(c->builder) == CASTOR_OK; at++)
        go_through(self, &self->nodes[at]);
    for (size_t at = 0; at < self->leaf_count; at++) {
        const gradient_sum *leaf = &self->leaves[at];
        formula_output(v_add(call_value(c, leaf->result), formula_fine(leaf->gradient)),
                       FINE_FRAC_BITS, (int32_t)at);
    }
}

/* ---- The pass ---- */

static castor_status run(pass *self) {
    call *c = &self->call;
    const castor_shape *shape = &self->loss.view.layout.shape;
    if (castor_shape_count(shape) != 1)
        return FAIL(CASTOR_INVALID, "the loss has the shape %s, and must have one element",
                    shape_format(shape).text);
    TRY(c->status);
    TRY(collect(self));
    view *gradients = call_alloc(c, self->leaf_count, sizeof *gradients);
    TRY(c->status);
    for (size_t at = 0; at < self->leaf_count; at++) {
        variable *gradient = NULL;
        TRY(variable_gradient(&gradient, self->leaves[at].variable));
        gradients[at] = view_whole(gradient);
        self->leaves[at].result = call_read(c, &gradients[at]);
    }
    key_edge(self, &self->loss);
    for (size_t at = 0; at < self->node_count; at++)
        read_node(self, &self->nodes[at]);
    TRY(call_plan(c, build, self));
    TRY(call_run(c, gradients, self->leaf_count, false));
    /* From the first made to the last, so that each is still held when its turn comes. */
    for (size_t at = self->node_count; at-- > 0;)
        tape_node_clear(self->nodes[at].node);
    return CASTOR_OK;
}

castor_status castor_backward(const castor_share *loss) {
    if (!loss)
        return share_missing();
    pass self = {.loss = tape_edge(loss)};
    call_begin(&self.call, session_of(loss), "backward");
    return call_end(&self.call, run(&self));
}
