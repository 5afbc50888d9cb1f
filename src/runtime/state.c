#include "runtime/state.h"

#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"
#include "plan/cost.h"
#include "protocol/alarm_state.h"
#include "protocol/linear.h"
#include "runtime/runner.h"

/* The alarm's result follows the kept ports. */
enum { ALARM_SLOT = MAX_KEPT, PORT_SLOTS };

/* In words from the start of the state. */
typedef struct {
    size_t ports[PORT_SLOTS];
    size_t cache_ends[MAX_KEPT]; /* where the next words go */
    size_t words;
} state_layout;

/* What job_load leaves in a job. */
typedef struct {
    region memory;
    arena_layout layout;
    uint64_t **tensors;
    segment *sending, *receiving;
    const step *joins[MAX_KEPT]; /* those that extend a cache of this role's */
    size_t join_count;
} loaded_phase;

struct stream_state {
    job *job;
    const plan_sequence *plans;
    const weight_set *weights;
    state_layout layout;
    uint64_t *words;
    int64_t steps_done;
    const loaded_phase *current;
    loaded_phase phases[];
};

static size_t slot_of(const plan_port *port) {
    return port->index == PORT_ALARM ? ALARM_SLOT : (size_t)kept_port(port->index);
}

static size_t reserve_words(state_layout *self, int64_t words) {
    self->words += word_rows(words) * ROW_LANES;
    return self->words - word_rows(words) * ROW_LANES;
}

static void note_ports(int64_t *counts, const plan *p, const plan_port *ports, size_t count) {
    for (const plan_port *port = ports; port < ports + count; port++)
        if (port->index < 0)
            counts[slot_of(port)] = MAX(counts[slot_of(port)], p->tensors[port->tensor].count);
}

static void lay_out(state_layout *out, const plan_sequence *plans, int parties, int role) {
    int64_t counts[PORT_SLOTS] = {[ALARM_SLOT] = ALARM_LEVELS};
    out->words = 0;
    for (size_t i = 0; role != ROLE_DEALER && i < plans->phase_count; i++) {
        const plan *p = plans->phases[i].plan;
        note_ports(counts, p, p->inputs, p->input_count);
        note_ports(counts, p, p->outputs, p->output_count);
    }
    for (size_t slot = 0; slot < PORT_SLOTS; slot++)
        out->ports[slot] = reserve_words(out, counts[slot]);
    for (size_t i = 0; i < plans->cache_count; i++) {
        const cache_extent *cache = &plans->caches[i];
        if (role_holds(role, parties, cache->held))
            out->cache_ends[i] =
                reserve_words(out, cache->lead + cache->words) + (size_t)cache->lead;
    }
}

castor_status state_device_bytes(uint64_t *out, const plan_sequence *plans, const backend *device,
                                 int parties, int role) {
    state_layout layout;
    lay_out(&layout, plans, parties, role);
    uint64_t arena = 0;
    for (size_t i = 0; i < plans->phase_count; i++) {
        TRY(plan_device_bytes(out, plans->phases[i].plan, device, parties, role));
        arena = MAX(arena, *out);
    }
    *out = arena + layout.words * sizeof(uint64_t);
    return CASTOR_OK;
}

/* As castor_tensor_set_, or with no `in` as castor_tensor_fill_. */
static void set_(const stream_state *self, uint64_t *out, const uint64_t *in, uint64_t constant,
                 int64_t count) {
    backend *device = self->job->config.device;
    combine_params copy = {{1, {count}, {1}, {1}, {0}}, .a_times = 1, .constant = constant};
    device->ops->combine(device, out, in, NULL, &copy);
}

static castor_status load_phase(loaded_phase *out, stream_state *self, const plan *p) {
    job *running = self->job;
    TRY(job_lay_out(running, p));
    *out = (loaded_phase){running->memory, running->layout, running->tensors, running->sending,
                          .receiving = running->receiving};
    running->memory = (region){0};
    for (const step *s = p->steps; s < p->steps + p->step_count; s++)
        if (step_extends_cache(p, s) &&
            role_holds(running->config.role, running->config.parties, p->tensors[s->out[0]].held))
            out->joins[out->join_count++] = s;
    return CASTOR_OK;
}

castor_status state_create(stream_state **out, job *running, const plan_sequence *plans,
                           const weight_set *weights) {
    backend *device = running->config.device;
    stream_state *self = *out = calloc(1, sizeof *self + plans->phase_count * sizeof(loaded_phase));
    if (!self)
        return FAIL_NO_MEMORY();
    self->job = running;
    self->plans = plans;
    self->weights = weights;
    lay_out(&self->layout, plans, running->config.parties, running->config.role);
    for (size_t i = 0; i < plans->phase_count; i++)
        TRY(load_phase(&self->phases[i], self, plans->phases[i].plan));
    size_t bytes = self->layout.words * sizeof(uint64_t);
    TRY(device->ops->alloc(device, (void **)&self->words, bytes));
    running->state_bytes = bytes;
    device->ops->zero(device, self->words, bytes);
    set_(self, self->words + self->layout.ports[ALARM_SLOT], NULL, adds_public_values(running),
         ALARM_LEVELS);
    return CASTOR_OK;
}

void state_free(stream_state *self) {
    if (!self)
        return;
    backend *device = self->job->config.device;
    self->job->plan = NULL;
    device->ops->release(device, self->words, self->layout.words * sizeof(uint64_t));
    for (size_t i = 0; i < self->plans->phase_count; i++)
        region_free(&self->phases[i].memory);
    free(self);
}

/* The plans share the arena, so a new one's constants are written again. */
static castor_status enter_phase(const sequence_phase **out, stream_state *self) {
    const sequence_phase *phase = *out = sequence_phase_at(self->plans, self->steps_done);
    if (!phase)
        return FAIL(CASTOR_INVALID, "the stream has reached its longest context");
    const loaded_phase *loaded = &self->phases[phase - self->plans->phases];
    if (loaded == self->current)
        return CASTOR_OK;
    job *running = self->job;
    self->current = loaded;
    running->layout = loaded->layout;
    running->tensors = loaded->tensors;
    running->sending = loaded->sending;
    running->receiving = loaded->receiving;
    return job_bind(running, phase->plan, self->weights);
}

static bool has_ports(const stream_state *self) {
    return self->job->config.role != ROLE_DEALER;
}

castor_status state_begin_step(const plan **shown, stream_state *self) {
    const sequence_phase *phase = NULL;
    TRY(enter_phase(&phase, self));
    const plan *p = phase->plan;
    for (size_t i = 0; i < self->current->join_count; i++) {
        const step *s = self->current->joins[i];
        const plan_tensor *old = &p->tensors[s->in[0]];
        self->job->tensors[s->in[0]] = self->job->tensors[s->out[0]] =
            self->words + self->layout.cache_ends[old->weight] - old->count;
    }
    for (size_t i = phase->shown.input_count; has_ports(self) && i < p->input_count; i++)
        set_(self, job_input(self->job, i),
             self->words + self->layout.ports[slot_of(&p->inputs[i])], 0,
             p->tensors[p->inputs[i].tensor].count);
    self->job->ahead = self->steps_done > 0;
    *shown = &phase->shown;
    return CASTOR_OK;
}

void state_end_step(stream_state *self) {
    const plan *p = self->job->plan;
    for (size_t i = 0; i < self->current->join_count; i++) {
        const step *s = self->current->joins[i];
        self->layout.cache_ends[p->tensors[s->in[0]].weight] += (size_t)p->tensors[s->in[1]].count;
    }
    for (size_t i = 0; has_ports(self) && i < p->output_count; i++)
        if (p->outputs[i].index < 0)
            set_(self, self->words + self->layout.ports[slot_of(&p->outputs[i])],
                 job_output(self->job, i), 0, p->tensors[p->outputs[i].tensor].count);
    self->steps_done++;
}

castor_status state_drop_dealt(stream_state *self) {
    const sequence_phase *phase = NULL;
    TRY(enter_phase(&phase, self));
    return job_drop_dealt(self->job);
}
