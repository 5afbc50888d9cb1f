/* What the benchmarks share: their table, and the clock. */
#ifndef CASTOR_BENCH_BENCH_H
#define CASTOR_BENCH_BENCH_H

#include "base/region.h"
#include "castor/bench.h"

typedef struct {
    castor_measurement *result;
    int64_t size;
    int repeats;
    castor_device *device; /* one of these two */
    castor_client *client;
    region memory; /* lasts until the benchmark returns */
} bench;

/* One run. It may replace *seconds, which is otherwise how long the call took. */
typedef castor_status bench_run(void *context, double *seconds);

/* Warms up, repeats, and fills in the times of the result. */
castor_status bench_time(bench *self, bench_run *run, void *context);

/* Words that look random, are the same each time for one `seed`, and lie in `memory`. */
uint64_t *bench_words(bench *self, size_t count, uint8_t seed);

castor_status bench_check_result(bool right);

/* For a run that moves or makes so many words. */
void bench_count_bytes(bench *self, int64_t words);

typedef castor_status benchmark(bench *self);

benchmark bench_mul, bench_relu, bench_sigmoid, bench_exp, bench_reciprocal, bench_softmax;
benchmark bench_matmul, bench_conv, bench_maxpool;
benchmark bench_peak, bench_ring_gemm, bench_prg;
benchmark bench_set, bench_replace, bench_upload, bench_download;
benchmark bench_aead, bench_loopback, bench_link;

#endif
