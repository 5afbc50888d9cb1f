/* Files for the readers to read, and checks of what they made of them. */
#ifndef CASTOR_TESTS_IO_SCRATCH_H
#define CASTOR_TESTS_IO_SCRATCH_H

#include "base/shape.h"
#include "castor/io.h"
#include "tests/support/folder.h"

/* Returns `path`. */
const char *scratch_file(const char *path, const void *bytes, size_t size);

/* Frees the array. */
void expect_array(castor_array *got, const castor_shape *shape, const double *values,
                  const char *what);

void expect_refusal(castor_status status, const char *words, const char *what);

#endif
