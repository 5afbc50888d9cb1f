/* What the library's own layers see of a tensor. */
#ifndef CASTOR_TENSOR_TENSOR_H
#define CASTOR_TENSOR_TENSOR_H

#include "castor/tensor.h"
#include "tensor/device.h"

typedef struct {
    atomic_size_t references; /* one for each view */
    castor_device *device;
    uint64_t *words; /* device memory */
    size_t bytes;
    uint64_t version; /* raised by every write, so that a saved view can tell that it is stale */
} tensor_storage;

struct castor_tensor {
    tensor_storage *storage;
    castor_shape shape;
    int64_t offset, strides[CASTOR_MAX_RANK]; /* in words, and never negative */
};

/* The first word, in device memory. Whoever writes through it raises the storage's version. */
static inline uint64_t *tensor_words(const castor_tensor *self) {
    return self->storage->words + self->offset;
}

/* The size of a dense copy. */
static inline size_t tensor_bytes(const castor_tensor *self) {
    return (size_t)castor_shape_count(&self->shape) * sizeof(uint64_t);
}

/* A new handle with the layout and the storage of `layout`, which may be a changed copy of a
 * tensor on the stack. */
castor_status tensor_alias(castor_tensor **out, const castor_tensor *layout);

castor_status tensor_check_shape(const castor_shape *shape);

/* Fails if `self` names some word twice. */
castor_status tensor_check_writable(const castor_tensor *self);

/* These two queue one kernel on an instance of the tensor's device, and do not wait for it.
 * `dense` is row-major device memory outside the storage. Storing raises the version. */
void tensor_load(backend *queue, uint64_t *dense, const castor_tensor *self);
void tensor_store_(backend *queue, castor_tensor *self, const uint64_t *dense);

#endif
