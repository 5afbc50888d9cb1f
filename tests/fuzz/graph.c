/* A stored graph comes from its owner, whom no daemon trusts. */
#include "support/lower.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    free(lower_stored(&(size_t){0}, data, size));
    return 0;
}
