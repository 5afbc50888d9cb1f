/* Rows of cells on standard output, as a table or as CSV. The first row holds the headings. */
#ifndef CASTOR_CLI_OUTPUT_GRID_H
#define CASTOR_CLI_OUTPUT_GRID_H

#include "cli/output/table.h"

typedef struct {
    table *table; /* NULL for CSV */
    size_t column;
} grid;

grid grid_start(bool csv);

/* `numeric` says how a table aligns the column. */
void grid_heading(grid *self, const char *text, bool numeric);
void grid_text(grid *self, const char *text);
void grid_number(grid *self, double value, castor_dtype dtype);
void grid_end_row(grid *self);
void grid_finish(grid *self);

/* A table that is only a preview of the files stops after this many samples. */
enum { BRIEF_SAMPLES = 10 };
void grid_mention_rest(int64_t shown, int64_t samples);

bool is_float(castor_dtype dtype);

#endif
