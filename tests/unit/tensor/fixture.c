#include "tests/unit/tensor/fixture.h"

#include <stdlib.h>
#include <string.h>

void with_device(const char *name, void (*body)(castor_device *device)) {
    castor_device *device = NULL;
    OK(castor_device_open(&device, name));
    body(device);
    cr_assert_eq(device->references, 1, "a tensor outlived the test");
    castor_device_close(device);
}

castor_tensor *counting(uint64_t first, const castor_shape *shape, castor_device *device) {
    size_t count = (size_t)castor_shape_count(shape);
    uint64_t *words = calloc(count + 1, sizeof *words);
    for (size_t i = 0; i < count; i++)
        words[i] = first + i;
    castor_tensor *out = NULL;
    OK(castor_tensor_from_values(&out, words, count, shape, device));
    free(words);
    return out;
}

void assert_refused(castor_status status, const char *words) {
    cr_assert_eq(status, CASTOR_INVALID, "expected '%s'", words);
    cr_assert(strstr(castor_error(), words), "%s", castor_error());
}

void assert_holds(const castor_tensor *tensor, const uint64_t *words, size_t count) {
    uint64_t *found = calloc(count + 1, sizeof *found);
    OK(castor_tensor_read(found, count, tensor));
    for (size_t i = 0; i < count; i++)
        if (found[i] != words[i])
            cr_assert_fail("word %zu is %lu, not %lu", i, found[i], words[i]);
    free(found);
}
