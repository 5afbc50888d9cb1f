/* The double's copies and fills. */
#include <string.h>

#include "base/util.h"
#include "tests/cuda_double/internal.h"

typedef struct {
    void *to;
    const void *from; /* NULL to fill with `value` */
    int value;
    size_t bytes;
    loan *host; /* NULL if both sides are on the device */
} transfer;

static void run_transfer(void *data) {
    const transfer *job = data;
    if (job->host)
        double_claim(job->host);
    if (job->from)
        memcpy(job->to, job->from, job->bytes);
    else
        memset(job->to, job->value, job->bytes);
}

static void enqueue_transfer(cudaStream_t stream, transfer job, const void *read,
                             const void *written) {
    const void *sides[] = {read, written};
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        REQUIRE(!sides[i] || double_find(sides[i], job.bytes, cudaMemoryTypeDevice),
                "the device's side must lie within one allocation");
    double_enqueue(stream, run_transfer, &job, sizeof job, sides, COUNT_OF(sides));
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t stream) {
    ENTER;
    double_counted->memsets++;
    enqueue_transfer(stream, (transfer){.to = memory, .value = value, .bytes = bytes}, NULL,
                     memory);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    ENTER;
    bool upward = kind == cudaMemcpyHostToDevice, downward = kind == cudaMemcpyDeviceToHost;
    transfer job = {.to = to, .from = from, .bytes = bytes};
    if (upward || downward) {
        REQUIRE(double_find(upward ? from : to, bytes, cudaMemoryTypeHost),
                "the host's side must lie within one pinned allocation");
        *(upward ? &double_counted->bytes_to_device : &double_counted->bytes_to_host) += bytes;
        job.host = double_lend(upward ? from : to, bytes, downward);
    }
    double_counted->copies++;
    enqueue_transfer(stream, job, upward ? NULL : from, downward ? NULL : to);
    return cudaSuccess;
}
