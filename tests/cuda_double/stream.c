/* The double's streams, events and copies. Queued work runs as late as CUDA allows: when its own
 * stream, or an event behind it, is waited for. */
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "tests/cuda_double/internal.h"

typedef struct task {
    STAILQ_ENTRY(task) link;
    void (*run)(void *data);
    allocation *memory[DOUBLE_MOST_POINTERS];
    size_t memory_count;
    max_align_t data[];
} task;

struct CUstream_st {
    LIST_ENTRY(CUstream_st) link;
    STAILQ_HEAD(, task) tasks;
    int device;
    uint64_t queued, done;
};

struct CUevent_st {
    int device;
    cudaStream_t stream; /* NULL until it is recorded */
    uint64_t position;
};

static LIST_HEAD(, CUstream_st) streams;

static void require_current(cudaStream_t stream) {
    REQUIRE(stream, "the default stream must not be used");
    REQUIRE(stream->device == double_current_device, "a stream must be on the current device");
}

void double_enqueue(cudaStream_t stream, void (*run)(void *data), const void *data, size_t bytes,
                    const void *const *pointers, size_t pointer_count) {
    require_current(stream);
    task *work = double_new(sizeof *work + bytes);
    work->run = run;
    memcpy(work->data, data, bytes);
    for (size_t i = 0; i < pointer_count; i++) {
        if (!pointers[i])
            continue;
        allocation *memory = double_find(pointers[i], 0, cudaMemoryTypeDevice);
        REQUIRE(memory, "a kernel's pointers must be to device memory");
        work->memory[work->memory_count++] = memory;
    }
    STAILQ_INSERT_TAIL(&stream->tasks, work, link);
    stream->queued++;
}

static void run_until(cudaStream_t stream, uint64_t position) {
    for (; stream->done < position; stream->done++) {
        task *work = STAILQ_FIRST(&stream->tasks);
        STAILQ_REMOVE_HEAD(&stream->tasks, link);
        for (size_t i = 0; i < work->memory_count; i++)
            double_expose(work->memory[i]);
        work->run(work->data);
        free(work);
    }
    double_hide_all();
}

void double_drain_all(void) {
    for (cudaStream_t each = LIST_FIRST(&streams); each; each = LIST_NEXT(each, link))
        run_until(each, each->queued);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *out, unsigned flags) {
    LOCKED;
    REQUIRE(flags == cudaStreamNonBlocking, "a stream must not wait for the default stream");
    *out = double_new(sizeof **out);
    (*out)->device = double_current_device;
    STAILQ_INIT(&(*out)->tasks);
    LIST_INSERT_HEAD(&streams, *out, link);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    LOCKED;
    require_current(stream);
    double_counted->waits += stream->done < stream->queued;
    run_until(stream, stream->queued);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    LOCKED;
    require_current(stream);
    REQUIRE(stream->done == stream->queued, "a stream must be waited for before it is destroyed");
    LIST_REMOVE(stream, link);
    free(stream);
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *out, unsigned flags) {
    REQUIRE(flags == cudaEventDisableTiming, "events are not timed");
    *out = double_new(sizeof **out);
    (*out)->device = double_current_device;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    LOCKED;
    require_current(stream);
    REQUIRE(event->device == stream->device, "an event must be on its stream's device");
    event->stream = stream;
    event->position = stream->queued;
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    LOCKED;
    if (event->stream) {
        double_counted->waits += event->stream->done < event->position;
        run_until(event->stream, event->position);
    }
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    free(event);
    return cudaSuccess;
}

typedef struct {
    void *to;
    const void *from; /* NULL to fill with `value` */
    int value;
    size_t bytes;
} transfer;

static void run_transfer(void *data) {
    const transfer *job = data;
    if (job->from)
        memcpy(job->to, job->from, job->bytes);
    else
        memset(job->to, job->value, job->bytes);
}

static void enqueue_transfer(cudaStream_t stream, transfer job, const void *device_side) {
    REQUIRE(double_find(device_side, job.bytes, cudaMemoryTypeDevice),
            "the device's side must lie within one allocation");
    double_enqueue(stream, run_transfer, &job, sizeof job, &device_side, 1);
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t stream) {
    LOCKED;
    double_counted->memsets++;
    enqueue_transfer(stream, (transfer){.to = memory, .value = value, .bytes = bytes}, memory);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    LOCKED;
    bool upward = kind == cudaMemcpyHostToDevice;
    REQUIRE(double_find(upward ? from : to, bytes, cudaMemoryTypeHost),
            "the host's side must lie within one pinned allocation");
    double_counted->copies++;
    *(upward ? &double_counted->bytes_to_device : &double_counted->bytes_to_host) += bytes;
    enqueue_transfer(stream, (transfer){.to = to, .from = from, .bytes = bytes},
                     upward ? to : from);
    return cudaSuccess;
}
