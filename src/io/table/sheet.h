/* Tables of numbers, as spreadsheets and programs export them. */
#ifndef CASTOR_IO_TABLE_SHEET_H
#define CASTOR_IO_TABLE_SHEET_H

#include "castor/io.h"
#include "io/table/layout.h"

typedef struct {
    castor_array matrix;
    layout place;
    size_t blank_rows; /* between rows of data */
} sheet;

/* Every cell must fit `dtype`. `expected` is as for layout_find. On failure *out holds nothing to
 * free, and the message names the row and column. */
castor_status sheet_decode(sheet *out, const delimited *text, castor_dtype dtype, size_t expected);

/* Says which rows and columns were not data, or writes no text if there were none. */
void sheet_describe(char note[CASTOR_NOTE_BYTES], const sheet *self);

#endif
