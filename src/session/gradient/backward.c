/* A backward pass is one plan, so its products share openings and rounds, it changes every gradient
 * or none, and only the saved values that it really reads must be unchanged.
 *
 * Gradients are kept for whole cells. That of a view is spread over its cell, and an operation in
 * place takes over the gradient of the part that it wrote. */
#include <stdlib.h>
#include <string.h>

#include "session/call.h"
#include "session/gradient/tape.h"
#include "session/strided.h"

/* Where gradients gather: at a record, or at a marked cell. */
typedef struct {
    record *record;
    cell *cell;
    size_t *operands, result, extra; /* the call's inputs; a cell's `result` is its old gradient */
    value *gradient;
} junction;

typedef struct {
    call call;
    edge loss;
    junction *records, *leaves; /* records from the last made to the first */
    size_t record_count, leaf_count;
} pass;

static junction *find_junction(const pass *self, const edge *e) {
    const cell *whole = e->view.cell;
    if (e->source) {
        size_t at = e->source->hint;
        return at < self->record_count && self->records[at].record == e->source ? &self->records[at]
                                                                                : NULL;
    }
    size_t at = whole->leaf_hint;
    return e->to_cell && at < self->leaf_count && self->leaves[at].cell == whole ? &self->leaves[at]
                                                                                 : NULL;
}

static castor_status append(junction **list, size_t *count, size_t *hint, pass *self,
                            junction item) {
    junction *grown = region_grow(&self->call.memory, *list, *count, sizeof item);
    if (!grown)
        return CASTOR_NO_MEMORY;
    *list = grown;
    *hint = (*count)++;
    grown[*hint] = item;
    return CASTOR_OK;
}

static castor_status visit(pass *self, const edge *e) {
    cell *whole = e->view.cell;
    if (find_junction(self, e))
        return CASTOR_OK;
    if (e->source && !e->source->op)
        return FAIL(CASTOR_INVALID, "an earlier backward pass has been through these operations, "
                                    "and has let go of their values");
    if (e->source)
        return append(&self->records, &self->record_count, &e->source->hint, self,
                      (junction){.record = e->source});
    if (e->to_cell && whole->marked)
        return append(&self->leaves, &self->leaf_count, &whole->leaf_hint, self,
                      (junction){.cell = whole});
    return CASTOR_OK;
}

static int latest_first(const void *left, const void *right) {
    const junction *a = left, *b = right;
    return (a->record->serial < b->record->serial) - (a->record->serial > b->record->serial);
}

static castor_status collect(pass *self) {
    TRY(visit(self, &self->loss));
    for (size_t at = 0; at < self->record_count; at++)
        for (size_t i = 0; i < self->records[at].record->count; i++)
            TRY(visit(self, &self->records[at].record->operands[i]));
    if (self->leaf_count == 0)
        return FAIL(CASTOR_INVALID, "the loss was not computed from a marked share, or recording "
                                    "was off");
    if (self->record_count > 1)
        qsort(self->records, self->record_count, sizeof(junction), latest_first);
    for (size_t at = 0; at < self->record_count; at++)
        self->records[at].record->hint = at;
    return CASTOR_OK;
}

/* ---- The key ---- */

static void key_place(call *c, const view *seen) {
    view whole = view_whole(seen->cell);
    view_hash_layout(&c->key, seen);
    view_hash_layout(&c->key, &whole);
}

static void key_edge(pass *self, const edge *e) {
    const junction *to = find_junction(self, e);
    call_key_number(&self->call, !to        ? 0
                                 : to->cell ? self->leaves - to - 1
                                            : to - self->records + 1);
    key_place(&self->call, &e->view);
}

static void read_record(pass *self, junction *at) {
    call *c = &self->call;
    const record *r = at->record;
    call_key(c, r->op->name, strlen(r->op->name) + 1);
    call_key(c, &r->with, sizeof r->with);
    call_key_number(c, 4 * (int64_t)r->count + 2 * r->in_place + (r->extra.cell != NULL));
    key_place(c, &r->result);
    at->result = call_read(c, &r->result);
    if (r->extra.cell)
        at->extra = call_read(c, &r->extra);
    at->operands = call_alloc(c, r->count, sizeof *at->operands);
    for (size_t i = 0; at->operands && i < r->count; i++) {
        at->operands[i] = call_read(c, &r->operands[i].view);
        key_edge(self, &r->operands[i]);
    }
}

/* ---- The formula ---- */

static void gather(junction *at, value *gradient) {
    if (at)
        at->gradient = at->gradient ? v_add(at->gradient, gradient) : gradient;
}

static value *over_cell(value *gradient, const view *seen) {
    return strided_spread(formula_sum_to(gradient, &seen->layout.shape), &seen->layout,
                          &seen->cell->words->shape);
}

static void go_through(pass *self, const junction *at) {
    call *c = &self->call;
    const record *r = at->record;
    value **in = builder_alloc(c->builder, r->count, sizeof(value *));
    for (size_t i = 0; in && i < r->count; i++)
        in[i] = formula_promote(call_value(c, at->operands[i]), r->op->operands);
    value *whole = formula_fine(at->gradient);
    terms t = {.with = &r->with,
               .in = in,
               .count = r->count,
               .extra = r->extra.cell ? call_value(c, at->extra) : NULL,
               .out = call_value(c, at->result),
               .gradient = strided_read(whole, &r->result.layout)};
    if (builder_status(c->builder) != CASTOR_OK)
        return;
    for (size_t i = 0; i < r->count; i++) {
        junction *to = find_junction(self, &r->operands[i]);
        if (to)
            gather(to, over_cell(r->op->backward(&t, i), &r->operands[i].view));
    }
    if (r->in_place && tensor_bytes(&r->result.layout) < tensor_bytes(r->result.cell->words))
        gather(find_junction(self, &r->operands[0]),
               v_sub(whole, over_cell(t.gradient, &r->result)));
}

static void build(call *c, void *context) {
    pass *self = context;
    const view *loss = &self->loss.view;
    gather(find_junction(self, &self->loss),
           over_cell(v_filled(c->builder, CASTOR_FLOAT64, &loss->layout.shape, 1), loss));
    for (size_t at = 0; at < self->record_count && builder_status(c->builder) == CASTOR_OK; at++)
        go_through(self, &self->records[at]);
    for (size_t at = 0; at < self->leaf_count; at++) {
        const junction *leaf = &self->leaves[at];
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
        cell *gradient = NULL;
        TRY(cell_gradient(&gradient, self->leaves[at].cell));
        gradients[at] = view_whole(gradient);
        self->leaves[at].result = call_read(c, &gradients[at]);
    }
    key_edge(self, &self->loss);
    for (size_t at = 0; at < self->record_count; at++)
        read_record(self, &self->records[at]);
    TRY(call_plan(c, build, self));
    TRY(call_run(c, gradients, self->leaf_count, false));
    /* From the first made to the last, so that each is still held when its turn comes. */
    for (size_t at = self->record_count; at-- > 0;)
        record_spend(self->records[at].record);
    return CASTOR_OK;
}

castor_status castor_backward(const castor_share *loss) {
    if (!loss)
        return share_missing();
    pass self = {.loss = tape_edge(loss)};
    call_begin(&self.call, session_of(loss), "backward");
    return call_end(&self.call, run(&self));
}
