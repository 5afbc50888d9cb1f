/* Splitting delimited text into rows and cells. */
#ifndef CASTOR_IO_TABLE_ROWS_H
#define CASTOR_IO_TABLE_ROWS_H

#include <stdbool.h>
#include <stddef.h>

#include "castor/status.h"

typedef struct {
    const unsigned char *bytes;
    size_t size;
    char delimiter;    /* a space stands for any number of them */
    bool keeps_spaces; /* around a cell that has no quotes */
} delimited;

/* Drops UTF-8's byte-order mark and finds the delimiter. `columns` is how many are expected, or 0.
 */
void delimited_open(delimited *out, const unsigned char *bytes, size_t size, size_t columns);

/* No more rows than this have `columns` cells. */
size_t delimited_most_rows(const delimited *self, size_t columns);

/* Rows are numbered from 1, as in a spreadsheet, and columns from 0. `cell` is called for each
 * cell, then `row` with their count, which is 0 for a line with nothing on it. */
typedef struct {
    castor_status (*cell)(void *context, size_t row, size_t column, const char *text);
    castor_status (*row)(void *context, size_t row, size_t cells);
    void *context;
} row_visitor;

/* What a visitor returns once it has seen enough. */
#define VISIT_ENDS CASTOR_CANCELLED

/* Stops at the first failure. */
castor_status delimited_visit(const delimited *self, const row_visitor *visitor);

#endif
