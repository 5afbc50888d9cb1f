#include "daemon/job/job_plan.h"

#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/stream/lower.h"
#include "plan/cost.h"
#include "runtime/state.h"

/* Lowering a small model may take more than a tiny budget, and does no harm. */
enum { LEAST_LOWERING_BYTES = 64 << 20 };

static void destroy(cache_entry *entry) {
    job_plan *self = (job_plan *)entry;
    plan_free(self->plan);
    sequence_free(self->phases);
    free(self->packed.data);
    free(self);
}

static castor_status create(job_plan **out, const cache_key *key) {
    *out = malloc(sizeof **out);
    if (!*out)
        return FAIL_NO_MEMORY();
    **out = (job_plan){.entry = {.key = *key, .destroy = destroy, .references = 1}};
    return CASTOR_OK;
}

static castor_status measure(job_plan *self, castor_daemon *daemon) {
    const backend *device = capacity_device(daemon->capacity);
    int parties = daemon->cluster->parties;
    self->entry.bytes = sizeof *self + self->packed.len +
                        (self->phases ? self->phases->host_bytes : self->plan->memory.bytes);
    return self->phases
               ? state_device_bytes(&self->device_bytes, self->phases, device, parties,
                                    daemon->role)
               : plan_device_bytes(&self->device_bytes, self->plan, device, parties, daemon->role);
}

static castor_status read_model(castor_model **out, const store_lease *lease) {
    upload_header stored;
    TRY(store_read_header(&stored, lease));
    castor_status status = model_unpack(out, stored.graph, stored.manifest.graph_bytes);
    upload_header_free(&stored);
    return status;
}

/* The longest first axis that is free, or else that of the first input with several axes. */
static uint64_t count_rows(const castor_model *model, const castor_shape *shapes, size_t count) {
    int64_t free_rows = 0, fixed_rows = 0;
    for (size_t i = 0; i < count; i++) {
        const castor_shape *declared = &castor_model_input(model, i)->shape;
        if (shapes[i].rank > 0 &&
            (declared->rank == CASTOR_FREE || declared->dims[0] == CASTOR_FREE))
            free_rows = MAX(free_rows, shapes[i].dims[0]);
        else if (shapes[i].rank > 1 && !fixed_rows)
            fixed_rows = shapes[i].dims[0];
    }
    return (uint64_t)MAX(free_rows ? free_rows : fixed_rows, 1);
}

static castor_status pack_run(job_plan *self) {
    TRY(plan_hash(self->hash, self->plan));
    return plan_pack(&self->packed.data, &self->packed.len, self->plan);
}

static castor_status lower_run(job_plan *self, const castor_model *model, const plan_terms *terms,
                               size_t limit) {
    TRY(model_accepts(model, terms->shapes, terms->shape_count));
    TRY(model_lower(&self->plan, model, terms->shapes, limit));
    self->rows = count_rows(model, terms->shapes, terms->shape_count);
    return pack_run(self);
}

static castor_status lower_stream(job_plan *self, const castor_model *model,
                                  const plan_terms *terms, size_t limit) {
    stream_terms asked = {terms->shapes, terms->shape_count, terms->stream->context};
    TRY(model_lower_stream(&self->phases, model, &asked, limit));
    bool decodes = self->phases->phases[0].tokens > 0;
    self->rows = decodes ? (uint64_t)terms->shapes->dims[0]
                         : count_rows(model, terms->shapes, terms->shape_count);
    TRY(sequence_hash(self->hash, self->phases));
    return sequence_pack(&self->packed.data, &self->packed.len, self->phases);
}

static size_t full_limit(castor_daemon *daemon) {
    uint64_t budget = capacity_now(daemon->capacity).budget;
    return MIN(MAX(budget, LEAST_LOWERING_BYTES), LOWERING_BYTES);
}

static castor_status lower_within(job_plan *self, const store_lease *lease, const plan_terms *terms,
                                  size_t limit) {
    if (terms->stages) {
        TRY(stages_lower(&self->plan, terms->stages, terms->stage, terms->shapes, limit));
        return pack_run(self);
    }
    castor_model *model = NULL;
    TRY(read_model(&model, lease));
    castor_status status = castor_model_runs_alone(model);
    if (status == CASTOR_OK)
        status = (terms->stream ? lower_stream : lower_run)(self, model, terms, limit);
    castor_model_free(model);
    return status;
}

/* This memory is beside the budget, so only one job at a time may take much of it. */
static castor_status lower(job_plan *self, castor_daemon *daemon, const store_lease *lease,
                           const plan_terms *terms) {
    if (pthread_mutex_trylock(&daemon->large_lowering) != 0) {
        castor_status small = lower_within(self, lease, terms, LEAST_LOWERING_BYTES);
        if (small == CASTOR_OK || small == CASTOR_IO || self->plan || self->phases)
            return small;
        pthread_mutex_lock(&daemon->large_lowering);
    }
    castor_status status = lower_within(self, lease, terms, full_limit(daemon));
    pthread_mutex_unlock(&daemon->large_lowering);
    return status;
}

castor_status job_plan_lower(job_plan **out, castor_daemon *daemon, const cache_key *key,
                             const store_lease *lease, const plan_terms *terms) {
    TRY(create(out, key));
    job_plan *self = *out;
    TRY(lower(self, daemon, lease, terms));
    packed_plan_hash(self->packed_hash, self->packed);
    if (daemon->role != 0) {
        free(self->packed.data);
        self->packed = (ProtobufCBinaryData){0};
    }
    return measure(self, daemon);
}

/* Other scales at the ports would give wrong numbers and no error. */
castor_status job_plan_expect(const job_plan *self, const uint8_t hash[PLAN_HASH_BYTES]) {
    if (memcmp(self->hash, hash, PLAN_HASH_BYTES) == 0)
        return CASTOR_OK;
    return FAIL(CASTOR_NETWORK,
                "its plan for the job is not the client's; are they the same version of castor?");
}

castor_status job_plan_unpack(job_plan **out, castor_daemon *daemon, const cache_key *key,
                              ProtobufCBinaryData packed, bool stream) {
    TRY(create(out, key));
    job_plan *self = *out;
    packed_plan_hash(self->packed_hash, packed);
    if (memcmp(self->packed_hash, key->digest, PLAN_HASH_BYTES) != 0)
        return FAIL(CASTOR_NETWORK, "party 0 sent another plan than the parties agreed on");
    castor_status status = stream ? sequence_unpack(&self->phases, packed.data, packed.len)
                                  : plan_unpack(&self->plan, packed.data, packed.len);
    if (status != CASTOR_OK)
        return FAIL(CASTOR_NETWORK, "party 0 sent a bad plan: %s", castor_error());
    return measure(self, daemon);
}
