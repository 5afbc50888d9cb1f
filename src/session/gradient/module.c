#include "session/gradient/module.h"

#include <stdlib.h>

#include "session/call.h"

castor_status castor_module_create(castor_module **out, castor_session *session) {
    *out = NULL;
    if (!session)
        return share_missing();
    *out = calloc(1, sizeof **out);
    if (!*out)
        return share_report("module_create", FAIL_NO_MEMORY());
    (*out)->session = session;
    LIST_INSERT_HEAD(&session->modules, *out, link);
    return CASTOR_OK;
}

void castor_module_free(castor_module *self) {
    if (!self)
        return;
    castor_sgd *optimiser = NULL;
    SLIST_FOREACH(optimiser, &self->optimisers, link) {
        for (size_t i = 0; i < optimiser->velocity_count; i++)
            variable_release(optimiser->velocities[i]);
    }
    for (size_t i = 0; i < self->count; i++)
        variable_release(self->parameters[i].variable);
    LIST_REMOVE(self, link);
    region_free(&self->memory);
    free(self);
}

static castor_status check_parameter(const castor_module *self, const castor_share *x) {
    if (session_of(x) != self->session)
        return FAIL(CASTOR_INVALID, "the share and the module belong to different sessions");
    for (size_t i = 0; i < self->count; i++)
        if (self->parameters[i].variable == x->view.variable)
            return FAIL(CASTOR_INVALID, "the share has the same storage as parameter %zu", i);
    return tensor_check_writable(&x->view.layout);
}

castor_share *castor_parameter(castor_module *module, castor_share *x) {
    if (!module || !x || share_report("parameter", check_parameter(module, x)) != CASTOR_OK)
        return NULL;
    view *grown = region_grow(&module->memory, module->parameters, module->count, sizeof *grown);
    if (!grown) {
        (void)share_report("parameter", CASTOR_NO_MEMORY);
        return NULL;
    }
    if (castor_requires_grad_(x, true) != CASTOR_OK)
        return NULL;
    module->parameters = grown;
    grown[module->count++] = x->view;
    variable_retain(x->view.variable);
    return castor_keep(x);
}

static castor_status move(castor_module *self, castor_device *device) {
    if (!device)
        return FAIL(CASTOR_INVALID, "the device is NULL");
    size_t most = 2 * self->count + 1, count = 0;
    castor_sgd *optimiser = NULL;
    SLIST_FOREACH(optimiser, &self->optimisers, link) {
        most += optimiser->velocity_count;
    }
    variable **variables = calloc(most, sizeof(variable *));
    if (!variables)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < self->count; i++) {
        variables[count++] = self->parameters[i].variable;
        variables[count++] = self->parameters[i].variable->gradient;
    }
    SLIST_FOREACH(optimiser, &self->optimisers, link) {
        for (size_t i = 0; i < optimiser->velocity_count; i++)
            variables[count++] = optimiser->velocities[i];
    }
    castor_status status = variables_move(variables, count, device);
    free((void *)variables);
    return status;
}

castor_status castor_module_to_(castor_module *self, castor_device *device) {
    return self ? share_report("module_to_", move(self, device)) : share_missing();
}

static castor_status zero_gradients(call *c, castor_module *self) {
    for (size_t i = 0; i < self->count; i++) {
        view parameter = view_now(&self->parameters[i]);
        (void)call_read(c, &parameter);
    }
    TRY(c->status);
    for (size_t i = 0; i < self->count; i++)
        if (self->parameters[i].variable->gradient)
            TRY(variable_fill(self->parameters[i].variable->gradient, NULL));
    call_note(c);
    return CASTOR_OK;
}

castor_status castor_module_zero_grad(castor_module *self) {
    if (!self)
        return share_missing();
    call c;
    call_begin(&c, self->session, "module_zero_grad");
    return call_end(&c, zero_gradients(&c, self));
}
