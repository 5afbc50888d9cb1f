#include "plan/narrow.h"

#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"
#include "plan/sequence.h"
#include "protocol/all.h"

/* What the readers of a tensor ask of it, and which step makes it. */
typedef struct {
    int bits;
    bool shares; /* the parties must have it without the dealer */
    step *maker;
} demand;

#define MUTABLE(name, s) ((name##_params *)(s)->params.words)

/* Lowers a width, of which 0 is the whole ring, to the bytes that hold `bits`. */
static int narrow(int64_t *width, int bits) {
    *width = MIN(*width ? *width : 64, (MAX(bits, 1) + 7) / 8 * 8);
    return (int)*width;
}

static int bits_of_operand(const step *s, int slot, int bits) {
    if (s->kind != STEP_COMBINE)
        return bits;
    uint64_t times = slot ? s->params.combine.b_times : s->params.combine.a_times;
    return times ? bits - __builtin_ctzll(times) : 0;
}

/* Narrows a step whose results are read to `bits`, and returns how far it reads its operands. */
static int narrow_step(step *s, int bits) {
    opening_params *opening = MUTABLE(opening, s);
    switch (s->kind) {
    case STEP_OPEN:
        if (opening->width && opening->shared_mask)
            return narrow(&opening->width, bits);
        return opening->width ? (int)(opening->width + opening->dropped) : 64;
    case STEP_RELEASE:
        return (int)MUTABLE(release, s)->width;
    case STEP_RESHARE:
        return narrow(&MUTABLE(reshare, s)->width, bits);
    case STEP_SELECT:
    case STEP_SLOPES:
        narrow(&MUTABLE(select, s)->ring, bits);
        return 64;
    case STEP_PIECEWISE:
        narrow(&MUTABLE(piecewise, s)->width, bits);
        return 64;
    case STEP_EXPONENTIAL:
        narrow(&MUTABLE(exponential, s)->ring, bits);
        return 64;
    case STEP_ONE_HOT:
        narrow(&MUTABLE(one_hot, s)->width, bits);
        return 64;
    default:
        return type_of(s)->family <= FAMILY_PRODUCT ? bits : 64;
    }
}

static bool takes_split(const plan *p, const step *s, const demand *of) {
    if (s->kind == STEP_OPEN || s->kind == STEP_RELEASE)
        return step_describe(s).in[s->kind == STEP_OPEN ? OPENING_SECRET : RELEASE_VALUE].held &
               AS_SPLIT;
    holding held = p->tensors[s->out[0]].held;
    return type_of(s)->family == FAMILY_LINEAR &&
           (held == HELD_SPLIT || (held == HELD_SHARE && !of[s->out[0]].shares));
}

static void narrow_rings(plan *p, demand *of) {
    for (size_t i = 0; i < p->output_count; i++)
        of[p->outputs[i].tensor] = (demand){64, .shares = true};
    for (size_t at = p->step_count; at-- > 0;) {
        step *s = &p->steps[at];
        int bits = step_extends_cache(p, s) ? 64 : MAX(of[s->out[0]].bits, of[s->out[1]].bits);
        bits = narrow_step(s, bits);
        bool shares = !takes_split(p, s, of);
        of[s->out[0]].maker = s;
        for (int i = 0; i < STEP_INPUTS; i++)
            if (s->in[i]) {
                of[s->in[i]].bits = MAX(of[s->in[i]].bits, bits_of_operand(s, i, bits));
                of[s->in[i]].shares |= shares;
            }
    }
}

static void split_truncations(plan *p, const demand *of) {
    for (step *s = p->steps; s < p->steps + p->step_count; s++) {
        select_params *select = MUTABLE(select, s);
        holding *held = &p->tensors[s->out[0]].held;
        if (s->kind == STEP_SELECT && !of[s->out[0]].shares &&
            (select->limits || wrap_bytes(select))) {
            select->form = SELECT_SPLIT;
            *held = HELD_SPLIT;
        }
        for (int i = 0; type_of(s)->family == FAMILY_LINEAR && i < 2; i++)
            if (s->in[i] && p->tensors[s->in[i]].held == HELD_SPLIT)
                *held = HELD_SPLIT;
    }
}

/* False for want of memory. */
static bool continue_opening(plan *p, step *s, step *truncation) {
    opening_params *opening = MUTABLE(opening, s);
    select_params *select = MUTABLE(select, truncation);
    int64_t known = (select->width - select->shift) / 8 * 8;
    if (select->limits || select->offset || select->form != SELECT_SHARES ||
        !in_range(known, 8, opening->width - 8))
        return true;
    select->form = opening->shared_mask == SIDED_MASK ? SELECT_SIDED_FACTOR : SELECT_FACTOR;
    truncation->out[1] = plan_add_tensor(p, &(plan_tensor){HELD_SPLIT, .count = select->count});
    s->in[EARLIER_MASK] = truncation->out[1];
    s->in[EARLIER_OPENED] = truncation->in[OPENED];
    opening->width -= known;
    opening->dropped = known;
    opening->continues = true;
    opening->shift = select->shift;
    return truncation->out[1];
}

castor_status plan_narrow(plan *self) {
    demand *of = calloc(self->tensor_count, sizeof *of);
    if (!of)
        return FAIL_NO_MEMORY();
    narrow_rings(self, of);
    split_truncations(self, of);
    bool allocated = true;
    for (step *s = self->steps; allocated && s < self->steps + self->step_count; s++) {
        step *maker = s->kind == STEP_OPEN ? of[s->in[OPENING_SECRET]].maker : NULL;
        if (maker && maker->kind == STEP_SELECT && MUTABLE(opening, s)->shared_mask)
            allocated = continue_opening(self, s, maker);
    }
    free(of);
    return allocated ? plan_check(self) : CASTOR_NO_MEMORY;
}
