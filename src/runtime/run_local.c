/* The steps that need no message: linear maps, and each role's terms of a product. */
#include "runtime/runner.h"

static bool is_summed(holding held) {
    return held == HELD_SHARE || held == HELD_SPLIT;
}

/* This role's part of an operand of a linear step, or NULL if that is zero. In a sum of parts, a
 * value that several roles have must count once. */
static const uint64_t *part(const job *self, const step *s, int slot, int64_t offset) {
    const uint64_t *words = self->tensors[s->in[slot]];
    holding held = self->plan->tensors[s->in[slot]].held;
    if (is_summed(self->plan->tensors[s->out[0]].held) && !is_summed(held) &&
        (held == HELD_MASK ? self->config.role == ROLE_DEALER : !adds_public_values(self)))
        return NULL;
    return words ? words + offset : NULL;
}

static void join(job *self, uint64_t *out, const step *s) {
    backend *device = self->config.device;
    const axis_params *axis = &s->params.axis;
    const int64_t widths[2] = {axis->length, axis->inner};
    for (int side = 0; side < 2; side++) {
        combine_params copy = {
            .walk = {2,
                     {axis->outer, widths[side]},
                     .out = {widths[0] + widths[1], 1},
                     .a = {widths[side], 1}},
            .a_times = 1,
        };
        device->ops->combine(device, out + side * widths[0], part(self, s, side, 0), NULL, &copy);
    }
}

void run_linear(job *self, const step *s) {
    backend *device = self->config.device;
    uint64_t *out = self->tensors[s->out[0]];
    if (!out)
        return;
    const uint64_t *in = part(self, s, 0, s->params.a_offset);
    if (s->kind == STEP_COMBINE) {
        combine_params params = s->params.combine;
        if (!adds_public_values(self))
            params.constant = 0;
        device->ops->combine(device, out, in, part(self, s, 1, s->params.b_offset), &params);
    } else if (s->kind == STEP_JOIN) {
        join(self, out, s);
    } else if (!in) {
        device->ops->zero(device, out, (size_t)self->plan->tensors[s->out[0]].count * 8);
    } else if (s->kind == STEP_SUM) {
        device->ops->sum(device, out, in, &s->params.axis);
    } else {
        device->ops->take(device, out, in, self->tensors[s->in[1]],
                          self->plan->tensors[s->in[1]].count, &s->params.axis);
    }
}

/* With x = E + A and w = F + B, where E and F are open, party i takes x_i F + E B_i and the dealer
 * takes AB. The dealer keeps its term, as its part of the result, until an opening absorbs it. */
void run_product(job *self, const step *s) {
    backend *device = self->config.device;
    uint64_t *out = self->tensors[s->out[0]];
    if (!out)
        return;
    const tensor_id *pair = self->config.role == ROLE_DEALER ? s->in + 4 : s->in;
    int pairs = self->config.role >= 0 && s->in[2] ? 2 : 1; /* a rehearsal's masks are zero */
    factors in = {0};
    for (int i = 0; i < pairs; i++, pair += 2) {
        in.a[i] = self->tensors[pair[0]] + s->params.a_offset;
        in.b[i] = self->tensors[pair[1]] + s->params.b_offset;
    }
    if (s->kind == STEP_MULTIPLY)
        device->ops->multiply(device, out, &in, &s->params.multiply);
    else if (s->kind == STEP_GEMM)
        device->ops->gemm(device, out, &in, &s->params.gemm);
    else
        device->ops->conv(device, out, &in, &s->params.conv);
}
