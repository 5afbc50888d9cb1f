#include "io/table/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/status.h"
#include "io/npy.h"
#include "io/text.h"

bool path_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

/* A pipe, such as /dev/stdin, has no extension. */
bool castor_path_is_table(const char *path) {
    return path && (path_has_extension(path, "csv") || path_has_extension(path, "tsv") ||
                    path_has_extension(path, "txt") || !strchr(basename(path), '.'));
}

static castor_status examine(castor_table *self) {
    if (self->file.size == 0)
        return FAIL(CASTOR_INVALID, "the file is empty");
    self->is_array = npy_has_magic(self->file.data, self->file.size) ||
                     path_has_extension(self->path, "npy") || path_has_extension(self->path, "pb");
    if (!self->is_array && !castor_path_is_table(self->path))
        return FAIL(CASTOR_INVALID, "expected a .npy, .csv, .tsv or .pb file");
    return self->is_array ? CASTOR_OK : text_to_utf8(&self->file, &self->encoding);
}

castor_status table_open(castor_table **out, file_bytes *file, const char *path) {
    castor_status status = castor_table_create(out, 0);
    if (status != CASTOR_OK) {
        file_unload(file);
        return status;
    }
    (*out)->file = *file;
    (*out)->path = region_text(&(*out)->memory, path);
    status = (*out)->path ? examine(*out) : CASTOR_NO_MEMORY;
    if (status == CASTOR_OK)
        return CASTOR_OK;
    castor_table_free(*out);
    *out = NULL;
    return FAIL(status, "%s: %s", path, castor_error());
}

castor_status castor_table_read(castor_table **out, const char *path) {
    REFUSE_NULL_OUT(out);
    REFUSE_NULL(path);
    file_bytes file;
    TRY(file_load(&file, path, CASTOR_MAX_INPUT_BYTES));
    return table_open(out, &file, path);
}

castor_status castor_table_create(castor_table **out, size_t rows) {
    REFUSE_NULL_OUT(out);
    if (rows > (size_t)CASTOR_MAX_INPUT_ELEMENTS)
        return FAIL(CASTOR_INVALID, "a table has at most %" PRId64 " cells",
                    CASTOR_MAX_INPUT_ELEMENTS);
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_NO_MEMORY();
    (*out)->rows = rows;
    return CASTOR_OK;
}

static castor_status add_column(castor_table *self, const char *name, given_column column) {
    REFUSE_NULL(self);
    if (self->path)
        return FAIL(CASTOR_INVALID, "a table from a file takes no more columns");
    if (self->rows && !column.numbers && !column.texts)
        return FAIL(CASTOR_INVALID, "column %zu has NULL for its values", self->column_count + 1);
    size_t count = self->column_count;
    given_column *columns = region_grow(&self->memory, self->columns, count, sizeof *columns);
    const char **names = region_grow(&self->memory, self->names, count, sizeof *names);
    const char *copy = name ? region_text(&self->memory, name) : NULL;
    if (!columns || !names || (name && !copy))
        return CASTOR_NO_MEMORY;
    (self->columns = columns)[count] = column;
    (self->names = names)[count] = copy;
    self->column_count++;
    return CASTOR_OK;
}

castor_status castor_table_add_numbers(castor_table *self, const char *name, const double *values) {
    return add_column(self, name, (given_column){.numbers = values});
}

castor_status castor_table_add_texts(castor_table *self, const char *name,
                                     const char *const *texts) {
    return add_column(self, name, (given_column){.texts = texts});
}

void castor_table_free(castor_table *self) {
    if (!self)
        return;
    file_unload(&self->file);
    region_free(&self->memory);
    free(self);
}
