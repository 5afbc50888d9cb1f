/* The CUDA backend. A build with no toolkit has the same two functions, and no devices. */
#ifndef CASTOR_KERNELS_CUDA_CUDA_H
#define CASTOR_KERNELS_CUDA_CUDA_H

#include "kernels/backend.h"

/* With no device, sets *count to 0 and fails with CASTOR_DEVICE and the reason. Never aborts. */
castor_status cuda_device_count(int *count);

/* Opens an instance on "cuda:<index>". The first opening of a device in a process compares it
 * with the CPU. A device that is missing or differs is CASTOR_DEVICE, and leaves *out NULL. */
castor_status cuda_backend_open(backend **out, int index);

#endif
