/* Plans as bytes, for the dealer and for hashing. */
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "plan/plan.h"
#include "proto/plan.pb-c.h"

enum {
    PLAN_VERSION = 3,
    TENSOR_WORDS = 4,
    STEP_HEAD = 1 + STEP_OUTPUTS + STEP_INPUTS,
};

static int64_t *port_tensors(region *memory, const plan_port *ports, size_t count) {
    int64_t *ids = region_alloc(memory, count, sizeof *ids);
    for (size_t i = 0; ids && i < count; i++)
        ids[i] = ports[i].tensor;
    return ids;
}

static size_t constant_bytes(const plan_tensor *t) {
    return t->source == FROM_CONSTANT ? (size_t)t->count * 8 : 0;
}

static size_t step_words(const step *s) {
    return STEP_HEAD + type_of(s)->param_bytes / 8;
}

static castor_status describe(Castor__Plan__Plan *m, region *memory, const plan *self) {
    for (size_t id = 1; id < self->tensor_count; id++)
        m->constants.len += constant_bytes(&self->tensors[id]);
    m->version = PLAN_VERSION;
    m->n_tensors = (self->tensor_count - 1) * TENSOR_WORDS;
    for (size_t at = 0; at < self->step_count; at++)
        m->n_steps += step_words(&self->steps[at]);
    m->n_inputs = self->input_count;
    m->n_outputs = self->output_count;
    m->tensors = region_alloc(memory, m->n_tensors, 8);
    m->steps = region_alloc(memory, m->n_steps, 8);
    m->constants.data = region_alloc(memory, m->constants.len, 1);
    m->inputs = port_tensors(memory, self->inputs, self->input_count);
    m->outputs = port_tensors(memory, self->outputs, self->output_count);
    if (!m->tensors || !m->steps || !m->constants.data || !m->inputs || !m->outputs)
        return CASTOR_NO_MEMORY;

    uint8_t *constants = m->constants.data;
    for (size_t id = 1; id < self->tensor_count; id++) {
        const plan_tensor *t = &self->tensors[id];
        int64_t words[TENSOR_WORDS] = {t->held, t->source, t->count, t->weight};
        memcpy(m->tensors + (id - 1) * TENSOR_WORDS, words, sizeof words);
        if (constant_bytes(t))
            constants = mempcpy(constants, t->words, constant_bytes(t));
    }
    int64_t *word = m->steps;
    for (const step *s = self->steps; s < self->steps + self->step_count; s++) {
        *word++ = s->kind;
        for (int i = 0; i < STEP_OUTPUTS; i++)
            *word++ = s->out[i];
        for (int i = 0; i < STEP_INPUTS; i++)
            *word++ = s->in[i];
        word = mempcpy(word, &s->params, type_of(s)->param_bytes);
    }
    return CASTOR_OK;
}

castor_status plan_pack(uint8_t **bytes, size_t *size, const plan *self) {
    Castor__Plan__Plan message = CASTOR__PLAN__PLAN__INIT;
    region memory = {0};
    *bytes = NULL;
    if (describe(&message, &memory, self) == CASTOR_OK)
        *bytes = malloc(castor__plan__plan__get_packed_size(&message));
    *size = *bytes ? castor__plan__plan__pack(&message, *bytes) : 0;
    region_free(&memory);
    return *bytes ? CASTOR_OK : FAIL_NO_MEMORY();
}

/* Anything too large to be an index becomes one that plan_check refuses. */
static int32_t narrowed(int64_t word) {
    return word < 0 || word > INT32_MAX ? INT32_MAX : (int32_t)word;
}

static plan_port *ports_of(plan *self, const int64_t *ids, size_t count) {
    plan_port *ports = region_alloc(&self->memory, count, sizeof *ports);
    for (size_t i = 0; ports && i < count; i++)
        ports[i].tensor = narrowed(ids[i]);
    return ports;
}

static castor_status read_tensors(plan *self, const Castor__Plan__Plan *m) {
    const uint64_t *constants = region_copy(&self->memory, m->constants.data, m->constants.len, 1);
    int64_t left = (int64_t)(m->constants.len / 8);
    if (!constants)
        return CASTOR_NO_MEMORY;
    for (size_t at = 0; at < m->n_tensors; at += TENSOR_WORDS) {
        const int64_t *word = m->tensors + at;
        plan_tensor t = {(holding)narrowed(word[0]), (tensor_source)narrowed(word[1]), word[2],
                         word[3], NULL};
        if (t.source == FROM_CONSTANT) {
            if (t.count < 0 || t.count > left)
                return FAIL(CASTOR_INVALID, "a constant of the plan is cut short");
            t.words = constants;
            constants += t.count;
            left -= t.count;
        }
        if (!plan_add_tensor(self, &t))
            return CASTOR_NO_MEMORY;
    }
    return CASTOR_OK;
}

static castor_status read_steps(plan *self, const Castor__Plan__Plan *m) {
    for (size_t at = 0; at < m->n_steps;) {
        const int64_t *word = m->steps + at;
        step s = {.kind = (step_kind)narrowed(*word++)};
        if (s.kind >= STEP_KINDS || (at += step_words(&s)) > m->n_steps)
            return FAIL(CASTOR_INVALID, "a step of the plan is unknown or cut short");
        for (int i = 0; i < STEP_OUTPUTS; i++)
            s.out[i] = narrowed(*word++);
        for (int i = 0; i < STEP_INPUTS; i++)
            s.in[i] = narrowed(*word++);
        memcpy(&s.params, word, type_of(&s)->param_bytes);
        if (!plan_add_step(self, &s))
            return CASTOR_NO_MEMORY;
    }
    return CASTOR_OK;
}

static castor_status read_plan(plan *self, const Castor__Plan__Plan *m) {
    if (!m || m->version != PLAN_VERSION || m->n_tensors % TENSOR_WORDS ||
        MAX(m->n_tensors / TENSOR_WORDS, MAX(m->n_inputs, m->n_outputs)) >
            (size_t)4 * PLAN_MAX_STEPS)
        return FAIL(CASTOR_INVALID, "the plan is malformed, too large or of another version");
    TRY(read_tensors(self, m));
    TRY(read_steps(self, m));
    self->inputs = ports_of(self, m->inputs, m->n_inputs);
    self->outputs = ports_of(self, m->outputs, m->n_outputs);
    self->input_count = m->n_inputs;
    self->output_count = m->n_outputs;
    TRY(self->inputs && self->outputs ? plan_check(self) : CASTOR_NO_MEMORY);
    self->small = plan_is_small(self);
    return CASTOR_OK;
}

castor_status plan_unpack(plan **out, const uint8_t *bytes, size_t size) {
    *out = plan_create(0);
    if (!*out)
        return CASTOR_NO_MEMORY;
    Castor__Plan__Plan *message = castor__plan__plan__unpack(NULL, size, bytes);
    castor_status status = read_plan(*out, message);
    castor__plan__plan__free_unpacked(message, NULL);
    if (status != CASTOR_OK) {
        plan_free(*out);
        *out = NULL;
    }
    return status;
}

static void hash_ports(crypto_generichash_state *state, const plan_port *ports, size_t count) {
    for (const plan_port *port = ports; port < ports + count; port++) {
        int64_t words[4 + CASTOR_MAX_RANK] = {port->index, port->frac, port->dtype,
                                              port->shape.rank};
        memcpy(words + 4, port->shape.dims, (size_t)port->shape.rank * 8);
        crypto_generichash_update(state, (const uint8_t *)words, sizeof words);
        const input_form *f = &port->form;
        int64_t form[] = {f->kind,   f->part,         f->takes_missing,
                          f->single, f->first_column, f->columns};
        crypto_generichash_update(state, (const uint8_t *)form, sizeof form);
    }
}

castor_status plan_hash(uint8_t hash[PLAN_HASH_BYTES], const plan *self) {
    uint8_t *bytes = NULL;
    size_t size = 0;
    TRY(plan_pack(&bytes, &size, self));
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, PLAN_HASH_BYTES);
    crypto_generichash_update(&state, bytes, size);
    hash_ports(&state, self->inputs, self->input_count);
    hash_ports(&state, self->outputs, self->output_count);
    crypto_generichash_final(&state, hash, PLAN_HASH_BYTES);
    free(bytes);
    return CASTOR_OK;
}
