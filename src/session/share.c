/* Handles: their lives, their scopes, and what is public about them. */
#include <stdlib.h>

#include "session/gradient/tape.h"
#include "session/session.h"

static _Thread_local castor_status last_failure;

castor_status share_report(const char *name, castor_status status) {
    if (status != CASTOR_OK)
        last_failure = FAIL(status, "castor_%s: %s", name, castor_error());
    return status;
}

castor_status share_missing(void) {
    if (last_failure == CASTOR_OK)
        last_failure = FAIL(CASTOR_INVALID, "an argument is NULL");
    return last_failure;
}

castor_status castor_share_status(const castor_share *x) {
    return x ? CASTOR_OK : share_missing();
}

castor_status share_create(castor_share **out, const view *seen) {
    castor_session *session = seen->variable->session;
    *out = malloc(sizeof **out);
    if (!*out)
        return FAIL_NO_MEMORY();
    **out = (castor_share){.view = *seen, .serial = session->shares_made++};
    variable_retain(seen->variable)->handles++;
    LIST_INSERT_HEAD(&session->scoped, *out, link);
    return CASTOR_OK;
}

void castor_share_free(castor_share *self) {
    if (!self)
        return;
    variable *whole = self->view.variable;
    LIST_REMOVE(self, link);
    free(self);
    /* A tape node holds the variable that it wrote, so the variable may hold the node only this
     * long. */
    if (--whole->handles == 0)
        tape_set_origin(whole, NULL);
    variable_release(whole);
}

castor_share *castor_keep(castor_share *x) {
    if (x) {
        LIST_REMOVE(x, link);
        LIST_INSERT_HEAD(&session_of(x)->kept, x, link);
    }
    return x;
}

castor_scope castor_scope_begin(castor_session *self) {
    return self->shares_made;
}

void castor_scope_end(castor_session *self, castor_scope scope) {
    for (castor_share *newest = LIST_FIRST(&self->scoped), *next = NULL;
         newest && newest->serial >= scope; newest = next) {
        next = LIST_NEXT(newest, link);
        castor_share_free(newest);
    }
}

const castor_shape *castor_share_shape(const castor_share *x) {
    return x ? &x->view.layout.shape : NULL;
}

castor_dtype castor_share_dtype(const castor_share *x) {
    return x ? x->view.variable->format.dtype : (castor_dtype)0;
}

int castor_share_frac_bits(const castor_share *x) {
    return x ? x->view.variable->format.frac : 0;
}

bool castor_share_is_public(const castor_share *x) {
    return x && x->view.variable->known;
}

castor_device *castor_share_device(const castor_share *x) {
    return x ? variable_device(x->view.variable) : NULL;
}

const void *castor_share_address(const castor_share *x) {
    return x ? tensor_words(x->view.variable->words) + x->view.layout.offset : NULL;
}

castor_status castor_share_to_(castor_share *self, castor_device *device) {
    if (!self)
        return share_missing();
    variable *whole = self->view.variable;
    return share_report("share_to_",
                        device ? variables_move((variable *[]){whole, whole->gradient}, 2, device)
                               : FAIL(CASTOR_INVALID, "the device is NULL"));
}
