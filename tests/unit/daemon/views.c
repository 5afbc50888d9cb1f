/* What each role of a job is sent, and which seeds it ends up with. A protocol that shared these
 * out wrongly would still give right answers. */
#include <stdio.h>

#include "base/file.h"
#include "base/util.h"
#include "castor/stream.h"
#include "graph/model.h"
#include "tests/support/rig.h"

SCRATCH_SUITE(views);

enum { PARTIES = 3, DEALER = PARTIES, WIDTH = 1024, ROWS = 4, SLICES = 2, WORDS = WIDTH * ROWS };

/* Of the control messages between a client and the last party. */
enum { LONGEST_MESSAGE = 256 };

typedef struct {
    job_config configs[PARTIES + 1];
    uint8_t to_dealer[1 << 16];
    size_t dealer_bytes;
    uint8_t input_seeds[PARTIES - 1][SEED_BYTES];
    uint64_t inputs[SLICES][WORDS]; /* the last party's shares */
    uint64_t outputs[SLICES * PARTIES][WORDS];
    int input_count, output_count;
    FILE *to_last, *from_last; /* unless NULL, get all the last party's input and output shares */
} view;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static view *watching;
static _Thread_local bool is_client, is_last_party;

static void overhear(const channel *link, const void *data, size_t bytes) {
    int to = channel_peer(link)->role;
    pthread_mutex_lock(&lock);
    if (watching && to == ROLE_DEALER) {
        if (watching->dealer_bytes + bytes <= sizeof watching->to_dealer)
            memcpy(watching->to_dealer + watching->dealer_bytes, data, bytes);
        watching->dealer_bytes += bytes;
    } else if (watching && is_client && bytes == SEED_BYTES && to < PARTIES - 1) {
        memcpy(watching->input_seeds[to], data, bytes);
    } else if (watching && is_client && bytes == sizeof watching->inputs[0]) {
        memcpy(watching->inputs[watching->input_count++ % SLICES], data, bytes);
    } else if (watching && to == ROLE_USER && bytes == sizeof watching->outputs[0]) {
        memcpy(watching->outputs[watching->output_count++ % (SLICES * PARTIES)], data, bytes);
    }
    pthread_mutex_unlock(&lock);
}

static void keep_shares(const channel *link, const void *data, size_t bytes) {
    int to = channel_peer(link)->role;
    pthread_mutex_lock(&lock);
    if (watching && watching->to_last && bytes > LONGEST_MESSAGE) {
        if (is_client && to == PARTIES - 1)
            fwrite(data, 1, bytes, watching->to_last);
        else if (is_last_party && to == ROLE_USER)
            fwrite(data, 1, bytes, watching->from_last);
    }
    pthread_mutex_unlock(&lock);
}

castor_status __real_job_create(job **out, const job_config *config);
castor_status __real_channel_write(channel *self, const void *data, size_t bytes, bool flush);
castor_status __real_channel_write_some(size_t *done, channel *self, const void *data,
                                        size_t bytes);

castor_status __wrap_job_create(job **out, const job_config *config) {
    is_last_party = config->role == PARTIES - 1;
    pthread_mutex_lock(&lock);
    if (watching)
        watching->configs[config->role == ROLE_DEALER ? DEALER : config->role] = *config;
    pthread_mutex_unlock(&lock);
    return __real_job_create(out, config);
}

castor_status __wrap_channel_write(channel *self, const void *data, size_t bytes, bool flush) {
    overhear(self, data, bytes);
    keep_shares(self, data, bytes);
    return __real_channel_write(self, data, bytes, flush);
}

castor_status __wrap_channel_write_some(size_t *done, channel *self, const void *data,
                                        size_t bytes) {
    overhear(self, data, bytes);
    return __real_channel_write_some(done, self, data, bytes);
}

static view views[2];

static void set_watching(view *next) {
    pthread_mutex_lock(&lock);
    watching = next;
    pthread_mutex_unlock(&lock);
}

/* Two jobs on zero weights, with these inputs, over connections that a job has used already. */
static void watch_jobs(double first, double second) {
    rig cluster;
    is_client = true;
    rig_create(&cluster, PARTIES);
    rig_start(&cluster);
    MUST(rig_put(&cluster, "m", WIDTH, 0));
    const channel_group *connections = NULL;
    for (int i = -1; i < 2; i++) {
        castor_array input = rig_input(SLICES * ROWS, WIDTH, i ? second : first, 0);
        castor_result *result = NULL;
        set_watching(i < 0 ? NULL : &views[i]);
        MUST(castor_client_run(
            &result, cluster.client, "m", &input, 1,
            &(castor_run_options){sizeof(castor_run_options), .slice_rows = ROWS}));
        set_watching(NULL);
        cr_assert(cluster.client->replicas[0].kept.group &&
                  (i < 0 || cluster.client->replicas[0].kept.group == connections));
        connections = cluster.client->replicas[0].kept.group;
        castor_result_free(result);
        castor_array_free(&input);
    }
    rig_stop(&cluster);
}

/* Whether each bit of a + times * b is set about half the time: within seven deviations. */
static bool looks_uniform(const uint64_t *a, int times, const uint64_t *b, int count) {
    for (int bit = 0; bit < 64; bit++) {
        int excess = 0;
        for (int i = 0; i < count; i++)
            excess += (a[i] + (uint64_t)times * b[i]) >> bit & 1 ? 1 : -1;
        if (excess * excess > 49 * count)
            return false;
    }
    return true;
}

static bool is_blank(const uint8_t seed[SEED_BYTES]) {
    return sodium_is_zero(seed, SEED_BYTES);
}

static int by_bytes(const void *a, const void *b) {
    return memcmp(a, b, SEED_BYTES);
}

Test(views, each_seed_is_fresh_on_kept_connections_and_known_only_to_those_it_is_for) {
    uint8_t all[2 * PARTIES * (PARTIES + 1)][SEED_BYTES];
    size_t count = 0;
    watch_jobs(0, 0);
    for (const view *job = views; job < views + 2; job++) {
        const job_config *dealer = &job->configs[DEALER];
        for (int party = 0; party < PARTIES; party++) {
            const job_config *own = &job->configs[party];
            cr_assert_arr_eq(own->seeds[party], dealer->seeds[party], SEED_BYTES);
            cr_assert(is_blank(dealer->pair_seeds[party]));
            memcpy(all[count++], own->seeds[party], SEED_BYTES);
            if (party < PARTIES - 1)
                memcpy(all[count++], job->input_seeds[party], SEED_BYTES);
            for (int other = 0; other < party; other++) {
                const job_config *theirs = &job->configs[other];
                cr_assert(is_blank(own->seeds[other]) && is_blank(theirs->seeds[party]));
                cr_assert_arr_eq(own->pair_seeds[other], theirs->pair_seeds[party], SEED_BYTES);
                memcpy(all[count++], own->pair_seeds[other], SEED_BYTES);
            }
        }
    }
    qsort(all, count, SEED_BYTES, by_bytes);
    cr_assert(!is_blank(all[0]));
    for (size_t i = 1; i < count; i++)
        cr_assert_arr_neq(all[i], all[i - 1], SEED_BYTES);
}

Test(views, each_step_of_a_stream_hides_its_input_under_new_seeds) {
    enum { STEPS = 3 };
    static view seen[STEPS];
    rig cluster;
    castor_stream *steps = NULL;
    is_client = true;
    rig_create(&cluster, PARTIES);
    rig_start(&cluster);
    MUST(rig_put_running_sum(&cluster, "m", WIDTH));
    MUST(castor_stream_open(&steps, cluster.client, "m", NULL));
    castor_array input = rig_input(ROWS, WIDTH, 0, 0);
    for (int i = 0; i < STEPS; i++) {
        castor_result *result = NULL;
        set_watching(&seen[i]);
        MUST(castor_stream_step(&result, steps, &input, 1));
        set_watching(NULL);
        castor_result_free(result);
        cr_assert_eq(seen[i].output_count, PARTIES, "the state is sent to nobody");
        for (int before = 0; before < i; before++) {
            cr_assert(looks_uniform(seen[i].inputs[0], -1, seen[before].inputs[0], WORDS));
            for (int party = 0; party < PARTIES - 1; party++)
                cr_assert_arr_neq(seen[i].input_seeds[party], seen[before].input_seeds[party],
                                  SEED_BYTES);
        }
    }
    castor_array_free(&input);
    castor_stream_close(steps);
    rig_stop(&cluster);
}

Test(views, the_dealer_hears_the_same_of_any_job_but_for_hashes) {
    watch_jobs(0, 1e6);
    cr_expect_eq(views[0].dealer_bytes, views[1].dealer_bytes);
    cr_assert(views[0].dealer_bytes > 0 && views[0].dealer_bytes < sizeof views[0].to_dealer);
    /* The parties call in any order, so bytes are counted and not compared. Each sends the job's
     * id, and party 0 one more hash and the id that people see. */
    int counts[256] = {0}, differing = 0;
    for (size_t i = 0; i < views[0].dealer_bytes; i++) {
        counts[views[0].to_dealer[i]]++;
        counts[views[1].to_dealer[i]]--;
    }
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        differing += MAX(counts[i], 0);
    cr_expect_leq(differing, (PARTIES + 1) * 32 + JOB_NAME_BYTES);
}

Test(views, all_but_one_of_the_shares_of_zeros_look_random) {
    watch_jobs(0, 0);
    view *job = &views[0];
    cr_assert(job->input_count == SLICES && job->output_count == SLICES * PARTIES);
    for (int times = -1; times <= 1; times++) {
        cr_expect(looks_uniform(job->inputs[0], times, job->inputs[1], WORDS));
        cr_expect(looks_uniform(job->inputs[0], times, views[1].inputs[0], WORDS));
        for (int i = 0; i < SLICES * PARTIES; i++)
            for (int j = 0; j < i; j++)
                cr_expect(looks_uniform(job->outputs[i], times, job->outputs[j], WORDS));
    }
    /* With each seed but the last an input still looks random, and with all it is zeros again. */
    backend *cpu = NULL;
    MUST(backend_open(&cpu, "cpu"));
    for (int party = 0; party < PARTIES - 1; party++) {
        cpu->ops->prg(cpu, job->inputs[1], sizeof job->inputs[1], job->input_seeds[party], 0, 0);
        for (int i = 0; i < WORDS; i++)
            job->inputs[0][i] += job->inputs[1][i];
        cr_expect_eq(looks_uniform(job->inputs[0], 0, job->inputs[0], WORDS), party < PARTIES - 2);
    }
    backend_close(cpu);
}

/* y = a + b, so that a party's share of y is the sum of its input shares and its share of zero. */
/* Each party negates its shares of two inputs. With nothing to round or test, none is opened. */
static void put_negations(rig *cluster, int64_t width) {
    static const char *const names[][2] = {{"a", "minus_a"}, {"b", "minus_b"}};
    graph *source = NULL;
    castor_model *model = NULL;
    MUST(graph_create(&source, 16));
    source->output_bits = 40;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        castor_port port = {names[i][0], CASTOR_FLOAT32, *SHAPE(CASTOR_FREE, width), {"batch"}};
        graph_edge *x = graph_add_input(source, &port);
        port.name = names[i][1];
        graph_add_output(source, &port,
                         graph_add_node(source, NULL, "", "Neg", 17, &x, 1, 1)->out[0]);
    }
    MUST(model_from_graph(&model, source, 0));
    MUST(castor_client_put(cluster->client, "negations", model));
    castor_model_free(model);
}

static int by_value(const void *a, const void *b) {
    return memcmp(a, b, sizeof(uint64_t));
}

static bool all_differ(uint64_t *words, size_t count) {
    qsort(words, count, sizeof *words, by_value);
    for (size_t i = 1; i < count; i++)
        if (words[i] == words[i - 1])
            return false;
    return true;
}

Test(views, no_pad_serves_twice_across_ports_slices_and_buffers) {
    rig cluster;
    is_client = true;
    rig_create(&cluster, PARTIES);
    rig_start(&cluster);
    size_t width = capacity_device(cluster.daemons[0]->capacity)->chunk_bytes / 8 + 100;
    put_negations(&cluster, (int64_t)width);

    /* Two slices of two rows, of which the last only fills its slice up. */
    castor_array zeros = rig_input(3, (int64_t)width, 0, 0);
    castor_run_options options = {.size = sizeof options, .slice_rows = 2};
    castor_result *result = NULL;
    char *sent = NULL, *returned = NULL;
    size_t sent_bytes = 0, returned_bytes = 0, port = 2 * width;
    views[0].to_last = open_memstream(&sent, &sent_bytes);
    views[0].from_last = open_memstream(&returned, &returned_bytes);
    set_watching(&views[0]);
    MUST(castor_client_run(&result, cluster.client, "negations", (castor_array[]){zeros, zeros}, 2,
                           &options));
    set_watching(NULL);
    rig_stop(&cluster);
    cr_assert(fclose(views[0].to_last) == 0 && fclose(views[0].from_last) == 0);
    cr_assert(sent_bytes == 4 * port * 8 && returned_bytes == sent_bytes && result->rounds == 0);

    uint64_t *inputs = (uint64_t *)sent, *pads = (uint64_t *)returned;
    for (size_t i = 0; i < 4 * port; i++)
        pads[i] += inputs[i];
    cr_expect(all_differ(inputs, 4 * port));
    cr_expect(all_differ(pads, 4 * port));
    free(sent);
    free(returned);
    castor_result_free(result);
    castor_array_free(&zeros);
}

enum { CHECKSUM_BYTES = 32 };

static void read_tail(void *out, size_t bytes, const char *path) {
    file_bytes file;
    MUST(file_load(&file, path, 1 << 20));
    cr_assert_gt(file.size, bytes + CHECKSUM_BYTES);
    memcpy(out, file.data + file.size - CHECKSUM_BYTES - bytes, bytes);
    file_unload(&file);
}

Test(views, each_upload_of_zeros_is_masked_anew_and_the_dealer_gets_only_seeds) {
    struct {
        uint8_t seed[SEED_BYTES];
        uint64_t masked[WIDTH + 1]; /* the factors, and the least exact output */
    } kept[2];
    uint8_t seeds[PARTIES][SEED_BYTES];
    rig cluster;
    rig_create(&cluster, PARTIES);
    rig_start(&cluster);
    for (int i = 0; i < 2; i++) {
        set_watching(&views[i]);
        MUST(rig_put(&cluster, "m", WIDTH, 0));
        set_watching(NULL);
        read_tail(&kept[i], sizeof kept[i], "1/m.model");
    }
    rig_stop(&cluster);
    cr_expect(looks_uniform(kept[1].masked, 0, kept[0].masked, WIDTH));
    cr_expect(looks_uniform(kept[1].masked, -1, kept[0].masked, WIDTH));
    read_tail(seeds, sizeof seeds, "3/m.model");
    cr_expect_arr_eq(seeds[1], kept[1].seed, SEED_BYTES);
    cr_expect_arr_neq(seeds[0], seeds[1], SEED_BYTES);
    cr_expect_lt(views[1].dealer_bytes, 512);
    cr_expect(!memmem(views[1].to_dealer, views[1].dealer_bytes, "Relu", 4));
}
