/* What the library's own layers see of a device.
 *
 * A device has one backend instance, which runs the tensor calls. `lock` guards it, the temporary
 * and the count of allocations. A job computes on an instance of its own, and synchronises it
 * before a tensor call reads what it wrote. */
#ifndef CASTOR_TENSOR_DEVICE_H
#define CASTOR_TENSOR_DEVICE_H

#include <pthread.h>
#include <stdatomic.h>

#include "castor/device.h"
#include "kernels/backend.h"

struct castor_device {
    atomic_size_t references; /* the user's handle, and one for each storage */
    char kernels[16];         /* the name that opens this device with the same kernels */
    unsigned generation;      /* of the process that opened it */
    pthread_mutex_t lock;
    backend *queue;
    uint64_t *temporary;
    size_t temporary_bytes, temporary_used;
    uint64_t allocations;
};

/* Adds a reference, which castor_device_close gives up. */
/* Fails in a fork of the process that opened the device. Comes before device_begin. */
castor_status device_check(const castor_device *self);

castor_device *device_retain(castor_device *self);

/* Another instance on the same device, for a job. The caller closes it. */
castor_status device_open_backend(backend **out, const castor_device *self);

/* How many storages and temporaries this handle has ever allocated. */
uint64_t device_allocations(castor_device *self);

castor_status device_alloc(castor_device *self, uint64_t **out, size_t bytes);
void device_release(castor_device *self, uint64_t *memory, size_t bytes);

/* Takes the backend for the calling thread. */
backend *device_begin(castor_device *self);

/* Between device_begin and device_end: at least `bytes` of device memory. It is wiped, and kept for
 * the next caller, so a loop that needs one allocates on its first pass alone. */
castor_status device_temporary(castor_device *self, uint64_t **out, size_t bytes);

/* Gives the backend back. If `status` is CASTOR_OK, first waits for the work and returns its. */
castor_status device_end(castor_device *self, castor_status status);

#endif
