#include "session/gradient/tape.h"

#include <stdlib.h>

#include "session/session.h"

edge tape_edge(const castor_share *operand) {
    const cell *whole = operand->view.cell;
    return (edge){view_now(&operand->view), whole->origin, whole->marked};
}

castor_status record_create(record **out, const operation *op, const arguments *with,
                            const castor_share *const *operands, size_t count) {
    record *self = *out = malloc(sizeof *self + count * sizeof(edge));
    if (!self)
        return FAIL_NO_MEMORY();
    *self = (record){.references = 1,
                     .serial = session_of(operands[0])->calls,
                     .op = op,
                     .with = *with,
                     .count = count};
    for (size_t i = 0; i < count; i++) {
        self->operands[i] = tape_edge(operands[i]);
        cell_retain(self->operands[i].view.cell);
        if (self->operands[i].source)
            self->operands[i].source->references++;
    }
    return CASTOR_OK;
}

/* A chain of records may be longer than the stack allows, so the dying wait in a list. */
static void doom(record **doomed, record *self) {
    if (self && --self->references == 0) {
        self->next_doomed = *doomed;
        *doomed = self;
    }
}

static void let_go(record **doomed, record *self) {
    for (size_t i = 0; i < self->count; i++) {
        cell_release(self->operands[i].view.cell);
        doom(doomed, self->operands[i].source);
    }
    cell_release(self->result.cell);
    cell_release(self->extra.cell);
    self->result.cell = self->extra.cell = NULL;
    self->count = 0;
    self->op = NULL;
}

static void free_doomed(record *doomed) {
    while (doomed) {
        record *self = doomed;
        doomed = self->next_doomed;
        let_go(&doomed, self);
        free(self);
    }
}

void record_spend(record *self) {
    record *doomed = NULL;
    let_go(&doomed, self);
    free_doomed(doomed);
}

void record_release(record *self) {
    record *doomed = NULL;
    doom(&doomed, self);
    free_doomed(doomed);
}

void tape_set_origin(cell *whole, record *origin) {
    record *old = whole->origin;
    whole->origin = origin;
    record_release(old);
}

static castor_status mark(cell *whole, bool requires_grad) {
    if (requires_grad && whole->format.dtype != CASTOR_FLOAT64)
        return FAIL(CASTOR_INVALID, "only a float has a gradient, and this is %s",
                    castor_dtype_name(whole->format.dtype));
    if (whole->origin)
        return FAIL(CASTOR_INVALID, "the share was computed from a marked one; use castor_detach");
    whole->marked = requires_grad;
    if (requires_grad)
        cell_forget_values(whole);
    return CASTOR_OK;
}

castor_status castor_requires_grad_(castor_share *self, bool requires_grad) {
    if (!self)
        return share_missing();
    return share_report("requires_grad_", mark(self->view.cell, requires_grad));
}

bool castor_requires_grad(const castor_share *x) {
    return x && tape_tracks(x->view.cell);
}

bool castor_set_grad_enabled(castor_session *session, bool enabled) {
    bool before = session->recording;
    session->recording = enabled;
    return before;
}

static castor_status view_gradient(castor_share **out, const castor_share *x) {
    if (!x->view.cell->marked)
        return FAIL(CASTOR_INVALID, "the share is not marked by castor_requires_grad_");
    view same_part = x->view;
    TRY(cell_gradient(&same_part.cell, x->view.cell));
    return share_create(out, &same_part);
}

castor_share *castor_grad(const castor_share *x) {
    castor_share *out = NULL;
    if (x)
        (void)share_report("grad", view_gradient(&out, x));
    return out;
}
