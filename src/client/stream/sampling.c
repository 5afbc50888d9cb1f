#include "client/stream/sampling.h"

#include <endian.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>

#include "base/status.h"

castor_status sampling_check(const castor_generation_options *options) {
    if (!(options->temperature >= 0) || isinf(options->temperature))
        return FAIL(CASTOR_INVALID, "the temperature must be a finite number, 0 or more");
    if (options->top_k < 0)
        return FAIL(CASTOR_INVALID, "top-k cannot be negative");
    if (!(options->top_p >= 0 && options->top_p <= 1))
        return FAIL(CASTOR_INVALID, "top-p must be from 0 to 1");
    return CASTOR_OK;
}

double sampling_uniform(const castor_generation_options *options, uint64_t number) {
    uint64_t seed[randombytes_SEEDBYTES / 8] = {htole64(options->seed), htole64(number)}, word = 0;
    if (options->seeded)
        randombytes_buf_deterministic(&word, sizeof word, (const uint8_t *)seed);
    else
        randombytes_buf(&word, sizeof word);
    return ldexp((double)(le64toh(word) >> 11), -53);
}

static int better_first(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

static double total_weight(const candidate *candidates, size_t count) {
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += candidates[i].weight;
    return total;
}

/* How many candidates it takes to pass `weight`, or all of them. */
static size_t count_past(const candidate *candidates, size_t count, double weight) {
    size_t taken = 0;
    for (double sum = 0; taken < count && sum <= weight; taken++)
        sum += candidates[taken].weight;
    return taken;
}

int64_t sampling_draw(candidate *scratch, const double *logits, size_t count,
                      const castor_generation_options *options, double uniform) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = logits[i] > logits[best] ? i : best;
    if (options->temperature == 0)
        return (int64_t)best;
    for (size_t i = 0; i < count; i++)
        scratch[i] =
            (candidate){exp((logits[i] - logits[best]) / options->temperature), (int64_t)i};
    bool by_count = options->top_k > 0 && (uint64_t)options->top_k < count;
    bool by_weight = options->top_p > 0 && options->top_p < 1;
    if (by_count || by_weight)
        qsort(scratch, count, sizeof *scratch, better_first);
    if (by_count)
        count = (size_t)options->top_k;
    if (by_weight)
        count =
            count_past(scratch, count, nextafter(options->top_p * total_weight(scratch, count), 0));
    return scratch[count_past(scratch, count, uniform * total_weight(scratch, count)) - 1].id;
}
