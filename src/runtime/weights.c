#include "runtime/weights.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"

/* Masks pass through a buffer that stays in the cache. */
enum { BUFFER_WORDS = 1 << 15 };

typedef struct {
    int64_t words;
    bool sided;
    uint64_t *values, *mask; /* NULL where the role has none */
} held_weight;

struct weight_set {
    uint64_t *memory; /* the buffer and then the weights, each of which starts on a row */
    size_t bytes, buffer_words;
    uint8_t seed[1][SEED_BYTES]; /* a party's, for the sides that it has yet to make */
    size_t count;
    held_weight weights[];
};

/* words += times * (words [first, first + count) of the sum of the seeds' streams `index`). */
static void add_streams(backend *device, uint64_t *words, uint64_t *buffer, size_t buffer_words,
                        size_t count, size_t index, size_t first, const weight_layout *with,
                        uint64_t times) {
    for (size_t done = 0; done < count; done += buffer_words) {
        size_t piece = MIN(buffer_words, count - done);
        combine_params add = {{1, {(int64_t)piece}, {1}, {1}, {1}}, 1, times, 0};
        for (int i = 0; i < with->seed_count; i++) {
            device->ops->prg(device, buffer, piece * 8, with->seeds[i], index, (first + done) * 8);
            device->ops->combine(device, words + done, words + done, buffer, &add);
        }
    }
}

void weight_mask(backend *cpu, uint64_t *words, size_t count, size_t index, size_t first,
                 const uint8_t (*seeds)[SEED_BYTES], int seed_count) {
    uint64_t buffer[4096];
    weight_layout with = {.seeds = seeds, .seed_count = seed_count};
    add_streams(cpu, words, buffer, COUNT_OF(buffer), count, index, first, &with, ~(uint64_t)0);
    sodium_memzero(buffer, sizeof buffer);
}

static size_t padded_words(int64_t count) {
    return word_rows(count) * ROW_LANES;
}

static bool is_sided(const weight_layout *layout, size_t index) {
    return layout->sided && layout->sided[index] && layout->seed_count > 0;
}

static bool has_mask(const weight_layout *layout, size_t index) {
    return layout->seed_count > 0 && !(layout->has_values && is_sided(layout, index));
}

static size_t buffer_words(const weight_layout *layout) {
    size_t longest = 0;
    for (size_t i = 0; layout->seed_count > 0 && i < layout->weight_count; i++)
        longest = MAX(longest, padded_words(layout->counts[i]));
    return MIN(longest, BUFFER_WORDS);
}

uint64_t weight_set_bytes(const weight_layout *layout) {
    uint64_t words = buffer_words(layout);
    for (size_t i = 0; i < layout->weight_count; i++)
        words +=
            padded_words(layout->counts[i]) * (size_t)(layout->has_values + has_mask(layout, i));
    return words * 8;
}

/* The sum of the seeds' streams, or for the dealer's side the second less the first. */
static void expand_mask(weight_set *self, backend *device, size_t index,
                        const weight_layout *layout) {
    const held_weight *w = &self->weights[index];
    int others = layout->seed_count - 1;
    weight_layout rest = {.seeds = layout->seeds, .seed_count = others};
    for (size_t first = 0; first < (size_t)w->words; first += self->buffer_words) {
        size_t count = MIN(self->buffer_words, (size_t)w->words - first);
        device->ops->prg(device, w->mask + first, count * 8, layout->seeds[others], index,
                         first * 8);
        add_streams(device, w->mask + first, self->memory, count, count, index, first, &rest,
                    w->sided ? ~(uint64_t)0 : 1);
    }
}

static void place_weights(weight_set *self, backend *device, const weight_layout *layout) {
    uint64_t *next = self->memory + self->buffer_words;
    for (size_t i = 0; i < self->count; i++) {
        held_weight *w = &self->weights[i];
        *w = (held_weight){.words = layout->counts[i], .sided = is_sided(layout, i)};
        if (layout->has_values) {
            w->values = next;
            next += padded_words(w->words);
        }
        if (has_mask(layout, i)) {
            w->mask = next;
            next += padded_words(w->words);
            expand_mask(self, device, i, layout);
        } else if (w->sided) {
            memcpy(self->seed, layout->seeds, sizeof self->seed);
        }
    }
}

castor_status weight_set_create(weight_set **out, backend *device, const weight_layout *layout) {
    weight_set *self = calloc(1, sizeof *self + layout->weight_count * sizeof *self->weights);
    *out = NULL;
    if (!self)
        return FAIL_NO_MEMORY();
    self->bytes = weight_set_bytes(layout);
    self->buffer_words = buffer_words(layout);
    castor_status status = CASTOR_OK;
    if (self->bytes)
        status = device->ops->alloc(device, (void **)&self->memory, self->bytes);
    if (status == CASTOR_OK && self->bytes) {
        self->count = layout->weight_count;
        place_weights(self, device, layout);
        status = device->ops->sync(device);
    }
    if (status == CASTOR_OK)
        *out = self;
    else
        weight_set_free(self, device);
    return status;
}

castor_status weight_set_write(weight_set *self, backend *device, size_t index, size_t first,
                               const uint64_t *host, size_t count) {
    if (count == 0)
        return CASTOR_OK;
    const held_weight *w = index < self->count ? &self->weights[index] : NULL;
    if (!w || !w->values || first > (size_t)w->words || count > (size_t)w->words - first)
        return FAIL(CASTOR_INVALID, "the data lies outside weight %zu", index);
    device->ops->upload(device, w->values + first, host, count * 8);
    weight_layout own = {.seeds = (const uint8_t(*)[SEED_BYTES])self->seed, .seed_count = 1};
    if (w->sided)
        add_streams(device, w->values + first, self->memory, self->buffer_words, count, index,
                    first, &own, 2);
    return device->ops->sync(device);
}

static const held_weight *find(const weight_set *self, size_t index, int64_t count) {
    return index < self->count && self->weights[index].words == count ? &self->weights[index]
                                                                      : NULL;
}

const uint64_t *weight_set_values(const weight_set *self, size_t index, int64_t count) {
    const held_weight *w = find(self, index, count);
    return w ? w->values : NULL;
}

const uint64_t *weight_set_mask(const weight_set *self, size_t index, int64_t count, bool side) {
    const held_weight *w = find(self, index, count);
    return w && w->sided == side ? w->mask : NULL;
}

void weight_set_free(weight_set *self, backend *device) {
    if (!self)
        return;
    device->ops->release(device, self->memory, self->bytes);
    sodium_memzero(self->seed, sizeof self->seed);
    free(self);
}
