#include "arith/opening.h"

#include <math.h>

#include "arith/calibration/ranges.h"
#include "arith/known.h"
#include "arith/ports/alarm.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/util.h"
#include "castor/cluster.h"
#include "plan/fixed.h"

static opening open_words(value *x, int width, int dropped, int checked_bits) {
    x = v_covering(ring_shared(x));
    if (!x)
        return (opening){0};
    int64_t count = x->builder->draft->tensors[x->tensor].count;
    opening_params params = {count, width, dropped, .value_bits = checked_bits, x->frac};
    masked_words words = add_opening(&x->builder->list, x->tensor, params);
    if (dropped) {
        description as = description_of(x);
        as.frac -= dropped;
        x = described(with_noise(x, ldexp(x->noise, -dropped)), &as);
    }
    return (opening){words.opened ? x : NULL, words};
}

static int whole_bytes(int bits) {
    return MIN((MAX(bits, 1) + 7) / 8 * 8, 64);
}

static int word_bits(value *x, double reach) {
    return MAX(exponent_of(x->bound + reach) + x->frac, 1);
}

opening open_value(value *x, double reach) {
    if (!x)
        return (opening){0};
    opening o = open_words(x, whole_bytes(word_bits(x, reach) + 2), 0, word_bits(x, 0));
    alarm_test_range(&o, word_bits(x, 0), o.words.opened);
    return o;
}

opening open_coarsely(value *x, double reach, int frac) {
    if (!x)
        return (opening){0};
    int bits = MIN(word_bits(x, reach + ldexp(CASTOR_MAX_PARTIES + 1, -frac)) + 2, 64);
    int width = whole_bytes(bits - MAX(x->frac - frac, 0)), dropped = MAX(bits - width, 0);
    opening o = open_words(x, width, dropped, word_bits(x, 0));
    alarm_test_range(&o, word_bits(x, 0) - dropped, o.words.opened);
    return o;
}

/* What the roles' rounding adds is within the slack that exponent_of leaves. */
void open_to_test(value *x) {
    enum { TESTED_WIDTH = 24 };
    int bits = word_bits(x, 0), dropped = MIN(MAX(bits + 2 - TESTED_WIDTH, 0), 64 - TESTED_WIDTH);
    opening o = open_words(x, TESTED_WIDTH, dropped, bits);
    alarm_test_range(&o, bits - dropped, x->tensor);
}

opening open_low_bits(value *x, int width) {
    return open_words(x, whole_bytes(width), 0, 0);
}

opening open_remainder(value *x, int whole_bits, int frac) {
    if (!x)
        return (opening){0};
    int width = whole_bytes(whole_bits + MIN(frac, x->frac));
    return open_words(x, width, MAX(whole_bits + x->frac - width, 0), 0);
}

static step_list *steps_of(const opening *o) {
    return &o->view->builder->list;
}

/* A result with one share for each element. It is in range, since the opening was tested. */
static value *dealt_value(const opening *o, tensor_id shares, description as, double noise) {
    struct value like = {o->view->builder, .noise = noise};
    return described(value_in(&like, shares, SHAPE(o->words.count)), &as);
}

masked_bits compare_with(const opening *o, int frac, const double *limits, int count) {
    if (!o->view)
        return (masked_bits){0};
    uint64_t words[MAX_TERMS];
    double reach = 0;
    for (int i = 0; i < count; i++) {
        words[i] = fixed_encode(limits[i], frac);
        reach = fmax(reach, fabs(limits[i]));
    }
    int bits = 0, shift = o->view->frac - frac;
    frexp(ldexp(o->view->bound + reach, frac) * (1 + 0x1p-13) + 1, &bits);
    bits = MIN(bits, (int)o->words.width - 1 - shift);
    return add_comparison(steps_of(o), &o->words, shift, bits, words, count);
}

opening open_as_factor(value *x) {
    if (!x || x->assumed || x->mask)
        return open_value(x, 0);
    x = ring_reshared(x);
    if (!x)
        return (opening){0};
    opening_params whole = {x->builder->draft->tensors[x->tensor].count, 64, .shared_mask = true};
    masked_words words = add_opening(&x->builder->list, x->tensor, whole);
    return (opening){words.opened ? x : NULL, words};
}

masked_bits compare_with_powers(const opening *o, int lowest, int count, double lift) {
    if (!o->view)
        return (masked_bits){0};
    int frac = o->view->frac;
    return add_magnitude(steps_of(o), &o->words, 2 * lowest + frac, count,
                         (int64_t)ldexp(lift, frac));
}

value *select_between(const opening *o, int frac, double offset, const masked_bits *v, int from,
                      int until) {
    if (!o->view)
        return NULL;
    int shift = o->view->frac - frac;
    tensor_id shares = add_truncation(steps_of(o), &o->words, shift,
                                      (int64_t)fixed_encode(offset, frac), v, from, until);
    description as = {o->view->dtype, frac, o->view->bound + fabs(offset), false, 0};
    value *result = dealt_value(o, shares, as, fmax(ldexp(o->view->noise, -shift), shift > 0));
    return with_size(result, o->view->size > 0 ? fmax(o->view->size, fabs(offset)) : 0);
}

value *select_all(const opening *o, int frac, double offset) {
    return select_between(o, frac, offset, &(masked_bits){0}, NO_LIMIT, NO_LIMIT);
}

/* Writes a function as its base and its rises, and describes the result. */
static description encode_pieces(uint64_t *words, const piecewise *pieces, int64_t limits,
                                 castor_dtype dtype) {
    description as = {dtype, pieces->frac, .nonnegative = true};
    uint64_t below = 0;
    for (int i = 0; i <= limits; i++) {
        uint64_t level = fixed_encode(pieces->levels[i], pieces->frac);
        words[i] = level - below;
        below = level;
        as.bound = fmax(as.bound, fabs(pieces->levels[i]));
        as.nonnegative &= pieces->levels[i] >= 0;
    }
    return as;
}

value *piecewise_of(const opening *o, const masked_bits *v, const piecewise *first,
                    const piecewise *second, value **second_result) {
    if (second)
        *second_result = NULL;
    if (!o->view)
        return NULL;
    uint64_t words[2 * MAX_TERMS + 2] = {0};
    description as[2] = {encode_pieces(words, first, v->limits, o->view->dtype)};
    if (second)
        as[1] = encode_pieces(words + v->limits + 1, second, v->limits, o->view->dtype);
    step s = add_piecewise(steps_of(o), v, words, second ? 2 : 1);
    if (second)
        *second_result = dealt_value(o, s.out[1], as[1], 0);
    return dealt_value(o, s.out[0], as[0], 0);
}

value *select_times(const opening *o, int frac, double offset, const masked_bits *v,
                    const piecewise *factor, double bound) {
    if (!o->view)
        return NULL;
    uint64_t words[MAX_TERMS + 1] = {0};
    encode_pieces(words, factor, v->limits, o->view->dtype);
    tensor_id shares = add_slopes(steps_of(o), &o->words, o->view->frac - frac,
                                  (int64_t)fixed_encode(offset, frac), v, words + 1);
    return dealt_value(o, shares,
                       (description){o->view->dtype, frac + factor->frac, bound, false, 0}, 0);
}

value *through_narrow_ring(value *x) {
    opening o = open_value(x, 0);
    return o.view
               ? v_unflat(described(select_all(&o, x->frac, 0),
                                    &(description){x->dtype, x->frac, x->bound, x->nonnegative, 0}),
                          o.view)
               : NULL;
}

value *sum_harmonics(const opening *o, const series *s, double gain, int noise_bits,
                     const masked_bits *sign) {
    if (!o->view)
        return NULL;
    uint64_t words[2 * MAX_HARMONICS];
    for (int i = 0; i < 2 * s->harmonics; i++)
        words[i] = fixed_encode(s->coefficients[i] * gain, 0);
    int64_t turns =
        (int64_t)fixed_encode(s->turns, (int)o->words.width - o->view->frac - SERIES_SPAN_BITS);
    fourier_params params = {.turns = turns, s->harmonics, s->whole_bits};
    description as = {o->view->dtype, 64 - s->whole_bits, ldexp(0.999, s->whole_bits - 2), false,
                      0};
    return dealt_value(o,
                       add_fourier(steps_of(o), &o->words, params, words, noise_bits,
                                   sign ? sign : &(masked_bits){0}),
                       as, 0);
}

value *look_up_exponential(const opening *o, exponential_params table, double bound) {
    if (!o->view)
        return NULL;
    table.frac = o->view->frac;
    description as = {o->view->dtype, (int)(table.entry_frac + table.factor_frac), bound, true, 0};
    /* Half an entry's last bit, times a factor of up to e^block. */
    int noise_bits = (int)table.factor_frac + (3 << table.block_bits) / 2 - 1;
    return dealt_value(o, add_exponential(steps_of(o), &o->words, table), as, ldexp(1, noise_bits));
}

value *spread_one_hot(const opening *o, int bits) {
    if (!o->view)
        return NULL;
    opening spread = *o;
    spread.words.count <<= bits;
    return dealt_value(&spread, add_one_hot(steps_of(o), &o->words, bits, 0, 0),
                       (description){o->view->dtype, 0, 1, true, 0}, 0);
}
