/* Writing into a tensor's storage, on its own device. */
#include <string.h>

#include "base/shape.h"
#include "base/status.h"
#include "tensor/tensor.h"

/* Copies `in`, or with none sets every word to `constant`. */
static void copy_strided(backend *queue, uint64_t *out, const int64_t *out_strides,
                         const uint64_t *in, const int64_t *in_strides, uint64_t constant,
                         const castor_shape *shape) {
    combine_params params = {.walk.rank = shape->rank, .a_times = 1, .constant = constant};
    for (int i = 0; i < shape->rank; i++) {
        params.walk.dims[i] = shape->dims[i];
        params.walk.out[i] = out_strides[i];
        params.walk.a[i] = in_strides[i];
    }
    queue->ops->combine(queue, out, in, NULL, &params);
}

void tensor_load(backend *queue, uint64_t *dense, const castor_tensor *self) {
    int64_t strides[CASTOR_MAX_RANK];
    shape_strides(strides, &self->shape);
    copy_strided(queue, dense, strides, tensor_words(self), self->strides, 0, &self->shape);
}

void tensor_store_(backend *queue, castor_tensor *self, const uint64_t *dense) {
    int64_t strides[CASTOR_MAX_RANK];
    shape_strides(strides, &self->shape);
    copy_strided(queue, tensor_words(self), self->strides, dense, strides, 0, &self->shape);
    self->storage->version++;
}

/* Only a stride of zero repeats words: no other view can. */
castor_status tensor_check_writable(const castor_tensor *self) {
    for (int i = 0; i < self->shape.rank; i++)
        if (self->strides[i] == 0 && self->shape.dims[i] > 1 && castor_shape_count(&self->shape))
            return FAIL(CASTOR_INVALID, "a view that is expanded along axis %d cannot be written",
                        i);
    return CASTOR_OK;
}

static int64_t last_offset(const castor_tensor *self) {
    int64_t offset = self->offset;
    for (int i = 0; i < self->shape.rank; i++)
        offset += (self->shape.dims[i] - 1) * self->strides[i];
    return offset;
}

/* Whether copying word by word might read a word that it has already overwritten. */
static bool overlaps_partly(const castor_tensor *a, const castor_tensor *b) {
    if (a->storage != b->storage || a->offset > last_offset(b) || b->offset > last_offset(a))
        return false;
    return a->offset != b->offset ||
           memcmp(a->strides, b->strides, (size_t)a->shape.rank * sizeof *a->strides) != 0;
}

static castor_status set_through_temporary(backend *queue, castor_tensor *self,
                                           const castor_tensor *src) {
    uint64_t *temporary = NULL;
    TRY(device_temporary(self->storage->device, &temporary, tensor_bytes(src)));
    tensor_load(queue, temporary, src);
    tensor_store_(queue, self, temporary);
    return CASTOR_OK;
}

castor_status castor_tensor_set_(castor_tensor *self, const castor_tensor *src) {
    castor_device *device = self->storage->device;
    if (!shape_equal(&self->shape, &src->shape))
        return FAIL(CASTOR_INVALID, "cannot set a tensor of shape %s from one of shape %s",
                    shape_format(&self->shape).text, shape_format(&src->shape).text);
    if (!castor_device_equal(device, src->storage->device))
        return FAIL(CASTOR_INVALID, "cannot set a tensor on %s from one on %s",
                    castor_device_name(device), castor_device_name(src->storage->device));
    TRY(tensor_check_writable(self));
    if (tensor_bytes(self) == 0)
        return CASTOR_OK;

    TRY(device_check(device));
    backend *queue = device_begin(device);
    if (overlaps_partly(self, src))
        return device_end(device, set_through_temporary(queue, self, src));
    copy_strided(queue, tensor_words(self), self->strides, tensor_words(src), src->strides, 0,
                 &self->shape);
    self->storage->version++;
    return device_end(device, CASTOR_OK);
}

castor_status castor_tensor_fill_(castor_tensor *self, uint64_t value) {
    TRY(tensor_check_writable(self));
    TRY(device_check(self->storage->device));
    copy_strided(device_begin(self->storage->device), tensor_words(self), self->strides, NULL,
                 self->strides, value, &self->shape);
    self->storage->version++;
    return device_end(self->storage->device, CASTOR_OK);
}
