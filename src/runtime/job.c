#include "runtime/job.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"
#include "protocol/product.h"
#include "runtime/runner.h"

castor_status job_create(job **out, const job_config *config) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_NO_MEMORY();
    (*out)->config = *config;
    return CASTOR_OK;
}

static void release_arena(job *self) {
    self->config.device->ops->release(self->config.device, self->arena, self->spent.device_bytes);
    self->arena = NULL;
    self->spent.device_bytes = 0;
}

static void release_staging(job *self) {
    self->config.device->ops->release_host(self->config.device, self->staging, self->staging_bytes);
    self->staging = NULL;
    self->staging_bytes = 0;
}

void job_move(job *self, backend *device) {
    release_arena(self);
    release_staging(self);
    region_free(&self->memory);
    self->plan = NULL;
    self->config.device = device;
}

void job_free(job *self) {
    if (!self)
        return;
    job_move(self, NULL);
    sodium_memzero(self, sizeof *self);
    free(self);
}

static castor_status reserve(job *self) {
    backend *device = self->config.device;
    const arena_layout *layout = &self->layout;
    size_t ring_bytes = STAGED_BUFFERS * layout->buffer_bytes;
    size_t staging = device->host_memory ? 0 : layout->largest_area + ring_bytes;
    if (layout->bytes > self->spent.device_bytes) {
        release_arena(self);
        TRY(device->ops->alloc(device, (void **)&self->arena, layout->bytes));
        self->spent.device_bytes = layout->bytes;
    }
    if (staging > self->staging_bytes) {
        release_staging(self);
        TRY(device->ops->alloc_host(device, (void **)&self->staging, staging));
        self->staging_bytes = staging;
    }
    return CASTOR_OK;
}

static void place_ring(job *self) {
    if (self->staging)
        self->ring = (staging_ring){self->staging + self->layout.largest_area,
                                    .bytes = STAGED_BUFFERS * self->layout.buffer_bytes};
}

static castor_status bind_tensor(job *self, const plan_tensor *t, size_t id,
                                 const weight_set *weights) {
    backend *device = self->config.device;
    if (t->source == FROM_CACHE)
        return CASTOR_OK;
    if (t->source != FROM_WEIGHT && t->source != FROM_WEIGHT_MASK) {
        self->tensors[id] = (uint64_t *)(self->arena + self->layout.tensors[id]);
        if (t->source == FROM_CONSTANT)
            device->ops->upload(device, self->tensors[id], t->words, (size_t)t->count * 8);
        return CASTOR_OK;
    }
    if (t->source == FROM_WEIGHT_MASK && self->config.role == ROLE_SIMULATION)
        return CASTOR_OK;
    /* plan_check has made sure that no step writes to a weight. */
    if (weights && t->source == FROM_WEIGHT)
        self->tensors[id] = (uint64_t *)weight_set_values(weights, (size_t)t->weight, t->count);
    else if (weights)
        self->tensors[id] = (uint64_t *)weight_set_mask(weights, (size_t)t->weight, t->count,
                                                        t->held == HELD_SIDE_MASK &&
                                                            has_sides(self->config.parties));
    if (!self->tensors[id])
        return FAIL(CASTOR_INVALID, "the plan needs a weight that the stored model does not have");
    return CASTOR_OK;
}

castor_status job_lay_out(job *self, const plan *next) {
    const job_config *config = &self->config;
    self->plan = NULL;
    region_free(&self->memory);
    TRY(arena_lay_out(&self->layout, &self->memory, next, config->device->chunk_bytes,
                      config->parties, config->role));
    size_t segments = self->layout.most_openings * (size_t)config->parties;
    self->tensors = region_alloc(&self->memory, next->tensor_count, sizeof *self->tensors);
    self->sending = region_alloc(&self->memory, segments, sizeof(segment));
    self->receiving = region_alloc(&self->memory, segments, sizeof(segment));
    if (!self->tensors || !self->sending || !self->receiving)
        return CASTOR_NO_MEMORY;
    return reserve(self);
}

castor_status job_bind(job *self, const plan *next, const weight_set *weights) {
    const job_config *config = &self->config;
    self->plan = NULL;
    place_ring(self);
    for (size_t id = 1; id < next->tensor_count; id++)
        if (role_holds(config->role, config->parties, next->tensors[id].held))
            TRY(bind_tensor(self, &next->tensors[id], id, weights));
    self->plan = next;
    return CASTOR_OK;
}

castor_status job_load(job *self, const plan *next, const weight_set *weights) {
    self->plan = NULL;
    for (size_t id = 1; id < next->tensor_count; id++)
        if (next->tensors[id].source == FROM_CACHE)
            return FAIL(CASTOR_INVALID, "only a stream has a cache");
    TRY(job_lay_out(self, next));
    return job_bind(self, next, weights);
}

uint64_t *job_input(job *self, size_t port) {
    return self->tensors[self->plan->inputs[port].tensor];
}

const uint64_t *job_output(job *self, size_t port) {
    return self->tensors[self->plan->outputs[port].tensor];
}

void job_charge(job *self, job_phase phase) {
    if (!self->config.observe || !self->config.profile)
        return;
    if (self->config.device->ops->sync(self->config.device) != CASTOR_OK)
        self->failed = true;
    double now = clock_seconds();
    self->event.seconds[phase] += now - self->lap;
    self->lap = now;
}

castor_status job_sync(job *self) {
    return self->failed ? CASTOR_DEVICE : self->config.device->ops->sync(self->config.device);
}

castor_status job_run_round(job *self, size_t first, size_t end) {
    const step *s = &self->plan->steps[first];
    switch (type_of(s)->family) {
    case FAMILY_LINEAR:
        run_linear(self, s);
        return CASTOR_OK;
    case FAMILY_PRODUCT:
        run_product(self, s);
        return CASTOR_OK;
    case FAMILY_OPEN:
        return run_openings(self, first, end);
    default:
        return run_dealt(self, s);
    }
}

static castor_status run_steps(job *self) {
    const plan *p = self->plan;
    for (size_t first = 0, end = 0; first < p->step_count; first = end) {
        const step *s = &p->steps[first];
        end = round_end(p, first);
        self->lap = clock_seconds();
        self->event = (job_event){type_of(s)->name, s->node, end, p->step_count, self->lap, {0}};
        TRY(job_run_round(self, first, end));
        job_charge(self, PHASE_COMPUTE);
        if (self->failed)
            return CASTOR_DEVICE;
        if (self->config.observe)
            TRY(self->config.observe(self->config.context, &self->event));
    }
    TRY(staging_flush(self));
    TRY(job_end_messages(self));
    return job_sync(self);
}

castor_status job_run(job *self) {
    if (self->failed || !self->plan)
        return FAIL(CASTOR_INVALID, "the job has %s", self->failed ? "failed" : "no plan");
    castor_status status = run_steps(self);
    self->failed = status != CASTOR_OK;
    return status;
}

/* Each pair of parties expands the same words, which one adds and the other subtracts. The dealer
 * knows every other mask, so without this it could help a client to read behind the output. */
castor_status job_export(job *self, uint64_t *host, size_t port) {
    backend *device = self->config.device;
    uint64_t *sum = (uint64_t *)job_buffer(self, 0), *pad = (uint64_t *)job_buffer(self, 1);
    size_t count = (size_t)self->plan->tensors[self->plan->outputs[port].tensor].count;
    size_t most = self->layout.buffer_bytes / 8;
    uint64_t stream = self->exports++;
    for (size_t first = 0; first < count; first += most) {
        size_t words = MIN(most, count - first);
        const uint64_t *share = job_output(self, port) + first;
        combine_params add = {.walk = {1, {(int64_t)words}, {1}, {1}, {1}}, .a_times = 1};
        for (int peer = 0; peer < self->config.parties; peer++) {
            if (peer == self->config.role)
                continue;
            add.b_times = peer < self->config.role ? 1 : ~(uint64_t)0;
            device->ops->prg(device, pad, words * 8, self->config.pair_seeds[peer], stream,
                             first * 8);
            device->ops->combine(device, sum, share, pad, &add);
            share = sum;
        }
        TRY(device->ops->download(device, host + first, share, words * 8));
    }
    return CASTOR_OK;
}

job_totals job_spent(const job *self) {
    job_totals spent = self->spent;
    spent.device_bytes += self->state_bytes;
    return spent;
}
