#include "arith/ports/alarm.h"

#include <math.h>
#include <stdlib.h>

#include "arith/functions/attention_mask.h"
#include "arith/known.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/util.h"

/* Masks lie 4 bits from the end of the range, and may be added up. Integers are exact up to it. */
enum { NARROW_ROOM_BITS = 2 };

/* A range test has `words`, and a flag `bits`. */
struct alarm_test {
    tensor_id subject; /* the test is dropped unless the plan needs this, or it is 0 */
    int32_t node, round;
    size_t number;
    masked_words words;
    int doubt_bits, limit_bits;
    masked_bits bits;
    flag_rule rule;
};

static tensor_id tested_tensor(const alarm_test *test) {
    return test->words.opened ? test->words.opened : test->bits.opened;
}

static void note_test(builder *b, alarm_test test) {
    alarm_test *grown = region_grow(&b->memory, b->tests, b->test_count, sizeof *grown);
    if (!builder_allocated(b, grown))
        return;
    test.node = b->node;
    test.number = b->test_count;
    grown[b->test_count++] = test;
    b->tests = grown;
}

void alarm_test_range(const opening *o, int bits, tensor_id subject) {
    value *x = o->view;
    if (!x || !x->assumed)
        return;
    int width = (int)o->words.width;
    int room = x->near_attention_masks || !dtype_is_float(x->dtype) ? NARROW_ROOM_BITS : ROOM_BITS;
    note_test(x->builder, (alarm_test){subject, .words = o->words,
                                       .doubt_bits = MIN(MAX(bits - room, 1), width - 3),
                                       .limit_bits = bits <= width - 2 ? bits : 0});
}

/* `x` with a tensor that the plan needs whenever it needs x: an input may be asked for again. */
static value *as_subject(value *x) {
    if (!x || !x->input)
        return x;
    struct value copy = *x;
    copy.input = 0;
    return value_make(&copy);
}

value *range_tested(value *x) {
    if (!x || !x->assumed)
        return x;
    x = as_subject(x);
    if (x)
        open_to_test(x);
    return marked_assumed(x, false);
}

value *tested_beside(value *x, value *y) {
    if (!x || !y || is_stored(x) || x->near_attention_masks)
        return x;
    const builder *b = x->builder;
    /* A score that is merely in range may still be as large as a mask. */
    if (y->near_attention_masks) {
        return range_tested(!b->sizes && x->bound >= b->limit ? v_assume(x, x->bound) : x);
    }
    bool large = b->draft->tensors[y->tensor].source == FROM_CONSTANT &&
                 y->bound > ldexp(x->bound, -ROOM_BITS - 1);
    if (!large || !x->assumed)
        return x;
    return b->sizes ? range_tested(x) : v_near_attention_masks(range_tested(x));
}

static value *flagged(value *result, masked_bits bits, flag_rule rule) {
    result = bits.opened ? as_subject(result) : NULL;
    if (result)
        note_test(result->builder, (alarm_test){result->tensor, .bits = bits, .rule = rule});
    return result;
}

value *doubted_below(value *result, value *x, double least, bool unless_zero) {
    if (!result || !x)
        return NULL;
    x = fitted(x, finest_frac(fmax(x->bound, least)));
    if (!x)
        return NULL;
    /* The limit need be right only to an eighth, unless zero must be told from one last bit. */
    least = fmax(fmin(least, x->bound), ldexp(1, -x->frac));
    int frac = unless_zero ? x->frac : MIN(x->frac, 3 - ilogb(least));
    const double limits[] = {ldexp(ceil(ldexp(least, frac)), -frac), 0, ldexp(1, -frac)};
    int count = unless_zero ? 3 : 1;
    opening o = open_value(x, limits[0]);
    return flagged(result, compare_with(&o, frac, limits, count),
                   (flag_rule){ALARM_DOUBT, (1 << count) - 1, .inverted = true});
}

value *failing_from(value *result, const masked_bits *bits, int limit) {
    return flagged(result, *bits, (flag_rule){ALARM_FAILURE, .chosen = (int64_t)1 << limit});
}

value *doubted_short_of(value *result, const masked_bits *bits, int limit) {
    return flagged(result, *bits, (flag_rule){ALARM_DOUBT, (int64_t)1 << limit, .inverted = true});
}

value *v_unless(value *x, value *fault) {
    fault = v_distinct(v_cast(fault, CASTOR_BOOL));
    if (!x || !fault || value_count(fault) == 0)
        return fault ? x : NULL;
    if (fault->known) {
        const double *set = v_data(fault);
        for (int64_t i = 0; set && i < value_count(fault); i++)
            if (set[i] != 0)
                return builder_refuse(x->builder, "a value is out of range whatever the input is");
        return set ? x : NULL;
    }
    static const double one[] = {1};
    opening o = open_value(v_at_scale(fault, 0), 1);
    masked_bits set = compare_with(&o, 0, one, 1);
    return failing_from(x, &set, 0);
}

value *v_unless_outside(value *x, double lowest, double highest) {
    if (!x)
        return NULL;
    const double limits[] = {lowest, highest + 1};
    double reach = fmax(-lowest, highest);
    opening o = open_value(v_at_scale(x, 0), reach + 1);
    value *inside =
        flagged(x, compare_with(&o, 0, limits, 2), (flag_rule){ALARM_FAILURE, 3, .inverted = true});
    return bounded(inside, fmin(x->bound, reach), x->nonnegative || lowest >= 0);
}

double v_rounding_error(value *x) {
    return !x || x->known || x->attention_masks ? 0 : ldexp(x->noise, -x->frac);
}

void v_doubt_within(value *x, value *least) {
    static const double signs[] = {1, -1}, zero[] = {0};
    if (!x || !least)
        return;
    builder *b = x->builder;
    /* x + least and x - least differ in sign just then. */
    value *ends = v_mul(least, v_known(b, CASTOR_INT64, SHAPE(2), signs));
    value *sides = v_dense(v_add(v_reshape(marked_assumed(x, false), SHAPE(1)), ends));
    opening o = open_value(marked_assumed(sides, false), 0);
    if (o.view)
        note_test(b, (alarm_test){.bits = compare_with(&o, o.view->frac, zero, 1),
                                  .rule = {ALARM_DOUBT, 1, .paired = true}});
}

/* ---- Finishing ---- */

static void spread_needs(bool *needed, const plan *draft) {
    for (const step *s = draft->steps + draft->step_count; s-- > draft->steps;)
        if (needed[s->out[0]] || (s->out[1] && needed[s->out[1]]))
            for (int i = 0; i < STEP_INPUTS; i++)
                needed[s->in[i]] = true;
}

/* A test may need openings that have tests of their own. */
static void find_needs(bool *needed, const builder *b) {
    for (bool grown = true; grown;) {
        spread_needs(needed, b->draft);
        grown = false;
        for (const alarm_test *test = b->tests; test < b->tests + b->test_count; test++)
            if (needed[test->subject] && !needed[tested_tensor(test)])
                grown = needed[tested_tensor(test)] = true;
    }
}

/* By round, so that no opening is kept for the sake of an earlier test. */
static int compare_tests(const void *left, const void *right) {
    const alarm_test *a = left, *b = right;
    if (a->round != b->round)
        return a->round < b->round ? -1 : 1;
    return a->number < b->number ? -1 : a->number > b->number;
}

alarm_digests alarm_collect(builder *b, alarm_digests earlier, const tensor_id *roots,
                            size_t root_count) {
    const plan *draft = b->draft;
    bool *needed = builder_alloc(b, draft->tensor_count, sizeof *needed);
    int32_t *rounds = builder_alloc(b, draft->tensor_count, sizeof *rounds);
    /* By opening, one more than the doubt_bits that it has been tested for. */
    uint8_t *tested = builder_alloc(b, draft->tensor_count, sizeof *tested);
    if (!needed || !rounds || !tested || !b->test_count)
        return earlier;
    needed[0] = true;
    for (size_t i = 0; i < draft->output_count; i++)
        needed[draft->outputs[i].tensor] = true;
    for (size_t i = 0; i < root_count; i++)
        needed[roots[i]] = true;
    find_needs(needed, b);

    plan_find_rounds(rounds, draft);
    for (alarm_test *test = b->tests; test < b->tests + b->test_count; test++)
        test->round = rounds[tested_tensor(test)];
    qsort(b->tests, b->test_count, sizeof *b->tests, compare_tests);
    int32_t node = b->node;
    for (const alarm_test *test = b->tests; test < b->tests + b->test_count; test++) {
        uint8_t *done = &tested[test->words.opened];
        if (!needed[test->subject] || *done == test->doubt_bits + 1)
            continue;
        b->node = test->node;
        if (test->words.opened) {
            *done = (uint8_t)(test->doubt_bits + 1);
            earlier =
                add_range_test(&b->list, earlier, &test->words, test->doubt_bits, test->limit_bits);
        } else {
            earlier = add_flag(&b->list, earlier, &test->bits, test->rule);
        }
    }
    b->node = node;
    return earlier;
}
