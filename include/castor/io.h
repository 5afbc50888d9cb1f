/* Arrays in files: NumPy's .npy, ONNX's .pb tensors, and tables in .csv, .tsv or .txt. */
#ifndef CASTOR_IO_H
#define CASTOR_IO_H

#include "castor/array.h"

#define CASTOR_MAX_INPUT_ELEMENTS ((int64_t)1 << 28)
#define CASTOR_MAX_INPUT_BYTES ((size_t)4 << 30)
#define CASTOR_NOTE_BYTES 200

/* Reads a file as it is. A table becomes a float64 matrix. The caller frees *out. */
CASTOR_API castor_status castor_array_read(castor_array *out, const char *path);

/* Reads a file as a model's input of this type and shape, in which a negative size is free. A NULL
 * shape takes any. One sample gains a batch axis, and each row of a table takes a sample's shape.
 * Numbers are rounded to a float type; for any other type they must be exact. Text from
 * a table is CASTOR_DIGEST. castor/table.h also has names and missing values. Unless it is NULL,
 * `note` gets a line that says which rows and columns of a table were not data, or no text. */
CASTOR_API castor_status castor_input_read(castor_array *out, char note[CASTOR_NOTE_BYTES],
                                           const char *path, castor_dtype dtype,
                                           const castor_shape *declared);

/* A file with one name a line, such as a class's or a column's, in UTF-8. Spaces around a name and
 * empty lines at the end are dropped. */
typedef struct castor_lines {
    const char *const *lines;
    size_t count;
} castor_lines;

CASTOR_API castor_status castor_lines_read(castor_lines **out, const char *path);

/* Accepts NULL. */
CASTOR_API void castor_lines_free(castor_lines *self);

/* Files that appear together when they are committed, or not at all. */
typedef struct castor_files castor_files;

CASTOR_API castor_status castor_files_create(castor_files **out);

/* These make the file's folder if it is missing. An array is written as .npy. */
CASTOR_API castor_status castor_files_add_array(castor_files *self, const char *path,
                                                const castor_array *array);
CASTOR_API castor_status castor_files_add_text(castor_files *self, const char *path,
                                               const char *text);

/* Writes UTF-8 texts, such as a batch's ids, as a .npy array of strings. */
CASTOR_API castor_status castor_files_add_texts(castor_files *self, const char *path,
                                                const char *const *texts, size_t count);

CASTOR_API castor_status castor_files_commit(castor_files *self);

/* Removes whatever was not committed. Accepts NULL. */
CASTOR_API void castor_files_free(castor_files *self);

#endif
