/* NumPy's file format, versions 1 to 3. */
#ifndef CASTOR_IO_NPY_H
#define CASTOR_IO_NPY_H

#include <stdbool.h>
#include <stdio.h>

#include "castor/array.h"

bool npy_has_magic(const unsigned char *bytes, size_t size);

/* Allocates only once the header agrees with `size`. On failure *out holds nothing to free. */
castor_status npy_decode(castor_array *out, const unsigned char *bytes, size_t size);

/* Text is as wide as its longest string. The caller checks the stream for errors. */
castor_status npy_write(FILE *stream, const castor_array *array);

/* UTF-8 texts as a list of strings. */
void npy_write_texts(FILE *stream, const char *const *texts, size_t count);

#endif
