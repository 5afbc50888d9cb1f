/* What the roles of a joint job are sent, before encryption, and what the parties refuse. */
#include <stdio.h>

#include "client/joint/joint_run.h"
#include "tests/support/rig.h"

SCRATCH_SUITE(views);

enum { PARTIES = 2, ROWS = 64, PLACES = 2 * ROWS, SLICE_ROWS = 32 };
enum { BANK, TELCO, USERS, DAEMONS = USERS, SENDERS };

#define LABEL "a-public-label"

typedef struct {
    char *data;
    size_t size;
    FILE *file;
} record;

typedef struct {
    int number;
    castor_client *client;
    char texts[ROWS][32];
    const char *ids[ROWS];
    castor_result *result;
    uint32_t places[ROWS];
    uint8_t salt[MATCH_SALT_BYTES];
    record shared;    /* what it sends the last party for its inputs */
    record collected; /* the sums of the shares that it gets, a slice's rows at a time */
} user;

typedef struct {
    user users[USERS];
    record sent;                                /* by anyone */
    size_t bytes[SENDERS][USERS + PARTIES + 1]; /* to the users, the parties and the dealer */
} view;

static const char *const names[USERS] = {"bank", "telco"};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static view *watching;
static _Thread_local user *own;
static _Thread_local bool writing;      /* some linkers also wrap the calls within a file */
static _Thread_local bool skips_checks; /* as a client that someone else has written might */

static void overhear(const channel *link, const void *data, size_t bytes) {
    const net_peer *to = channel_peer(link);
    int place = to->role == ROLE_USER     ? strcmp(to->name, names[TELCO]) == 0
                : to->role == ROLE_DEALER ? USERS + PARTIES
                                          : USERS + to->role;
    pthread_mutex_lock(&lock);
    if (watching && bytes > 0) {
        fwrite(data, 1, bytes, watching->sent.file);
        watching->bytes[own ? own->number : DAEMONS][place] += bytes;
    }
    pthread_mutex_unlock(&lock);
}

__typeof__(channel_write) __real_channel_write;
__typeof__(client_ports_share) __real_client_ports_share;
__typeof__(client_ports_collect) __real_client_ports_collect;
__typeof__(private_id_match) __real_private_id_match;
__typeof__(castor_model_runs_alone) __real_castor_model_runs_alone;
__typeof__(policy_find_user) __real_policy_find_user;
castor_status __real_channel_write_some(size_t *done, channel *self, const void *data,
                                        size_t bytes);

castor_status __wrap_channel_write(channel *self, const void *data, size_t bytes, bool flush) {
    overhear(self, data, bytes);
    writing = true;
    castor_status status = __real_channel_write(self, data, bytes, flush);
    writing = false;
    return status;
}

castor_status __wrap_channel_write_some(size_t *done, channel *self, const void *data,
                                        size_t bytes) {
    castor_status status = __real_channel_write_some(done, self, data, bytes);
    overhear(self, data, writing ? 0 : *done);
    return status;
}

castor_status __wrap_client_ports_share(client_ports *self, uint64_t *words, size_t count,
                                        uint64_t stream, size_t place) {
    castor_status status = __real_client_ports_share(self, words, count, stream, place);
    fwrite(words, sizeof *words, count, own->shared.file);
    return status;
}

castor_status __wrap_client_ports_collect(uint64_t *words, client_ports *self, size_t count) {
    castor_status status = __real_client_ports_collect(words, self, count);
    if (count == SLICE_ROWS)
        fwrite(words, sizeof *words, count, own->collected.file);
    return status;
}

castor_status __wrap_private_id_match(uint32_t *places, int side, const char *const *ids,
                                      const size_t rows[MATCH_SIDES],
                                      const uint8_t salt[MATCH_SALT_BYTES],
                                      const match_link *link) {
    castor_status status = __real_private_id_match(places, side, ids, rows, salt, link);
    memcpy(own->places, places, sizeof own->places);
    memcpy(own->salt, salt, sizeof own->salt);
    return status;
}

castor_status __wrap_castor_model_runs_alone(const castor_model *self) {
    return skips_checks ? CASTOR_OK : __real_castor_model_runs_alone(self);
}

castor_status __wrap_policy_find_user(int *number, const joint_policy *self, const char *name,
                                      const uint8_t key[KEY_BYTES]) {
    *number = BANK;
    return skips_checks ? CASTOR_OK : __real_policy_find_user(number, self, name, key);
}

/* The bank gives x[0:1] and gets y = exp(sum of x) for each row. Telco gives x[1:2], and `total`
 * says who gets the total of y. */
static void put_model(rig *cluster, const char *total) {
    graph *g = NULL;
    castor_model *model = NULL;
    MUST(graph_create(&g, 16));
    castor_port port = {"x", CASTOR_FLOAT32, *SHAPE(CASTOR_FREE, 2), {"batch"}};
    graph_edge *x = graph_add_input(g, &port);
    graph_node *sum = graph_add_node(g, NULL, "", "ReduceSum", 11, &x, 1, 1);
    node_set_ints(g, sum, "axes", (int64_t[]){1}, 1);
    graph_edge *y = graph_add_node(g, NULL, "", "Exp", 13, sum->out, 1, 1)->out[0];
    graph_add_output(g, &(castor_port){"y", CASTOR_FLOAT32, *SHAPE(CASTOR_FREE, 1), {0}}, y);
    graph_add_output(g, &(castor_port){"total", CASTOR_FLOAT32, *SHAPE(1, 1), {0}},
                     graph_add_node(g, NULL, "", "ReduceSum", 11, &y, 1, 1)->out[0]);
    MUST(model_from_graph(&model, g, 0));
    MUST(castor_model_set_policy(model, cluster->client,
                                 (const char *[]){"x[0]=bank", "x[1]=telco"}, 2,
                                 (const char *[]){"y=bank", total}, 2));
    MUST(castor_client_put(cluster->client, "m", model));
    castor_model_free(model);
}

static rig cluster;

static void start(void) {
    rig_create(&cluster, PARTIES);
    for (int number = 0; number < USERS; number++)
        rig_add_client(&cluster, names[number]);
    rig_start(&cluster);
    put_model(&cluster, "total=telco");
}

static void *take_part(void *context) {
    own = context;
    castor_array zeros = rig_input(ROWS, 1, 0, 0);
    castor_joint_options joint = {sizeof joint, LABEL, own->ids, .id_count = ROWS};
    castor_run_options options = {.size = sizeof options, .slice_rows = SLICE_ROWS};
    MUST(castor_client_run_joint(&own->result, own->client, "m", &zeros, 1, &joint, &options));
    castor_array_free(&zeros);
    return NULL;
}

static void record_open(record *out) {
    out->file = open_memstream(&out->data, &out->size);
    cr_assert(out->file);
}

static void set_watching(view *next) {
    for (int place = 0; place <= PARTIES; place++)
        rig_idle_load(&cluster, place);
    pthread_mutex_lock(&lock);
    watching = next;
    pthread_mutex_unlock(&lock);
}

/* The bank's first `common` ids are also telco's. */
static void watch_job(view *out, int common) {
    pthread_t threads[USERS];
    *out = (view){0};
    record_open(&out->sent);
    set_watching(out);
    for (int number = 0; number < USERS; number++) {
        user *each = &out->users[number];
        *each = (user){.number = number, .client = rig_client_named(&cluster, names[number])};
        record_open(&each->shared);
        record_open(&each->collected);
        for (int row = 0; row < ROWS; row++) {
            snprintf(each->texts[row], sizeof each->texts[row], "customer-%s-%d",
                     row < common ? "both" : names[number], row);
            each->ids[row] = each->texts[row];
        }
        cr_assert_eq(pthread_create(&threads[number], NULL, take_part, each), 0);
    }
    for (int number = 0; number < USERS; number++) {
        pthread_join(threads[number], NULL);
        castor_client_close(out->users[number].client);
        fclose(out->users[number].shared.file);
        fclose(out->users[number].collected.file);
    }
    set_watching(NULL);
    fclose(out->sent.file);
    cr_assert_float_eq(out->users[TELCO].result->outputs[0].values[0], common, 0.01);
}

static void view_free(view *self) {
    for (user *each = self->users; each < self->users + USERS; each++) {
        castor_result_free(each->result);
        free(each->shared.data);
        free(each->collected.data);
    }
    free(self->sent.data);
}

static view seen, other;

static bool was_sent(const void *bytes, size_t count) {
    return memmem(seen.sent.data, seen.sent.size, bytes, count);
}

Test(views, no_role_is_sent_an_id_or_a_hash_of_one) {
    start();
    watch_job(&seen, ROWS / 2);
    rig_stop(&cluster);
    cr_assert(was_sent(LABEL, strlen(LABEL)));
    cr_expect(!was_sent("customer", strlen("customer")));
    for (const user *each = seen.users; each < seen.users + USERS; each++) {
        for (int row = 0; row < ROWS; row++) {
            const uint8_t *id = (const uint8_t *)each->ids[row];
            uint8_t hash[64], point[MATCH_POINT_BYTES];
            crypto_generichash(hash, sizeof hash, id, strlen(each->ids[row]), each->salt,
                               sizeof each->salt);
            crypto_core_ristretto255_from_hash(point, hash);
            cr_assert(!was_sent(hash, 8) && !was_sent(point, 8));
        }
        cr_expect(!was_sent(each->places, 4 * sizeof *each->places));
    }
    view_free(&seen);
}

/* The first job has the dealer ask for the plans. */
Test(views, each_link_carries_as_much_with_no_id_in_common_as_with_all) {
    start();
    watch_job(&seen, 1);
    view_free(&seen);
    watch_job(&seen, 0);
    watch_job(&other, ROWS);
    rig_stop(&cluster);
    cr_expect_arr_eq(seen.bytes, other.bytes, sizeof seen.bytes);
    cr_expect_eq(seen.users[BANK].result->rounds, other.users[BANK].result->rounds);
    /* Beside its turns of the matching, telco gets less than the parties' shares of the rows. */
    size_t turns = (size_t)3 * ROWS * MATCH_POINT_BYTES, got = seen.bytes[DAEMONS][TELCO];
    cr_expect(got > turns && got < turns + sizeof(uint64_t) * PARTIES * PLACES, "%zu", got - turns);
    view_free(&seen);
    view_free(&other);
}

Test(views, a_recipients_shares_add_up_to_zero_wherever_a_row_is_not_matched) {
    enum { COMMON = 20 };
    start();
    watch_job(&seen, COMMON);
    rig_stop(&cluster);
    const user *bank = &seen.users[BANK];
    bool matched[PLACES] = {0};
    for (int row = 0; row < COMMON; row++)
        matched[bank->places[row]] = true;
    /* Each slice brings y, and the bits that say which rows count. */
    const uint64_t *sums = (const uint64_t *)bank->collected.data;
    cr_assert_eq(bank->collected.size, 2 * PLACES * sizeof *sums);
    for (int i = 0; i < 2 * PLACES; i++)
        cr_assert_eq(sums[i] != 0, matched[i / (2 * SLICE_ROWS) * SLICE_ROWS + i % SLICE_ROWS]);
    size_t count = 0;
    const int64_t *rows = castor_result_rows(bank->result, &count);
    cr_expect(count == COMMON && rows[0] == 0 && rows[COMMON - 1] == COMMON - 1);
    cr_expect(castor_result_has_rows(bank->result, 0));
    cr_expect(!castor_result_rows(seen.users[TELCO].result, NULL));
    cr_expect_eq(seen.users[TELCO].collected.size, 0);
    view_free(&seen);
}

static int by_value(const void *a, const void *b) {
    return memcmp(a, b, sizeof(uint64_t));
}

/* The values are zeros and the bits 0 or 1, so a pad that served twice would show. */
Test(views, no_pad_of_a_providers_serves_twice_across_ports_slices_and_stages) {
    start();
    watch_job(&seen, ROWS / 2);
    rig_stop(&cluster);
    for (user *each = seen.users; each < seen.users + USERS; each++) {
        uint64_t *words = (uint64_t *)each->shared.data;
        size_t count = each->shared.size / sizeof *words;
        cr_assert_geq(count, 2 * 2 * PLACES);
        for (size_t i = 0; i < count; i++)
            words[i] >>= 8;
        qsort(words, count, sizeof *words, by_value);
        for (size_t i = 1; i < count; i++)
            cr_assert_neq(words[i], words[i - 1]);
    }
    view_free(&seen);
}

Test(views, the_parties_hold_a_client_to_the_policy_even_if_it_does_not_check) {
    start();
    skips_checks = true;
    castor_array both = rig_input(ROWS, 2, 0, 0), one = rig_input(ROWS, 1, 0, 0);
    castor_result *result = NULL;
    castor_client *bank = rig_client_named(&cluster, "bank");
    FAILS(castor_client_run(&result, bank, "m", &both, 1, NULL), CASTOR_INVALID,
          ": the model's policy makes it a joint job");
    castor_joint_options joint = {.size = sizeof joint, .label = LABEL};
    FAILS(castor_client_run_joint(&result, cluster.client, "m", &one, 1, &joint, NULL),
          CASTOR_DENIED, "party 0: user local has no part");
    castor_client_close(bank);
    castor_array_free(&both);
    castor_array_free(&one);
    rig_stop(&cluster);
}

static _Thread_local bool repeats_nonce;

static void draw_bytes(void *const out, const size_t size) {
    if (repeats_nonce)
        memset(out, 1, size);
    else
        randombytes_sysrandom_implementation.buf(out, size);
}

static void put_with_one_nonce(char upload[UPLOAD_TEXT_BYTES], const char *total) {
    castor_model *model = NULL;
    MUST(castor_client_remove(cluster.client, "m"));
    repeats_nonce = true;
    put_model(&cluster, total);
    repeats_nonce = false;
    MUST(client_describe(&model, upload, cluster.client, "m"));
    castor_model_free(model);
}

Test(views, an_owner_cannot_put_another_policy_under_an_agreed_upload) {
    static randombytes_implementation source;
    source = randombytes_sysrandom_implementation;
    source.buf = draw_bytes;
    randombytes_set_implementation(&source);
    start();
    char agreed[UPLOAD_TEXT_BYTES], same[UPLOAD_TEXT_BYTES], other[UPLOAD_TEXT_BYTES];
    put_with_one_nonce(agreed, "total=telco");
    put_with_one_nonce(same, "total=telco");
    put_with_one_nonce(other, "total=bank");
    cr_assert_str_eq(same, agreed);
    cr_assert_str_neq(other, agreed);
    rig_stop(&cluster);
}

Test(views, the_calls_refuse_bad_arguments) {
    start();
    castor_client *bank = rig_client_named(&cluster, "bank");
    castor_array one = rig_input(2, 1, 0, 0);
    castor_result *result = NULL;
    castor_joint_part *part = NULL;
    castor_joint_options joint = {.size = sizeof joint};
    FAILS(castor_client_run_joint(&result, bank, "m", &one, 1, NULL, NULL), CASTOR_INVALID, "NULL");
    FAILS(castor_client_run_joint(&result, bank, "m", &one, 1, &joint, NULL), CASTOR_INVALID,
          "label");
    joint = (castor_joint_options){sizeof joint, LABEL, (const char *[]){"a"}, .id_count = 1};
    FAILS(castor_client_run_joint(&result, bank, "m", &one, 1, &joint, NULL), CASTOR_INVALID,
          "one row for each of the 1 ids");
    FAILS(castor_client_run_joint(&result, bank, "m", NULL, 0, &joint, NULL), CASTOR_INVALID,
          "expected 1 input");
    joint.upload = "00";
    FAILS(castor_client_run_joint(&result, bank, "m", &one, 1, &joint, NULL), CASTOR_INVALID,
          "not the one that was agreed");
    joint.wait_seconds = -1;
    FAILS(castor_client_run_joint(&result, bank, "m", &one, 1, &joint, NULL), CASTOR_INVALID,
          "may wait up to");
    FAILS(castor_client_describe_part(&part, cluster.client, "m", NULL), CASTOR_DENIED, "no part");
    MUST(castor_client_describe_part(&part, bank, "m", NULL));
    cr_expect(part->input_count == 1 && part->inputs[0].columns == 1);
    cr_expect_str_eq(castor_model_output(part->own, 0)->name, "y");
    castor_joint_part_free(part);
    castor_client_close(bank);
    castor_array_free(&one);
    rig_stop(&cluster);
}
