/* State from step to step. privacy.c has what the roles see of it. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "tests/unit/runtime/stream_sample.h"

TestSuite(streams, .timeout = 300);

Test(streams, state_grows_in_place_and_no_step_allocates) {
    static const double numbers[] = {1, -2, 0.5, 3, -1.25, 2};
    static const double window[STREAM_WINDOW] = {0, 0, 1, -2, 0.5, 3, -1.25, 2};
    plan_sequence *plans = stream_sample();
    for (int parties = 2; parties <= 3; parties++) {
        local_setup setup = stream_setup(parties, numbers);
        local_result run = local_run_stream(plans, &setup);
        for (int i = 0; i < STREAM_WINDOW; i++)
            cr_assert_float_eq(run.outputs[STREAM_PRODUCTS][i], 2 * window[i] * STREAM_WIDTH, 1e-2);
        cr_assert_float_eq(run.outputs[STREAM_SUM][STREAM_WIDTH - 1], 3.25, 1e-4);
        cr_assert_not(run.alarm.doubtful);
        cr_assert_eq(run.late_allocations, 0);
        cr_assert_eq(run.moves, 0);
        local_result_free(&run);
    }
    sequence_free(plans);
}

/* Twice, since two equal faults must not cancel. */
Test(streams, the_alarm_stays_raised_and_later_outputs_stay_zero) {
    static const double failing[] = {1, 110, 110, 0, 0, 1}, doubtful[] = {12, 0, 0, 0, 0, 1};
    plan_sequence *plans = stream_sample();
    for (int fails = 0; fails < 2; fails++) {
        local_setup setup = stream_setup(2, fails ? failing : doubtful);
        local_result run = local_run_stream(plans, &setup);
        cr_assert(run.alarm.doubtful && run.alarm.failed == fails);
        cr_assert_float_eq(run.outputs[STREAM_SUM][0], fails ? 0 : 13, 1e-4);
        local_result_free(&run);
    }
    sequence_free(plans);
}

static castor_status unpacked(const plan_sequence *plans) {
    uint8_t *bytes = NULL;
    size_t size = 0;
    plan_sequence *copy = NULL;
    cr_assert_eq(sequence_pack(&bytes, &size, plans), CASTOR_OK);
    castor_status status = sequence_unpack(&copy, bytes, size);
    if (copy)
        cr_assert_arr_eq(copy->caches, plans->caches, sizeof copy->caches);
    sequence_free(copy);
    free(bytes);
    return status;
}

Test(streams, the_dealer_refuses_plans_that_would_write_outside_a_cache) {
    plan_sequence *plans = stream_sample();
    cr_assert_eq(unpacked(plans), CASTOR_OK);
    sequence_phase *phase = &plans->phases[1];
    step *s = phase->plan->steps;
    while (!step_extends_cache(phase->plan, s))
        s++;
    int64_t *cache = &phase->plan->tensors[s->in[0]].weight;
    const int64_t others[] = {*cache ^ 1, MAX_KEPT, *cache};
    for (int i = 0; i < 3; i++) {
        *cache = others[i];
        cr_assert_eq(unpacked(plans), i < 2 ? CASTOR_INVALID : CASTOR_OK);
    }
    phase->steps = ENDLESS_STEPS;
    cr_assert_eq(unpacked(plans), CASTOR_INVALID);
    sequence_free(plans);
}
