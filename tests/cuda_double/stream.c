/* The double's streams and events. Queued work runs as late as CUDA allows: when its own stream, or
 * an event or a stream behind it, is waited for. */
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
    uint64_t number, queued, done;
};

/* A place in a stream. It may outlast the stream, whose work is then done. */
typedef struct {
    uint64_t stream, position; /* the stream's number, or 0 for none */
} place;

struct CUevent_st {
    int device;
    place recorded;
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

/* NULL if all before the place is done. */
static cudaStream_t stream_behind(const place *at) {
    for (cudaStream_t each = LIST_FIRST(&streams); each; each = LIST_NEXT(each, link))
        if (each->number == at->stream && each->done < at->position)
            return each;
    return NULL;
}

static void reach(void *at) {
    cudaStream_t stream = stream_behind(at);
    if (stream)
        run_until(stream, ((const place *)at)->position);
}

/* Every call that may block the host comes here, and counts if anything is left to do. */
static cudaError_t wait_for(place at, int device) {
    double_counted->waits += stream_behind(&at) != NULL;
    reach(&at);
    return double_errors[device];
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *out, unsigned flags) {
    static uint64_t made;
    ENTER;
    REQUIRE(flags == cudaStreamNonBlocking, "a stream must not wait for the default stream");
    *out = double_new(sizeof **out);
    (*out)->device = double_current_device;
    (*out)->number = ++made;
    STAILQ_INIT(&(*out)->tasks);
    LIST_INSERT_HEAD(&streams, *out, link);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    LOCKED;
    require_current(stream);
    return wait_for((place){stream->number, stream->queued}, stream->device);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    ENTER;
    require_current(stream);
    REQUIRE(flags == 0, "a wait for an event takes no flags");
    if (stream_behind(&event->recorded))
        double_enqueue(stream, reach, &event->recorded, sizeof event->recorded, NULL, 0);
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
    ENTER;
    require_current(stream);
    REQUIRE(event->device == stream->device, "an event must be on its stream's device");
    event->recorded = (place){stream->number, stream->queued};
    return cudaSuccess;
}

/* Asking makes nothing happen, so a loop that asks cannot stand in for a wait. */
cudaError_t cudaEventQuery(cudaEvent_t event) {
    LOCKED;
    if (double_setting_is("CUDA_DOUBLE_PACE", "quick"))
        reach(&event->recorded);
    if (double_errors[event->device] != cudaSuccess)
        return double_errors[event->device];
    return stream_behind(&event->recorded) ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    LOCKED;
    return wait_for(event->recorded, event->device);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    free(event);
    return cudaSuccess;
}
