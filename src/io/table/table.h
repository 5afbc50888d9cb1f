/* A table, and how its columns are dealt out to the arrays that a caller wants. */
#ifndef CASTOR_IO_TABLE_TABLE_H
#define CASTOR_IO_TABLE_TABLE_H

#include "base/file.h"
#include "castor/table.h"
#include "io/table/sheet.h"

struct castor_table {
    region memory;
    /* Of a file, which may also hold one array. */
    const char *path, *encoding;
    file_bytes file;
    bool is_array;
    /* Of a table in memory. */
    given_column *columns;
    const char **names;
    size_t column_count, rows;
};

bool path_has_extension(const char *path, const char *extension);

/* Takes `file`, even on failure. */
castor_status table_open(castor_table **out, file_bytes *file, const char *path);

/* One array to fill. */
typedef struct {
    const char *label;
    castor_dtype dtype;           /* 0 keeps an array's own, and gives a table's as float64 */
    const castor_shape *declared; /* NULL for a matrix */
    size_t columns;               /* 0 takes all that are left */
    const char *const *names;     /* one for each column, or NULL to go by position */
    bool name_is_hint;            /* without such a column it goes by position too */
    bool optional;                /* without such a column it is zeros */
    /* One for each column, or NULL if none does. For 0 columns, one for all. */
    const bool *takes_missing;
} table_target;

typedef struct {
    castor_batch shown;
    castor_array *arrays;
    region memory;
    bool by_position; /* the header's names were not used */
} table_batch;

/* `id` may be NULL. The note says what was skipped. Messages start with the file's path. */
castor_status table_fill(table_batch **out, const castor_table *self, const table_target *targets,
                         size_t count, const char *id);

/* Adds a clause to the note. */
castor_status batch_mention(table_batch *self, const char *clause);

#endif
