/* What raises the range alarm and what does not, in whole jobs with real masks. */
#include <criterion/criterion.h>
#include <math.h>

#include "arith/indexing/arrange.h"
#include "base/util.h"
#include "plan/fixed.h"
#include "tests/support/local_job.h"

TestSuite(alarm, .timeout = 300);

enum { ROW = 4, OUTPUT_BITS = 14 };
typedef enum { QUIET, DOUBT, FAILURE, EITHER } outcome;

static plan *plan_of(value_unary *formula, castor_dtype dtype, int64_t count) {
    builder *b = NULL;
    plan *p = NULL;
    cr_assert_eq(builder_create(&b, DEFAULT_FRAC_BITS, 0), CASTOR_OK);
    v_release(formula(v_input(b, 0, dtype, SHAPE(count))), 0, OUTPUT_BITS);
    cr_assert_eq(builder_finish(&p, b), CASTOR_OK, "%s", castor_error());
    builder_free(b);
    return p;
}

static outcome outcome_of(const plan *p, const double *inputs, int parties, uint64_t seed) {
    local_result run = local_run(p, &(local_setup){parties, seed, seed, .inputs = {inputs}});
    for (int64_t i = 0; i < castor_shape_count(&p->outputs[0].shape); i++) {
        double steps = ldexp(run.outputs[0][i], OUTPUT_BITS);
        if (steps != (run.alarm.failed ? 0 : rint(steps)))
            cr_assert_fail("an output is off the grid, or was not zeroed");
    }
    local_result_free(&run);
    return run.alarm.failed ? FAILURE : run.alarm.doubtful ? DOUBT : QUIET;
}

static value *square(value *x) {
    return v_mul(x, x);
}

/* The square is never seen, and is opened only to be compared. */
static value *hidden_square(value *x) {
    return v_tanh(square(x));
}

static value *unused_square(value *x) {
    v_relu(square(x));
    return v_neg(x);
}

static value *square_below_a_large_number(value *x) {
    return v_min(square(x), v_scalar(x->builder, x->dtype, 3e6));
}

static value *shrunken_square(value *x) {
    return v_scale(square(x), 0x1p-12);
}

static value *mean_of_squares(value *x) {
    return v_mean(square(x), 0);
}

static value *inverse(value *x) {
    return v_div(v_scalar(x->builder, x->dtype, 1), x);
}

static value *inverse_of_relu(value *x) {
    return inverse(v_relu(x));
}

static value *large_over(value *x) {
    return v_div(v_scalar(x->builder, x->dtype, 1e5), x);
}

static value *layer_norm(value *x) {
    return v_normalize(x, true, 1e-12, NULL);
}

static value *guarded_layer_norm(value *x) {
    return v_normalize(x, true, 1e-5, NULL);
}

static value *masked_softmax(value *x) {
    static const double mask[ROW] = {0, -INFINITY, 0, -INFINITY};
    return v_softmax(v_add(square(x), v_known(x->builder, x->dtype, SHAPE(ROW), mask)), 0);
}

static value *masked_input(value *x) {
    static const double mask[ROW] = {0, -1e9, 0, 0};
    return v_softmax(v_add(x, v_known(x->builder, x->dtype, SHAPE(ROW), mask)), 0);
}

static value *softmax_beside_a_large_number(value *x) {
    static const double mask[ROW] = {0, -65504, 0, -1e6};
    return v_softmax(v_add(square(x), v_known(x->builder, x->dtype, SHAPE(ROW), mask)), 0);
}

static value *shrunken_and_offset(value *x) {
    return v_tanh(v_offset(shrunken_square(x), 100));
}

static value *look_up_computed(value *x) {
    return v_one_hot(v_cast(x, CASTOR_INT64), 5);
}

static value *to_byte(value *x) {
    return v_in_type(v_cast(x, CASTOR_UINT8), false);
}

Test(alarm, each_kind_of_trouble_has_its_level) {
    static const struct {
        value_unary *formula;
        double inputs[ROW];
        outcome expected;
    } cases[] = {
        {square, {1, -127, 0, 3}, QUIET},
        {square, {1, -2047, 0, 3}, DOUBT},
        {square, {1, 2600, 0, 3}, FAILURE},
        {hidden_square, {1, 2, 3, 127}, QUIET},
        {hidden_square, {1, 2, 3, 2600}, FAILURE},
        {hidden_square, {1, 2, 3, 12345}, EITHER},
        {unused_square, {1, 2, 3, 2600}, QUIET},
        {square_below_a_large_number, {1, 2, 3, 4}, QUIET},
        {square_below_a_large_number, {1, 2, 3, 2600}, FAILURE},
        {shrunken_square, {1, 2, 3, 2600}, FAILURE},
        {mean_of_squares, {1, 2, 3, 12345}, EITHER},
        {v_relu, {4e6, -4e6, 0, 1}, QUIET},
        {v_exp, {-4e6, -30, 0, 9}, QUIET},
        {v_exp, {0, 0, 0, 15}, DOUBT},
        {v_exp, {0, 0, 0, 15.8}, FAILURE},
        {v_exp, {0, 0, 0, 21}, FAILURE},
        {v_exp, {0, 0, 0, 4e6}, FAILURE},
        {inverse, {1e-4, -1e-4, 4e6, 1}, QUIET},
        {inverse, {1, 1, 1, -1e-5}, DOUBT},
        {inverse, {1, 1, 1, 0}, DOUBT},
        {inverse_of_relu, {1, 1, 1, 0.02}, QUIET},
        {inverse_of_relu, {1, 1, 1, 1e-3}, DOUBT},
        {large_over, {10, 10, 10, 10}, QUIET},
        {large_over, {10, 10, 10, 1e-3}, EITHER},
        {v_log, {1e-4, 1, 4e6, 2}, QUIET},
        {v_log, {1, 1, 1, 1e-6}, DOUBT},
        {v_log, {1, 1, 1, -1}, DOUBT},
        {v_rsqrt, {1, 1, 1, 1e-6}, DOUBT},
        {v_sqrt, {0, 1e-6, 1, 4e6}, QUIET},
        {v_sqrt, {1, 1, 1, 1e-10}, DOUBT},
        {v_sqrt, {1, 1, 1, -1}, DOUBT},
        {layer_norm, {0.01, -0.01, 0.02, 0}, QUIET},
        {layer_norm, {1e-4, -1e-4, 2e-4, 0}, DOUBT},
        {layer_norm, {1e-6, -1e-6, 2e-6, 0}, DOUBT},
        {layer_norm, {1e5, -1e5, 3e4, 0}, EITHER},
        {guarded_layer_norm, {2, 2, 2, 2}, QUIET},
        {masked_softmax, {1, 2, 3, 4}, QUIET},
        {masked_softmax, {2600, 2, 3, 4}, FAILURE},
        {masked_softmax, {4000, 2, 3, 4}, DOUBT},
        {masked_input, {1, 2, 3, 4}, QUIET},
        {masked_input, {1, 999999, 3, 4}, DOUBT},
        {masked_input, {-2e5, 0, -2e5, -2e5}, DOUBT},
        {softmax_beside_a_large_number, {1, 2, 3, 4}, QUIET},
        {softmax_beside_a_large_number, {2600, 2, 3, 4}, FAILURE},
        {shrunken_and_offset, {1, 2, 3, 4}, QUIET},
        {shrunken_and_offset, {1, 2, 3, 2600}, FAILURE},
        {look_up_computed, {0, 4, -5, -1}, QUIET},
        {look_up_computed, {0, 0, 0, 5}, FAILURE},
        {look_up_computed, {0, 0, 0, -6}, FAILURE},
        {to_byte, {0, 255.5, 7, 1}, QUIET},
        {to_byte, {0, 256, 7, 1}, FAILURE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        plan *p = plan_of(cases[i].formula, CASTOR_FLOAT32, ROW);
        for (int parties = 2; parties <= 5; parties += 3) {
            outcome got = outcome_of(p, cases[i].inputs, parties, i);
            cr_expect(cases[i].expected == EITHER ? got != QUIET : got == cases[i].expected,
                      "case %zu gave %d", i, got);
        }
        plan_free(p);
    }
}

static value *three_layers(value *x) {
    value *wide = v_relu(v_mul(x, v_neg(x)));
    return v_sigmoid(v_sum(v_mul(v_slice(wide, 0, 0, 700, 1), v_slice(x, 0, 0, 700, 1)), 0));
}

Test(alarm, one_element_among_thousands_is_found_wherever_it_lies) {
    enum { COUNT = 4099 };
    static double inputs[COUNT];
    static const int places[] = {700, 1023, 1024, 4095, 4096, COUNT - 1};
    plan *p = plan_of(three_layers, CASTOR_FLOAT32, COUNT);
    cr_assert_eq(outcome_of(p, inputs, 2, 1), QUIET);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        inputs[places[i]] = 2600;
        cr_assert_eq(outcome_of(p, inputs, 3, i), FAILURE);
        inputs[places[i]] = 0;
    }
    plan_free(p);
}

Test(alarm, one_small_divisor_among_thousands_is_a_doubt) {
    enum { COUNT = 1500 };
    static double inputs[COUNT];
    static const double small[] = {0, 0x1p-40, -0x1p-26, -4e-5, 4e-5};
    for (int i = 0; i < COUNT; i++)
        inputs[i] = i % 2 ? 0x1p-14 : -4.19e6;
    plan *p = plan_of(inverse, CASTOR_FLOAT32, COUNT);
    cr_assert_eq(outcome_of(p, inputs, 2, 1), QUIET);
    for (size_t i = 0; i < COUNT_OF(small); i++) {
        inputs[COUNT - 1] = small[i];
        cr_assert_eq(outcome_of(p, inputs, 3, i), DOUBT, "%g", small[i]);
    }
    plan_free(p);
}

/* 0.4% are expected to pass. ALARM_JOBS asks for another number of jobs. */
Test(alarm, a_lone_wrapped_value_fails_or_warns_99_times_in_100) {
    const char *asked = getenv("ALARM_JOBS");
    long jobs = asked ? strtol(asked, NULL, 10) : 1000, counts[EITHER] = {0};
    plan *p = plan_of(hidden_square, CASTOR_FLOAT32, ROW);
    uint64_t state = 1;
    for (long job = 0; job < jobs; job++) {
        double inputs[ROW] = {1, 2, 3, 4};
        inputs[job % ROW] = exp2(seeded_between(&state, 11.01, 21));
        counts[outcome_of(p, inputs, 2, (uint64_t)job)]++;
    }
    cr_log_info("%ld failed, %ld warned, %ld passed", counts[FAILURE], counts[DOUBT],
                counts[QUIET]);
    cr_assert_leq(100 * counts[QUIET], jobs);
    cr_assert_gt(3 * counts[FAILURE], jobs);
    plan_free(p);
}
