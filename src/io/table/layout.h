/* Where the data lies in a table: below any title and header, and right of any index column. */
#ifndef CASTOR_IO_TABLE_LAYOUT_H
#define CASTOR_IO_TABLE_LAYOUT_H

#include "io/table/rows.h"

/* Titles and the header are among the first rows that are not blank. */
enum { ROWS_SURVEYED = 100 };

typedef struct {
    size_t title_rows;
    size_t header_row; /* 0 if there is none */
    size_t first_row;
    size_t first_column, end_column;
} layout;

/* `expected` is the number of columns that the model takes, or 0. It decides only whether empty
 * cells at the edge of a table with no header are gaps in the data. */
castor_status layout_find(layout *out, const delimited *text, size_t expected);

#endif
