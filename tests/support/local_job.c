#include "tests/support/local_job.h"

#include <criterion/criterion.h>
#include <pthread.h>

#include "base/status.h"
#include "base/util.h"
#include "plan/fixed.h"
#include "protocol/opening.h"
#include "runtime/runner.h"

/* The first byte of a seed says whose it is, and the second what it is for. */
enum { FOR_JOB, FOR_WEIGHTS, FOR_PAIR, FOR_INPUTS };

typedef struct {
    backend_ops ops; /* first, so that the device's table leads here */
    const backend_ops *real;
    const local_setup *setup;
    local_result *result;
    backend *device;
    job *job;
    weight_set *weights;
    stream_state *state;
    const uint8_t *arena;
    const uint64_t *cache_end;
    uint64_t next[MAX_PARTIES][2]; /* of each party's seed: the stream and offset not yet used */
    int reused, allocations;
    castor_status status;
    bool loaded;
    pthread_t thread;
} role;

static uint64_t next_word(uint64_t *state) {
    uint64_t word = *state += 0x9e3779b97f4a7c15;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
}

double seeded_between(uint64_t *state, double low, double high) {
    return low + (high - low) * 0x1p-53 * (double)(next_word(state) >> 11);
}

static void make_seed(uint8_t seed[SEED_BYTES], int owner, int purpose, uint64_t number) {
    memset(seed, 0, SEED_BYTES);
    seed[0] = (uint8_t)owner;
    seed[1] = (uint8_t)purpose;
    memcpy(seed + 8, &number, sizeof number);
}

static void watched_prg(backend *device, void *out, size_t bytes, const uint8_t seed[SEED_BYTES],
                        uint64_t stream, uint64_t offset) {
    static const uint64_t edges[] = {0,          1,          ~0ULL,      1ULL << 63,
                                     ~0ULL >> 1, 1ULL << 62, 3ULL << 62, (1ULL << 62) - 1};
    role *self = (role *)device->ops;
    const local_setup *setup = self->setup;
    bool for_job = seed[1] == FOR_JOB;
    stream = for_job && setup->masks == MASKS_REUSED ? 0 : stream;
    self->real->prg(device, out, bytes, seed, stream, offset);
    if (for_job) {
        uint64_t *next = self->next[seed[0]];
        self->reused += stream < next[0] || (stream == next[0] && offset < next[1]);
        next[0] = stream;
        next[1] = offset + bytes;
    }
    if (for_job && seed[0] == setup->honest && stream + 1 == setup->flipped_stream)
        for (size_t i = 0; i < bytes; i++)
            ((uint8_t *)out)[i] ^= 0x80;
    bool known = setup->coalition && seed[1] != FOR_PAIR && seed[0] != setup->honest;
    if (known || (for_job && setup->masks == MASKS_ZERO))
        memset(out, 0, bytes);
    else if (for_job && setup->masks == MASKS_EDGES)
        for (uint64_t *word = out; word < (uint64_t *)out + bytes / 8; word++)
            *word = edges[*word % COUNT_OF(edges)];
}

static castor_status watched_alloc(backend *device, void **out, size_t bytes) {
    role *self = (role *)device->ops;
    self->allocations += self->loaded;
    return self->real->alloc(device, out, bytes);
}

static castor_status keep_openings(void *context, const job_event *event) {
    role *self = context;
    local_result *result = self->result;
    const step *steps = self->job->plan->steps, *s = steps + event->steps_done;
    while (s-- > steps && s->kind == STEP_OPEN) {
        const opening_params *p = PARAMS(opening, s->params.words);
        size_t count = (size_t)p->count;
        result->openings = region_grow(&result->memory, result->openings, result->opening_count,
                                       sizeof *result->openings);
        uint64_t *words = region_copy(&result->memory, self->job->tensors[s->out[0]], count, 8);
        /* The bits that were not sent are those of an earlier opening. */
        for (size_t i = 0; p->continues && i < count; i++)
            words[i] >>= p->dropped;
        result->openings[result->opening_count++] = (opened_words){words, count, opened_bytes(p)};
    }
    return CASTOR_OK;
}

static void load_weights(role *self, int index) {
    const local_setup *setup = self->setup;
    uint8_t seeds[MAX_PARTIES][SEED_BYTES];
    int64_t counts[LOCAL_PORTS] = {0};
    int masks = setup->public_weights ? 0 : setup->parties;
    for (int party = 0; party < masks; party++)
        make_seed(seeds[party], party, FOR_WEIGHTS, setup->seed);
    for (size_t i = 0; i < setup->weight_count; i++)
        counts[i] = castor_shape_count(&setup->weights[i].shape);
    const uint8_t(*all)[SEED_BYTES] = (const uint8_t(*)[SEED_BYTES])seeds;
    weight_layout layout = {counts,
                            setup->weight_count,
                            index != ROLE_DEALER,
                            all + MAX(index, 0),
                            index == ROLE_DEALER ? masks : MIN(masks, 1),
                            setup->parties == 2 ? setup->sided : NULL};
    cr_assert_eq(weight_set_create(&self->weights, self->device, &layout), CASTOR_OK);
    for (size_t i = 0; layout.has_values && i < setup->weight_count; i++) {
        uint64_t *words = region_alloc(&self->result->memory, (size_t)counts[i], 8);
        cr_assert_eq(fixed_encode_weight(words, &setup->weights[i], setup->weight_frac,
                                         DEFAULT_FRAC_BITS, fixed_limit(DEFAULT_FRAC_BITS)),
                     CASTOR_OK);
        weight_mask(self->device, words, (size_t)counts[i], i, 0, all, masks);
        cr_assert_eq(weight_set_write(self->weights, self->device, i, 0, words, (size_t)counts[i]),
                     CASTOR_OK);
    }
}

static void start_role(role *self, int index, const plan *p, const plan_sequence *plans) {
    const local_setup *setup = self->setup;
    cr_assert_eq(backend_open(&self->device, "cpu"), CASTOR_OK, "%s", castor_error());
    self->real = self->device->ops;
    self->ops = *self->real;
    self->ops.prg = watched_prg;
    self->ops.alloc = watched_alloc;
    self->device->ops = &self->ops;
    load_weights(self, index);

    job_config config = {
        self->device, pipes_end(self->result->network, index),      setup->parties,
        index,        .observe = index == 0 ? keep_openings : NULL, .context = self};
    for (int party = 0; party < setup->parties; party++) {
        if (index == ROLE_DEALER || index == party)
            make_seed(config.seeds[party], party, FOR_JOB, setup->seed);
        make_seed(config.pair_seeds[party], MIN(index, party) * MAX_PARTIES + MAX(index, party),
                  FOR_PAIR, setup->pair_seed);
    }
    cr_assert_eq(job_create(&self->job, &config), CASTOR_OK);
    castor_status status = plans ? state_create(&self->state, self->job, plans, self->weights)
                                 : job_load(self->job, p, self->weights);
    cr_assert_eq(status, CASTOR_OK, "%s", castor_error());
    self->arena = self->job->arena;
    self->loaded = true;
}

static void share_inputs(role *roles, const plan *p, const local_setup *setup, size_t run) {
    for (size_t port = 0; port < p->input_count; port++) {
        uint64_t *rest = job_input(roles[setup->honest].job, port);
        size_t count = (size_t)castor_shape_count(&p->inputs[port].shape);
        cr_assert_eq(fixed_encode_input(rest, setup->inputs[p->inputs[port].index] + run * count,
                                        &p->inputs[port]),
                     CASTOR_OK, "%s", castor_error());
        for (int party = 0; party < setup->parties; party++) {
            if (party == setup->honest)
                continue;
            uint8_t seed[SEED_BYTES];
            uint64_t *share = job_input(roles[party].job, port);
            make_seed(seed, party, FOR_INPUTS, setup->seed);
            watched_prg(roles[party].device, share, count * 8, seed, run * LOCAL_PORTS + port, 0);
            for (size_t i = 0; i < count; i++)
                rest[i] -= share[i];
        }
    }
}

static void *play(void *context) {
    role *self = context;
    self->status = job_run(self->job);
    return NULL;
}

static void collect_outputs(local_result *result, role *roles, const plan *p, int parties) {
    for (size_t port = p->output_count; port-- > 0;) {
        size_t count = (size_t)castor_shape_count(&p->outputs[port].shape);
        uint64_t *sum = region_alloc(&result->memory, count, 8);
        for (int party = 0; party < parties; party++) {
            uint64_t *share = result->exported[party] = region_alloc(&result->memory, count, 8);
            cr_assert_eq(job_export(roles[party].job, share, port), CASTOR_OK);
            for (size_t i = 0; i < count; i++)
                sum[i] += share[i];
        }
        if (p->outputs[port].index == PORT_ALARM) {
            alarm_note(&result->alarm, sum);
            continue;
        }
        double *values = region_alloc(&result->memory, count, sizeof *values);
        fixed_decode_output(values, sum, &p->outputs[port]);
        result->outputs[p->outputs[port].index] = values;
    }
}

/* The new rows of the first cache must follow the last step's. */
static void watch_addresses(role *self) {
    const plan *p = self->job->plan;
    const step *s = p->steps, *end = s + p->step_count;
    while (s < end && !(step_extends_cache(p, s) && self->job->tensors[s->out[0]]))
        s++;
    self->result->moves += self->arena != self->job->arena;
    if (s == end)
        return;
    const uint64_t *rows = self->job->tensors[s->out[0]];
    self->result->moves += self->cache_end && self->cache_end != rows + p->tensors[s->in[0]].count;
    self->cache_end = rows + p->tensors[s->out[0]].count;
}

static void run_once(local_result *result, role *roles, const plan *p, const local_setup *setup,
                     size_t run) {
    for (int i = 0; roles->state && i <= setup->parties; i++) {
        const plan *shown = NULL;
        cr_assert_eq(state_begin_step(&shown, roles[i].state), CASTOR_OK, "%s", castor_error());
        watch_addresses(&roles[i]);
        p = shown;
    }
    if (!p)
        abort();
    share_inputs(roles, p, setup, run);
    for (int i = 0; i <= setup->parties; i++)
        cr_assert_eq(pthread_create(&roles[i].thread, NULL, play, &roles[i]), 0);
    for (int i = 0; i <= setup->parties; i++) {
        pthread_join(roles[i].thread, NULL);
        cr_assert_eq(roles[i].status, CASTOR_OK);
        if (roles[i].state)
            state_end_step(roles[i].state);
    }
    result->alarm = (alarm_state){0};
    collect_outputs(result, roles, p, setup->parties);
}

static local_result run_all(const plan *p, const plan_sequence *plans, const local_setup *setup) {
    local_result result = {.network = pipes_create()};
    role roles[MAX_PARTIES + 1] = {0};
    int parties = setup->parties;
    for (int i = 0; i <= parties; i++) {
        roles[i].setup = setup;
        roles[i].result = &result;
        start_role(&roles[i], i == parties ? ROLE_DEALER : i, p, plans);
    }
    for (int64_t run = 0; run < (plans ? plans->steps : 1); run++)
        run_once(&result, roles, p, setup, (size_t)run);
    for (int i = 0; i <= parties; i++) {
        result.spent[i] = job_spent(roles[i].job);
        result.reused_streams += roles[i].reused;
        result.late_allocations += roles[i].allocations;
        state_free(roles[i].state);
        job_free(roles[i].job);
        weight_set_free(roles[i].weights, roles[i].device);
        roles[i].device->ops = roles[i].real;
        backend_close(roles[i].device);
    }
    return result;
}

local_result local_run(const plan *p, const local_setup *setup) {
    return run_all(p, NULL, setup);
}

local_result local_run_stream(const plan_sequence *plans, const local_setup *setup) {
    return run_all(NULL, plans, setup);
}

void local_result_free(local_result *self) {
    pipes_free(self->network);
    region_free(&self->memory);
}
