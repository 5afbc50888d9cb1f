#include "scratch.h"

#include <stdio.h>
#include <string.h>

const char *scratch_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "w");
    cr_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    return path;
}

void expect_array(castor_array *got, const castor_shape *shape, const double *values,
                  const char *what) {
    bool shaped = got->values && shape_equal(&got->shape, shape);
    cr_expect(shaped, "%s gave %s: %s", what, shape_format(&got->shape).text, castor_error());
    for (int64_t i = 0; shaped && i < castor_shape_count(shape); i++)
        cr_expect(got->values[i] == values[i], "%s gave %g for %g", what, got->values[i],
                  values[i]);
    castor_array_free(got);
}

void expect_refusal(castor_status status, const char *words, const char *what) {
    cr_expect(status == CASTOR_INVALID && strstr(castor_error(), words),
              "%s: wanted '%s', got status %d, '%s'", what, words, status, castor_error());
}
