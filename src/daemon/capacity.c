/* One lock guards the counts, the lists, the plans' pins and `unloader`. A resident's weights are
 * written once, under its own lock and by a reservation's holder, and are freed only when no
 * reservation holds it. */
#include "daemon/capacity.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/process/memory.h"
#include "base/status.h"
#include "base/util.h"

typedef struct resident {
    TAILQ_ENTRY(resident) link;
    uint8_t id[UPLOAD_ID_BYTES];
    uint64_t bytes;
    int users;
    pthread_mutex_t loading;
    weight_set *weights;
    atomic_bool loaded;
} resident;

/* Idle plans take only memory that nothing else wants, and at most a part of the budget. */
enum { MAX_IDLE_DEVICES = 16, MAX_IDLE_PLANS = 64, IDLE_PLAN_PARTS = 4 };

struct capacity {
    pthread_mutex_t lock;
    char device_name[32];
    bool keep_models;
    backend *unloader; /* frees the weights of models that are unloaded */
    backend *idle[MAX_IDLE_DEVICES];
    int idle_count;
    capacity_load load; /* but `used` leaves the idle plans out */
    cache plans;
    int reservations;                 /* that have memory */
    TAILQ_HEAD(, resident) residents; /* the least recently used first */
};

static uint64_t device_bytes(const backend *device) {
    return device->host_memory ? memory_allowed() : device->memory_bytes;
}

static castor_status open_device(capacity *self, const capacity_config *config) {
    TRY(backend_open(&self->unloader, config->device));
    bool chosen = strcmp(config->device, "auto") == 0;
    (void)snprintf(self->device_name, sizeof self->device_name, "%s",
                   chosen ? self->unloader->name : config->device);
    if (!self->load.budget)
        self->load.budget = device_bytes(self->unloader) / 4 * 3;
    self->load.used = self->unloader->workspace_bytes;
    if (self->load.used >= self->load.budget)
        return FAIL(CASTOR_INVALID, "the workspace on %s takes %.1f MB, and the budget is %.1f MB",
                    self->unloader->name, (double)self->load.used / 1e6,
                    (double)self->load.budget / 1e6);
    return CASTOR_OK;
}

castor_status capacity_open(capacity **out, const capacity_config *config) {
    capacity *self = malloc(sizeof *self);
    *out = NULL;
    if (!self)
        return FAIL_NO_MEMORY();
    *self = (capacity){.lock = PTHREAD_MUTEX_INITIALIZER,
                       .keep_models = config->keep_models,
                       .load = {.budget = config->budget}};
    TAILQ_INIT(&self->residents);
    castor_status status = open_device(self, config);
    if (status == CASTOR_OK)
        *out = self;
    else
        capacity_close(self);
    return status;
}

static void unload(capacity *self, resident *model) {
    TAILQ_REMOVE(&self->residents, model, link);
    self->load.used -= model->bytes;
    weight_set_free(model->weights, self->unloader);
    pthread_mutex_destroy(&model->loading);
    free(model);
}

void capacity_close(capacity *self) {
    if (!self)
        return;
    for (resident *model = TAILQ_FIRST(&self->residents), *next; model; model = next) {
        next = TAILQ_NEXT(model, link);
        unload(self, model);
    }
    cache_trim(&self->plans, 0, 0);
    for (int i = 0; i < self->idle_count; i++)
        backend_close(self->idle[i]);
    backend_close(self->unloader);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

const backend *capacity_device(const capacity *self) {
    return self->unloader;
}

/* The unloader runs no job, so it sees only a failure that the whole device has. */
castor_status capacity_check_device(capacity *self) {
    pthread_mutex_lock(&self->lock);
    castor_status status = self->unloader->ops->sync(self->unloader);
    pthread_mutex_unlock(&self->lock);
    return status;
}

capacity_load capacity_now(capacity *self) {
    pthread_mutex_lock(&self->lock);
    capacity_load load = self->load;
    pthread_mutex_unlock(&self->lock);
    load.used += load.idle_plan_bytes;
    return load;
}

static void trim_plans(capacity *self) {
    uint64_t room = MIN(self->load.budget - self->load.used, self->load.budget / IDLE_PLAN_PARTS);
    self->load.idle_plan_bytes = cache_trim(&self->plans, MAX_IDLE_PLANS, room);
}

cache_entry *capacity_find_plan(capacity *self, const cache_key *key) {
    pthread_mutex_lock(&self->lock);
    cache_entry *found = cache_find(&self->plans, key);
    pthread_mutex_unlock(&self->lock);
    return found;
}

static resident *find_resident(capacity *self, const uint8_t id[UPLOAD_ID_BYTES]) {
    resident *model = TAILQ_FIRST(&self->residents);
    while (model && memcmp(model->id, id, UPLOAD_ID_BYTES) != 0)
        model = TAILQ_NEXT(model, link);
    return model;
}

static uint64_t model_bytes(const upload_header *model) {
    if (!model)
        return 0;
    weight_layout layout = upload_header_layout(model, NULL);
    return weight_set_bytes(&layout);
}

/* What is left of the budget once every idle model but `wanted` is unloaded. */
static uint64_t obtainable_bytes(const capacity *self, const resident *wanted) {
    uint64_t fixed = self->load.used;
    for (resident *model = TAILQ_FIRST(&self->residents); model; model = TAILQ_NEXT(model, link))
        if (model->users == 0 && model != wanted && !self->keep_models)
            fixed -= model->bytes;
    return self->load.budget - fixed;
}

/* Unloads idle models other than `wanted`, but only if that frees enough. */
static bool make_room(capacity *self, uint64_t bytes, const resident *wanted) {
    if (bytes > obtainable_bytes(self, wanted))
        return false;
    for (resident *model = TAILQ_FIRST(&self->residents), *next;
         model && bytes > self->load.budget - self->load.used; model = next) {
        next = TAILQ_NEXT(model, link);
        if (model->users == 0 && model != wanted)
            unload(self, model);
    }
    return true;
}

static bool could_ever_fit(const capacity *self, uint64_t bytes) {
    return bytes <= self->load.budget - self->unloader->workspace_bytes;
}

static castor_status no_room(const capacity *self, castor_status status, uint64_t bytes) {
    return FAIL(status, "the work needs %.1f MB on %s, where the budget is %.1f MB%s",
                (double)(bytes + self->unloader->workspace_bytes) / 1e6, self->unloader->name,
                (double)self->load.budget / 1e6,
                could_ever_fit(self, bytes) ? " and too little of it is free" : "");
}

static uint64_t needed_bytes(const job_needs *needs) {
    return model_bytes(needs->model) + (needs->plan ? needs->plan->bytes : 0) + needs->bytes;
}

static castor_status hold_model(reservation *held, capacity *self, resident *loaded,
                                const upload_header *model) {
    if (loaded) {
        TAILQ_REMOVE(&self->residents, loaded, link);
    } else {
        loaded = malloc(sizeof *loaded);
        if (!loaded)
            return FAIL_NO_MEMORY();
        *loaded = (resident){.bytes = model_bytes(model), .loading = PTHREAD_MUTEX_INITIALIZER};
        memcpy(loaded->id, model->manifest.id, UPLOAD_ID_BYTES);
        self->load.used += loaded->bytes;
    }
    TAILQ_INSERT_TAIL(&self->residents, loaded, link);
    loaded->users++;
    held->model = loaded;
    return CASTOR_OK;
}

/* CASTOR_BUSY if other reservations are in the way. */
static castor_status reserve(reservation *held, capacity *self, const job_needs *needs) {
    resident *loaded = needs->model ? find_resident(self, needs->model->manifest.id) : NULL;
    cache_entry *kept = needs->plan;
    uint64_t all = needed_bytes(needs);
    uint64_t present = (loaded ? loaded->bytes : 0) + (kept && kept->pins > 0 ? kept->bytes : 0);
    uint64_t more = all - MIN(present, all);
    if (more + needs->spare > obtainable_bytes(self, loaded) || !make_room(self, more, loaded))
        return no_room(
            self, self->reservations > 0 || needs->spare ? CASTOR_BUSY : CASTOR_NO_MEMORY, all);
    if (needs->model)
        TRY(hold_model(held, self, loaded, needs->model));
    if (kept) {
        self->load.used += kept->pins++ == 0 ? kept->bytes : 0;
        cache_add(&self->plans, kept);
    }
    self->load.used += needs->bytes;
    self->reservations++;
    trim_plans(self);
    held->has_memory = true;
    held->bytes = needs->bytes;
    held->plan = kept;
    if (self->idle_count > 0)
        held->device = self->idle[--self->idle_count];
    return CASTOR_OK;
}

static castor_status provide_device(capacity *self, reservation *held) {
    return held->device ? CASTOR_OK : backend_open(&held->device, self->device_name);
}

castor_status capacity_reserve(reservation *held, capacity *self, const job_needs *needs) {
    if (!could_ever_fit(self, needed_bytes(needs)))
        return no_room(self, CASTOR_NO_MEMORY, needed_bytes(needs));
    pthread_mutex_lock(&self->lock);
    castor_status status = reserve(held, self, needs);
    pthread_mutex_unlock(&self->lock);
    TRY(status);
    return provide_device(self, held);
}

castor_status capacity_enter(reservation *out, capacity *self, const upload_header *model) {
    return capacity_reserve(out, self, &(job_needs){.model = model});
}

castor_status capacity_grow(capacity *self, reservation *held, uint64_t bytes) {
    if (bytes <= held->bytes)
        return CASTOR_OK;
    pthread_mutex_lock(&self->lock);
    bool room = make_room(self, bytes - held->bytes, NULL);
    if (room) {
        self->load.used += bytes - held->bytes;
        held->bytes = bytes;
        trim_plans(self);
    }
    pthread_mutex_unlock(&self->lock);
    return room ? CASTOR_OK : no_room(self, CASTOR_NO_MEMORY, bytes);
}

castor_status capacity_weights(const weight_set **out, const reservation *held, weight_loader *load,
                               void *context) {
    resident *model = held->model;
    pthread_mutex_lock(&model->loading);
    castor_status status =
        model->weights ? CASTOR_OK : load(&model->weights, held->device, context);
    *out = model->weights;
    model->loaded = status == CASTOR_OK;
    pthread_mutex_unlock(&model->loading);
    return status;
}

bool capacity_is_loaded(const reservation *held) {
    return held->model->loaded;
}

void capacity_leave(capacity *self, reservation *held) {
    if (!held->has_memory)
        return;
    /* A backend that has failed is not handed on. */
    bool sound = held->device && backend_wipe(held->device) == CASTOR_OK;
    pthread_mutex_lock(&self->lock);
    if (sound && self->idle_count < MAX_IDLE_DEVICES) {
        self->idle[self->idle_count++] = held->device;
        held->device = NULL;
    }
    if (held->model && --held->model->users == 0 && !held->model->weights)
        unload(self, held->model);
    self->load.used -= held->bytes;
    if (held->plan && --held->plan->pins == 0)
        self->load.used -= held->plan->bytes;
    trim_plans(self);
    self->reservations--;
    pthread_mutex_unlock(&self->lock);
    backend_close(held->device);
    *held = (reservation){0};
}

void capacity_forget(capacity *self, const uint8_t id[UPLOAD_ID_BYTES]) {
    pthread_mutex_lock(&self->lock);
    resident *model = find_resident(self, id);
    if (model && model->users == 0)
        unload(self, model);
    cache_forget_upload(&self->plans, id);
    trim_plans(self);
    pthread_mutex_unlock(&self->lock);
}
