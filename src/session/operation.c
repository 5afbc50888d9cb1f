/* Runs an operation's formula on shares, into a new one or in place, and records it. */
#include "session/operation.h"

#include "base/util.h"
#include "session/call.h"
#include "session/gradient/tape.h"
#include "session/values.h"

enum { RESULT, EXTRA, OUTPUTS };

typedef struct {
    call call;
    const operation *op;
    arguments with;
    const castor_share *const *operands;
    size_t count, *inputs;
    const view *target; /* of an in-place form */
    bool recorded, all_known;
    int frac; /* of a float result */
    value *result;
    view outputs[OUTPUTS];
    tape_node *node;
} application;

static int breadth(castor_dtype dtype) {
    return dtype == CASTOR_BOOL ? 0 : dtype_is_float(dtype) ? 2 : 1;
}

/* The result as it will be stored. */
static value *fitted(const application *self, value *x) {
    if (x && self->target) {
        castor_dtype dtype = self->target->variable->format.dtype;
        const castor_shape *shape = &self->target->layout.shape;
        if (breadth(x->dtype) > breadth(dtype))
            return builder_refuse(x->builder, "a result of type %s cannot be written into %s",
                                  castor_dtype_name(formula_kind(x->dtype)),
                                  castor_dtype_name(dtype));
        if (!shape_equal(&x->shape, shape))
            return builder_refuse(x->builder, "a result of shape %s cannot be written into %s",
                                  shape_format(&x->shape).text, shape_format(shape).text);
        x = v_cast(x, dtype);
    }
    return x;
}

static void build(call *c, void *context) {
    application *self = context;
    value **in = builder_alloc(c->builder, self->count, sizeof(value *));
    for (size_t i = 0; in && i < self->count; i++)
        in[i] = formula_promote(call_value(c, self->inputs[i]), self->op->operands);
    if (builder_status(c->builder) != CASTOR_OK)
        return;
    terms t = {.with = &self->with,
               .in = in,
               .count = self->count,
               .frac = self->all_known ? 0 : self->frac,
               .recorded = self->recorded};
    self->result = fitted(self, self->op->forward(&t));
    if (self->all_known || !self->result)
        return;
    formula_output(self->result, self->frac, RESULT);
    if (self->recorded && t.extra)
        formula_output(t.extra, FINE_FRAC_BITS, EXTRA);
}

static castor_status check_target(const application *self) {
    if (self->target->variable->marked && self->call.session->recording)
        return FAIL(CASTOR_INVALID, "a marked share can be changed in place only after "
                                    "castor_set_grad_enabled(session, false)");
    return tensor_check_writable(&self->target->layout);
}

static castor_status read_operands(application *self) {
    call *c = &self->call;
    self->inputs = call_alloc(c, self->count, sizeof *self->inputs);
    self->all_known = !self->target;
    for (size_t i = 0; self->inputs && i < self->count; i++) {
        view seen = view_now(&self->operands[i]->view);
        self->inputs[i] = call_read(c, &seen);
        self->all_known &= seen.variable->known != NULL;
        self->recorded |= tape_tracks(seen.variable) && self->op->backward && c->session->recording;
        self->frac = MAX(self->frac, seen.variable->format.frac);
    }
    if (self->target || self->with.frac)
        self->frac = self->target ? self->target->variable->format.frac : (int)self->with.frac;
    else if (self->frac == 0)
        self->frac = c->session->frac_bits;
    call_key(c, &self->with, sizeof self->with);
    call_key_number(c, self->recorded + 2 * (self->target != NULL));
    TRY(c->status);
    return self->target ? check_target(self) : CASTOR_OK;
}

/* Of public operands the result is public too, and is worked out in float64. */
static castor_status evaluate(application *self) {
    call *c = &self->call;
    TRY(call_evaluate(c, build, self));
    const double *values = v_data(self->result);
    TRY(builder_status(c->builder));
    variable *fresh = NULL;
    TRY(variable_create_known(&fresh, c->session, c->device, &self->result->shape,
                              format_of(self->result->dtype, self->frac), values));
    self->outputs[RESULT] = view_whole(fresh);
    call_note(c);
    return CASTOR_OK;
}

static castor_status make_outputs(application *self) {
    call *c = &self->call;
    if (self->target) {
        self->outputs[RESULT] = *self->target;
        variable_retain(self->target->variable);
    }
    for (int i = self->target ? EXTRA : RESULT; i < OUTPUTS && call_output(c, i); i++) {
        const plan_port *port = call_output(c, i);
        int frac = i == RESULT ? self->frac : FINE_FRAC_BITS;
        variable *fresh = NULL;
        TRY(variable_create(&fresh, c->session, c->device, &port->shape,
                            format_of(port->dtype, frac), (unsigned)i));
        self->outputs[i] = view_whole(fresh);
    }
    if (!self->recorded || !dtype_is_float(call_output(c, RESULT)->dtype))
        return CASTOR_OK;
    return tape_node_create(&self->node, self->op, &self->with, self->operands, self->count);
}

static view saved(const view *seen) {
    if (!seen->variable)
        return *seen;
    variable_retain(seen->variable);
    return view_now(seen);
}

static castor_status compute(application *self) {
    call *c = &self->call;
    TRY(call_plan(c, build, self));
    c->status = make_outputs(self);
    TRY(call_run(c, self->outputs, OUTPUTS, false));
    if (self->node) {
        self->node->in_place = self->target != NULL;
        self->node->result = saved(&self->outputs[RESULT]);
        self->node->extra = saved(&self->outputs[EXTRA]);
    }
    return CASTOR_OK;
}

static castor_status run(castor_share **out, application *self) {
    TRY(read_operands(self));
    TRY(self->all_known ? evaluate(self) : compute(self));
    /* The others have made this call by now, so it cannot fail at this party alone. */
    if (out)
        TRY(session_commit(self->call.session, share_create(out, &self->outputs[RESULT])));
    if (self->node)
        tape_set_origin(self->outputs[RESULT].variable, self->node);
    self->node = NULL;
    return CASTOR_OK;
}

/* In place unless there is an `out`. */
static castor_status apply(castor_share **out, const operation *op,
                           const castor_share *const *operands, size_t count,
                           const arguments *with) {
    if (count == 0 || !operands)
        return share_report(op->name, FAIL(CASTOR_INVALID, "there are no operands"));
    for (size_t i = 0; i < count; i++)
        if (!operands[i])
            return share_missing();
    application self = {.op = op,
                        .with = with ? *with : (arguments){0},
                        .operands = operands,
                        .count = count,
                        .target = out ? NULL : &operands[0]->view};
    char name[32];
    (void)snprintf(name, sizeof name, "%s%s", op->name, out ? "" : "_");
    call_begin(&self.call, session_of(operands[0]), name);
    castor_status status = run(out, &self);
    tape_node_release(self.node);
    for (int i = 0; i < OUTPUTS; i++)
        variable_release(self.outputs[i].variable);
    return call_end(&self.call, status);
}

castor_share *operation_apply(const operation *op, const castor_share *const *operands,
                              size_t count, const arguments *with) {
    castor_share *out = NULL;
    (void)apply(&out, op, operands, count, with);
    return out;
}

castor_status operation_apply_(const operation *op, const castor_share *const *operands,
                               size_t count, const arguments *with) {
    return apply(NULL, op, operands, count, with);
}
