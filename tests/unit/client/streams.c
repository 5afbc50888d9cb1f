/* A stream's calls, against daemons that run in this process. */
#include <math.h>

#include "castor/stream.h"
#include "client/stream/sampling.h"
#include "tests/support/rig.h"

enum { WIDTH = 4 };

static rig cluster;
static castor_stream *sums;

static void start(void) {
    scratch_enter();
    rig_create(&cluster, 2);
    rig_start(&cluster);
    MUST(rig_put_running_sum(&cluster, "sum", WIDTH));
}

static void stop(void) {
    castor_stream_close(sums);
    rig_stop(&cluster);
    scratch_leave();
}

TestSuite(streams, .init = start, .fini = stop, .timeout = 300);

/* Gives `rows` rows of x, and checks the sum if the step succeeds. */
static castor_status add(int64_t rows, double x, double expected) {
    castor_array input = rig_input(rows, WIDTH, x, 0);
    castor_result *result = NULL;
    castor_status status = castor_stream_step(&result, sums, &input, 1);
    if (result) {
        cr_assert_float_eq(result->outputs[0].values[rows * WIDTH - 1], expected, 1e-3);
        cr_assert_eq(castor_shape_count(&result->outputs[1].shape), 0);
    }
    castor_result_free(result);
    castor_array_free(&input);
    return status;
}

Test(streams, refused_inputs_other_jobs_and_a_new_upload_leave_the_state_alone) {
    castor_result *totals = NULL;
    double factor = 0;
    MUST(castor_stream_open(&sums, cluster.client, "sum", NULL));
    FAILS(add(2, NAN, 0), CASTOR_INVALID, "input 'x'");
    FAILS(castor_stream_finish(&totals, sums), CASTOR_INVALID, "no step");
    MUST(add(2, 1.5, 1.5));
    FAILS(add(3, 1, 0), CASTOR_INVALID, "began with shape [2, 4]");
    FAILS(add(2, 1e30, 0), CASTOR_INVALID, "input 'x'");
    MUST(rig_put(&cluster, "sum", WIDTH, 3));
    MUST(rig_factor(&factor, &cluster, "sum", WIDTH));
    cr_assert_eq(factor, 3);
    MUST(add(2, -4, -2.5));
    MUST(castor_stream_finish(&totals, sums));
    cr_assert(totals->slices == 2 && totals->dealer_bytes > 0);
    castor_result_free(totals);
    FAILS(add(2, 1, 0), CASTOR_INVALID, "it was finished");
}

Test(streams, the_limits_of_a_new_upload_hold_for_a_stream_on_the_old) {
    MUST(castor_stream_open(&sums, cluster.client, "sum", NULL));
    MUST(add(1, 1, 1));
    MUST(rig_put_running_sum(&cluster, "sum", WIDTH));
    castor_access one_row = {sizeof one_row, .quota = 1};
    MUST(castor_client_set_access(cluster.client, "sum", &one_row));
    MUST(add(1, 1, 2));
    FAILS(add(1, 1, 3), CASTOR_DENIED, "quota");
}

Test(streams, removing_the_model_ends_its_streams) {
    MUST(castor_stream_open(&sums, cluster.client, "sum", NULL));
    MUST(add(1, 1, 1));
    MUST(castor_client_remove(cluster.client, "sum"));
    FAILS(add(1, 1, 2), CASTOR_DENIED, "has been removed");
}

Test(streams, the_first_step_may_give_the_state) {
    castor_array inputs[] = {rig_input(1, WIDTH, 1, 0), rig_input(1, WIDTH, 10, 0)};
    castor_result *result = NULL;
    MUST(castor_stream_open(&sums, cluster.client, "sum", NULL));
    MUST(castor_stream_step(&result, sums, inputs, 2));
    castor_result_free(result);
    FAILS(castor_stream_step(&result, sums, inputs, 2), CASTOR_INVALID, "1 input beside the state");
    MUST(add(1, 1, 12));
    castor_array_free(&inputs[0]);
    castor_array_free(&inputs[1]);
}

Test(streams, state_that_leaves_its_range_fails_that_step_and_every_later_one) {
    MUST(castor_stream_open(&sums, cluster.client, "sum", NULL));
    castor_status status = CASTOR_OK;
    for (int steps = 1; status == CASTOR_OK; steps++) {
        cr_assert_lt(steps, 5);
        status = add(1, 4e6, 4e6 * steps);
    }
    for (int i = 0; i < 4; i++)
        FAILS(add(1, -4e6, 0), CASTOR_INVALID, "left its range");
}

Test(streams, an_idle_stream_is_ended) {
    castor_stream_options options = {sizeof options, .idle_seconds = 0.5};
    MUST(castor_stream_open(&sums, cluster.client, "sum", &options));
    (void)add(1, 1, 1); /* on a busy host, even the first step may be late */
    for (int place = 0; place < 3; place++)
        EVENTUALLY(rig_jobs_in_hand(&cluster, place) == 0);
    FAILS(add(1, 1, 0), CASTOR_NETWORK, "no step for 0.5 s");
}

Test(streams, a_dealer_that_drains_ends_a_stream_that_has_no_last_step) {
    MUST(castor_stream_open(&sums, cluster.client, "sum", NULL));
    MUST(add(1, 0, 0));
    castor_daemon_drain(cluster.daemons[2]);
    EVENTUALLY(add(1, 0, 0) != CASTOR_OK);
    FAILS(add(1, 0, 0), CASTOR_BUSY, "shutting down");
}

Test(sampling, each_token_has_its_share_of_the_draws) {
    enum { DRAWS = 1000 };
    const double logits[] = {2 * log(1), 2 * log(4), 2 * log(2), 2 * log(3)};
    static const struct {
        castor_generation_options options;
        double shares[4];
    } cases[] = {
        {{.temperature = 0}, {0, 1, 0, 0}},
        {{.temperature = 2}, {0.1, 0.4, 0.2, 0.3}},
        {{.temperature = 1}, {1 / 30., 16 / 30., 4 / 30., 9 / 30.}},
        {{.temperature = 2, .top_k = 3}, {0, 4 / 9., 2 / 9., 3 / 9.}},
        {{.temperature = 2, .top_p = 0.6}, {0, 4 / 7., 0, 3 / 7.}},
        {{.temperature = 2, .top_k = 2, .top_p = 0.5}, {0, 1, 0, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        candidate scratch[4];
        double drawn[4] = {0};
        for (int draw = 0; draw < DRAWS; draw++)
            drawn[sampling_draw(scratch, logits, 4, &cases[i].options, (draw + 0.5) / DRAWS)]++;
        for (int id = 0; id < 4; id++)
            cr_assert_float_eq(drawn[id], DRAWS * cases[i].shares[id], 1, "case %zu", i);
    }
}
