/* Copying between the host and devices. No call holds the locks of two devices at once. */
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>

#include "base/shape.h"
#include "base/status.h"
#include "base/util.h"
#include "tensor/tensor.h"

static castor_status check_count(size_t count, const castor_shape *shape) {
    TRY(tensor_check_shape(shape));
    if (count != (size_t)castor_shape_count(shape))
        return FAIL(CASTOR_INVALID, "shape %s holds %" PRId64 " words, not %zu",
                    shape_format(shape).text, castor_shape_count(shape), count);
    return CASTOR_OK;
}

/* Passes on `status`, and frees *out if that is a failure. */
static castor_status keep_if_ok(castor_tensor **out, castor_status status) {
    if (status != CASTOR_OK) {
        castor_tensor_free(*out);
        *out = NULL;
    }
    return status;
}

static castor_status upload(castor_tensor *fresh, const uint64_t *host) {
    backend *queue = device_begin(fresh->storage->device);
    queue->ops->upload(queue, tensor_words(fresh), host, tensor_bytes(fresh));
    return device_end(fresh->storage->device, CASTOR_OK);
}

static castor_status download_on(backend *queue, uint64_t *host, const castor_tensor *self) {
    if (queue->host_memory) {
        tensor_load(queue, host, self);
        return CASTOR_OK;
    }
    uint64_t *dense = tensor_words(self);
    if (!castor_tensor_is_contiguous(self)) {
        TRY(device_temporary(self->storage->device, &dense, tensor_bytes(self)));
        tensor_load(queue, dense, self);
    }
    return queue->ops->download(queue, host, dense, tensor_bytes(self));
}

static castor_status download(uint64_t *host, const castor_tensor *self) {
    castor_device *device = self->storage->device;
    TRY(device_check(device));
    return device_end(device, download_on(device_begin(device), host, self));
}

castor_status castor_tensor_from_values(castor_tensor **out, const uint64_t *values, size_t count,
                                        const castor_shape *shape, castor_device *device) {
    *out = NULL;
    TRY(check_count(count, shape));
    TRY(castor_tensor_empty(out, shape, device));
    return keep_if_ok(out, upload(*out, values));
}

castor_status castor_tensor_read(uint64_t *values, size_t count, const castor_tensor *self) {
    TRY(check_count(count, &self->shape));
    return download(values, self);
}

static castor_status copy_through_host(castor_tensor *fresh, const castor_tensor *src) {
    uint64_t *host = malloc(MAX(tensor_bytes(src), 1));
    if (!host)
        return FAIL_NO_MEMORY();
    castor_status status = download(host, src);
    if (status == CASTOR_OK)
        status = upload(fresh, host);
    sodium_memzero(host, tensor_bytes(src));
    free(host);
    return status;
}

static castor_status copy_across(castor_tensor *fresh, const castor_tensor *src) {
    if (castor_device_equal(fresh->storage->device, src->storage->device))
        return castor_tensor_set_(fresh, src);
    if (fresh->storage->device->queue->host_memory)
        return download(tensor_words(fresh), src);
    if (src->storage->device->queue->host_memory && castor_tensor_is_contiguous(src))
        return upload(fresh, tensor_words(src));
    return copy_through_host(fresh, src);
}

castor_status castor_tensor_to(castor_tensor **out, const castor_tensor *src,
                               castor_device *device) {
    castor_tensor *copy = NULL;
    castor_status status = castor_tensor_empty(&copy, &src->shape, device);
    if (status == CASTOR_OK)
        status = copy_across(copy, src);
    *out = copy;
    return keep_if_ok(out, status);
}

castor_status castor_tensor_to_(castor_tensor *self, castor_device *device) {
    tensor_storage *storage = self->storage;
    if (castor_device_equal(storage->device, device))
        return CASTOR_OK;
    castor_tensor whole = {storage, {1, {(int64_t)(storage->bytes / sizeof(uint64_t))}}, 0, {1}};
    castor_tensor *moved = NULL;
    TRY(castor_tensor_to(&moved, &whole, device));

    /* The copy takes the old memory with it. */
    castor_device *old_device = storage->device;
    uint64_t *old_words = storage->words;
    storage->device = moved->storage->device;
    storage->words = moved->storage->words;
    moved->storage->device = old_device;
    moved->storage->words = old_words;
    castor_tensor_free(moved);
    return CASTOR_OK;
}
