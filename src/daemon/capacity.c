/* One lock guards the counts, the lists and `unloader`. A resident's weights are written once,
 * under its own lock and by a reservation's holder, and are freed only when no reservation holds
 * it. A waiter lives on its thread's stack, and its group is woken only while it is listed. */
#include "daemon/capacity.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/status.h"

typedef struct resident {
    TAILQ_ENTRY(resident) link;
    uint8_t id[UPLOAD_ID_BYTES];
    uint64_t bytes;
    int users;
    pthread_mutex_t loading;
    weight_set *weights;
} resident;

typedef struct waiter {
    TAILQ_ENTRY(waiter) link;
    capacity *capacity;
    channel_group *group;
    reservation *reservation;
    const upload_header *model;
    uint64_t bytes;
    bool decided;
    castor_status status;
} waiter;

enum { MAX_IDLE_DEVICES = 16 };

struct capacity {
    pthread_mutex_t lock;
    char device_name[32];
    bool keep_models;
    backend *unloader; /* frees the weights of models that are unloaded */
    backend *idle[MAX_IDLE_DEVICES];
    int idle_count;
    capacity_load load;
    int reservations;
    bool line_held;
    TAILQ_HEAD(, resident) residents; /* the least recently used first */
    TAILQ_HEAD(, waiter) line;
};

static uint64_t device_bytes(const backend *device) {
    if (!device->host_memory)
        return device->memory_bytes;
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

static castor_status open_device(capacity *self, const capacity_config *config) {
    TRY(backend_open(&self->unloader, config->device));
    bool chosen = strcmp(config->device, "auto") == 0;
    (void)snprintf(self->device_name, sizeof self->device_name, "%s",
                   chosen ? self->unloader->name : config->device);
    if (!self->load.budget)
        self->load.budget = device_bytes(self->unloader) / 4 * 3;
    return CASTOR_OK;
}

castor_status capacity_open(capacity **out, const capacity_config *config) {
    capacity *self = malloc(sizeof *self);
    *out = NULL;
    if (!self)
        return FAIL_NO_MEMORY();
    *self = (capacity){.lock = PTHREAD_MUTEX_INITIALIZER,
                       .keep_models = config->keep_models,
                       .load = {.budget = config->budget, .jobs = config->jobs}};
    TAILQ_INIT(&self->residents);
    TAILQ_INIT(&self->line);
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
    for (int i = 0; i < self->idle_count; i++)
        backend_close(self->idle[i]);
    backend_close(self->unloader);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

const backend *capacity_device(const capacity *self) {
    return self->unloader;
}

capacity_load capacity_now(capacity *self) {
    pthread_mutex_lock(&self->lock);
    capacity_load load = self->load;
    pthread_mutex_unlock(&self->lock);
    return load;
}

static void wake_line(capacity *self) {
    if (!TAILQ_EMPTY(&self->line))
        channel_group_wake(TAILQ_FIRST(&self->line)->group);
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

/* Unloads idle models other than `wanted`, but only if that frees enough. */
static bool make_room(capacity *self, uint64_t bytes, const resident *wanted) {
    uint64_t fixed = self->load.used;
    for (resident *model = TAILQ_FIRST(&self->residents); model; model = TAILQ_NEXT(model, link))
        if (model->users == 0 && model != wanted && !self->keep_models)
            fixed -= model->bytes;
    if (bytes > self->load.budget - fixed)
        return false;
    for (resident *model = TAILQ_FIRST(&self->residents), *next;
         model && bytes > self->load.budget - self->load.used; model = next) {
        next = TAILQ_NEXT(model, link);
        if (model->users == 0 && model != wanted)
            unload(self, model);
    }
    return true;
}

static castor_status no_room(const capacity *self, castor_status status, uint64_t bytes) {
    return FAIL(status, "the work needs %.1f MB on %s, where the budget is %.1f MB%s",
                (double)bytes / 1e6, self->unloader->name, (double)self->load.budget / 1e6,
                bytes <= self->load.budget ? " and too little of it is free" : "");
}

/* CASTOR_BUSY if other reservations are in the way. */
static castor_status reserve(reservation *out, capacity *self, const upload_header *model,
                             uint64_t bytes) {
    resident *loaded = model ? find_resident(self, model->manifest.id) : NULL;
    uint64_t weights = model_bytes(model);
    if (!make_room(self, bytes + (loaded ? 0 : weights), loaded))
        return no_room(self, self->reservations > 0 ? CASTOR_BUSY : CASTOR_NO_MEMORY,
                       bytes + weights);
    if (loaded) {
        TAILQ_REMOVE(&self->residents, loaded, link);
    } else if (model) {
        loaded = malloc(sizeof *loaded);
        if (!loaded)
            return FAIL_NO_MEMORY();
        *loaded = (resident){.bytes = weights, .loading = PTHREAD_MUTEX_INITIALIZER};
        memcpy(loaded->id, model->manifest.id, UPLOAD_ID_BYTES);
        self->load.used += weights;
    }
    if (loaded) {
        TAILQ_INSERT_TAIL(&self->residents, loaded, link);
        loaded->users++;
    }
    self->load.used += bytes;
    self->reservations++;
    *out = (reservation){.bytes = bytes, .model = loaded, .valid = true};
    if (self->idle_count > 0)
        out->device = self->idle[--self->idle_count];
    return CASTOR_OK;
}

static castor_status provide_device(capacity *self, reservation *held) {
    return held->device ? CASTOR_OK : backend_open(&held->device, self->device_name);
}

static bool try_admit(void *context) {
    waiter *wait = context;
    capacity *self = wait->capacity;
    pthread_mutex_lock(&self->lock);
    if (!wait->decided && TAILQ_FIRST(&self->line) == wait && !self->line_held &&
        self->load.running < self->load.jobs) {
        wait->status = reserve(wait->reservation, self, wait->model, wait->bytes);
        wait->decided = wait->status != CASTOR_BUSY;
        if (wait->status == CASTOR_OK) {
            self->load.running++;
            self->line_held = wait->reservation->holds_line = wait->reservation->in_line = true;
        }
    }
    pthread_mutex_unlock(&self->lock);
    return wait->decided;
}

castor_status capacity_admit(reservation *out, capacity *self, channel_group *group,
                             const upload_header *model, uint64_t bytes) {
    if (bytes + model_bytes(model) > self->load.budget)
        return no_room(self, CASTOR_NO_MEMORY, bytes + model_bytes(model));
    waiter wait = {
        .capacity = self, .group = group, .reservation = out, .model = model, .bytes = bytes};
    pthread_mutex_lock(&self->lock);
    TAILQ_INSERT_TAIL(&self->line, &wait, link);
    pthread_mutex_unlock(&self->lock);
    castor_status status = channel_group_await(group, try_admit, &wait, INFINITY);
    pthread_mutex_lock(&self->lock);
    TAILQ_REMOVE(&self->line, &wait, link);
    wake_line(self);
    pthread_mutex_unlock(&self->lock);
    TRY(status);
    TRY(wait.status);
    return provide_device(self, out);
}

void capacity_pass(capacity *self, reservation *held) {
    pthread_mutex_lock(&self->lock);
    if (held->holds_line)
        self->line_held = held->holds_line = false;
    wake_line(self);
    pthread_mutex_unlock(&self->lock);
}

castor_status capacity_enter(reservation *out, capacity *self, const upload_header *model) {
    pthread_mutex_lock(&self->lock);
    castor_status status = reserve(out, self, model, 0);
    pthread_mutex_unlock(&self->lock);
    TRY(status);
    return provide_device(self, out);
}

castor_status capacity_grow(capacity *self, reservation *held, uint64_t bytes) {
    if (bytes <= held->bytes)
        return CASTOR_OK;
    pthread_mutex_lock(&self->lock);
    bool room = make_room(self, bytes - held->bytes, NULL);
    if (room) {
        self->load.used += bytes - held->bytes;
        held->bytes = bytes;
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
    pthread_mutex_unlock(&model->loading);
    return status;
}

void capacity_leave(capacity *self, reservation *held) {
    if (!held->valid)
        return;
    /* A backend that has failed is not handed on. */
    bool sound = held->device && held->device->ops->sync(held->device) == CASTOR_OK;
    pthread_mutex_lock(&self->lock);
    if (sound && self->idle_count < MAX_IDLE_DEVICES) {
        self->idle[self->idle_count++] = held->device;
        held->device = NULL;
    }
    if (held->model && --held->model->users == 0 && !held->model->weights)
        unload(self, held->model);
    self->load.used -= held->bytes;
    self->load.running -= held->in_line;
    self->line_held &= !held->holds_line;
    self->reservations--;
    wake_line(self);
    pthread_mutex_unlock(&self->lock);
    backend_close(held->device);
    *held = (reservation){0};
}

void capacity_forget(capacity *self, const uint8_t id[UPLOAD_ID_BYTES]) {
    pthread_mutex_lock(&self->lock);
    resident *model = find_resident(self, id);
    if (model && model->users == 0)
        unload(self, model);
    wake_line(self);
    pthread_mutex_unlock(&self->lock);
}
