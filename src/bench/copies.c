/* Giving a tensor new words: in place, by replacing it, and across to or from the host. */
#include <string.h>

#include "base/status.h"
#include "bench/bench.h"
#include "tensor/tensor.h"

/* Each run leaves the words of `source` in `target`, or in `host`. */
typedef struct {
    castor_device *device;
    castor_tensor *source, *target;
    void *host; /* memory that the device reaches at full speed */
    size_t bytes;
} copy;

static castor_status set(void *context, double *seconds) {
    (void)seconds;
    copy *c = context;
    return castor_tensor_set_(c->target, c->source);
}

static castor_status replace(void *context, double *seconds) {
    (void)seconds;
    copy *c = context;
    castor_tensor *fresh = NULL;
    TRY(castor_tensor_to(&fresh, c->source, c->device));
    castor_tensor_free(c->target);
    c->target = fresh;
    return CASTOR_OK;
}

static castor_status upload(void *context, double *seconds) {
    (void)seconds;
    copy *c = context;
    backend *queue = device_begin(c->device);
    queue->ops->upload(queue, tensor_words(c->target), c->host, c->bytes);
    return device_end(c->device, CASTOR_OK);
}

static castor_status download(void *context, double *seconds) {
    (void)seconds;
    copy *c = context;
    backend *queue = device_begin(c->device);
    return device_end(c->device,
                      queue->ops->download(queue, c->host, tensor_words(c->source), c->bytes));
}

static castor_status time_copy(bench *self, copy *c, bench_run *run) {
    size_t count = (size_t)self->size;
    const uint64_t *words = bench_words(self, count, 1);
    if (!words)
        return CASTOR_NO_MEMORY;
    backend *queue = device_begin(c->device);
    TRY(device_end(c->device, queue->ops->alloc_host(queue, &c->host, c->bytes)));
    TRY(castor_tensor_from_values(&c->source, words, count, &self->result->shape, c->device));
    TRY(castor_tensor_empty(&c->target, &self->result->shape, c->device));
    TRY(castor_tensor_fill_(c->target, 0));
    TRY(castor_tensor_read(c->host, count, run == upload ? c->source : c->target));
    TRY(bench_time(self, run, c));
    if (run != download)
        TRY(castor_tensor_read(c->host, count, c->target));
    return bench_check_result(memcmp(c->host, words, c->bytes) == 0);
}

static castor_status bench_copy(bench *self, bench_run *run) {
    copy c = {self->device, .bytes = (size_t)self->size * sizeof(uint64_t)};
    bench_count_bytes(self, self->size);
    castor_status status = time_copy(self, &c, run);
    castor_tensor_free(c.source);
    castor_tensor_free(c.target);
    backend *queue = device_begin(c.device);
    queue->ops->release_host(queue, c.host, c.bytes);
    return device_end(c.device, status);
}

castor_status bench_set(bench *self) {
    return bench_copy(self, set);
}

castor_status bench_replace(bench *self) {
    return bench_copy(self, replace);
}

castor_status bench_upload(bench *self) {
    return bench_copy(self, upload);
}

castor_status bench_download(bench *self) {
    return bench_copy(self, download);
}
