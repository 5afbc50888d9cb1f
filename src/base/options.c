#include "base/options.h"

#include <sodium.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"

castor_status options_read(void *out, size_t size, const void *given) {
    enum { LARGEST = 4096 };
    memset(out, 0, size);
    if (!given)
        return CASTOR_OK;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size || given_size > LARGEST)
        return FAIL(CASTOR_INVALID, "the options' size is not set");
    if (given_size > size && !sodium_is_zero((const uint8_t *)given + size, given_size - size))
        return FAIL(CASTOR_INVALID, "an option is set that castor %s does not have",
                    castor_version());
    memcpy(out, given, MIN(given_size, size));
    return CASTOR_OK;
}
