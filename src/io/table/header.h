/* Finding a table's header by the names that it should have, and reading it. */
#ifndef CASTOR_IO_TABLE_HEADER_H
#define CASTOR_IO_TABLE_HEADER_H

#include "io/table/layout.h"
#include "io/table/names.h"

/* Takes for the header the early row that has most of the `wanted` names, and may change the
 * delimiter to one that shows more. Leaves out->header_row 0 if no row has any. */
castor_status header_find(layout *out, delimited *text, const name_index *wanted);

/* For a table of words alone, with no name to go by. Categories recur and headings do not. */
castor_status header_guess(layout *out, const delimited *text);

/* One name for each column below place->end_column, and NULL for a column that has none. *padded
 * says whether they have spaces around them. */
castor_status header_read(const char *const **out, bool *padded, region *memory,
                          const delimited *text, const layout *place);

#endif
