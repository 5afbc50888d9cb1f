/* The steps that need no message: linear maps, and each role's terms of a product. */
#include "protocol/linear.h"
#include "protocol/product.h"
#include "runtime/runner.h"

static bool is_summed(holding held) {
    return held == HELD_SHARE || held == HELD_SPLIT;
}

/* In a sum of parts, a value that several roles have must count once. */
static bool counts(const job *self, holding held) {
    if (held == HELD_SIDE_MASK && has_sides(self->config.parties))
        return true;
    if (held == HELD_MASK || held == HELD_SIDE_MASK)
        return self->config.role != ROLE_DEALER;
    return is_summed(held) || adds_public_values(self);
}

/* This role's part of an operand of a linear step, or NULL if that is zero. */
static const uint64_t *part(const job *self, const step *s, int slot, int64_t offset) {
    const uint64_t *words = self->tensors[s->in[slot]];
    holding held = self->plan->tensors[s->in[slot]].held;
    if (is_summed(self->plan->tensors[s->out[0]].held) && !counts(self, held))
        return NULL;
    return words ? words + offset : NULL;
}

static void join(job *self, uint64_t *out, const step *s) {
    backend *device = self->config.device;
    const join_params *p = PARAMS(join, s->params.words);
    const int64_t widths[2] = {p->left, p->right};
    /* A cache is extended where it lies. */
    for (int side = out == self->tensors[s->in[0]]; side < 2; side++) {
        combine_params copy = {
            .walk = {2,
                     {p->outer, widths[side]},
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
    const uint64_t *in = part(self, s, 0, s->kind == STEP_COMBINE ? s->params.a_offset : 0);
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
        device->ops->sum(device, out, in, &PARAMS(sum, s->params.words)->axis);
    } else {
        const take_params *p = PARAMS(take, s->params.words);
        device->ops->take(device, out, in, self->tensors[s->in[1]], p->count, &p->axis);
    }
}

void run_product(job *self, const step *s) {
    backend *device = self->config.device;
    uint64_t *out = self->tensors[s->out[0]];
    if (!out)
        return;
    bool dealer = self->config.role == ROLE_DEALER;
    bool sides = is_doubled(s) && has_sides(self->config.parties);
    const tensor_id *pair = s->in + (dealer ? DEALER_PAIR : sides ? SIDE_PAIR : PARTY_PAIR);
    /* A simulation's masks are zero. */
    int pairs = self->config.role >= 0 ? party_pairs(s, self->config.parties) : 1;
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
    if (is_doubled(s) && (dealer || !sides)) {
        combine_params twice = {{1, {self->plan->tensors[s->out[0]].count}, {1}, {1}, {1}},
                                .a_times = (uint64_t)(sides ? -2 : 2)};
        device->ops->combine(device, out, out, NULL, &twice);
    }
}
