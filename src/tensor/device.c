#include "tensor/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/process/fork.h"
#include "base/status.h"
#include "base/util.h"
#include "kernels/cuda/cuda.h"

static const char cuda_prefix[] = "cuda:";

int castor_cuda_device_count(void) {
    int count = 0;
    return cuda_device_count(&count) == CASTOR_OK ? count : 0;
}

bool castor_cuda_is_available(void) {
    int count = castor_cuda_device_count();
    for (int index = 0; index < count; index++) {
        backend *gpu = NULL;
        if (cuda_backend_open(&gpu, index) == CASTOR_OK) {
            backend_close(gpu);
            return true;
        }
    }
    return false;
}

castor_status castor_device_open(castor_device **out, const char *name) {
    *out = NULL;
    if (!name)
        return FAIL(CASTOR_INVALID, "no device was named");
    backend *queue = NULL;
    TRY(backend_open(&queue, name));
    castor_device *self = calloc(1, sizeof *self);
    if (!self) {
        backend_close(queue);
        return FAIL_NO_MEMORY();
    }
    self->references = 1;
    self->generation = fork_generation();
    self->queue = queue;
    snprintf(self->kernels, sizeof self->kernels, "%s",
             strcmp(name, "auto") == 0 ? queue->name : name);
    pthread_mutex_init(&self->lock, NULL);
    *out = self;
    return CASTOR_OK;
}

castor_status castor_cuda_if_available(castor_device **out) {
    return castor_device_open(out, "auto");
}

static bool is_inherited(const castor_device *self) {
    return self->generation != fork_generation();
}

castor_status device_check(const castor_device *self) {
    if (is_inherited(self))
        return FAIL(CASTOR_INVALID, "the device was opened before a fork; open it again");
    return CASTOR_OK;
}

castor_device *device_retain(castor_device *self) {
    self->references++;
    return self;
}

void castor_device_close(castor_device *self) {
    if (!self || is_inherited(self) || --self->references)
        return;
    self->queue->ops->release(self->queue, self->temporary, self->temporary_bytes);
    backend_close(self->queue);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

castor_device_kind castor_device_kind_of(const castor_device *self) {
    return strncmp(self->queue->name, cuda_prefix, strlen(cuda_prefix)) == 0 ? CASTOR_CUDA
                                                                             : CASTOR_CPU;
}

int castor_device_index(const castor_device *self) {
    if (castor_device_kind_of(self) == CASTOR_CPU)
        return 0;
    return (int)strtol(self->queue->name + strlen(cuda_prefix), NULL, 10);
}

const char *castor_device_name(const castor_device *self) {
    return self->queue->name;
}

const char *castor_device_description(const castor_device *self) {
    return self->queue->description;
}

bool castor_device_equal(const castor_device *a, const castor_device *b) {
    return strcmp(a->queue->name, b->queue->name) == 0;
}

castor_status device_open_backend(backend **out, const castor_device *self) {
    return backend_open(out, self->kernels);
}

uint64_t device_allocations(castor_device *self) {
    pthread_mutex_lock(&self->lock);
    uint64_t count = self->allocations;
    pthread_mutex_unlock(&self->lock);
    return count;
}

/* Called with the lock held. */
static castor_status alloc_counted(castor_device *self, uint64_t **out, size_t bytes) {
    void *memory = NULL;
    TRY(self->queue->ops->alloc(self->queue, &memory, bytes));
    self->allocations++;
    *out = memory;
    return CASTOR_OK;
}

castor_status device_alloc(castor_device *self, uint64_t **out, size_t bytes) {
    TRY(device_check(self));
    pthread_mutex_lock(&self->lock);
    castor_status status = alloc_counted(self, out, bytes);
    pthread_mutex_unlock(&self->lock);
    return status;
}

void device_release(castor_device *self, uint64_t *memory, size_t bytes) {
    if (is_inherited(self))
        return;
    pthread_mutex_lock(&self->lock);
    self->queue->ops->release(self->queue, memory, bytes);
    pthread_mutex_unlock(&self->lock);
}

backend *device_begin(castor_device *self) {
    pthread_mutex_lock(&self->lock);
    return self->queue;
}

castor_status device_temporary(castor_device *self, uint64_t **out, size_t bytes) {
    if (bytes > self->temporary_bytes) {
        uint64_t *larger = NULL;
        TRY(alloc_counted(self, &larger, bytes));
        self->queue->ops->release(self->queue, self->temporary, self->temporary_bytes);
        self->temporary = larger;
        self->temporary_bytes = bytes;
    }
    self->temporary_used = MAX(self->temporary_used, bytes);
    *out = self->temporary;
    return CASTOR_OK;
}

castor_status device_end(castor_device *self, castor_status status) {
    if (self->temporary_used)
        self->queue->ops->zero(self->queue, self->temporary, self->temporary_used);
    self->temporary_used = 0;
    if (status == CASTOR_OK)
        status = self->queue->ops->sync(self->queue);
    pthread_mutex_unlock(&self->lock);
    return status;
}
