/* Ordering an instance's streams, and waiting for them. */
#include "base/status.h"
#include "kernels/cuda/instance.h"

castor_status cuda_failure(const cuda_instance *self) {
    if (self->failure == cudaSuccess)
        return CASTOR_OK;
    return FAIL(CASTOR_DEVICE, "%s failed while %s: %s", self->base.name, self->failed_task,
                cudaGetErrorString(self->failure));
}

static void make_stream(cuda_instance *self, cudaStream_t *out) {
    cudaStream_t made = NULL;
    if (cuda_enter(self) &&
        cuda_note(self, cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), "making a stream"))
        *out = made;
}

void cuda_make_event(cuda_instance *self, cudaEvent_t *out) {
    cudaEvent_t made = NULL;
    if (cuda_enter(self) &&
        cuda_note(self, cudaEventCreateWithFlags(&made, cudaEventDisableTiming), "making an event"))
        *out = made;
}

void cuda_drop_event(cudaEvent_t event) {
    if (event)
        cudaEventDestroy(event);
}

castor_status cuda_streams_open(cuda_instance *self) {
    make_stream(self, &self->stream);
    make_stream(self, &self->uploads);
    make_stream(self, &self->downloads);
    cuda_make_event(self, &self->handover);
    for (size_t i = 0; i < MARK_EVENTS; i++)
        cuda_make_event(self, &self->marks[i]);
    return cuda_failure(self);
}

void cuda_streams_close(cuda_instance *self) {
    cudaStream_t streams[] = {self->stream, self->uploads, self->downloads};
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        if (streams[i])
            cudaStreamDestroy(streams[i]);
    cuda_drop_event(self->handover);
    for (size_t i = 0; i < MARK_EVENTS; i++)
        cuda_drop_event(self->marks[i]);
}

void cuda_follow(cuda_instance *self, cudaStream_t later, cudaStream_t earlier) {
    if (cuda_note(self, cudaEventRecord(self->handover, earlier), "ordering work"))
        cuda_note(self, cudaStreamWaitEvent(later, self->handover, 0), "ordering work");
}

/* The stream whose end is the end of all work so far. Uploads always come before `stream`'s. */
static cudaStream_t last_stream(cuda_instance *self) {
    if (!self->downloading)
        return self->stream;
    cuda_follow(self, self->downloads, self->stream);
    return self->downloads;
}

/* Only after a failure can one stream still be busy when the last has ended. */
void cuda_finish(cuda_instance *self) {
    cuda_note(self, cudaStreamSynchronize(last_stream(self)), "computing");
    cudaStream_t streams[] = {self->uploads, self->stream, self->downloads};
    for (size_t i = 0; i < COUNT_OF(streams) && self->failure != cudaSuccess; i++)
        cudaStreamSynchronize(streams[i]);
    self->downloading = false;
    self->staging.used = 0;
    self->reached = self->marked;
}

castor_status cuda_sync(backend *self) {
    cuda_instance *gpu = cuda_instance_of(self);
    cuda_enter(gpu);
    cuda_finish(gpu);
    return cuda_failure(gpu);
}

/* Marks are reached in order, so an event that has gone to a later mark still serves. */
static cudaEvent_t event_of(const cuda_instance *self, work_mark mark) {
    return self->marks[mark % MARK_EVENTS];
}

work_mark cuda_mark(backend *self) {
    cuda_instance *gpu = cuda_instance_of(self);
    gpu->marked++;
    if (cuda_enter(gpu))
        cuda_note(gpu, cudaEventRecord(event_of(gpu, gpu->marked), last_stream(gpu)),
                  "ordering work");
    return gpu->marked;
}

bool cuda_reached(backend *self, work_mark mark) {
    cuda_instance *gpu = cuda_instance_of(self);
    if (mark <= gpu->reached || !cuda_enter(gpu))
        return true;
    cudaError_t result = cudaEventQuery(event_of(gpu, mark));
    if (result == cudaErrorNotReady)
        return false;
    if (cuda_note(gpu, result, "computing"))
        gpu->reached = mark;
    return true;
}

castor_status cuda_await(backend *self, work_mark mark) {
    cuda_instance *gpu = cuda_instance_of(self);
    if (mark > gpu->reached && cuda_enter(gpu) &&
        cuda_note(gpu, cudaEventSynchronize(event_of(gpu, mark)), "computing"))
        gpu->reached = mark;
    return cuda_failure(gpu);
}
