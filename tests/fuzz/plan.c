/* A plan that the dealer accepts must be safe to run, in any role. */
#include <string.h>

#include "base/util.h"
#include "plan/cost.h"
#include "runtime/job.h"
#include "support/fuzz.h"

enum { PARTIES = 3, MAX_WEIGHTS = 64, MAX_BYTES = 1 << 20, MAX_WORK = 1 << 21 };

static castor_status exchange(transport *self, const segment *out, size_t out_count,
                              const segment *in, size_t in_count) {
    (void)self, (void)out, (void)out_count;
    for (size_t i = 0; i < in_count; i++)
        memset(in[i].data, 0xa5, in[i].bytes);
    return CASTOR_OK;
}

static castor_status deal(transport *self, int party, const void *data, size_t bytes, bool last) {
    (void)self, (void)data, (void)bytes, (void)last;
    REQUIRE(party >= 0 && party < PARTIES);
    return CASTOR_OK;
}

static castor_status take(transport *self, void *data, size_t bytes) {
    (void)self;
    memset(data, 0xff, bytes);
    return CASTOR_OK;
}

static weight_set *make_weights(const plan *p, backend *cpu) {
    static const uint8_t seeds[1][SEED_BYTES];
    int64_t counts[MAX_WEIGHTS] = {0};
    for (const plan_tensor *t = p->tensors + 1; t < p->tensors + p->tensor_count; t++)
        if (t->source >= FROM_WEIGHT && (uint64_t)t->weight < MAX_WEIGHTS && t->count < 1 << 14)
            counts[t->weight] = t->count;
    weight_set *weights = NULL;
    MUST(weight_set_create(&weights, cpu,
                           &(weight_layout){counts, MAX_WEIGHTS, true, seeds, 1, NULL}));
    return weights;
}

static void run_as(int role, const plan *p, backend *cpu, const weight_set *weights) {
    uint64_t bytes = 0;
    if (plan_device_bytes(&bytes, p, cpu, PARTIES, role) != CASTOR_OK || bytes > 16 * MAX_BYTES)
        return;
    transport network = {exchange, deal, take};
    job *running = NULL;
    MUST(job_create(
        &running,
        &(job_config){.device = cpu, .network = &network, .parties = PARTIES, .role = role}));
    if (job_load(running, p, weights) == CASTOR_OK)
        (void)job_run(running);
    job_free(running);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static backend *cpu;
    if (!cpu)
        MUST(backend_open(&cpu, "cpu"));
    plan *p = NULL;
    plan_cost cost;
    if (plan_unpack(&p, data, size) == CASTOR_OK &&
        plan_predict(&cost, NULL, 0, p, PARTIES) == CASTOR_OK && cost.live_bytes < MAX_BYTES &&
        cost.multiply_adds < MAX_WORK && cost.prg_bytes < MAX_WORK) {
        weight_set *weights = make_weights(p, cpu);
        for (int role = ROLE_DEALER; role < 2; role++)
            run_as(role, p, cpu, weights);
        weight_set_free(weights, cpu);
    }
    plan_free(p);
    return 0;
}
