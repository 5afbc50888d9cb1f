#include "arith/ports/joined.h"

#include <math.h>
#include <string.h>

#include "arith/arithmetic.h"
#include "arith/calibration/ranges.h"
#include "arith/indexing/arrange.h"
#include "arith/ports/alarm.h"
#include "arith/ports/ports.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/status.h"
#include "base/util.h"
#include "protocol/alarm_state.h"

enum { PORT_FAULTS = PORT_KEPT, PORT_COUNT = PORT_KEPT - 1, PORT_TOTALS = PORT_KEPT - 2 };

joined_rows joined_begin(builder *b, bool by_id, bool strict, int64_t rows, int64_t all_rows) {
    value *counted = v_share(b, PORT_FIRST_HAS, CASTOR_BOOL, SHAPE(rows), 0);
    if (by_id)
        counted = v_mul(counted, v_share(b, PORT_SECOND_HAS, CASTOR_BOOL, SHAPE(rows), 0));
    value *faults = v_share(b, PORT_FAULTS, CASTOR_BOOL, SHAPE(ALARM_LEVELS), 0);
    return (joined_rows){b, by_id, strict, rows, all_rows, counted, faults};
}

/* x's words times a secret 0 or 1. It is exact whatever they are, and tests nothing. */
static value *times_bit(value *x, value *bit) {
    if (!x || !bit)
        return NULL;
    description as = description_of(x);
    value *product = ring_multiply(x, bit, x->bound);
    if (product && product->frac != x->frac)
        return builder_refuse(x->builder, "a product with a bit has changed its scale");
    return with_size(with_noise(described(product, &as), x->noise), x->size);
}

/* ---- Totals ---- */

/* Leaves the bit of room that joined_mean needs. */
static int count_bits(const joined_rows *self) {
    return ceil_log2((uint64_t)self->all_rows + 1);
}

static value *kept_sum(const joined_rows *self, value *terms, int32_t port, bool adding) {
    value *part = terms ? ring_sum(terms, 0, terms->bound * (double)self->all_rows) : NULL;
    if (!part)
        return NULL;
    description as = description_of(part);
    value *kept = described(v_share(self->builder, port, as.dtype, &part->shape, as.frac), &as);
    if (adding)
        v_output(ring_combine(kept, 1, part, 1, &as), port);
    double all = (double)self->all_rows;
    return with_size(with_noise(kept, terms->noise * sqrt(all)), terms->size * all);
}

value *joined_total(const joined_rows *self, value *x, int32_t number, bool adding) {
    x = range_tested(x);
    if (!x || x->attention_masks)
        return x ? builder_refuse(self->builder, "it adds up a mask's minus infinity") : NULL;
    x = v_at_scale(x, MIN(x->frac, finest_frac(ldexp(x->bound, count_bits(self)))));
    value *terms = x ? times_bit(x, v_along(self->counted, 0, x->shape.rank)) : NULL;
    return kept_sum(self, terms, PORT_TOTALS - number, adding);
}

value *joined_count(const joined_rows *self, bool adding) {
    value *ones = described(self->counted, &(description){CASTOR_INT64, 0, 1, true, 0});
    return v_reshape(kept_sum(self, ones, PORT_COUNT, adding), &(castor_shape){0});
}

/* The power of two that brings the count into [2^(bits - 1), 2^bits). */
static value *normaliser(value *count, int bits) {
    builder *b = count->builder;
    double *limits = builder_alloc(b, (size_t)bits, sizeof *limits);
    double *steps = builder_alloc(b, (size_t)bits, sizeof *steps);
    for (int k = 1; limits && steps && k <= bits; k++) {
        limits[k - 1] = ldexp(1, k);
        steps[k - 1] = ldexp(1, MAX(bits - 1 - k, 0));
    }
    if (!limits || !steps)
        return NULL;
    value *below = v_less(count, v_known(b, CASTOR_INT64, SHAPE(bits), limits));
    value *sum = v_sum(v_mul(below, v_known(b, CASTOR_INT64, SHAPE(bits), steps)), 0);
    return v_reshape(sum, &count->shape);
}

/* x * factor / 2^bits, exactly, which the caller knows to be within `bound`. */
static value *normalised(value *x, value *factor, int bits, castor_dtype dtype, double bound) {
    value *product = ring_multiply(x, factor, ldexp(bound, bits));
    if (!product)
        return NULL;
    description as = {dtype, product->frac + bits, bound, x->nonnegative, 0};
    return with_noise(marked_assumed(described(product, &as), false), ldexp(x->noise, bits / 2));
}

/* A total may be too large to divide, so both are first divided by about the count, exactly. */
value *joined_mean(const joined_rows *self, value *total, value *count) {
    builder *b = self->builder;
    if (!total || !count)
        return NULL;
    int bits = count_bits(self);
    double all = (double)self->all_rows, bound = total->bound / all;
    const inner_sizes *sizes = b->sizes;
    builder_calibrate(b, NULL);
    value *factor = normaliser(count, bits);
    value *some = v_add(count, v_less(count, v_scalar(b, CASTOR_INT64, 1)));
    value *divisor = with_noise(normalised(some, factor, bits, total->dtype, 1), 0);
    value *inverse = v_within(v_div(v_scalar(b, total->dtype, 1), divisor), 2.5);
    builder_calibrate(b, sizes);
    value *top = with_size(normalised(total, factor, bits, total->dtype, bound), total->size / all);
    return with_size(v_mul_within(top, inverse, bound), total->size / all);
}

value *joined_output(const joined_rows *self, value *x, bool has_rows) {
    if (!x || x->known)
        return x;
    value *well = v_not(v_slice(self->faults, 0, self->strict ? ALARM_DOUBT : ALARM_FAILURE, 1, 1));
    if (!has_rows)
        return times_bit(x, v_reshape(well, &(castor_shape){0}));
    value *shown = v_reshape(v_mul(self->counted, well), SHAPE(self->rows, 1));
    return v_reshape(times_bit(v_reshape(x, SHAPE(self->rows, value_count(x) / self->rows)), shown),
                     &x->shape);
}

/* ---- Rows that do not count ---- */

/* x, less or plus itself `span` places earlier. */
static value *with_earlier(value *x, int64_t span, value_binary *combine) {
    int64_t rest = x ? x->shape.dims[0] - span : 0;
    if (rest <= 0)
        return x;
    return v_append(v_slice(x, 0, 0, span, 1),
                    combine(v_slice(x, 0, span, rest, 1), v_slice(x, 0, 0, rest, 1)), 0);
}

/* For each row, whether it or an earlier one counts. */
static value *any_so_far(const joined_rows *self) {
    value *sums = v_cast(self->counted, CASTOR_INT64);
    for (int64_t span = 1; span < self->rows; span *= 2)
        sums = with_earlier(sums, span, v_add);
    return v_less(v_scalar(self->builder, CASTOR_INT64, 0), sums);
}

/* Gives the port a new tensor, and returns the one that is made of that in place of its old one. */
static tensor_id replace_rows(const joined_rows *self, plan_port *port, value *first) {
    builder *b = self->builder;
    int64_t count = castor_shape_count(&port->shape);
    port->tensor = builder_tensor(b, &(plan_tensor){HELD_SHARE, FROM_INPUT, .count = count});
    description words = {CASTOR_INT64, 0, 0x1p63, false, 0};
    value *given = value_in(&(struct value){b, words.dtype, .bound = words.bound}, port->tensor,
                            SHAPE(self->rows, count / self->rows));
    value *counted = v_unsqueeze(self->counted, 1);
    value *copied = times_bit(given, v_unsqueeze(first, 1));
    copied = times_bit(copied ? ring_sum(copied, 0, words.bound) : NULL, v_not(counted));
    value *rows =
        v_dense(ring_reshared(ring_combine(times_bit(given, counted), 1, copied, 1, &words)));
    return rows ? rows->tensor : 0;
}

/* Moves the steps that make the `early` tensors ahead of the others. */
static void move_ahead(builder *b, bool *early) {
    plan *draft = b->draft;
    step *later = builder_alloc(b, draft->step_count, sizeof *later);
    if (!later)
        return;
    size_t count = draft->step_count, end = count, kept = count;
    for (size_t at = count; at-- > 0;) {
        const step s = draft->steps[at];
        bool moves = early[s.out[0]] || (s.out[1] && early[s.out[1]]);
        for (int i = 0; moves && i < STEP_INPUTS; i++)
            early[s.in[i]] = true;
        *(moves ? &draft->steps[--end] : &later[--kept]) = s;
    }
    memmove(draft->steps, draft->steps + end, (count - end) * sizeof *later);
    memcpy(draft->steps + count - end, later + kept, (count - kept) * sizeof *later);
}

/* It comes last, since operators ask for an input in further forms and scales as they go. */
static void replace_uncounted(const joined_rows *self, value *any) {
    builder *b = self->builder;
    plan *draft = b->draft;
    value *first = with_earlier(v_cast(any, CASTOR_INT64), 1, v_sub);
    size_t old_steps = draft->step_count, old_tensors = draft->tensor_count;
    tensor_id *instead = builder_alloc(b, old_tensors, sizeof *instead);
    for (size_t i = 0; instead && i < draft->input_count; i++) {
        tensor_id old = draft->inputs[i].tensor;
        if (draft->inputs[i].index >= 0)
            instead[old] = replace_rows(self, &draft->inputs[i], first);
    }
    bool *early = builder_alloc(b, draft->tensor_count, sizeof *early);
    if (!instead || !early || builder_status(b) != CASTOR_OK)
        return;
    for (step *s = draft->steps; s < draft->steps + old_steps; s++)
        for (int i = 0; i < STEP_INPUTS; i++)
            s->in[i] = instead[s->in[i]] ? instead[s->in[i]] : s->in[i];
    for (size_t id = 1; id < old_tensors; id++)
        early[instead[id]] = instead[id] != 0;
    move_ahead(b, early);
}

/* ---- The end ---- */

/* Takes the alarm's port out of the plan, and gives the levels at which this run has raised it. */
static value *take_alarm(builder *b) {
    plan *draft = b->draft;
    if (plan_value_count(draft) == draft->output_count)
        return NULL;
    struct value bit = {b, CASTOR_BOOL, .bound = 1, .nonnegative = true};
    return v_not(value_in(&bit, draft->outputs[--draft->output_count].tensor, SHAPE(ALARM_LEVELS)));
}

castor_status joined_finish(plan **out, const joined_rows *self, bool sliced, bool last) {
    builder *b = self->builder;
    *out = NULL;
    builder_calibrate(b, NULL);
    /* Only a plan that releases something has a verdict. */
    v_release(v_slice(self->faults, 0, 0, 1, 1), PORT_UNSEEN, 0);
    value *any = sliced && self->by_id ? any_so_far(self) : NULL;
    finish_alarm(b);
    TRY(builder_status(b));

    value *raised = take_alarm(b), *faults = self->faults;
    if (raised) {
        value *heeded = v_not(faults);
        heeded = any ? v_mul(heeded, v_slice(any, 0, self->rows - 1, 1, 1)) : heeded;
        faults = bounded(v_add(faults, v_mul(heeded, raised)), 1, true);
        v_output(faults, PORT_FAULTS);
    }
    if (last)
        v_output(v_not(faults), PORT_ALARM);
    if (any)
        replace_uncounted(self, any);
    TRY(builder_status(b));
    return plan_schedule(out, b->draft);
}
