/* A .npy file. What is accepted must keep its shape when it is written and read again. */
#include "io/npy.h"

#include "base/shape.h"
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    castor_array array, again;
    if (npy_decode(&array, data, size) != CASTOR_OK)
        return 0;
    char *written = NULL;
    FILE *file = open_memstream(&written, &size);
    castor_status status = npy_write(file, &array);
    fclose(file);
    if (status == CASTOR_OK) {
        MUST(npy_decode(&again, (const uint8_t *)written, size));
        REQUIRE(array.dtype == CASTOR_TEXT || shape_equal(&array.shape, &again.shape));
        castor_array_free(&again);
    }
    free(written);
    castor_array_free(&array);
    return 0;
}
