/* Where secrets leave a plan, and the plan's end. */
#include <math.h>

#include "arith/ports/alarm.h"
#include "arith/ports/ports.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/util.h"
#include "plan/fixed.h"

/* An output that waits for the alarm's result. */
struct released_output {
    opening opened;
    int shift;
    int32_t index, node;
};

static plan_port port_of(value *x, int32_t index) {
    return (plan_port){x->tensor, index, x->frac, x->dtype, x->shape, -x->bound, x->bound, {0}};
}

static value *admitted_as_output(value *x) {
    x = admitted(x, 0x1p53);
    if (x && x->attention_masks)
        return builder_refuse(x->builder,
                              "it holds a mask's minus infinity, or a constant that stands for it");
    return x;
}

/* The shares of an output: dense, and the parties' alone. */
static value *leaving(value *x) {
    if (value_count(x) == 0) {
        plan_tensor empty = {HELD_SHARE, FROM_INPUT, .count = 0};
        return value_in(x, builder_tensor(x->builder, &empty), &x->shape);
    }
    x = admitted_as_output(x);
    if (x && x->known)
        x = ring_constant(x, MIN(MAX(x->frac, 0), finest_frac(x->bound)));
    return v_dense(ring_reshared(x));
}

void v_output(value *x, int32_t index) {
    x = x ? leaving(x) : NULL;
    if (!x)
        return;
    plan_port port = port_of(x, index);
    add_port(x->builder, &x->builder->draft->outputs, &x->builder->draft->output_count, &port);
}

void v_probe(value *x, int32_t index) {
    if (!x || x->known || is_stored(x) || !is_dense(x))
        return;
    plan_port port = port_of(x, index);
    add_port(x->builder, &x->builder->draft->probes, &x->builder->draft->probe_count, &port);
}

void v_release(value *x, int32_t index, int bits) {
    x = x && value_count(x) ? admitted_as_output(x) : x;
    if (!x)
        return;
    if (x->known || value_count(x) == 0) {
        bool off_grid = value_count(x) && x->frac > bits;
        v_output(off_grid ? ring_constant(x, bits) : x, index);
        return;
    }
    builder *b = x->builder;
    /* Nothing more is computed from it, so it is right as long as it fits a word and a double. */
    if (x->assumed) {
        description as = description_of(x);
        as.bound = fmax(as.bound, fmin(fixed_largest(x->frac), 0x1p52));
        x = described(x, &as);
    }
    double last_bit = ldexp(1, -bits);
    x = x ? fitted(x, finest_frac(x->bound + last_bit)) : NULL;
    opening o = open_value(x, x && x->frac > bits ? last_bit : 0);
    released_output *grown = region_grow(&b->memory, b->released, b->released_count, sizeof *grown);
    if (!o.view || !builder_allocated(b, grown))
        return;
    grown[b->released_count++] = (released_output){o, MAX(o.view->frac - bits, 0), index, b->node};
    b->released = grown;
}

void builder_carry_alarm(builder *self) {
    self->carries_alarm = true;
}

void builder_make_strict(builder *self) {
    self->strict = true;
}

static value *alarm_words(builder *b, tensor_id shares) {
    return value_in(&(struct value){b, CASTOR_INT64, .bound = 1}, shares, SHAPE(ALARM_WORDS));
}

static tensor_id released_shares(const opening *o, int shift, const alarm_result *alarm) {
    builder *b = o->view->builder;
    int width = (int)o->words.width;
    /* A byte less to open saves as much as a byte more to deal costs. */
    if (alarm->shares || shift / 8 + 1 >= (width - shift + 7) / 8)
        return add_release(&b->list, &o->words, shift, alarm,
                           b->strict ? ALARM_DOUBT : ALARM_FAILURE);
    opening low = open_low_bits(o->view, shift + 1);
    return low.view ? add_release_of_low_bits(&b->list, low.view->tensor, width, &low.words, shift)
                    : 0;
}

static void finish_output(const released_output *output, const alarm_result *alarm) {
    const opening *o = &output->opened;
    value *x = o->view;
    builder_label(x->builder, output->node);
    if (output->shift || alarm->shares) {
        tensor_id shares = released_shares(o, output->shift, alarm);
        description as = description_of(x);
        as.frac += 64 - (int)o->words.width;
        x = v_unflat(described(value_in(x, shares, SHAPE(o->words.count)), &as), x);
    }
    v_output(x, output->index);
}

void finish_alarm(builder *b) {
    tensor_id *roots = builder_alloc(b, b->released_count + 1, sizeof *roots);
    if (!roots || (!b->released_count && !b->carries_alarm))
        return;
    for (size_t i = 0; i < b->released_count; i++)
        roots[i] = b->released[i].opened.words.opened;
    value *state =
        b->carries_alarm ? v_share(b, PORT_ALARM, CASTOR_INT64, SHAPE(ALARM_WORDS), 0) : NULL;
    alarm_digests carried = {state ? state->tensor : 0, state != NULL};
    alarm_digests digests = alarm_collect(b, carried, roots, b->released_count);
    if (!b->released_count) {
        if (digests.shares != carried.shares)
            v_output(alarm_words(b, add_fold(&b->list, digests).shares), PORT_ALARM);
        return;
    }
    alarm_result alarm = digests.shares ? add_alarm_result(&b->list, digests) : (alarm_result){0};
    for (size_t i = 0; i < b->released_count; i++)
        finish_output(&b->released[i], &alarm);
    if (alarm.shares)
        v_output(v_slice(alarm_words(b, alarm.shares), 0, 0, ALARM_LEVELS, ROW_LANES), PORT_ALARM);
}

castor_status builder_finish(plan **out, builder *self) {
    *out = NULL;
    finish_alarm(self);
    TRY(builder_status(self));
    return plan_schedule(out, self->draft);
}

castor_status builder_finish_to_simulate(plan **out, builder *self) {
    *out = NULL;
    finish_alarm(self);
    TRY(builder_status(self));
    return plan_schedule_whole(out, self->draft);
}
