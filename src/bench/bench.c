#include "bench/bench.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/shape.h"
#include "base/status.h"
#include "base/util.h"
#include "tensor/device.h"

enum { MILLION = 1000000, MOST_ELEMENTS = 100 * MILLION, STREAM_WORDS = 1 << 22 };

typedef struct {
    const char *name;
    castor_bench_kind kind;
    benchmark *run;
    int64_t usual, most; /* sizes; `most` is 0 if it takes none */
} entry;

static const entry entries[] = {
    {"peak", CASTOR_BENCH_DEVICE, bench_peak, 0, 0},
    {"ring_gemm", CASTOR_BENCH_DEVICE, bench_ring_gemm, 1024, 8192},
    {"prg", CASTOR_BENCH_DEVICE, bench_prg, STREAM_WORDS, MOST_ELEMENTS},
    {"set_", CASTOR_BENCH_DEVICE, bench_set, MILLION, MOST_ELEMENTS},
    {"replace", CASTOR_BENCH_DEVICE, bench_replace, MILLION, MOST_ELEMENTS},
    {"upload", CASTOR_BENCH_DEVICE, bench_upload, STREAM_WORDS, MOST_ELEMENTS},
    {"download", CASTOR_BENCH_DEVICE, bench_download, STREAM_WORDS, MOST_ELEMENTS},
    {"aead", CASTOR_BENCH_HOST, bench_aead, STREAM_WORDS, MOST_ELEMENTS},
    {"loopback", CASTOR_BENCH_HOST, bench_loopback, STREAM_WORDS, MOST_ELEMENTS},
    {"link", CASTOR_BENCH_HOST, bench_link, 1, CASTOR_MAX_LANES},
    {"mul", CASTOR_BENCH_SHARES, bench_mul, MILLION, MOST_ELEMENTS},
    {"relu", CASTOR_BENCH_SHARES, bench_relu, MILLION, MOST_ELEMENTS},
    {"sigmoid", CASTOR_BENCH_SHARES, bench_sigmoid, MILLION, MOST_ELEMENTS},
    {"exp", CASTOR_BENCH_SHARES, bench_exp, MILLION, MOST_ELEMENTS},
    {"reciprocal", CASTOR_BENCH_SHARES, bench_reciprocal, MILLION, MOST_ELEMENTS},
    {"softmax", CASTOR_BENCH_SHARES, bench_softmax, 1024, 1 << 19},
    {"matmul", CASTOR_BENCH_SHARES, bench_matmul, 256, 4096},
    {"matmul512", CASTOR_BENCH_SHARES, bench_matmul, 512, 0},
    {"matmul1024", CASTOR_BENCH_SHARES, bench_matmul, 1024, 0},
    {"conv", CASTOR_BENCH_SHARES, bench_conv, 56, 1024},
    {"maxpool", CASTOR_BENCH_SHARES, bench_maxpool, 112, 1024},
};

const char *castor_bench_name(size_t index) {
    return index < COUNT_OF(entries) ? entries[index].name : NULL;
}

static castor_status parse_size(int64_t *size, const entry *which, const char *text) {
    if (!which->most)
        return FAIL(CASTOR_INVALID, "%s takes no size", which->name);
    *size = strtoll(text, NULL, 10);
    if (text[strspn(text, "0123456789")] || *size < 1 || *size > which->most)
        return FAIL(CASTOR_INVALID, "%s takes a size from 1 to %" PRId64 ", not '%.40s'",
                    which->name, which->most, text);
    return CASTOR_OK;
}

static castor_status parse(const entry **out, int64_t *size, const char *operation) {
    size_t length = strcspn(operation, ":");
    for (const entry *each = entries; each < entries + COUNT_OF(entries); each++) {
        if (strlen(each->name) != length || strncmp(each->name, operation, length) != 0)
            continue;
        *out = each;
        *size = each->usual;
        return operation[length] ? parse_size(size, each, operation + length + 1) : CASTOR_OK;
    }
    return FAIL(CASTOR_INVALID, "unknown operation '%.40s'", operation);
}

castor_status castor_bench_classify(castor_bench_kind *out, const char *operation) {
    const entry *which = NULL;
    int64_t size = 0;
    TRY(parse(&which, &size, operation));
    *out = which->kind;
    return CASTOR_OK;
}

static castor_status measure(castor_measurement **out, bench self, const char *operation) {
    const entry *which = NULL;
    *out = NULL;
    TRY(parse(&which, &self.size, operation));
    if (which->kind == CASTOR_BENCH_SHARES ? !self.client : !self.device)
        return FAIL(CASTOR_INVALID, "%s needs a %s", which->name,
                    which->kind == CASTOR_BENCH_SHARES ? "cluster" : "device of this host");
    if (self.repeats < 1 || self.repeats > CASTOR_MAX_REPEATS)
        return FAIL(CASTOR_INVALID, "repeats must be from 1 to %d", CASTOR_MAX_REPEATS);
    if (self.device)
        TRY(device_check(self.device));
    if (sodium_init() < 0)
        return FAIL(CASTOR_IO, "libsodium cannot start");
    self.result = calloc(1, sizeof *self.result);
    if (!self.result)
        return FAIL_NO_MEMORY();
    castor_status status = which->run(&self);
    region_free(&self.memory);
    if (status != CASTOR_OK) {
        free(self.result);
        return FAIL(status, "%s: %s", operation, castor_error());
    }
    *out = self.result;
    return CASTOR_OK;
}

castor_status castor_bench_shares(castor_measurement **out, castor_client *client,
                                  const char *operation, int repeats) {
    return measure(out, (bench){.client = client, .repeats = repeats}, operation);
}

castor_status castor_bench_device(castor_measurement **out, castor_device *device,
                                  const char *operation, int repeats) {
    return measure(out, (bench){.device = device, .repeats = repeats}, operation);
}

static double cpu_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int ascending(const void *first, const void *second) {
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

/* Sorts the values. */
static double median(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

castor_status bench_time(bench *self, bench_run *run, void *context) {
    double wall[1 + CASTOR_MAX_REPEATS] = {0}, cpu[1 + CASTOR_MAX_REPEATS];
    for (int i = 0; i <= self->repeats; i++) {
        double cpu_began = cpu_clock(), began = clock_seconds();
        TRY(run(context, &wall[i]));
        if (wall[i] == 0)
            wall[i] = clock_seconds() - began;
        cpu[i] = cpu_clock() - cpu_began;
    }
    self->result->cpu_seconds = median(cpu + 1, self->repeats);
    self->result->seconds = median(wall + 1, self->repeats);
    self->result->fastest = wall[1];
    self->result->slowest = wall[self->repeats];
    return CASTOR_OK;
}

uint64_t *bench_words(bench *self, size_t count, uint8_t seed) {
    uint64_t *words = region_alloc(&self->memory, count, sizeof *words);
    if (words)
        randombytes_buf_deterministic(words, count * sizeof *words,
                                      (uint8_t[randombytes_SEEDBYTES]){seed});
    return words;
}

castor_status bench_check_result(bool right) {
    return right ? CASTOR_OK : FAIL(CASTOR_DEVICE, "the result is wrong");
}

void bench_count_bytes(bench *self, int64_t words) {
    self->result->shape = *SHAPE(words);
    self->result->amount = (double)words * sizeof(uint64_t);
    self->result->unit = "bytes";
}
