/* The double's devices, settings and counts. */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/cuda_double/internal.h"

double_counts *double_counted;
_Thread_local int double_current_device;
cudaError_t double_errors[DOUBLE_DEVICES];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A shared mapping can be read while the process runs, and after it is killed. */
static double_counts *make_counts(void) {
    const char *folder = getenv("CUDA_DOUBLE_COUNTS");
    if (!folder)
        return double_new(sizeof(double_counts));
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d", folder, (int)getpid());
    int file = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    REQUIRE(file >= 0 && ftruncate(file, sizeof(double_counts)) == 0,
            "CUDA_DOUBLE_COUNTS must name a folder that can be written");
    void *counts = mmap(NULL, sizeof(double_counts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    REQUIRE(counts != MAP_FAILED, "the counts must be mapped");
    close(file);
    return counts;
}

int double_lock(void) {
    pthread_mutex_lock(&lock);
    if (!double_counted)
        double_counted = make_counts();
    return 0;
}

void double_unlock(const int *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

void double_abort(const char *function, const char *rule) {
    fprintf(stderr, "CUDA double: in %s: %s\n", function, rule);
    abort();
}

void *double_new(size_t bytes) {
    void *memory = calloc(1, bytes);
    REQUIRE(memory, "the host must have memory");
    return memory;
}

double_counts double_counts_now(void) {
    LOCKED;
    return *double_counted;
}

bool double_setting_is(const char *variable, const char *value) {
    const char *found = getenv(variable);
    return found && strcmp(found, value) == 0;
}

bool double_has_fault(const char *name) {
    return double_setting_is("CUDA_DOUBLE_FAULT", name);
}

bool double_idles(bool large) {
    static bool idle[DOUBLE_DEVICES];
    idle[double_current_device] |= large && double_has_fault("idle");
    return idle[double_current_device];
}

static bool is_large(void) {
    return double_setting_is("CUDA_DOUBLE_SIZE", "h100");
}

size_t double_device_bytes(void) {
    return (size_t)(is_large() ? 80 : 1) << 30;
}

const char *cudaGetErrorString(cudaError_t error) {
    if (error == cudaErrorIllegalAddress)
        return "an illegal memory access was encountered";
    return error == cudaErrorLaunchOutOfResources ? "too many resources requested for launch"
                                                  : "another error";
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = double_has_fault("old-driver") ? 12040 : CUDART_VERSION;
    if (double_has_fault("no-driver"))
        *version = 0;
    return cudaSuccess;
}

/* Like the real one, it leaves the count unwritten when it fails. */
cudaError_t cudaGetDeviceCount(int *count) {
    if (double_has_fault("no-driver") || double_has_fault("old-driver"))
        return cudaErrorInsufficientDriver;
    if (double_has_fault("no-device"))
        return cudaErrorNoDevice;
    *count = DOUBLE_DEVICES;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    REQUIRE(device >= 0 && device < DOUBLE_DEVICES, "the device must exist");
    *properties = (struct cudaDeviceProp){.name = "CUDA test double",
                                          .totalGlobalMem = double_device_bytes(),
                                          .major = double_has_fault("old-device") ? 7 : 9,
                                          .multiProcessorCount = is_large() ? 132 : 1};
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    REQUIRE(device >= 0 && device < DOUBLE_DEVICES, "the device must exist");
    double_current_device = device;
    return cudaSuccess;
}
