/* Each test works in an empty folder of its own. */
#ifndef CASTOR_TESTS_IO_SCRATCH_H
#define CASTOR_TESTS_IO_SCRATCH_H

#include <criterion/criterion.h>

#include "base/shape.h"
#include "castor/io.h"

void scratch_enter(void);
void scratch_leave(void);
#define SCRATCH_SUITE(name) \
    TestSuite(name, .init = scratch_enter, .fini = scratch_leave, .timeout = 60)

/* Returns `path`. */
const char *scratch_file(const char *path, const void *bytes, size_t size);

/* Frees the array. */
void expect_array(castor_array *got, const castor_shape *shape, const double *values,
                  const char *what);

void expect_refusal(castor_status status, const char *words, const char *what);

#endif
