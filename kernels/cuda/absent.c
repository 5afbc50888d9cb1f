/* Takes the place of the rest of this folder in a build with no CUDA toolkit. */
#include "base/status.h"
#include "kernels/cuda/cuda.h"

#define REASON "this castor was built without CUDA"

castor_status cuda_device_count(int *count) {
    *count = 0;
    return FAIL(CASTOR_DEVICE, REASON);
}

castor_status cuda_backend_open(backend **out, int index) {
    *out = NULL;
    return FAIL(CASTOR_DEVICE, "cuda:%d is not available: " REASON, index);
}
