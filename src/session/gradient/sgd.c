/* Stochastic gradient descent. A step is one plan for all parameters, so they share its rounds. */
#include <math.h>

#include "session/call.h"
#include "session/gradient/module.h"
#include "session/operation.h"

static const double LARGEST_SETTING = 1024;

/* The call's inputs for one parameter. It writes outputs 2i and 2i + 1. */
typedef struct {
    size_t weights, gradient, velocity;
} update;

typedef struct {
    call call;
    castor_sgd *sgd;
    update *updates;
    view *writes;
    size_t count;
} step_call;

static castor_status check_setting(const char *name, double number, double highest) {
    if (number >= 0 && number <= highest)
        return CASTOR_OK;
    return FAIL(CASTOR_INVALID, "the %s is %g, and must be from 0 to %g", name, number, highest);
}

static castor_status create(castor_sgd **out, castor_module *module, double learning_rate,
                            double momentum) {
    TRY(check_setting("learning rate", learning_rate, LARGEST_SETTING));
    TRY(check_setting("momentum", momentum, 1));
    *out = region_alloc(&module->memory, 1, sizeof **out);
    if (!*out)
        return CASTOR_NO_MEMORY;
    **out = (castor_sgd){.module = module, .learning_rate = learning_rate, .momentum = momentum};
    SLIST_INSERT_HEAD(&module->optimisers, *out, link);
    return CASTOR_OK;
}

castor_status castor_sgd_create(castor_sgd **out, castor_module *module, double learning_rate,
                                double momentum) {
    *out = NULL;
    if (!module)
        return share_missing();
    return share_report("sgd_create", create(out, module, learning_rate, momentum));
}

castor_status castor_sgd_set_learning_rate(castor_sgd *self, double learning_rate) {
    if (!self)
        return share_missing();
    TRY(share_report("sgd_set_learning_rate",
                     check_setting("learning rate", learning_rate, LARGEST_SETTING)));
    self->learning_rate = learning_rate;
    return CASTOR_OK;
}

castor_status castor_sgd_set_weight_decay(castor_sgd *self, double weight_decay) {
    if (!self)
        return share_missing();
    TRY(share_report("sgd_set_weight_decay",
                     check_setting("weight decay", weight_decay, LARGEST_SETTING)));
    self->weight_decay = weight_decay;
    return CASTOR_OK;
}

static castor_status find_velocity(variable **out, castor_sgd *self, size_t parameter) {
    castor_module *module = self->module;
    for (; self->velocity_count <= parameter; self->velocity_count++) {
        variable **grown = region_grow(&module->memory, (void *)self->velocities,
                                       self->velocity_count, sizeof(variable *));
        if (!grown)
            return CASTOR_NO_MEMORY;
        self->velocities = grown;
    }
    variable **velocity = &self->velocities[parameter];
    const view *weights = &module->parameters[parameter];
    castor_device *device = variable_device(weights->variable);
    if (!*velocity)
        TRY(variable_create_zeros(velocity, module->session, device, &weights->layout.shape,
                                  (number_format){CASTOR_FLOAT64, FINE_FRAC_BITS}));
    *out = *velocity;
    /* It follows a parameter that was moved on its own. */
    return variables_move(velocity, 1, device);
}

static castor_status list_parameter(step_call *self, size_t parameter) {
    call *c = &self->call;
    view weights = view_now(&self->sgd->module->parameters[parameter]), gradient = weights;
    if (!weights.variable->marked)
        return CASTOR_OK;
    TRY(variable_gradient(&gradient.variable, weights.variable));
    gradient = view_now(&gradient);
    update *u = &self->updates[self->count];
    view *writes = &self->writes[2 * self->count++];
    u->weights = call_read(c, &weights);
    u->gradient = call_read(c, &gradient);
    writes[0] = weights;
    if (self->sgd->momentum > 0) {
        variable *velocity = NULL;
        TRY(find_velocity(&velocity, self->sgd, parameter));
        writes[1] = view_whole(velocity);
        u->velocity = call_read(c, &writes[1]);
    }
    return CASTOR_OK;
}

/* x times a setting of 16 significant bits, which fit beside x's own with no rescale first. */
static value *times_setting(value *x, double setting) {
    enum { SETTING_BITS = 16 };
    int exponent = 0;
    double digits = rint(ldexp(frexp(setting, &exponent), SETTING_BITS));
    return v_scale(x, ldexp(digits, exponent - SETTING_BITS));
}

static void build(call *c, void *context) {
    const step_call *self = context;
    const castor_sgd *sgd = self->sgd;
    for (size_t i = 0; i < self->count; i++) {
        const update *u = &self->updates[i];
        value *weights = call_value(c, u->weights), *velocity = call_value(c, u->gradient);
        if (sgd->weight_decay > 0)
            velocity = v_add(velocity, formula_fine(times_setting(weights, sgd->weight_decay)));
        if (sgd->momentum > 0) {
            value *kept = times_setting(call_value(c, u->velocity), sgd->momentum);
            velocity = v_add(velocity, formula_fine(kept));
            formula_output(velocity, FINE_FRAC_BITS, (int32_t)(2 * i + 1));
        }
        int frac = self->writes[2 * i].variable->format.frac;
        value *change = v_at_scale(times_setting(velocity, sgd->learning_rate), frac);
        formula_output(v_sub(weights, change), frac, (int32_t)(2 * i));
    }
}

static castor_status take_step(step_call *self) {
    call *c = &self->call;
    const castor_sgd *sgd = self->sgd;
    self->updates = call_alloc(c, sgd->module->count, sizeof *self->updates);
    self->writes = call_alloc(c, 2 * sgd->module->count, sizeof *self->writes);
    TRY(c->status);
    call_key(c, (double[]){sgd->learning_rate, sgd->momentum, sgd->weight_decay},
             3 * sizeof(double));
    for (size_t i = 0; i < sgd->module->count; i++)
        TRY(list_parameter(self, i));
    if (self->count == 0)
        return FAIL(CASTOR_INVALID, "the module has no marked parameter");
    TRY(call_plan(c, build, self));
    return call_run(c, self->writes, 2 * self->count, false);
}

castor_status castor_sgd_step(castor_sgd *self) {
    if (!self)
        return share_missing();
    step_call step = {.sgd = self};
    call_begin(&step.call, self->module->session, "sgd_step");
    return call_end(&step.call, take_step(&step));
}
