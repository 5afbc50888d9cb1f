#include "client/known.h"

#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"

enum { MAX_KNOWN = 32, KNOWN_BYTES = 256 << 20 };

static void remember(cache *known, cache_entry *entry) {
    cache_add(known, entry);
    cache_trim(known, MAX_KNOWN, KNOWN_BYTES);
}

static cache_key name_key(const char *name) {
    cache_key key = {0};
    crypto_generichash(key.digest, sizeof key.digest, (const uint8_t *)name, strlen(name), NULL, 0);
    return key;
}

known_model *known_model_find(cache *known, const char *name) {
    cache_key key = name_key(name);
    return (known_model *)cache_find(known, &key);
}

static void destroy_model(cache_entry *entry) {
    castor_model_free(((known_model *)entry)->model);
    free(entry);
}

castor_status known_model_add(known_model **out, cache *known, const char *name,
                              const Wire__Opened *opened) {
    castor_model *model = NULL;
    *out = NULL;
    TRY(model_unpack(&model, opened->graph.data, opened->graph.len));
    known_model *self = malloc(sizeof *self);
    if (!self) {
        castor_model_free(model);
        return FAIL_NO_MEMORY();
    }
    *self = (known_model){.entry = {.key = name_key(name),
                                    .bytes = model->graph->memory.bytes,
                                    .destroy = destroy_model,
                                    .references = 1},
                          .model = model};
    memcpy(self->upload, opened->upload.data, sizeof self->upload);
    remember(known, &self->entry);
    *out = self;
    return CASTOR_OK;
}

static cache_key plan_key(const known_model *model, const castor_array *inputs, size_t count,
                          const slice_limits *limits) {
    cache_key key;
    uint64_t sizes[] = {limits->bytes, (uint64_t)limits->rows};
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof key.digest);
    crypto_generichash_update(&state, (const uint8_t *)sizes, sizeof sizes);
    for (size_t i = 0; i < count; i++) {
        const castor_shape *shape = &inputs[i].shape;
        crypto_generichash_update(&state, (const uint8_t *)&shape->rank, sizeof shape->rank);
        crypto_generichash_update(&state, (const uint8_t *)shape->dims,
                                  (size_t)shape->rank * sizeof *shape->dims);
    }
    crypto_generichash_final(&state, key.digest, sizeof key.digest);
    memcpy(key.upload, model->upload, sizeof key.upload);
    return key;
}

static void destroy_plan(cache_entry *entry) {
    slicing_free(&((known_plan *)entry)->cut);
    free(entry);
}

castor_status known_plan_obtain(known_plan **out, cache *known, const known_model *model,
                                const castor_array *inputs, size_t count,
                                const slice_limits *limits) {
    cache_key key = plan_key(model, inputs, count, limits);
    *out = (known_plan *)cache_find(known, &key);
    if (*out)
        return CASTOR_OK;
    known_plan *self = *out = malloc(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    *self = (known_plan){.entry = {.key = key, .destroy = destroy_plan, .references = 1}};
    TRY(slicing_choose(&self->cut, model->model, inputs, count, limits));
    TRY(plan_hash(self->hash, self->cut.plan));
    self->entry.bytes = self->cut.plan->memory.bytes;
    remember(known, &self->entry);
    return CASTOR_OK;
}
