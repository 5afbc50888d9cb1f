/* What one role of a job sends from a GPU, whose copies finish late or whose masks fail. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "arith/builder.h"
#include "arith/value.h"
#include "base/shape.h"
#include "base/util.h"
#include "plan/fixed.h"
#include "runtime/job.h"
#include "tests/unit/cuda/common.h"

enum { ELEMENTS = 30000, MOST_SENT = 4 << 20 };

TestSuite(cuda_job, .timeout = 300);

/* Keeps all that the role sends, and gives it zeros. */
typedef struct {
    transport network;
    uint8_t *sent;
    size_t bytes;
    castor_status outcome;
} recording;

static castor_status record(transport *network, int party, const void *data, size_t bytes,
                            bool last) {
    (void)party, (void)last;
    recording *self = (recording *)network;
    cr_assert_leq(self->bytes + bytes, MOST_SENT);
    memcpy(self->sent + self->bytes, data, bytes);
    self->bytes += bytes;
    return CASTOR_OK;
}

static castor_status give_zeros(transport *network, void *data, size_t bytes) {
    (void)network;
    memset(data, 0, bytes);
    return CASTOR_OK;
}

static castor_status exchange(transport *network, const segment *out, size_t out_count,
                              const segment *in, size_t in_count) {
    for (size_t i = 0; i < out_count; i++)
        record(network, out[i].party, out[i].data, out[i].bytes, false);
    for (size_t i = 0; i < in_count; i++)
        give_zeros(network, in[i].data, in[i].bytes);
    return CASTOR_OK;
}

static const backend_ops *real;
static int draws, failing_draw;

static void draw_or_fail(backend *device, void *out, size_t bytes, const uint8_t seed[SEED_BYTES],
                         uint64_t stream, uint64_t offset) {
    set_fault(++draws == failing_draw ? "failing-launch" : "");
    real->prg(device, out, bytes, seed, stream, offset);
    set_fault("");
}

/* Draws count from 1. The caller frees what was sent. */
static recording run_alone(const plan *p, const char *name, int role, int failing) {
    recording out = {{.exchange = exchange, .deal = record, .take = give_zeros},
                     .sent = malloc(MOST_SENT)};
    backend *device = NULL;
    job *alone = NULL;
    cr_assert_eq(backend_open(&device, name), CASTOR_OK);
    backend_ops ops = *(real = device->ops);
    ops.prg = draw_or_fail;
    device->ops = &ops;
    draws = 0;
    failing_draw = failing;
    job_config config = {device, &out.network, 2, role, .seeds = {{1}, {2}}};
    cr_assert_eq(job_create(&alone, &config), CASTOR_OK);
    cr_assert_eq(job_load(alone, p, NULL), CASTOR_OK);
    if (role != ROLE_DEALER)
        ops.zero(device, job_input(alone, 0), ELEMENTS * sizeof(uint64_t));
    out.outcome = job_run(alone);
    job_free(alone);
    backend_close(device);
    return out;
}

static void expect_only_the_cpus_bytes(int role) {
    builder *b = NULL;
    plan *p = NULL;
    cr_assert_eq(builder_create(&b, DEFAULT_FRAC_BITS, 0), CASTOR_OK);
    v_output(v_relu(v_input(b, 0, CASTOR_FLOAT32, SHAPE(ELEMENTS))), 0);
    cr_assert_eq(builder_finish(&p, b), CASTOR_OK);
    recording expected = run_alone(p, "cpu", role, 0), whole = run_alone(p, "cuda", role, 0);
    cr_assert(whole.outcome == CASTOR_OK && whole.bytes == expected.bytes);
    cr_expect_eq(memcmp(whole.sent, expected.sent, whole.bytes), 0);
    size_t most_before_failing = 0;
    for (int failing = 1, all = draws; failing <= all; failing += 1 + all / 6) {
        recording cut = run_alone(p, "cuda", role, failing);
        cr_expect_eq(cut.outcome, CASTOR_DEVICE);
        cr_expect_eq(memcmp(cut.sent, expected.sent, cut.bytes), 0, "draw %d", failing);
        most_before_failing = MAX(most_before_failing, cut.bytes);
        free(cut.sent);
    }
    cr_expect_gt(most_before_failing, 0);
    cr_expect_eq(double_counts_now().unwiped_frees, 0);
    free(expected.sent);
    free(whole.sent);
    plan_free(p);
    builder_free(b);
}

Test(cuda_job, a_party_sends_the_cpus_bytes_or_none) {
    expect_only_the_cpus_bytes(0);
}

Test(cuda_job, so_does_a_dealer_that_runs_ahead) {
    expect_only_the_cpus_bytes(ROLE_DEALER);
}

Test(cuda_job, so_does_a_dealer_whose_copies_finish_at_once) {
    setenv("CUDA_DOUBLE_PACE", "quick", 1);
    expect_only_the_cpus_bytes(ROLE_DEALER);
}
