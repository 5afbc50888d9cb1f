/* What is kept from one job to the next: connections, graphs and plans. */
#include <math.h>
#include <stdio.h>

#include "graph/model.h"
#include "tests/support/rig.h"

enum { PARTIES = 2, DEALER = PARTIES, WIDTH = 4 };

static rig cluster;
static atomic_int lowerings, unpackings, failures_logged, headers;
static atomic_bool lowering_stalls;

castor_status __real_model_lower(plan **out, const castor_model *self, const castor_shape *shapes,
                                 size_t memory_limit);
castor_status __real_plan_unpack(plan **out, const uint8_t *bytes, size_t size);
castor_status __real_store_read_header(upload_header *out, const store_lease *lease);
void __real_upload_header_free(upload_header *self);
castor_status __real_message_send(channel *to, const Wire__Message *message);

/* The client lowers on the test's own thread, or on one that says that it is a client's. */
static _Thread_local bool is_client;

castor_status __wrap_model_lower(plan **out, const castor_model *self, const castor_shape *shapes,
                                 size_t memory_limit) {
    lowerings += is_client ? 1000 : 1;
    while (lowering_stalls && !is_client)
        usleep(1000);
    return __real_model_lower(out, self, shapes, memory_limit);
}

castor_status __wrap_plan_unpack(plan **out, const uint8_t *bytes, size_t size) {
    unpackings++;
    return __real_plan_unpack(out, bytes, size);
}

/* Counts the headers, with their graphs, that are read on a connection's thread and still held. */
static _Thread_local const upload_header *held_header;

castor_status __wrap_store_read_header(upload_header *out, const store_lease *lease) {
    held_header = out;
    headers++;
    return __real_store_read_header(out, lease);
}

void __wrap_upload_header_free(upload_header *self) {
    if (self == held_header) {
        held_header = NULL;
        headers--;
    }
    __real_upload_header_free(self);
}

/* Called once, when this thread has sent a Run to party 0 and to no other party. */
static _Thread_local void (*between_runs)(void);

static uint64_t claimed_padding;

castor_status __wrap_message_send(channel *to, const Wire__Message *message) {
    if (claimed_padding && message->body_case == WIRE__MESSAGE__BODY_RUN)
        message->run->padding = claimed_padding;
    TRY(__real_message_send(to, message));
    void (*pause)(void) = between_runs;
    if (pause && message->body_case == WIRE__MESSAGE__BODY_RUN) {
        between_runs = NULL;
        pause();
    }
    return CASTOR_OK;
}

static int daemons_lowerings(void) {
    return lowerings % 1000;
}

static void count_failures(void *context, const char *line) {
    (void)context;
    failures_logged += strstr(line, "failed") || strstr(line, "cancelled");
}

static void start(void) {
    scratch_enter();
    is_client = true;
    rig_create(&cluster, PARTIES);
    cluster.options.memory_bytes = 40e6;
    cluster.options.jobs = 1;
    cluster.options.queue = 3;
    cluster.options.log = count_failures;
    rig_start(&cluster);
    MUST(rig_put(&cluster, "m", WIDTH, 2));
}

static void stop(void) {
    rig_stop(&cluster);
    scratch_leave();
}

TestSuite(kept, .init = start, .fini = stop, .timeout = 300);

static double factor_for(castor_client *client) {
    double factor = 0;
    MUST(rig_factor(&factor, &(rig){.client = client}, "m", WIDTH));
    return factor;
}

static castor_status run_rows(castor_client *client, int64_t rows) {
    castor_array input = rig_input(rows, WIDTH, 0, 0);
    castor_result *result = NULL;
    castor_run_options options = {.size = sizeof options, .slice_rows = rows};
    castor_status status = castor_client_run(&result, client, "m", &input, 1, &options);
    castor_result_free(result);
    castor_array_free(&input);
    return status;
}

static void await_idle(size_t count) {
    for (int place = 0; place <= DEALER; place++)
        EVENTUALLY(idle_count(&cluster.daemons[place]->idle) == count);
}

static void limit_idle(int place, size_t count, double seconds) {
    idle_list *idle = &cluster.daemons[place]->idle;
    pthread_mutex_lock(&idle->lock);
    idle->limit = count;
    idle->seconds = seconds;
    pthread_mutex_unlock(&idle->lock);
}

Test(kept, a_repeated_job_makes_no_connection_and_no_plan) {
    cr_expect_eq(factor_for(cluster.client), 2);
    cr_expect(daemons_lowerings() == PARTIES && unpackings == 1);
    const channel_group *connections = cluster.client->replicas[0].kept.group;
    lowerings = unpackings = 0;
    for (int job = 0; job < 10; job++)
        cr_expect_eq(factor_for(cluster.client), 2);
    cr_expect(connections && cluster.client->replicas[0].kept.group == connections);
    cr_expect(lowerings == 0 && unpackings == 0);
    await_idle(1);
    castor_client_keep_connections(cluster.client, false);
    cr_expect_eq(factor_for(cluster.client), 2);
    await_idle(0);
    cr_expect(lowerings == 0 && unpackings == 0 && failures_logged == 0);
}

Test(kept, rows_that_a_client_calls_padding_are_free_and_get_no_answer) {
    castor_access limits = {.size = sizeof limits, .quota = 5};
    castor_run_options options = {.size = sizeof options, .slice_rows = 3};
    castor_array input = rig_input(6, WIDTH, 1, 0);
    castor_result *result = NULL;
    MUST(castor_client_set_access(cluster.client, "m", &limits));
    FAILS(castor_client_run(&result, cluster.client, "m", &input, 1, &options), CASTOR_DENIED,
          "needs 6");
    claimed_padding = 2;
    FAILS(castor_client_run(&result, cluster.client, "m", &input, 1, &options), CASTOR_NETWORK,
          "malformed");
    claimed_padding = 1;
    MUST(castor_client_run(&result, cluster.client, "m", &input, 1, &options));
    for (int i = 0; i < 6 * WIDTH; i++)
        cr_expect_eq(result->outputs[0].values[i], i < 5 * WIDTH ? 2 : 0);
    castor_result_free(result);
    castor_array_free(&input);
}

/* A drain that waited for the idle connections would take a minute for each daemon. */
Test(kept, a_client_outlasts_the_restart_of_any_daemon) {
    for (int place = 0; place <= DEALER; place++) {
        limit_idle(place, MAX_IDLE, INFINITY);
        cr_expect_eq(factor_for(cluster.client), 2);
        await_idle(1);
        rig_restart(&cluster, place);
        cr_expect_eq(factor_for(cluster.client), 2);
        castor_client_keep_connections(cluster.client, false);
        castor_client_keep_connections(cluster.client, true);
    }
}

static void cut_once(void *context, castor_stage stage, double done) {
    castor_stage *when = context;
    if (stage == *when && done == 0) {
        *when = CASTOR_UPLOADING;
        channel_group_fail(cluster.client->active, CASTOR_NETWORK, "the cable is cut");
    }
}

Test(kept, a_job_begins_again_only_before_its_inputs_are_due) {
    castor_stage when = CASTOR_WAITING;
    MUST(run_rows(cluster.client, 1));
    castor_client_on_progress(cluster.client, cut_once, &when);
    cr_expect_eq(factor_for(cluster.client), 2);
    cr_expect_eq(when, CASTOR_UPLOADING);
    when = CASTOR_COMPUTING;
    FAILS(run_rows(cluster.client, 1), CASTOR_NETWORK, "the cable is cut");
    cr_expect_eq(factor_for(cluster.client), 2);
}

Test(kept, a_replaced_or_removed_model_is_noticed) {
    rig owner = {.client = rig_client(&cluster)};
    double factor = 0;
    cr_expect_eq(factor_for(cluster.client), 2);
    const channel_group *connections = cluster.client->replicas[0].kept.group;
    MUST(rig_put(&owner, "m", WIDTH, 3));
    cr_expect_eq(factor_for(cluster.client), 3);
    MUST(rig_put(&owner, "m", WIDTH + 1, 4));
    MUST(rig_factor(&factor, &cluster, "m", WIDTH + 1));
    cr_expect(factor == 4 && cluster.client->replicas[0].kept.group == connections &&
              failures_logged == 0);
    for (int place = 0; place <= DEALER; place++)
        EVENTUALLY(cluster.daemons[place]->finished_jobs == 3);

    MUST(castor_client_remove(owner.client, "m"));
    FAILS(rig_factor(&factor, &cluster, "m", WIDTH + 1), CASTOR_INVALID, "no model named m");
    for (int place = 0; place <= DEALER; place++)
        EVENTUALLY(capacity_now(cluster.daemons[place]->capacity).used == 0);
    castor_client_close(owner.client);
}

Test(kept, idle_connections_hold_no_place_and_the_oldest_give_way) {
    enum { CLIENTS = 6, LIMIT = 4 };
    castor_client *clients[CLIENTS];
    limit_idle(DEALER, LIMIT, INFINITY);
    for (size_t i = 0; i < CLIENTS; i++) {
        clients[i] = rig_client(&cluster);
        cr_expect_eq(factor_for(clients[i]), 2);
        await_idle(MIN(i + 1, LIMIT));
    }
    for (size_t i = 0; i < CLIENTS - LIMIT; i++)
        EVENTUALLY(channel_ended(clients[i]->replicas[0].kept.links[0]));
    cr_expect(!channel_ended(clients[CLIENTS - LIMIT]->replicas[0].kept.links[0]));
    for (size_t i = 0; i < CLIENTS; i++) {
        cr_expect_eq(factor_for(clients[i]), 2);
        castor_client_close(clients[i]);
    }
    await_idle(0);
}

Test(kept, an_idle_connection_is_closed_when_its_time_is_up) {
    limit_idle(1, MAX_IDLE, 0.01);
    cr_expect_eq(factor_for(cluster.client), 2);
    EVENTUALLY(channel_ended(cluster.client->replicas[0].kept.links[0]));
    await_idle(0);
    cr_expect_eq(factor_for(cluster.client), 2);
    cr_expect_eq(failures_logged, 0);
}

static void write_cluster_file(unsigned rights) {
    cluster_member members[PARTIES + 2];
    memcpy(members, cluster.client->cluster->daemons, (PARTIES + 1) * sizeof *members);
    members[PARTIES + 1] = (cluster_member){.role = ROLE_USER, .name = "local", .rights = rights};
    memcpy(members[PARTIES + 1].public_key, cluster.user.public_key, KEY_BYTES);
    char *text = NULL;
    MUST(cluster_format(&text, members, PARTIES + 1 + (rights != 0)));
    FILE *file = fopen("cluster.ini", "w");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
    free(text);
}

static void reload(castor_daemon *daemon, unsigned rights) {
    cluster_member found = {0};
    write_cluster_file(rights);
    if (!daemon->cluster_path)
        daemon->cluster_path = strdup("cluster.ini");
    castor_daemon_reload(daemon);
    EVENTUALLY((daemon_identify(daemon, &found, cluster.user.public_key) ? found.rights : 0) ==
               rights);
}

static void revoke_once(void *context, castor_stage stage, double done) {
    (void)done;
    if (stage == CASTOR_COMPUTING) {
        castor_client_on_progress(cluster.client, NULL, NULL);
        reload(context, RIGHT_OWNER);
    }
}

Test(kept, a_reload_at_any_party_takes_a_key_off_its_connections) {
    MUST(run_rows(cluster.client, 1));
    await_idle(1);
    reload(cluster.daemons[1], 0);
    await_idle(0);
    FAILS(run_rows(cluster.client, 1), CASTOR_DENIED, "party 1: access denied");

    reload(cluster.daemons[1], RIGHT_CLIENT);
    castor_client_on_progress(cluster.client, revoke_once, cluster.daemons[1]);
    FAILS(run_rows(cluster.client, 1), CASTOR_DENIED, "user local has been revoked");
    FAILS(run_rows(cluster.client, 1), CASTOR_DENIED, "party 1: user local may not run models");
}

typedef struct {
    castor_client *client;
    int64_t rows;
    pthread_t thread;
    castor_status status;
} waiting_job;

static waiting_job waiting[3];

static void *run_waiting(void *context) {
    waiting_job *self = context;
    is_client = true;
    self->status = run_rows(self->client, self->rows);
    return NULL;
}

static void start_waiting(waiting_job *out, int64_t rows) {
    *out = (waiting_job){.client = rig_client(&cluster), .rows = rows};
    cr_assert_eq(pthread_create(&out->thread, NULL, run_waiting, out), 0);
}

static castor_status end_waiting(waiting_job *self) {
    pthread_join(self->thread, NULL);
    castor_client_close(self->client);
    return self->status;
}

/* The dealer hears of a job once every party has its Run. */
static void fill_queue(void *context, castor_stage stage, double done) {
    (void)context;
    if (stage != CASTOR_COMPUTING || done > 0)
        return;
    for (size_t i = 0; i < COUNT_OF(waiting); i++)
        start_waiting(&waiting[i], 2 + (int64_t)i);
    EVENTUALLY(rig_jobs_in_hand(&cluster, DEALER) == 1 + COUNT_OF(waiting));
    usleep(200000);
    cr_expect_leq(headers, PARTIES + 1);
    cr_expect(daemons_lowerings() == PARTIES && unpackings == 1);
}

Test(kept, a_job_in_the_queue_has_no_plan_and_no_graph) {
    castor_client_on_progress(cluster.client, fill_queue, NULL);
    MUST(run_rows(cluster.client, 1));
    for (size_t i = 0; i < COUNT_OF(waiting); i++)
        cr_expect_eq(end_waiting(&waiting[i]), CASTOR_OK);
    cr_expect_eq(daemons_lowerings(), PARTIES * (1 + COUNT_OF(waiting)));
}

/* Party 0 has the plan, so it gives up a cancelled job's place at once. */
Test(kept, cancelled_jobs_pile_up_no_plans_at_another_party) {
    MUST(run_rows(cluster.client, 1));
    rig_restart(&cluster, 1);
    lowerings = 0;
    lowering_stalls = true;
    start_waiting(&waiting[0], 1);
    EVENTUALLY(daemons_lowerings() == 1);
    castor_client_cancel(waiting[0].client);
    cr_expect_eq(end_waiting(&waiting[0]), CASTOR_CANCELLED);
    start_waiting(&waiting[1], 1);
    EVENTUALLY(rig_jobs_in_hand(&cluster, 1) == 2);
    usleep(200000);
    cr_expect_eq(daemons_lowerings(), 1);
    lowering_stalls = false;
    cr_expect_eq(end_waiting(&waiting[1]), CASTOR_OK);
}

static void run_another_client(void) {
    EVENTUALLY(rig_jobs_in_hand(&cluster, 0) == 1);
    start_waiting(&waiting[0], 1);
    EVENTUALLY(cluster.daemons[0]->finished_jobs == 2);
    cr_expect_eq(end_waiting(&waiting[0]), CASTOR_OK);
}

Test(kept, a_client_that_stalls_between_its_runs_holds_up_no_other) {
    for (int place = 0; place <= DEALER; place++)
        limit_idle(place, MAX_IDLE, INFINITY);
    MUST(run_rows(cluster.client, 1));
    await_idle(1);
    between_runs = run_another_client;
    MUST(run_rows(cluster.client, 1));
    cr_expect(!between_runs);
}

Test(kept, plans_count_against_the_budget_and_the_oldest_go_first) {
    enum { SHAPES = 30 };
    MUST(run_rows(cluster.client, 1));
    uint64_t one = rig_idle_load(&cluster, 0).idle_plan_bytes;
    cr_assert_gt(one, 0);
    rig_stop(&cluster);
    uint64_t budget = cluster.options.memory_bytes = SHAPES * one;
    rig_start(&cluster);
    for (int64_t rows = 1; rows <= SHAPES; rows++) {
        MUST(run_rows(cluster.client, rows));
        capacity_load load = rig_idle_load(&cluster, 0);
        cr_assert(load.idle_plan_bytes <= budget / 4 && load.used > load.idle_plan_bytes);
    }
    lowerings = 0;
    MUST(run_rows(cluster.client, SHAPES));
    MUST(run_rows(cluster.client, SHAPES - 1));
    cr_expect_eq(daemons_lowerings(), 0);
    MUST(run_rows(cluster.client, 1));
    cr_expect_eq(daemons_lowerings(), PARTIES);

    rig_stop(&cluster);
    cluster.options.memory_bytes = one;
    rig_start(&cluster);
    FAILS(run_rows(cluster.client, 1), CASTOR_NO_MEMORY, "the budget is");
}
