/* Orders a draft's steps. Each opening goes in the earliest round that it can, so that independent
 * ones share it. Every other step waits for the round that needs it, which keeps few tensors alive.
 * Tests of the range alarm run at once for the same reason. Steps that no output needs are dropped.
 */
#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"
#include "plan/narrow.h"

enum { NEVER = INT32_MAX, AT_END = NEVER - 1 };

typedef struct {
    int32_t round;
    bool opens;
    size_t step;
} slot;

typedef struct {
    const plan *draft;
    plan *out;
    slot *slots;     /* by step */
    int32_t *ready;  /* by tensor: the rounds before it exists */
    int32_t *needed; /* by tensor: the first round that needs it */
    tensor_id *ids;  /* by tensor: its number in `out` */
} scheduler;

static int32_t earliest_round(const int32_t *rounds, const step *s) {
    int32_t round = 0;
    for (int i = 0; i < STEP_INPUTS; i++)
        round = MAX(round, rounds[s->in[i]]);
    return round;
}

void plan_find_rounds(int32_t *rounds, const plan *draft) {
    for (const step *s = draft->steps; s < draft->steps + draft->step_count; s++)
        for (int i = 0; i < STEP_OUTPUTS && s->out[i]; i++)
            rounds[s->out[i]] = earliest_round(rounds, s) + (s->kind == STEP_OPEN);
}

static bool runs_early(const step *s) {
    return s->kind == STEP_OPEN || s->kind == STEP_RANGE || s->kind == STEP_FLAG;
}

static void place_steps(scheduler *self) {
    const plan *draft = self->draft;
    for (size_t id = 0; id < draft->tensor_count; id++)
        self->needed[id] = NEVER;
    for (size_t i = 0; i < draft->output_count; i++)
        self->needed[draft->outputs[i].tensor] = AT_END;
    for (size_t at = draft->step_count; at-- > 0;) {
        const step *s = &draft->steps[at];
        int32_t needed = MIN(self->needed[s->out[0]], self->needed[s->out[1]]);
        int32_t round = needed != NEVER && runs_early(s) ? earliest_round(self->ready, s) : needed;
        self->slots[at] = (slot){round, s->kind == STEP_OPEN, at};
        for (int i = 0; i < STEP_INPUTS; i++)
            if (s->in[i])
                self->needed[s->in[i]] = MIN(self->needed[s->in[i]], round);
    }
}

static int compare_slots(const void *left, const void *right) {
    const slot *a = left, *b = right;
    if (a->round != b->round)
        return a->round < b->round ? -1 : 1;
    if (a->opens != b->opens)
        return a->opens ? 1 : -1;
    return a->step < b->step ? -1 : a->step > b->step;
}

/* Replaces draft numbers with new ones, copying each tensor when it is first met. */
static bool renumber(scheduler *self, tensor_id *ids, size_t count) {
    for (tensor_id *id = ids; id < ids + count; id++) {
        if (*id && !self->ids[*id]) {
            plan_tensor t = self->draft->tensors[*id];
            if (t.source == FROM_CONSTANT &&
                !(t.words = region_copy(&self->out->memory, t.words, (size_t)t.count, 8)))
                return false;
            self->ids[*id] = plan_add_tensor(self->out, &t);
            if (!self->ids[*id])
                return false;
        }
        *id = self->ids[*id];
    }
    return true;
}

/* Keeps the ports whose tensors are in the new plan. */
static plan_port *copy_ports(scheduler *self, size_t *kept, const plan_port *ports, size_t count) {
    plan_port *copy = region_alloc(&self->out->memory, count, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++)
        if (self->ids[ports[i].tensor]) {
            copy[*kept] = ports[i];
            copy[(*kept)++].tensor = self->ids[ports[i].tensor];
        }
    return copy;
}

static castor_status fill(scheduler *self) {
    const plan *draft = self->draft;
    plan *out = self->out;
    plan_find_rounds(self->ready, draft);
    place_steps(self);
    qsort(self->slots, draft->step_count, sizeof *self->slots, compare_slots);
    for (size_t at = 0; at < draft->step_count && self->slots[at].round != NEVER; at++) {
        step s = draft->steps[self->slots[at].step];
        if (!renumber(self, s.in, STEP_INPUTS) || !renumber(self, s.out, STEP_OUTPUTS) ||
            !plan_add_step(out, &s))
            return CASTOR_NO_MEMORY;
    }
    for (size_t i = 0; i < draft->output_count; i++)
        if (!renumber(self, &(tensor_id){draft->outputs[i].tensor}, 1))
            return CASTOR_NO_MEMORY;
    out->inputs = copy_ports(self, &out->input_count, draft->inputs, draft->input_count);
    out->outputs = copy_ports(self, &out->output_count, draft->outputs, draft->output_count);
    out->probes = copy_ports(self, &out->probe_count, draft->probes, draft->probe_count);
    return out->inputs && out->outputs && out->probes ? plan_check(out) : CASTOR_NO_MEMORY;
}

static castor_status schedule(plan **out, const plan *draft, bool narrowed) {
    region memory = {0};
    scheduler self = {
        .draft = draft,
        .out = plan_create(0),
        .slots = region_alloc(&memory, draft->step_count, sizeof(slot)),
        .ready = region_alloc(&memory, draft->tensor_count, sizeof(int32_t)),
        .needed = region_alloc(&memory, draft->tensor_count, sizeof(int32_t)),
        .ids = region_alloc(&memory, draft->tensor_count, sizeof(tensor_id)),
    };
    bool allocated = self.out && self.slots && self.ready && self.needed && self.ids;
    castor_status status = allocated ? fill(&self) : CASTOR_NO_MEMORY;
    region_free(&memory);
    if (status == CASTOR_OK && narrowed)
        status = plan_narrow(self.out);
    /* Last of all, since the dealer decides it from the plan that it is sent. */
    if (status == CASTOR_OK)
        self.out->small = plan_is_small(self.out);
    else
        plan_free(self.out);
    *out = status == CASTOR_OK ? self.out : NULL;
    return status;
}

castor_status plan_schedule(plan **out, const plan *draft) {
    return schedule(out, draft, true);
}

castor_status plan_schedule_whole(plan **out, const plan *draft) {
    return schedule(out, draft, false);
}
