#include "tests/unit/runtime/stream_sample.h"

#include <criterion/criterion.h>

#include "arith/indexing/arrange.h"
#include "arith/ports/kept.h"
#include "base/util.h"
#include "plan/fixed.h"

static plan *step_plan(int64_t past, bool first) {
    builder *b = NULL;
    plan *made = NULL;
    cr_assert_eq(builder_create(&b, DEFAULT_FRAC_BITS, 0), CASTOR_OK);
    kept_value rows = {0, CASTOR_FLOAT32, *SHAPE(past, STREAM_WIDTH), 0};
    kept_value total = {1, CASTOR_FLOAT32, *SHAPE(1, STREAM_WIDTH), 0};
    value *x = v_input(b, 0, CASTOR_FLOAT32, &total.shape);
    value *cache = v_append(v_cache(b, &rows, 0), x, 0);
    value *sum = first ? x : v_add(v_kept(b, &total), x);
    v_keep(sum, &total);
    v_release(v_after_earlier_steps(v_matmul(x, v_move_axis(cache, 0, 1))), STREAM_PRODUCTS, 14);
    v_release(sum, STREAM_SUM, 14);
    cr_assert_eq(builder_finish(&made, b), CASTOR_OK, "%s", castor_error());
    builder_free(b);
    return made;
}

plan_sequence *stream_sample(void) {
    static const int64_t phases[][2] = {{0, 1}, {2, 2}, {STREAM_WINDOW - 1, STREAM_STEPS - 3}};
    plan_sequence *plans = NULL;
    cr_assert_eq(sequence_create(&plans), CASTOR_OK);
    for (size_t i = 0; i < COUNT_OF(phases); i++) {
        sequence_phase phase = {.plan = step_plan(phases[i][0], i == 0), .steps = phases[i][1]};
        cr_assert_eq(sequence_add(plans, phase), CASTOR_OK, "%s", castor_error());
    }
    return plans;
}

local_setup stream_setup(int parties, const double numbers[STREAM_STEPS]) {
    static double rows[STREAM_STEPS * STREAM_WIDTH];
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        rows[i] = numbers[i / STREAM_WIDTH];
    return (local_setup){.parties = parties, .inputs = {rows}};
}
