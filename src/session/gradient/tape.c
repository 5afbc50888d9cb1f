#include "session/gradient/tape.h"

#include <stdlib.h>

#include "session/session.h"

edge tape_edge(const castor_share *operand) {
    const variable *whole = operand->view.variable;
    return (edge){view_now(&operand->view), whole->origin, whole->marked};
}

castor_status tape_node_create(tape_node **out, const operation *op, const arguments *with,
                               const castor_share *const *operands, size_t count) {
    tape_node *self = *out = malloc(sizeof *self + count * sizeof(edge));
    if (!self)
        return FAIL_NO_MEMORY();
    *self = (tape_node){.references = 1,
                        .serial = session_of(operands[0])->calls,
                        .op = op,
                        .with = *with,
                        .count = count};
    for (size_t i = 0; i < count; i++) {
        self->operands[i] = tape_edge(operands[i]);
        variable_retain(self->operands[i].view.variable);
        if (self->operands[i].source)
            self->operands[i].source->references++;
    }
    return CASTOR_OK;
}

/* A chain of nodes may be longer than the stack allows, so those to free wait in a list. */
static void drop_reference(tape_node **to_free, tape_node *self) {
    if (self && --self->references == 0) {
        self->next_to_free = *to_free;
        *to_free = self;
    }
}

static void release_saved(tape_node **to_free, tape_node *self) {
    for (size_t i = 0; i < self->count; i++) {
        variable_release(self->operands[i].view.variable);
        drop_reference(to_free, self->operands[i].source);
    }
    variable_release(self->result.variable);
    variable_release(self->extra.variable);
    self->result.variable = self->extra.variable = NULL;
    self->count = 0;
    self->op = NULL;
}

static void free_all(tape_node *to_free) {
    while (to_free) {
        tape_node *self = to_free;
        to_free = self->next_to_free;
        release_saved(&to_free, self);
        free(self);
    }
}

void tape_node_clear(tape_node *self) {
    tape_node *to_free = NULL;
    release_saved(&to_free, self);
    free_all(to_free);
}

void tape_node_release(tape_node *self) {
    tape_node *to_free = NULL;
    drop_reference(&to_free, self);
    free_all(to_free);
}

void tape_set_origin(variable *whole, tape_node *origin) {
    tape_node *old = whole->origin;
    whole->origin = origin;
    tape_node_release(old);
}

static castor_status mark(variable *whole, bool requires_grad) {
    if (requires_grad && whole->format.dtype != CASTOR_FLOAT64)
        return FAIL(CASTOR_INVALID, "only a float has a gradient, and this is %s",
                    castor_dtype_name(whole->format.dtype));
    if (whole->origin)
        return FAIL(CASTOR_INVALID, "the share was computed from a marked one; use castor_detach");
    whole->marked = requires_grad;
    if (requires_grad)
        variable_forget_values(whole);
    return CASTOR_OK;
}

castor_status castor_requires_grad_(castor_share *self, bool requires_grad) {
    if (!self)
        return share_missing();
    return share_report("requires_grad_", mark(self->view.variable, requires_grad));
}

bool castor_requires_grad(const castor_share *x) {
    return x && tape_tracks(x->view.variable);
}

bool castor_set_grad_enabled(castor_session *session, bool enabled) {
    bool before = session->recording;
    session->recording = enabled;
    return before;
}

static castor_status view_gradient(castor_share **out, const castor_share *x) {
    if (!x->view.variable->marked)
        return FAIL(CASTOR_INVALID, "the share is not marked by castor_requires_grad_");
    view same_part = x->view;
    TRY(variable_gradient(&same_part.variable, x->view.variable));
    return share_create(out, &same_part);
}

castor_share *castor_grad(const castor_share *x) {
    castor_share *out = NULL;
    if (x)
        (void)share_report("grad", view_gradient(&out, x));
    return out;
}
