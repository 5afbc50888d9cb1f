/* The kernels that set a job's floor, and the most that the device's multipliers can do. */
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/shape.h"
#include "base/status.h"
#include "base/util.h"
#include "bench/bench.h"
#include "kernels/cpu/cpu.h"
#include "tensor/tensor.h"

enum { CHECK_VECTORS = 8, FIRST_PEAK_SIDE = 128, LAST_PEAK_SIDE = 8192 };

/* A product that takes this long has left the cost of its launch behind. */
static const double peak_seconds = 0.02;

typedef struct {
    int64_t side;
    castor_measurement *result;
    castor_tensor *out, *a, *b;
} square_product;

static void note_fallback(void *context, const char *text, bool first) {
    (void)first;
    castor_measurement *result = context;
    (void)snprintf(result->fallback, sizeof result->fallback, "%s", text);
}

static castor_status multiply(void *context, double *seconds) {
    (void)seconds;
    const square_product *p = context;
    const int64_t n = p->side;
    castor_device *device = castor_tensor_device(p->out);
    backend *queue = device_begin(device);
    queue->fallbacks = (fallback_listener){note_fallback, p->result};
    queue->ops->gemm(queue, tensor_words(p->out),
                     &(factors){{tensor_words(p->a)}, {tensor_words(p->b)}},
                     &(gemm_params){{1, 1}, n, n, n, {0, 0, n, 1}, {0, 0, n, 1}});
    queue->fallbacks = (fallback_listener){0};
    return device_end(device, CASTOR_OK);
}

static void apply(uint64_t *out, const uint64_t *matrix, const uint64_t *vector, size_t side) {
    for (size_t row = 0; row < side; row++) {
        uint64_t sum = 0;
        for (size_t i = 0; i < side; i++)
            sum += matrix[row * side + i] * vector[i];
        out[row] = sum;
    }
}

/* Freivalds' test: a (b v) = out v for random v. */
static castor_status check_product(bench *self, const square_product *p, const uint64_t *a,
                                   const uint64_t *b) {
    size_t n = (size_t)p->side;
    uint64_t *out = region_alloc(&self->memory, n * n, sizeof *out);
    uint64_t *vectors = bench_words(self, (3 + CHECK_VECTORS) * n, 3);
    if (!out || !vectors)
        return CASTOR_NO_MEMORY;
    TRY(castor_tensor_read(out, n * n, p->out));
    uint64_t *halfway = vectors, *expected = vectors + n, *found = vectors + 2 * n;
    for (size_t i = 0; i < CHECK_VECTORS; i++) {
        apply(halfway, b, vectors + (3 + i) * n, n);
        apply(expected, a, halfway, n);
        apply(found, out, vectors + (3 + i) * n, n);
        TRY(bench_check_result(memcmp(expected, found, n * sizeof *found) == 0));
    }
    return CASTOR_OK;
}

static castor_status time_product(bench *self, square_product *p) {
    castor_measurement *result = self->result;
    size_t count = (size_t)(p->side * p->side);
    const uint64_t *a = bench_words(self, count, 1), *b = bench_words(self, count, 2);
    if (!a || !b)
        return CASTOR_NO_MEMORY;
    result->shape = *SHAPE(p->side, p->side);
    result->amount = result->multiply_adds = (double)count * (double)p->side;
    result->unit = "multiply-adds";
    TRY(castor_tensor_from_values(&p->a, a, count, &result->shape, self->device));
    TRY(castor_tensor_from_values(&p->b, b, count, &result->shape, self->device));
    TRY(castor_tensor_empty(&p->out, &result->shape, self->device));
    TRY(bench_time(self, multiply, p));
    return check_product(self, p, a, b);
}

castor_status bench_ring_gemm(bench *self) {
    square_product p = {.side = self->size, .result = self->result};
    castor_status status = time_product(self, &p);
    castor_tensor_free(p.out);
    castor_tensor_free(p.a);
    castor_tensor_free(p.b);
    return status;
}

static castor_status saturate(void *context, double *seconds) {
    (void)seconds;
    bench *self = context;
    self->result->amount = cpu_saturate(device_begin(self->device));
    self->result->multiply_adds = self->result->amount;
    return device_end(self->device, bench_check_result(self->result->amount > 0));
}

/* Tensor cores have no 64-bit instruction to time, so a GPU's peak is a large ring GEMM's rate. */
castor_status bench_peak(bench *self) {
    self->result->unit = "multiply-adds";
    if (castor_device_kind_of(self->device) == CASTOR_CPU)
        return bench_time(self, saturate, self);
    for (self->size = FIRST_PEAK_SIDE;
         self->size <= LAST_PEAK_SIDE && self->result->fastest < peak_seconds; self->size *= 2)
        TRY(bench_ring_gemm(self));
    return CASTOR_OK;
}

static const uint8_t seed[SEED_BYTES] = {1};

/* A job draws a chunk at a time into one buffer, and so does this. */
typedef struct {
    castor_tensor *buffer;
    size_t bytes, last_offset;
} key_stream;

static castor_status draw(void *context, double *seconds) {
    (void)seconds;
    key_stream *s = context;
    castor_device *device = castor_tensor_device(s->buffer);
    backend *queue = device_begin(device);
    for (size_t at = 0, chunk = tensor_bytes(s->buffer); at < s->bytes; at += chunk) {
        queue->ops->prg(queue, tensor_words(s->buffer), MIN(chunk, s->bytes - at), seed, 0, at);
        s->last_offset = at;
    }
    return device_end(device, CASTOR_OK);
}

static castor_status check_last_chunk(bench *self, const key_stream *s) {
    size_t chunk = tensor_bytes(s->buffer), bytes = s->bytes - s->last_offset;
    uint64_t *found = region_alloc(&self->memory, chunk, 1);
    uint8_t *expected = region_alloc(&self->memory, bytes, 1);
    if (!found || !expected)
        return CASTOR_NO_MEMORY;
    TRY(castor_tensor_read(found, chunk / sizeof *found, s->buffer));
    crypto_stream_chacha20_xor_ic(expected, expected, bytes,
                                  (uint8_t[crypto_stream_chacha20_NONCEBYTES]){0},
                                  s->last_offset / PRG_BLOCK_BYTES, seed);
    return bench_check_result(memcmp(expected, found, bytes) == 0);
}

castor_status bench_prg(bench *self) {
    key_stream s = {.bytes = (size_t)self->size * sizeof(uint64_t)};
    int64_t chunk_words = (int64_t)(self->device->queue->chunk_bytes / sizeof(uint64_t));
    bench_count_bytes(self, self->size);
    TRY(castor_tensor_empty(&s.buffer, SHAPE(chunk_words), self->device));
    castor_status status = bench_time(self, draw, &s);
    if (status == CASTOR_OK)
        status = check_last_chunk(self, &s);
    castor_tensor_free(s.buffer);
    return status;
}
