/* Turning a table's cells into numbers, digests and ids. */
#ifndef CASTOR_IO_TABLE_SHEET_H
#define CASTOR_IO_TABLE_SHEET_H

#include "base/region.h"
#include "castor/array.h"
#include "io/table/layout.h"

/* Neighbouring columns of the table that fill neighbouring columns of a matrix. */
typedef struct {
    size_t first, count;
    castor_dtype dtype; /* which every cell must fit; CASTOR_TEXT gives digests */
    double *values;     /* in the matrix's first row */
    size_t stride;
    const bool *takes_missing; /* one for each, or NULL if none does */
} column_run;

/* A column of a table in memory, which has one of the two. */
typedef struct {
    const double *numbers;
    const char *const *texts;
} given_column;

typedef struct {
    layout place;
    const char *const *names; /* of the columns, for messages; may be NULL */
    const column_run *runs;   /* in the table's order */
    size_t run_count;
    size_t most_rows;      /* the matrices and `ids` have room for one more */
    bool keeps_empty_rows; /* a row of empty cells is a sample */
    size_t id_column;
    const char **ids; /* NULL if there is no such column */
    region *memory;   /* for the ids */

    size_t rows, blank_rows; /* those found, and the blank ones between them */
} sheet;

/* A failure's message names the row and column. */
castor_status sheet_decode(sheet *self, const delimited *text);
castor_status sheet_take(sheet *self, const given_column *columns, size_t rows);

#endif
