/* What all parties but one see. Their own randomness is zero here, as it is to them, and every
 * element has the same value, so whatever the last party's masks fail to hide shows as a pattern.
 */
#include <criterion/criterion.h>
#include <math.h>

#include "arith/value.h"
#include "base/util.h"
#include "plan/fixed.h"
#include "tests/unit/runtime/sample.h"
#include "tests/unit/runtime/stream_sample.h"

TestSuite(privacy, .timeout = 300);

/* Six standard deviations: the seeds are fixed, and a sound run makes some 10^5 such checks. */
static bool is_fair(size_t ones, size_t tosses) {
    return fabs((double)ones - (double)tosses / 2) <= 3 * sqrt((double)tosses);
}

static bool every_bit_is_fair(const uint64_t *words, size_t count, size_t bytes) {
    for (size_t bit = 0; bit < 8 * bytes; bit++) {
        size_t ones = 0;
        for (size_t i = 0; i < count; i++)
            ones += words[i] >> bit & 1;
        if (!is_fair(ones, count))
            return false;
    }
    return true;
}

static bool openings_look_uniform(const local_result *run) {
    for (const opened_words *o = run->openings; o < run->openings + run->opening_count; o++)
        if (!every_bit_is_fair(o->words, o->count, o->bytes))
            return false;
    return true;
}

/* A mask that serves twice drops out of a difference, or out of an XOR. */
static bool look_unrelated(const opened_words *a, const opened_words *b) {
    size_t count = MIN(MIN(a->count, b->count), 256), bits = 8 * MIN(a->bytes, b->bytes);
    size_t difference = 0, flipped = 0;
    for (size_t i = 0; i < count; i++) {
        difference += (size_t)__builtin_popcountll((a->words[i] - b->words[i]) << (64 - bits));
        flipped += (size_t)__builtin_popcountll((a->words[i] ^ b->words[i]) << (64 - bits));
    }
    return is_fair(difference, count * bits) && is_fair(flipped, count * bits);
}

static bool openings_look_unrelated(const local_result *run, const local_result *other) {
    for (size_t i = 0; i < run->opening_count; i++)
        for (size_t j = 0; j < other->opening_count; j++)
            if ((run != other || i < j) && !look_unrelated(&run->openings[i], &other->openings[j]))
                return false;
    return true;
}

/* In blocks, so that one bare field among many shows. */
static bool stream_looks_uniform(const local_result *run, int from, int to) {
    enum { BLOCK = 4096 };
    size_t bytes = 0;
    const uint8_t *data = pipes_sent(run->network, from, to, &bytes);
    /* A small plan deals only to the last party. */
    cr_assert(bytes > BLOCK || (bytes == 0 && from == ROLE_DEALER));
    for (size_t first = 0; first + BLOCK <= bytes; first += BLOCK) {
        size_t ones = 0;
        for (size_t i = first; i < first + BLOCK; i += 8) {
            uint64_t word = 0;
            memcpy(&word, data + i, sizeof word);
            ones += (size_t)__builtin_popcountll(word);
        }
        if (!is_fair(ones, 8 * (size_t)BLOCK))
            return false;
    }
    return true;
}

static bool messages_look_uniform(const local_result *run, const local_setup *setup) {
    for (int party = 0; party < setup->parties; party++)
        if (party != setup->honest && (!stream_looks_uniform(run, setup->honest, party) ||
                                       !stream_looks_uniform(run, ROLE_DEALER, party)))
            return false;
    return true;
}

static void assert_same_sizes(const local_result *a, const local_result *b, int parties) {
    for (int from = ROLE_DEALER; from < parties; from++)
        for (int to = 0; to < parties; to++) {
            size_t a_bytes = 0, b_bytes = 0;
            pipes_sent(a->network, from, to, &a_bytes);
            pipes_sent(b->network, from, to, &b_bytes);
            cr_assert_eq(a_bytes, b_bytes);
        }
}

static local_result watched_run(const plan *p, local_setup *setup, int honest, uint64_t seed) {
    setup->coalition = true;
    setup->honest = honest;
    setup->seed = seed;
    return local_run(p, setup);
}

Test(privacy, a_coalition_sees_only_noise_whatever_the_secrets_are) {
    static const int cases[][2] = {{2, 0}, {2, 1}, {3, 1}, {5, 4}};
    plan *p = sample_plan(SAMPLE_ROWS);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        local_result runs[2];
        for (int extreme = 0; extreme < 2; extreme++) {
            local_setup setup = sample_setup(cases[i][0], extreme * fixed_limit(DEFAULT_FRAC_BITS),
                                             extreme * 7, extreme);
            runs[extreme] = watched_run(p, &setup, cases[i][1], 2 * i + (size_t)extreme);
            cr_assert_gt(runs[extreme].opening_count, 30);
            cr_assert(openings_look_uniform(&runs[extreme]));
            cr_assert(openings_look_unrelated(&runs[extreme], &runs[extreme]));
            cr_assert(messages_look_uniform(&runs[extreme], &setup));
            cr_assert_eq(runs[extreme].reused_streams, 0);
        }
        cr_assert(openings_look_unrelated(&runs[0], &runs[1]));
        assert_same_sizes(&runs[0], &runs[1], cases[i][0]);
        local_result_free(&runs[0]);
        local_result_free(&runs[1]);
    }
    plan_free(p);
}

/* Flipping the top bit of each byte of a mask changes each byte that it is added to or XORed with.
 */
static void assert_every_byte_changes(const plan *p, local_setup setup, const local_result *run,
                                      const step *s, int from, size_t first) {
    local_result flipped = local_run(p, &setup);
    size_t bytes = 0;
    const uint8_t *before = pipes_sent(run->network, from, !setup.honest, &bytes);
    const uint8_t *after = pipes_sent(flipped.network, from, !setup.honest, &bytes);
    for (size_t i = 0; i < step_stream_bytes(s); i++)
        if (before[first + i] == after[first + i])
            cr_assert_fail("byte %zu of step %td (%s) is not under that step's own mask", i,
                           s - p->steps, type_of(s)->name);
    local_result_free(&flipped);
}

/* No statistics: a single bare byte fails. The rows are odd, so that tensors end in partial rows.
 */
Test(privacy, every_byte_that_a_party_is_sent_is_under_a_mask_of_its_own_step) {
    plan *p = sample_plan(67);
    for (int honest = 0; honest < 2; honest++) {
        local_setup setup = sample_setup(2, 1, 2, 0.5);
        setup.honest = honest;
        local_result run = local_run(p, &setup);
        size_t from_party = 0, from_dealer = 0, bytes = 0;
        for (const step *s = p->steps; s < p->steps + p->step_count; s++) {
            if (step_stream_bytes(s) == 0)
                continue;
            int recipient = (int)(setup.flipped_stream++ % 2);
            if (s->kind != STEP_OPEN && recipient == honest)
                continue;
            size_t *sent = s->kind == STEP_OPEN ? &from_party : &from_dealer;
            assert_every_byte_changes(p, setup, &run, s,
                                      s->kind == STEP_OPEN ? honest : ROLE_DEALER, *sent);
            *sent += step_stream_bytes(s);
        }
        pipes_sent(run.network, honest, !honest, &bytes);
        cr_assert_eq(bytes, from_party);
        pipes_sent(run.network, ROLE_DEALER, !honest, &bytes);
        cr_assert_eq(bytes, from_dealer);
        local_result_free(&run);
    }
    plan_free(p);
}

Test(privacy, the_checks_catch_masks_that_are_zero_or_reused) {
    plan *p = sample_plan(SAMPLE_ROWS);
    local_setup setup = sample_setup(2, 0, 0, 0);
    setup.masks = MASKS_ZERO;
    local_result zero = watched_run(p, &setup, 1, 1);
    cr_assert_float_eq(zero.outputs[0][0], 0.125, 1e-4, "the answer is right all the same");
    cr_assert_not(openings_look_uniform(&zero));
    cr_assert_not(messages_look_uniform(&zero, &setup));

    setup.masks = MASKS_REUSED;
    local_result reused = watched_run(p, &setup, 1, 1);
    cr_assert_float_eq(reused.outputs[0][0], 0.125, 1e-4);
    cr_assert_not(openings_look_unrelated(&reused, &reused));
    cr_assert_gt(reused.reused_streams, 0);

    setup.masks = MASKS_REAL;
    local_result once = watched_run(p, &setup, 1, 1), again = watched_run(p, &setup, 1, 1);
    cr_assert_not(openings_look_unrelated(&once, &again), "two jobs had the same seeds");
    local_result *all[] = {&zero, &reused, &once, &again};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        local_result_free(all[i]);
    plan_free(p);
}

/* A client who is also the dealer knows every seed but the pairs'. */
Test(privacy, output_shares_are_hidden_by_seeds_that_the_dealer_never_has) {
    plan *p = sample_plan(SAMPLE_ROWS);
    local_setup setup = sample_setup(3, 1, 2, 0.5);
    local_result first = local_run(p, &setup);
    setup.pair_seed++;
    local_result second = local_run(p, &setup);
    size_t count = 2 * (size_t)SAMPLE_ROWS;
    cr_assert_arr_eq(first.outputs[0], second.outputs[0], count * sizeof(double));
    for (int party = 0; party < setup.parties; party++)
        cr_assert(look_unrelated(&(opened_words){first.exported[party], count, 8},
                                 &(opened_words){second.exported[party], count, 8}));
    local_result_free(&first);
    local_result_free(&second);
    plan_free(p);
}

static bool generator_failed;
static int messages_sent;

static void failing_prg(backend *device, void *out, size_t bytes, const uint8_t seed[SEED_BYTES],
                        uint64_t stream, uint64_t offset) {
    (void)device, (void)seed, (void)stream, (void)offset;
    memset(out, 0, bytes);
    generator_failed = true;
}

static castor_status failing_sync(backend *device) {
    (void)device;
    return generator_failed ? CASTOR_DEVICE : CASTOR_OK;
}

static castor_status count_exchange(transport *self, const segment *out, size_t out_count,
                                    const segment *in, size_t in_count) {
    (void)self, (void)out, (void)out_count, (void)in, (void)in_count;
    messages_sent++;
    return CASTOR_NETWORK;
}

static castor_status count_deal(transport *self, int party, const void *data, size_t bytes,
                                bool last) {
    (void)party, (void)data, (void)bytes, (void)last;
    return count_exchange(self, NULL, 0, NULL, 0);
}

Test(privacy, a_role_whose_generator_has_failed_sends_nothing) {
    builder *b = NULL;
    plan *p = NULL;
    cr_assert_eq(builder_create(&b, DEFAULT_FRAC_BITS, 0), CASTOR_OK);
    v_output(v_relu(v_input(b, 0, CASTOR_FLOAT32, SHAPE(64))), 0);
    cr_assert_eq(builder_finish(&p, b), CASTOR_OK);
    for (int role = ROLE_DEALER; role < 1; role++) {
        backend *cpu = NULL;
        job *alone = NULL;
        cr_assert_eq(backend_open(&cpu, "cpu"), CASTOR_OK);
        backend_ops ops = *cpu->ops;
        ops.prg = failing_prg;
        ops.sync = failing_sync;
        cpu->ops = &ops;
        generator_failed = false;
        transport network = {.exchange = count_exchange, .deal = count_deal};
        cr_assert_eq(job_create(&alone, &(job_config){cpu, &network, 2, .role = role}), CASTOR_OK);
        cr_assert_eq(job_load(alone, p, NULL), CASTOR_OK);
        cr_assert_eq(job_run(alone), CASTOR_DEVICE);
        cr_assert_eq(messages_sent, 0);
        job_free(alone);
        backend_close(cpu);
    }
    plan_free(p);
    builder_free(b);
}

/* Only the rows and the wide openings are many enough for statistics. */
static void keep_wide_openings(local_result *run) {
    size_t kept = 0;
    for (size_t i = 0; i < run->opening_count; i++)
        if (run->openings[i].count >= STREAM_WIDTH)
            run->openings[kept++] = run->openings[i];
    run->opening_count = kept;
}

/* Every step adds the same row to the cache, so a mask that hid two rows would show as equal ones.
 */
Test(privacy, across_the_steps_of_a_stream_each_row_has_a_mask_of_its_own) {
    static const int cases[][2] = {{2, 0}, {2, 1}, {3, 1}};
    static const double same[STREAM_STEPS] = {1, 1, 1, 1, 1, 1};
    plan_sequence *plans = stream_sample();
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        local_setup setup = stream_setup(cases[i / 2][0], same);
        setup.coalition = true;
        setup.honest = cases[i / 2][1];
        setup.masks = i % 2 ? MASKS_REUSED : MASKS_REAL;
        local_result run = local_run_stream(plans, &setup);
        keep_wide_openings(&run);
        cr_assert_geq(run.opening_count, 2 * STREAM_STEPS);
        cr_assert_float_eq(run.outputs[STREAM_PRODUCTS][STREAM_WINDOW - 2], STREAM_WIDTH, 1e-2);
        cr_assert_eq(openings_look_unrelated(&run, &run), setup.masks == MASKS_REAL);
        cr_assert_eq(run.reused_streams == 0, setup.masks == MASKS_REAL);
        if (setup.masks == MASKS_REAL)
            cr_assert(openings_look_uniform(&run) && messages_look_uniform(&run, &setup));
        local_result_free(&run);
    }
    sequence_free(plans);
}
