/* Plans arrive over the network, and kernels trust their arguments. This stands between the two. */
#include <stdlib.h>

#include "base/status.h"
#include "plan/plan.h"

static bool operands_fit(const plan *p, const tensor_id *ids, const operand_rule *wanted,
                         int count) {
    for (int i = 0; i < count; i++) {
        if (!in_range(ids[i], 0, (int64_t)p->tensor_count - 1) || !ids[i] != !wanted[i].held)
            return false;
        const plan_tensor *t = &p->tensors[ids[i]];
        bool sized = wanted[i].or_more ? t->count >= wanted[i].words : t->count == wanted[i].words;
        if (ids[i] && !(sized && wanted[i].held >> t->held & 1))
            return false;
    }
    return true;
}

bool step_is_sound(const plan *self, const step *s) {
    step_description wanted = {0};
    return in_range(s->kind, 0, STEP_KINDS - 1) && type_of(s)->describe(&wanted, s) &&
           wanted.record_bytes <= LARGEST_RECORD &&
           operands_fit(self, s->out, wanted.out, STEP_OUTPUTS) &&
           operands_fit(self, s->in, wanted.in, STEP_INPUTS);
}

static bool tensor_is_sound(const plan_tensor *t) {
    static const unsigned by_source[FROM_KINDS] = {
        [FROM_INPUT] = AS_SHARE,
        [FROM_CONSTANT] = AS_PUBLIC,
        [FROM_WEIGHT] = AS_OPENED,
        [FROM_WEIGHT_MASK] = AS_MASK | AS_SIDE_MASK,
        [FROM_CACHE] = AS_OPENED | AS_SIDE_MASK,
    };
    return in_range(t->count, 0, CASTOR_MAX_ELEMENTS) && in_range(t->held, 0, HELD_KINDS - 1) &&
           in_range(t->source, 0, FROM_KINDS - 1) && t->weight >= 0 &&
           (t->source == FROM_STEP || by_source[t->source] >> t->held & 1);
}

static bool ports_are_sound(const plan *p, const plan_port *ports, size_t count,
                            const bool *written) {
    for (size_t i = 0; i < count; i++) {
        tensor_id id = ports[i].tensor;
        if (!in_range(id, 1, (int64_t)p->tensor_count - 1) || !written[id] ||
            p->tensors[id].held != HELD_SHARE)
            return false;
    }
    return true;
}

static castor_status check_all(const plan *self, bool *written) {
    for (size_t id = 1; id < self->tensor_count; id++) {
        if (!tensor_is_sound(&self->tensors[id]))
            return FAIL(CASTOR_INVALID, "tensor %zu of the plan is malformed", id);
        written[id] = self->tensors[id].source != FROM_STEP;
    }
    for (size_t at = 0; at < self->step_count; at++) {
        const step *s = &self->steps[at];
        bool sound = step_is_sound(self, s);
        for (int i = 0; sound && i < STEP_INPUTS; i++)
            sound = !s->in[i] || written[s->in[i]];
        for (int i = 0; sound && i < STEP_OUTPUTS; i++) {
            sound = !written[s->out[i]];
            written[s->out[i]] = s->out[i] != 0;
        }
        if (!sound)
            return FAIL(CASTOR_INVALID, "step %zu of the plan is malformed", at);
    }
    if (!ports_are_sound(self, self->inputs, self->input_count, written) ||
        !ports_are_sound(self, self->outputs, self->output_count, written))
        return FAIL(CASTOR_INVALID, "an input or output of the plan is malformed");
    return CASTOR_OK;
}

castor_status plan_check(const plan *self) {
    bool *written = calloc(self->tensor_count, sizeof *written);
    castor_status status = written ? check_all(self, written) : FAIL_NO_MEMORY();
    free(written);
    return status;
}
