#include "session/call.h"

#include <string.h>

#include "base/util.h"
#include "cluster/message.h"
#include "session/operation.h"

enum { DESCRIBED_INPUTS = 3 };

void call_begin(call *out, castor_session *session, const char *name) {
    *out = (call){.session = session, .name = name, .status = session_check(session)};
    crypto_generichash_init(&out->key, NULL, 0, DIGEST_BYTES);
    call_key(out, name, strlen(name) + 1);
}

castor_status call_end(call *self, castor_status status) {
    builder_free(self->builder);
    region_free(&self->memory);
    return share_report(self->name, status);
}

void call_key(call *self, const void *data, size_t bytes) {
    crypto_generichash_update(&self->key, data, bytes);
}

void call_key_number(call *self, int64_t number) {
    call_key(self, &number, sizeof number);
}

static void *allocated(call *self, void *memory) {
    if (!memory && self->status == CASTOR_OK)
        self->status = CASTOR_NO_MEMORY;
    return memory;
}

void *call_alloc(call *self, size_t count, size_t size) {
    return allocated(self, region_alloc(&self->memory, count, size));
}

static bool is_stale(const view *seen) {
    return seen->version != seen->variable->version;
}

static bool is_known(const view *seen) {
    return seen->variable->known && !is_stale(seen);
}

static void key_input(call *self, const view *seen) {
    const castor_shape *shape = &seen->layout.shape;
    const variable *whole = seen->variable;
    int64_t traits[] = {whole->format.dtype, whole->format.frac, is_known(seen), shape->rank};
    call_key(self, traits, sizeof traits);
    call_key(self, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
    if (is_known(seen)) {
        call_key(self, whole->known_digest, DIGEST_BYTES);
        view_hash_layout(&self->key, seen);
    }
}

size_t call_read(call *self, const view *seen) {
    size_t number = seen->variable->read_hint;
    if (seen->variable->session != self->session && self->status == CASTOR_OK)
        self->status = FAIL(CASTOR_INVALID, "the shares belong to different sessions");
    if (self->status != CASTOR_OK)
        return 0;
    if (number >= self->input_count || !view_equal(&self->inputs[number].view, seen)) {
        call_input *grown =
            region_grow(&self->memory, self->inputs, self->input_count, sizeof *grown);
        if (!allocated(self, grown))
            return 0;
        self->inputs = grown;
        seen->variable->read_hint = number = self->input_count++;
        grown[number].view = *seen;
        key_input(self, seen);
    }
    call_key_number(self, (int64_t)number);
    return number;
}

/* A share may be a sum that nothing has opened yet. */
static value *untested(value *x) {
    return x && x->dtype != CASTOR_BOOL ? v_assume(x, x->bound) : x;
}

value *call_value(call *self, size_t input) {
    call_input *in = &self->inputs[input];
    const variable *whole = in->view.variable;
    if (!in->value && is_known(&in->view))
        in->value = formula_view(
            v_known(self->builder, whole->format.dtype, &whole->words->shape, whole->known),
            &in->view.layout);
    else if (!in->value)
        in->value = untested(v_share(self->builder, (int32_t)input, whole->format.dtype,
                                     &in->view.layout.shape, whole->format.frac));
    return in->value;
}

/* That of the first secret operand, since a public one is part of the plan. */
static void find_device(call *self) {
    self->device = self->input_count ? variable_device(self->inputs[0].view.variable) : NULL;
    for (size_t i = self->input_count; i-- > 0;)
        if (!is_known(&self->inputs[i].view))
            self->device = variable_device(self->inputs[i].view.variable);
}

castor_status call_evaluate(call *self, call_formula *formula, void *context) {
    TRY(self->status);
    find_device(self);
    TRY(builder_create(&self->builder, self->session->frac_bits, LOWERING_BYTES));
    builder_carry_alarm(self->builder);
    formula(self, context);
    return builder_status(self->builder);
}

static castor_status check_device(const call *self, const variable *used) {
    if (castor_device_equal(variable_device(used), self->device))
        return CASTOR_OK;
    return FAIL(CASTOR_INVALID, "one share is on %s and another on %s; castor_share_to_ moves one",
                castor_device_name(self->device), castor_device_name(variable_device(used)));
}

static castor_status check_inputs(call *self) {
    const plan *p = self->cached->plan;
    find_device(self);
    for (const plan_port *port = p->inputs; port < p->inputs + p->input_count; port++) {
        if (port->index == ZERO_INPUT || port->index == PORT_ALARM)
            continue;
        const view *seen = &self->inputs[port->index].view;
        if (is_stale(seen))
            return FAIL(CASTOR_INVALID,
                        "a share of shape %s that the backward pass needs has been changed in "
                        "place; change a castor_clone of it instead",
                        shape_format(&seen->layout.shape).text);
        TRY(check_device(self, seen->variable));
    }
    return CASTOR_OK;
}

castor_status call_plan(call *self, call_formula *formula, void *context) {
    TRY(self->status);
    uint8_t key[DIGEST_BYTES];
    crypto_generichash_final(&self->key, key, sizeof key);
    self->cached = plan_cache_find(&self->session->plans, key);
    if (!self->cached) {
        plan *fresh = NULL;
        TRY(call_evaluate(self, formula, context));
        TRY(builder_finish(&fresh, self->builder));
        TRY(plan_cache_add(&self->cached, &self->session->plans, key, fresh));
        self->session->own.plans++;
    }
    return check_inputs(self);
}

const plan_port *call_output(const call *self, int32_t index) {
    const plan *p = self->cached->plan;
    for (const plan_port *port = p->outputs; port < p->outputs + p->output_count; port++)
        if (port->index == index)
            return port;
    return NULL;
}

static void note(call *self, const uint8_t digest[DIGEST_BYTES]) {
    transcript_add(self->session, digest, DIGEST_BYTES);
    for (size_t i = 0; i < self->input_count; i++)
        transcript_add_view(self->session, &self->inputs[i].view);
    self->session->calls++;
}

void call_note(call *self) {
    uint8_t key[DIGEST_BYTES];
    crypto_generichash_final(&self->key, key, sizeof key);
    note(self, key);
}

static castor_status agree(call *self, castor_status readiness) {
    char doing[DESCRIBED_INPUTS * (sizeof(shape_text) + 32) + 64];
    int length = snprintf(doing, sizeof doing, "%s", self->name);
    for (size_t i = 0; i < MIN(self->input_count, DESCRIBED_INPUTS); i++) {
        const view *seen = &self->inputs[i].view;
        length += snprintf(doing + length, sizeof doing - (size_t)length, "%s %s with %d bits",
                           i ? "," : " of", shape_format(&seen->layout.shape).text,
                           seen->variable->format.frac);
    }
    return session_agree(self->session, doing, readiness);
}

static castor_status load(call *self, const view *writes, size_t write_count) {
    castor_session *session = self->session;
    job *runner = session->member->job;
    for (size_t i = 0; i < write_count; i++)
        if (writes[i].variable)
            TRY(check_device(self, writes[i].variable));
    device_queue *on = NULL;
    TRY(session_queue(&on, session, self->device));
    if (on != session->current)
        job_move(runner, on->queue);
    session->current = on;
    uint64_t arena_bytes = job_spent(runner).device_bytes;
    castor_status status = job_load(runner, self->cached->plan, NULL);
    session->own.allocations += job_spent(runner).device_bytes > arena_bytes;
    return status;
}

static castor_status compute(call *self, const view *writes) {
    library_party *member = self->session->member;
    backend *queue = self->session->current->queue;
    cached_plan *cached = self->cached;
    const plan *p = cached->plan;
    if (cached->joint) {
        unsigned slot = (unsigned)(cached - self->session->plans.slots);
        TRY(library_party_order(member, slot, cached->announced ? NULL : p));
        cached->announced = true;
    }
    for (size_t port = 0; port < p->input_count; port++) {
        if (p->inputs[port].index == ZERO_INPUT) {
            queue->ops->zero(queue, job_input(member->job, port), sizeof(uint64_t));
            continue;
        }
        if (p->inputs[port].index == PORT_ALARM) {
            queue->ops->upload(queue, job_input(member->job, port), self->session->digests,
                               sizeof self->session->digests);
            continue;
        }
        castor_tensor operand = view_tensor(&self->inputs[p->inputs[port].index].view);
        tensor_load(queue, job_input(member->job, port), &operand);
    }
    TRY(job_run(member->job));
    for (size_t port = 0; writes && port < plan_value_count(p); port++) {
        const view *into = &writes[p->outputs[port].index];
        castor_tensor result = view_tensor(into);
        tensor_store_(queue, &result, job_output(member->job, port));
        variable_changed(into->variable);
    }
    if (!writes || plan_value_count(p) == p->output_count)
        return queue->ops->sync(queue);
    return queue->ops->download(queue, self->session->digests,
                                job_output(member->job, p->output_count - 1),
                                sizeof self->session->digests);
}

castor_status call_run(call *self, const view *writes, size_t write_count, bool sends) {
    castor_status status = self->status;
    if (status == CASTOR_OK)
        status = load(self, writes, write_count);
    bool joint = self->cached->joint || sends;
    if (!joint)
        TRY(status);
    note(self, self->cached->key);
    transcript_add(self->session, self->cached->hash, PLAN_HASH_BYTES);
    if (joint)
        TRY(agree(self, status));
    return session_commit(self->session, compute(self, writes));
}
