/* The devices that hold tensors and compute on them. Asking what is there never aborts: a missing
 * driver or GPU is an answer, and castor_error() gives the reason. */
#ifndef CASTOR_DEVICE_H
#define CASTOR_DEVICE_H

#include <stdbool.h>

#include "castor/status.h"

typedef enum castor_device_kind { CASTOR_CPU = 0, CASTOR_CUDA = 1 } castor_device_kind;

/* An open device. Any number of threads may use one at once. */
typedef struct castor_device castor_device;

/* The GPUs that the driver shows. If there are none, castor_error() says why. */
CASTOR_API int castor_cuda_device_count(void);

/* Whether some GPU opens and passes its known-answer check. If not, castor_error() says why. */
CASTOR_API bool castor_cuda_is_available(void);

/* Opens "cpu", "cuda" (which is "cuda:0"), "cuda:N" or "auto". A malformed name is CASTOR_INVALID,
 * and a device that is missing or computes wrongly is CASTOR_DEVICE. The caller owns *out, which
 * is NULL on failure. */
CASTOR_API castor_status castor_device_open(castor_device **out, const char *name);

/* Opens the first GPU that works, or else the CPU. The same as the name "auto". */
CASTOR_API castor_status castor_cuda_if_available(castor_device **out);

/* Gives up the handle. The device stays open until its last tensor is freed. Accepts NULL. */
CASTOR_API void castor_device_close(castor_device *self);

CASTOR_API castor_device_kind castor_device_kind_of(const castor_device *self);

/* The N of "cuda:N", and 0 for the CPU. */
CASTOR_API int castor_device_index(const castor_device *self);

/* "cpu" or "cuda:1". Like the description, it lasts as long as the device. */
CASTOR_API const char *castor_device_name(const castor_device *self);

/* The processor, and which kernels run on it. */
CASTOR_API const char *castor_device_description(const castor_device *self);

/* Whether two handles name the same device. */
CASTOR_API bool castor_device_equal(const castor_device *a, const castor_device *b);

#endif
