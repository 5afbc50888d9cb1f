/* An instance that waits for the next job holds nothing of the last. */
#include <criterion/criterion.h>
#include <string.h>

#include "kernels/cpu/internal.h"
#include "tests/support/backend_pair.h"
#include "tests/support/memory_search.h"

enum { WORDS = 1 << 16 };

TestSuite(wipe, .timeout = 120);

static size_t words_left(backend *cpu) {
    size_t count = 0;
    for (size_t slot = 0; slot < pool_threads(); slot++)
        for (size_t i = 0; i < WORKSPACE_WORDS; i++)
            count += cpu_of(cpu)->slots[slot].words[i] != 0;
    return count;
}

static void expect_wiped(backend *cpu, const char *after) {
    cr_expect(words_left(cpu) > 0, "%s uses no workspace", after);
    cr_assert_eq(backend_wipe(cpu), CASTOR_OK);
    cr_expect_eq(words_left(cpu), 0, "after %s", after);
}

static conv_params padded_conv(int64_t channels, int64_t groups, int64_t side, int64_t taps) {
    return (conv_params){.images = 1,
                         .channels = channels,
                         .filters = channels,
                         .groups = groups,
                         .in = {1, side, side},
                         .window = {1, taps, taps},
                         .out = {1, side, side},
                         .stride = {1, 1, 1},
                         .dilation = {1, 1, 1},
                         .pad = {0, taps / 2, taps / 2}};
}

Test(wipe, no_product_leaves_a_word_in_a_workspace) {
    static uint64_t in[WORDS], out[WORDS];
    backend_pair pair = pair_open("cpu");
    backend *cpu = pair.subject;
    for (size_t i = 0; i < WORDS; i++)
        in[i] = pair_word(&pair, FILL_RANDOM);
    factors both = {{in, in + 1}, {in + 2, in + 3}};
    const int64_t sizes[][4] = {
        {3, 1, 7, 3}, {5, 1, 21, 5}, {33, 1, 9, 1}, {6, 6, 13, 3}, {32, 1, 16, 3}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        conv_params params = padded_conv(sizes[i][0], sizes[i][1], sizes[i][2], sizes[i][3]);
        cpu->ops->conv(cpu, out, &both, &params);
        expect_wiped(cpu, "a convolution");
    }
    pair_close(&pair);
}

Test(wipe, the_generator_forgets_its_seed) {
    uint8_t seed[SEED_BYTES], inverted[SEED_BYTES];
    backend_pair pair = pair_open("cpu");
    for (size_t i = 0; i < SEED_BYTES; i++) {
        inverted[i] = (uint8_t)pair_word(&pair, FILL_RANDOM);
        seed[i] = (uint8_t)~inverted[i];
    }
    uint64_t word = 0;
    pair.subject->ops->prg(pair.subject, &word, sizeof word, seed, 0, 0);
    explicit_bzero(seed, sizeof seed);
    cr_expect(memory_holds(inverted, sizeof inverted));
    cr_assert_eq(backend_wipe(pair.subject), CASTOR_OK);
    cr_expect(!memory_holds(inverted, sizeof inverted));
    pair_close(&pair);
}
