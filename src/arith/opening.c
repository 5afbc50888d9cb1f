#include "arith/opening.h"

#include <math.h>

#include "arith/known.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/util.h"
#include "plan/fixed.h"

static opening open_words(value *x, int width, int checked_bits) {
    x = v_covering(ring_shared(x));
    if (!x)
        return (opening){0};
    int64_t count = x->builder->draft->tensors[x->tensor].count;
    step s = {.kind = STEP_OPEN, .in = {x->tensor}};
    s.params.element =
        (element_params){.count = count, .width = width, .bits = checked_bits, .first = x->frac};
    if (!builder_step(x->builder, &s, (step_result){HELD_OPENED, count},
                      (step_result){HELD_DEALER, count}))
        return (opening){0};
    return (opening){x, count, width, s.out[0], s.out[1]};
}

static int whole_bytes(int bits) {
    return MIN((MAX(bits, 1) + 7) / 8 * 8, 64);
}

opening open_value(value *x, double reach) {
    if (!x)
        return (opening){0};
    int bits = MAX(exponent_of(x->bound) + x->frac, 1);
    return open_words(x, whole_bytes(MAX(bits, exponent_of(x->bound + reach) + x->frac) + 2), bits);
}

opening open_low_bits(value *x, int width) {
    return open_words(x, whole_bytes(width), 0);
}

static step dealt_step(step_kind kind, const opening *o, element_params params) {
    step s = {.kind = kind, .in = {o->opened, o->mask}};
    params.count = o->count;
    params.width = o->width;
    s.params.element = params;
    return s;
}

/* Adds a step whose result is one share for each element. */
static value *dealt_value(const opening *o, step *s, int frac, double bound, bool nonnegative) {
    builder_step(o->view->builder, s, (step_result){HELD_SHARE, o->count}, NO_RESULT);
    description as = {o->view->dtype, frac, bound, nonnegative, 0};
    return described(value_in(o->view, s->out[0], SHAPE(o->count)), &as);
}

static step open_planes(builder *b, tensor_id planes, int64_t count, holding mask) {
    step s = {.kind = STEP_OPEN, .in = {planes}};
    s.params.element = (element_params){.count = count};
    builder_step(b, &s, (step_result){HELD_OPENED, count}, (step_result){mask, count});
    return s;
}

/* Adds a step that makes a level of a comparison's tree. */
static void add_level(builder *b, step *s, int64_t planes, int64_t nodes) {
    builder_step(b, s, (step_result){HELD_SHARE, planes * opened_planes(nodes)},
                 (step_result){HELD_SHARE, planes * group_count(nodes)});
}

verdicts compare_with(const opening *o, int frac, const double *limits, int count) {
    if (!o->view)
        return (verdicts){0};
    builder *b = o->view->builder;
    uint64_t words[MAX_TERMS];
    double reach = 0;
    for (int i = 0; i < count; i++) {
        words[i] = fixed_encode(limits[i], frac);
        reach = fmax(reach, fabs(limits[i]));
    }
    int bits = 0, shift = o->view->frac - frac;
    frexp(ldexp(o->view->bound + reach, frac) * (1 + 0x1p-13) + 1, &bits);
    bits = MIN(bits, o->width - 1 - shift);

    int64_t planes = (int64_t)plane_rows(o->count) * ROW_LANES * count, nodes = digit_count(bits);
    step s =
        dealt_step(STEP_DIGITS, o, (element_params){.shift = shift, .bits = bits, .terms = count});
    s.in[2] = builder_constant(b, words, count);
    add_level(b, &s, planes, nodes);
    for (; nodes > 1; nodes = group_count(nodes)) {
        step opened = open_planes(b, s.out[0], planes * opened_planes(nodes), HELD_MASK);
        s = (step){.kind = STEP_MERGE, .in = {opened.out[0], opened.out[1], s.out[1]}};
        s.params.element = (element_params){.count = o->count, .terms = count, .first = nodes};
        add_level(b, &s, planes, group_count(nodes));
    }
    step root = open_planes(b, s.out[1], planes, HELD_DEALER);
    return (verdicts){count, root.out[0], root.out[1]};
}

value *select_between(const opening *o, int frac, double offset, const verdicts *v, int from,
                      int until) {
    if (!o->view)
        return NULL;
    element_params params = {.shift = o->view->frac - frac,
                             .terms = v->count,
                             .first = from,
                             .second = until,
                             .offset = (int64_t)fixed_encode(offset, frac)};
    step s = dealt_step(STEP_SELECT, o, params);
    s.in[2] = v->opened;
    s.in[3] = v->mask;
    return dealt_value(o, &s, frac, o->view->bound + fabs(offset), false);
}

value *select_all(const opening *o, int frac, double offset) {
    return select_between(o, frac, offset, &(verdicts){0}, NO_LIMIT, NO_LIMIT);
}

/* Writes a staircase as its base and its rises, and describes the result. */
static description encode_stairs(uint64_t *words, const staircase *stairs, int limits,
                                 castor_dtype dtype) {
    description as = {dtype, stairs->frac, .nonnegative = true};
    uint64_t below = 0;
    for (int i = 0; i <= limits; i++) {
        uint64_t level = fixed_encode(stairs->levels[i], stairs->frac);
        words[i] = level - below;
        below = level;
        as.bound = fmax(as.bound, fabs(stairs->levels[i]));
        as.nonnegative &= stairs->levels[i] >= 0;
    }
    return as;
}

value *climb(const opening *o, const verdicts *v, const staircase *first, const staircase *second,
             value **second_result) {
    if (second)
        *second_result = NULL;
    if (!o->view)
        return NULL;
    builder *b = o->view->builder;
    uint64_t words[2 * MAX_TERMS + 2] = {0};
    description as[2] = {encode_stairs(words, first, v->count, o->view->dtype)};
    if (second)
        as[1] = encode_stairs(words + v->count + 1, second, v->count, o->view->dtype);
    step s = {.kind = STEP_STAIRS,
              .in = {v->opened, v->mask, builder_constant(b, words, 2 * v->count + 2)}};
    s.params.element = (element_params){.count = o->count, .terms = v->count};
    builder_step(b, &s, (step_result){HELD_SHARE, o->count},
                 (step_result){HELD_SHARE, second ? o->count : 0});
    if (second)
        *second_result = described(value_in(o->view, s.out[1], SHAPE(o->count)), &as[1]);
    return described(value_in(o->view, s.out[0], SHAPE(o->count)), &as[0]);
}

value *sum_waves(const opening *o, const series *s, double gain) {
    if (!o->view)
        return NULL;
    uint64_t words[2 * SERIES_MAX_WAVES];
    for (int i = 0; i < 2 * s->waves; i++)
        words[i] = fixed_encode(s->coefficients[i] * gain, 0);
    uint64_t turns = fixed_encode(s->turns, o->width - o->view->frac - SERIES_SPAN_BITS);
    step waves =
        dealt_step(STEP_WAVES, o, (element_params){.terms = s->waves, .first = (int64_t)turns});
    waves.in[2] = builder_constant(o->view->builder, words, 2 * s->waves);
    return dealt_value(o, &waves, WAVE_FRAC, SERIES_BOUND, false);
}

value *look_up_exponential(const opening *o, const exponential_table *table, double bound) {
    if (!o->view)
        return NULL;
    element_params params = {.shift = o->view->frac + table->block_bits,
                             .bits = o->view->frac,
                             .terms = table->blocks,
                             .first = table->entry_frac,
                             .second = table->factor_frac,
                             .offset = table->lowest};
    step s = dealt_step(STEP_EXPONENTIAL, o, params);
    return dealt_value(o, &s, table->entry_frac + table->factor_frac, bound, true);
}

value *spread_one_hot(const opening *o, int bits) {
    if (!o->view)
        return NULL;
    opening spread = *o;
    step s = dealt_step(STEP_ONE_HOT, o, (element_params){.bits = bits});
    spread.count <<= bits;
    return dealt_value(&spread, &s, 0, 1, true);
}
