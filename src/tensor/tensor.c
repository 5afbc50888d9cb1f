/* Making, describing and freeing tensors. */
#include "tensor/tensor.h"

#include <stdlib.h>

#include "base/status.h"
#include "base/strides.h"
#include "base/util.h"

castor_status tensor_check_shape(const castor_shape *shape) {
    if (castor_shape_count(shape) < 0)
        return FAIL(CASTOR_INVALID,
                    "shape %s has a negative size, over %d axes or over 2^32 elements",
                    shape_format(shape).text, CASTOR_MAX_RANK);
    return CASTOR_OK;
}

castor_status tensor_alias(castor_tensor **out, const castor_tensor *layout) {
    castor_tensor *self = malloc(sizeof *self);
    if (self) {
        *self = *layout;
        self->storage->references++;
    }
    *out = self;
    return self ? CASTOR_OK : FAIL_NO_MEMORY();
}

castor_status castor_tensor_empty(castor_tensor **out, const castor_shape *shape,
                                  castor_device *device) {
    *out = NULL;
    TRY(tensor_check_shape(shape));
    castor_tensor layout = {.storage = calloc(1, sizeof(tensor_storage)), .shape = *shape};
    tensor_storage *storage = layout.storage;
    if (!storage)
        return FAIL_NO_MEMORY();
    shape_strides(layout.strides, shape);
    storage->bytes = (size_t)MAX(castor_shape_count(shape), 1) * sizeof(uint64_t);
    castor_status status = device_alloc(device, &storage->words, storage->bytes);
    if (status == CASTOR_OK)
        status = tensor_alias(out, &layout);
    if (status != CASTOR_OK) {
        device_release(device, storage->words, storage->bytes);
        free(storage);
        return status;
    }
    storage->device = device_retain(device);
    return CASTOR_OK;
}

void castor_tensor_free(castor_tensor *self) {
    if (self && --self->storage->references == 0) {
        device_release(self->storage->device, self->storage->words, self->storage->bytes);
        castor_device_close(self->storage->device);
        free(self->storage);
    }
    free(self);
}

const castor_shape *castor_tensor_shape(const castor_tensor *self) {
    return &self->shape;
}

castor_device *castor_tensor_device(const castor_tensor *self) {
    return self->storage->device;
}

const void *castor_tensor_address(const castor_tensor *self) {
    return tensor_words(self);
}

bool castor_tensor_is_contiguous(const castor_tensor *self) {
    return castor_shape_count(&self->shape) == 0 || strides_are_dense(&self->shape, self->strides);
}
