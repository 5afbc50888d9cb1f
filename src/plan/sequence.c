#include "plan/sequence.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"
#include "proto/plan.pb-c.h"
#include "protocol/linear.h"

#define MALFORMED() FAIL(CASTOR_INVALID, "the stream's plans are malformed")

castor_status sequence_create(plan_sequence **out) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_NO_MEMORY();
    (*out)->host_bytes = sizeof **out;
    return CASTOR_OK;
}

void sequence_free(plan_sequence *self) {
    for (size_t i = 0; self && i < self->phase_count; i++)
        plan_free(self->phases[i].plan);
    free(self);
}

bool step_extends_cache(const plan *p, const step *s) {
    return s->kind == STEP_JOIN && p->tensors[s->in[0]].source == FROM_CACHE;
}

static castor_status extend_cache(plan_sequence *self, bool *extended, const sequence_phase *phase,
                                  const step *s) {
    const join_params *join = PARAMS(join, s->params.words);
    const plan_tensor *tensors = phase->plan->tensors, *old = &tensors[s->in[0]];
    if (old->weight >= MAX_KEPT || extended[old->weight] || join->outer != 1 ||
        tensors[s->in[1]].held != old->held || tensors[s->out[0]].held != old->held)
        return MALFORMED();
    extended[old->weight] = true;
    cache_extent *cache = &self->caches[old->weight];
    if (cache->words > 0 && cache->held != old->held)
        return MALFORMED();
    if (phase->steps > (CASTOR_MAX_ELEMENTS - cache->words) / join->right)
        return FAIL(CASTOR_INVALID, "a cache of the stream would be too large");
    cache->held = old->held;
    cache->lead = MAX(cache->lead, join->left - cache->words);
    cache->words += phase->steps * join->right;
    self->cache_count = MAX(self->cache_count, (size_t)old->weight + 1);
    return CASTOR_OK;
}

static castor_status extend_caches(plan_sequence *self, const sequence_phase *phase) {
    const plan *p = phase->plan;
    bool extended[MAX_KEPT] = {0}, seen[MAX_KEPT] = {0};
    for (const step *s = p->steps; s < p->steps + p->step_count; s++)
        if (step_extends_cache(p, s))
            TRY(extend_cache(self, extended, phase, s));
    for (const plan_tensor *t = p->tensors + 1; t < p->tensors + p->tensor_count; t++) {
        if (t->source != FROM_CACHE)
            continue;
        if (t->weight >= MAX_KEPT || !extended[t->weight] || seen[t->weight])
            return FAIL(CASTOR_INVALID, "a cache is read, but not together with its new rows");
        seen[t->weight] = true;
    }
    return CASTOR_OK;
}

/* Keeps the order within both parts, and returns the size of the first. */
static size_t put_kept_last(plan_port *ports, size_t count, bool shows_alarm) {
    size_t shown = 0;
    for (size_t i = 0; i < count; i++) {
        plan_port port = ports[i];
        if (port.index < 0 && !(shows_alarm && port.index == PORT_ALARM))
            continue;
        memmove(ports + shown + 1, ports + shown, (i - shown) * sizeof port);
        ports[shown++] = port;
    }
    return shown;
}

castor_status sequence_add(plan_sequence *self, sequence_phase phase) {
    if (self->phase_count == MAX_PHASES || !in_range(phase.steps, 1, ENDLESS_STEPS)) {
        plan_free(phase.plan);
        return MALFORMED();
    }
    plan *p = phase.plan;
    phase.shown = *p;
    phase.shown.input_count = put_kept_last(p->inputs, p->input_count, false);
    phase.shown.output_count = put_kept_last(p->outputs, p->output_count, true);
    self->phases[self->phase_count++] = phase;
    self->steps += phase.steps;
    self->host_bytes += p->memory.bytes;
    return extend_caches(self, &phase);
}

const sequence_phase *sequence_phase_at(const plan_sequence *self, int64_t number) {
    for (size_t i = 0; i < self->phase_count; number -= self->phases[i++].steps)
        if (number < self->phases[i].steps)
            return &self->phases[i];
    return NULL;
}

castor_status sequence_all_ports(plan **out, region *memory, const plan_sequence *self) {
    size_t most = 1;
    for (size_t i = 0; i < self->phase_count; i++)
        most += MAX(self->phases[i].shown.input_count, self->phases[i].shown.output_count);
    plan *all = *out = region_alloc(memory, 1, sizeof *all);
    plan_port *ports = region_alloc(memory, 2 * most, sizeof *ports);
    if (!all || !ports)
        return CASTOR_NO_MEMORY;
    *all = (plan){.inputs = ports, .outputs = ports + most};
    for (size_t i = 0; i < self->phase_count; i++) {
        const plan *shown = &self->phases[i].shown;
        for (size_t port = 0; port < shown->input_count; port++)
            all->inputs[all->input_count++] = shown->inputs[port];
        for (size_t port = 0; port < shown->output_count; port++)
            all->outputs[all->output_count++] = shown->outputs[port];
    }
    return CASTOR_OK;
}

castor_status sequence_pack(uint8_t **bytes, size_t *size, const plan_sequence *self) {
    ProtobufCBinaryData plans[MAX_PHASES] = {0};
    int64_t steps[MAX_PHASES];
    Castor__Plan__Sequence message = CASTOR__PLAN__SEQUENCE__INIT;
    message.plans = plans;
    message.steps = steps;
    message.n_plans = message.n_steps = self->phase_count;
    castor_status status = CASTOR_OK;
    for (size_t i = 0; i < self->phase_count && status == CASTOR_OK; i++) {
        steps[i] = self->phases[i].steps;
        status = plan_pack(&plans[i].data, &plans[i].len, self->phases[i].plan);
    }
    *bytes = status == CASTOR_OK ? malloc(castor__plan__sequence__get_packed_size(&message)) : NULL;
    *size = *bytes ? castor__plan__sequence__pack(&message, *bytes) : 0;
    for (size_t i = 0; i < self->phase_count; i++)
        free(plans[i].data);
    return *bytes ? CASTOR_OK : FAIL_NO_MEMORY();
}

static castor_status read_phases(plan_sequence *self, const Castor__Plan__Sequence *message) {
    if (!message || message->n_plans != message->n_steps || message->n_plans == 0)
        return MALFORMED();
    for (size_t i = 0; i < message->n_plans; i++) {
        sequence_phase phase = {.steps = message->steps[i]};
        TRY(plan_unpack(&phase.plan, message->plans[i].data, message->plans[i].len));
        TRY(sequence_add(self, phase));
    }
    return CASTOR_OK;
}

castor_status sequence_unpack(plan_sequence **out, const uint8_t *bytes, size_t size) {
    TRY(sequence_create(out));
    Castor__Plan__Sequence *message = castor__plan__sequence__unpack(NULL, size, bytes);
    castor_status status = read_phases(*out, message);
    castor__plan__sequence__free_unpacked(message, NULL);
    if (status != CASTOR_OK) {
        sequence_free(*out);
        *out = NULL;
    }
    return status;
}

castor_status sequence_hash(uint8_t hash[PLAN_HASH_BYTES], const plan_sequence *self) {
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, PLAN_HASH_BYTES);
    for (size_t i = 0; i < self->phase_count; i++) {
        const sequence_phase *phase = &self->phases[i];
        TRY(plan_hash(hash, phase->plan));
        crypto_generichash_update(&state, hash, PLAN_HASH_BYTES);
        crypto_generichash_update(&state, (const uint8_t *)&phase->steps, sizeof phase->steps);
    }
    crypto_generichash_final(&state, hash, PLAN_HASH_BYTES);
    return CASTOR_OK;
}
