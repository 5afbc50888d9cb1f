/* The client's calls, against daemons that run in this process. */
#include <math.h>

#include "tests/support/rig.h"

static rig cluster;

static void start(void) {
    scratch_enter();
    rig_create(&cluster, 2);
    cluster.options.memory_bytes = 40e6;
    rig_start(&cluster);
    MUST(rig_put(&cluster, "m", 4, 2));
}

static void stop(void) {
    rig_stop(&cluster);
    scratch_leave();
}

TestSuite(client, .init = start, .fini = stop, .timeout = 300);

/* The memory of the models that a daemon has loaded. */
static uint64_t loaded_bytes(int place) {
    capacity_load load = rig_idle_load(&cluster, place);
    return load.used - load.idle_plan_bytes;
}

/* Checks the answer of a run on rows that count up from -10. */
static castor_status run_rows(castor_result **out, int64_t rows, castor_run_options options) {
    castor_array input = rig_input(rows, 4, -10, 0.5);
    options.size = sizeof options;
    castor_status status = castor_client_run(out, cluster.client, "m", &input, 1, &options);
    cr_assert(!*out || castor_shape_count(&(*out)->outputs[0].shape) == rows * 4);
    double worst = 0;
    for (int64_t i = 0; *out && i < rows * 4; i++)
        worst = fmax(worst, fabs((*out)->outputs[0].values[i] - fmax(2 * input.values[i], 0)));
    cr_assert_lt(worst, 1e-3);
    castor_array_free(&input);
    return status;
}

Test(client, lists_describes_and_removes) {
    castor_listing *listing = NULL;
    castor_model *model = NULL;
    MUST(rig_put(&cluster, "a", 7, 1));
    MUST(castor_client_list(&listing, cluster.client));
    cr_assert_eq(listing->count, 2);
    cr_expect_str_eq(listing->models[0]->name, "a");
    cr_expect_str_eq(listing->models[0]->owner, "local");
    cr_expect_eq(listing->models[0]->parameters, 7 + 1); /* with the least exact output */
    castor_listing_free(listing);
    MUST(castor_client_describe(&model, cluster.client, "a"));
    cr_expect_eq(castor_model_input(model, 0)->shape.dims[1], 7);
    FAILS(castor_client_put(cluster.client, "b", model), CASTOR_INVALID, "weights");
    castor_model_free(model);
    MUST(castor_client_remove(cluster.client, "a"));
    FAILS(castor_client_describe(&model, cluster.client, "a"), CASTOR_INVALID, "no model named a");
    FAILS(castor_client_remove(cluster.client, "a"), CASTOR_INVALID, "no model named a");
}

Test(client, joins_slices_of_any_size) {
    const int64_t slices[][3] = {{0, 0, 1}, {1, 5, 1},   {7, 1, 7},       {7, 3, 3},
                                 {8, 4, 2}, {11, 10, 2}, {16385, 9000, 2}};
    for (size_t i = 0; i < COUNT_OF(slices); i++) {
        castor_result *result = NULL;
        MUST(run_rows(&result, slices[i][0], (castor_run_options){.slice_rows = slices[i][1]}));
        cr_expect_eq(result->slices, (uint64_t)slices[i][2]);
        castor_result_free(result);
    }
}

Test(client, times_the_work_on_shares_in_one_slice) {
    castor_result *result = NULL;
    MUST(run_rows(&result, 9000, (castor_run_options){.time_shares = true, .slice_rows = 2}));
    cr_expect(result->slices == 1 && result->seconds > 0 && result->dealer_bytes > 0);
    castor_result_free(result);
}

Test(client, slices_a_batch_that_the_budget_could_not_hold) {
    enum { ROWS = 300000 };
    castor_result *result = NULL;
    FAILS(run_rows(&result, ROWS, (castor_run_options){.slice_rows = ROWS}), CASTOR_NO_MEMORY,
          "the budget is 40.0 MB");
    MUST(run_rows(&result, ROWS, (castor_run_options){0}));
    cr_expect(result->slices > 1 && result->peak_device_bytes < 10e6);
    castor_result_free(result);
}

Test(client, keeps_models_loaded_while_the_budget_allows) {
    enum { WIDTH = 1 << 14, BYTES = 3 * 8 * WIDTH }; /* values, masks, and the masks' buffer */
    const char *names[] = {"a", "b", "c", "d", "e", "f", "g", "h"};
    castor_result *result = NULL;
    castor_array input = rig_input(1, WIDTH, 1, 0);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        MUST(rig_put(&cluster, names[i], WIDTH, (double)i));
    MUST(castor_client_run(&result, cluster.client, "a", &input, 1, NULL));
    uint64_t each = loaded_bytes(1);
    cr_expect(each >= BYTES && each < BYTES + 4096);
    uint64_t plan_bytes = rig_idle_load(&cluster, 1).idle_plan_bytes;
    rig_stop(&cluster);
    cluster.options.memory_bytes = result->peak_device_bytes + plan_bytes + 5 * each;
    rig_start(&cluster);
    for (size_t i = 0; i <= COUNT_OF(names); i++) {
        double factor = 0;
        MUST(rig_factor(&factor, &cluster, names[i % COUNT_OF(names)], WIDTH));
        cr_expect_eq(factor, i % COUNT_OF(names));
        cr_expect_eq(loaded_bytes(1), MIN(i + 1, 6) * each);
    }
    castor_result_free(result);
    castor_array_free(&input);
}

Test(client, takes_a_later_versions_options_unless_a_new_one_is_set) {
    struct {
        castor_run_options known;
        int64_t later;
    } options = {{.size = sizeof options, .slice_rows = 2}, 0};
    castor_result *result = NULL;
    castor_array input = rig_input(4, 4, 0, 1);
    MUST(castor_client_run(&result, cluster.client, "m", &input, 1, &options.known));
    cr_expect_eq(result->slices, 2);
    castor_result_free(result);
    options.later = 1;
    FAILS(castor_client_run(&result, cluster.client, "m", &input, 1, &options.known),
          CASTOR_INVALID, "does not have");
    options.known.size = 0;
    FAILS(castor_client_run(&result, cluster.client, "m", &input, 1, &options.known),
          CASTOR_INVALID, "size is not set");
    castor_array_free(&input);
}

Test(client, refuses_a_bad_value_by_its_place_in_the_whole_batch) {
    castor_result *result = NULL;
    castor_array input = rig_input(9, 4, 0, 1);
    castor_run_options options = {.size = sizeof options, .slice_rows = 2};
    input.values[8 * 4 + 1] = NAN;
    FAILS(castor_client_run(&result, cluster.client, "m", &input, 1, &options), CASTOR_INVALID,
          "[8, 1]");
    FAILS(castor_client_run(&result, cluster.client, "m", &input, 0, NULL), CASTOR_INVALID,
          "input");
    castor_array_free(&input);
}

static void cancel_when_computing(void *client, castor_stage stage, double done) {
    if (stage == CASTOR_COMPUTING && done > 0)
        castor_client_cancel(client);
}

Test(client, a_cancellation_ends_one_call_and_frees_every_daemon) {
    castor_result *result = NULL;
    castor_client_on_progress(cluster.client, cancel_when_computing, cluster.client);
    FAILS(run_rows(&result, 100000, (castor_run_options){.slice_rows = 1}), CASTOR_CANCELLED,
          "cancelled");
    for (int place = 0; place < 3; place++)
        cr_expect_lt(loaded_bytes(place), 4096);
    castor_client_on_progress(cluster.client, NULL, NULL);
    MUST(run_rows(&result, 3, (castor_run_options){0}));
    castor_result_free(result);
}

Test(client, a_late_cancellation_spares_the_next_call) {
    double factor = 0;
    for (int job = 0; job < 20; job++) {
        castor_client_cancel(cluster.client);
        MUST(rig_factor(&factor, &cluster, "m", 4));
    }
    castor_client_cancel(cluster.client);
    MUST(rig_put(&cluster, "m", 4, 3));
}

Test(client, a_cancellation_before_the_first_call_ends_it) {
    rig other = {.client = rig_client(&cluster)};
    castor_client_cancel(other.client);
    FAILS(rig_put(&other, "m", 4, 3), CASTOR_CANCELLED, "cancelled");
    MUST(rig_put(&other, "m", 4, 3));
    castor_client_close(other.client);
}

Test(client, an_interruption_between_calls_ends_the_next_one_only) {
    double factor = 0;
    castor_health *health = NULL;
    MUST(rig_factor(&factor, &cluster, "m", 4));
    castor_client_interrupt(cluster.client);
    FAILS(rig_factor(&factor, &cluster, "m", 4), CASTOR_CANCELLED, "cancelled");
    castor_client_interrupt(cluster.client);
    FAILS(rig_put(&cluster, "m", 4, 3), CASTOR_CANCELLED, "cancelled");
    castor_client_interrupt(cluster.client);
    FAILS(castor_client_status(&health, cluster.client), CASTOR_CANCELLED, "cancelled");
    MUST(rig_factor(&factor, &cluster, "m", 4));
    cr_expect_eq(factor, 2);
}

static castor_status run_buffer(castor_dtype dtype, const void *data, size_t bytes) {
    castor_buffer input = {sizeof input, dtype, {2, {1, 4}}, data, bytes};
    castor_result *result = NULL;
    TRY(castor_client_run_buffers(&result, cluster.client, "m", &input, 1, NULL));
    for (int i = 0; i < 4; i++)
        cr_expect_float_eq(result->outputs[0].values[i], 2 * i, 1e-3);
    castor_result_free(result);
    return CASTOR_OK;
}

Test(client, takes_buffers_of_any_type_and_checks_their_size) {
    const float floats[] = {-1, 1, 2, 3};
    MUST(run_buffer(CASTOR_FLOAT32, floats, sizeof floats));
    MUST(run_buffer(CASTOR_INT64, (int64_t[]){-7, 1, 2, 3}, 32));
    MUST(run_buffer(CASTOR_UINT8, (uint8_t[]){0, 1, 2, 3}, 4));
    MUST(run_buffer(CASTOR_FLOAT16, (uint16_t[]){0xbc00, 0x3c00, 0x4000, 0x4200}, 8));
    FAILS(run_buffer(CASTOR_FLOAT64, floats, sizeof floats), CASTOR_INVALID,
          "input 0: float64 [1, 4] takes 32 bytes, not 16");
    FAILS(run_buffer(0, floats, sizeof floats), CASTOR_INVALID, "not a castor_dtype");
    FAILS(run_buffer(CASTOR_FLOAT32, NULL, sizeof floats), CASTOR_INVALID, "NULL");
    castor_result *result = NULL;
    FAILS(castor_client_run_buffers(&result, cluster.client, "m", &(castor_buffer){0}, 1, NULL),
          CASTOR_INVALID, "size is not set");
}

#define REFUSES_NULL(call) FAILS(call, CASTOR_INVALID, "NULL")

Test(client, refuses_null_arguments) {
    castor_client *client = cluster.client, *opened = NULL;
    castor_model *model = NULL;
    castor_listing *listing = NULL;
    castor_health *health = NULL;
    castor_result *result = NULL;
    castor_local *local = NULL;
    castor_array empty = {CASTOR_FLOAT32, {2, {1, 4}}, NULL};
    REFUSES_NULL(castor_client_open(NULL, "cluster.ini", "key"));
    REFUSES_NULL(castor_client_open(&opened, NULL, "key"));
    REFUSES_NULL(castor_client_open(&opened, "cluster.ini", NULL));
    REFUSES_NULL(castor_client_open_local(NULL, NULL));
    REFUSES_NULL(castor_client_open_local(&opened, NULL));
    REFUSES_NULL(castor_local_start(NULL, "castor", 2, NULL, 0));
    REFUSES_NULL(castor_local_start(&local, NULL, 2, NULL, 0));
    REFUSES_NULL(castor_local_start(&local, "castor", 2, NULL, 1));
    REFUSES_NULL(castor_local_start(&local, "castor", 2, (const char *[]){NULL}, 1));
    REFUSES_NULL(castor_client_describe(NULL, client, "m"));
    REFUSES_NULL(castor_client_describe(&model, NULL, "m"));
    REFUSES_NULL(castor_client_describe(&model, client, NULL));
    MUST(castor_client_describe(&model, client, "m"));
    REFUSES_NULL(castor_client_put(NULL, "m", model));
    REFUSES_NULL(castor_client_put(client, NULL, model));
    REFUSES_NULL(castor_client_put(client, "m", NULL));
    REFUSES_NULL(castor_client_remove(NULL, "m"));
    REFUSES_NULL(castor_client_remove(client, NULL));
    REFUSES_NULL(castor_client_list(NULL, client));
    REFUSES_NULL(castor_client_list(&listing, NULL));
    REFUSES_NULL(castor_client_status(NULL, client));
    REFUSES_NULL(castor_client_status(&health, NULL));
    REFUSES_NULL(castor_client_run(NULL, client, "m", &empty, 1, NULL));
    REFUSES_NULL(castor_client_run(&result, NULL, "m", &empty, 1, NULL));
    REFUSES_NULL(castor_client_run(&result, client, NULL, &empty, 1, NULL));
    REFUSES_NULL(castor_client_run(&result, client, "m", NULL, 1, NULL));
    REFUSES_NULL(castor_client_run(&result, client, "m", &empty, 1, NULL));
    REFUSES_NULL(castor_client_run_buffers(NULL, client, "m", NULL, 0, NULL));
    REFUSES_NULL(castor_client_run_buffers(&result, NULL, "m", NULL, 0, NULL));
    REFUSES_NULL(castor_client_run_buffers(&result, client, NULL, NULL, 0, NULL));
    REFUSES_NULL(castor_client_run_buffers(&result, client, "m", NULL, 1, NULL));
    REFUSES_NULL(castor_daemon_open(NULL, NULL));
    REFUSES_NULL(castor_daemon_serve(NULL));
    castor_client_cancel(NULL);
    castor_client_interrupt(NULL);
    castor_client_on_progress(NULL, NULL, NULL);
    castor_client_keep_connections(NULL, true);
    castor_daemon_reload(NULL);
    castor_daemon_drain(NULL);
    castor_model_free(model);
}

Test(client, a_result_outlasts_its_client) {
    castor_result *result = NULL;
    castor_client *client = rig_client(&cluster);
    castor_array input = rig_input(1, 4, 0, 1);
    MUST(castor_client_run(&result, client, "m", &input, 1, NULL));
    castor_client_close(client);
    cr_expect_str_eq(castor_model_output(result->model, 0)->name, "y");
    castor_result_free(result);
    castor_array_free(&input);
}

static void replace_once(void *context, castor_stage stage, double done) {
    rig *owner = context;
    if (stage == CASTOR_COMPUTING && done > 0 && owner->client) {
        MUST(rig_put(owner, "m", 4, 5));
        castor_client_close(owner->client);
        owner->client = NULL;
    }
}

Test(client, a_running_job_keeps_the_model_that_it_began_with) {
    rig owner = {.client = rig_client(&cluster)};
    castor_result *result = NULL;
    double factor = 0;
    castor_client_on_progress(cluster.client, replace_once, &owner);
    MUST(run_rows(&result, 20, (castor_run_options){.slice_rows = 2}));
    castor_result_free(result);
    MUST(rig_factor(&factor, &cluster, "m", 4));
    cr_expect_eq(factor, 5);
}

Test(client, a_profile_covers_every_role_without_overlap) {
    castor_result *result = NULL;
    double ends[3] = {0};
    MUST(run_rows(&result, 100, (castor_run_options){.profile = true, .slice_rows = 50}));
    for (size_t i = 0; i < result->span_count; i++) {
        const castor_span *span = result->spans[i];
        double *end = &ends[span->role + 1];
        cr_assert_geq(span->start, *end - 1e-6);
        *end = span->start;
        for (int phase = 0; phase < CASTOR_PHASES; phase++) {
            cr_assert_geq(span->seconds[phase], 0);
            *end += span->seconds[phase];
        }
    }
    cr_expect(ends[0] > 0 && ends[1] > 0 && ends[2] > 0);
    castor_result_free(result);
}

/* As a client of another version would, which encodes its inputs at other scales. */
Test(client, is_refused_if_its_plan_is_not_that_of_the_parties) {
    client_call call;
    Wire__Message *reply = NULL;
    uint8_t zeros[NONCE_BYTES] = {0};
    Wire__Shape shape = WIRE__SHAPE__INIT, *shapes = &shape;
    Wire__Run run = WIRE__RUN__INIT;
    shape.dims = (int64_t[]){1, 4};
    shape.n_dims = 2;
    run.shapes = &shapes;
    run.n_shapes = run.slices = 1;
    run.nonce = run.plan_hash = message_bytes(zeros, sizeof zeros);
    Wire__Open open = WIRE__OPEN__INIT;
    open.name = "m";
    MUST(call_dial(&call, cluster.client, 2));
    for (int party = 1; party >= 0; party--) {
        MUST(call_ask(&call, party, MESSAGE(OPEN, .open = &open)));
        MUST(call_reply(&reply, &call, party, WIRE__MESSAGE__BODY_OPENED));
    }
    run.upload = reply->opened->upload;
    for (int party = 0; party < 2; party++)
        (void)message_send(call.links[party], MESSAGE(RUN, .run = &run));
    FAILS(call_hang_up(&call, call_await(&call, 0, 2, WIRE__SIGNAL__READY)), CASTOR_NETWORK,
          "its plan for the job is not the client's");
}
