#include "runtime/weights.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"

struct weight_set {
    uint64_t *values, *masks; /* each weight starts on a row */
    size_t words;             /* in each of the two */
    size_t count;
    struct {
        size_t first;
        int64_t words;
    } weights[];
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

uint64_t weight_set_bytes(const weight_layout *layout) {
    uint64_t words = 0;
    for (size_t i = 0; i < layout->weight_count; i++)
        words += padded_words(layout->counts[i]);
    return words * 8 * (uint64_t)(layout->has_values + (layout->seed_count > 0));
}

static castor_status expand_masks(weight_set *self, backend *device, const weight_layout *layout) {
    uint64_t *buffer = NULL;
    TRY(device->ops->alloc(device, (void **)&self->masks, self->words * 8));
    TRY(device->ops->alloc(device, (void **)&buffer, device->chunk_bytes));
    device->ops->zero(device, self->masks, self->words * 8);
    for (size_t i = 0; i < self->count; i++)
        add_streams(device, self->masks + self->weights[i].first, buffer, device->chunk_bytes / 8,
                    (size_t)self->weights[i].words, i, 0, layout, 1);
    castor_status status = device->ops->sync(device);
    device->ops->release(device, buffer, device->chunk_bytes);
    return status;
}

castor_status weight_set_create(weight_set **out, backend *device, const weight_layout *layout) {
    weight_set *self = calloc(1, sizeof *self + layout->weight_count * sizeof *self->weights);
    *out = NULL;
    if (!self)
        return FAIL_NO_MEMORY();
    for (; self->count < layout->weight_count; self->count++) {
        self->weights[self->count].first = self->words;
        self->weights[self->count].words = layout->counts[self->count];
        self->words += padded_words(layout->counts[self->count]);
    }
    castor_status status = CASTOR_OK;
    if (layout->has_values && self->words)
        status = device->ops->alloc(device, (void **)&self->values, self->words * 8);
    if (status == CASTOR_OK && layout->seed_count > 0 && self->words)
        status = expand_masks(self, device, layout);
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
    if (!self->values || index >= self->count || first > (size_t)self->weights[index].words ||
        count > (size_t)self->weights[index].words - first)
        return FAIL(CASTOR_INVALID, "the data lies outside weight %zu", index);
    device->ops->upload(device, self->values + self->weights[index].first + first, host, count * 8);
    return device->ops->sync(device);
}

static const uint64_t *find(const weight_set *self, const uint64_t *words, size_t index,
                            int64_t count) {
    bool present = words && index < self->count && self->weights[index].words == count;
    return present ? words + self->weights[index].first : NULL;
}

const uint64_t *weight_set_values(const weight_set *self, size_t index, int64_t count) {
    return find(self, self->values, index, count);
}

const uint64_t *weight_set_mask(const weight_set *self, size_t index, int64_t count) {
    return find(self, self->masks, index, count);
}

void weight_set_free(weight_set *self, backend *device) {
    if (!self)
        return;
    device->ops->release(device, self->values, self->words * 8);
    device->ops->release(device, self->masks, self->words * 8);
    free(self);
}
