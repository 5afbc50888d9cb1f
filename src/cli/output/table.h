/* Text in aligned columns. */
#ifndef CASTOR_CLI_OUTPUT_TABLE_H
#define CASTOR_CLI_OUTPUT_TABLE_H

#include <stdio.h>

#include "cli/output/report.h"

typedef struct table table;

/* `headings` names the columns, with '|' between. One that starts with '>' is aligned right, as
 * in "device|>seconds". With NULL, table_column adds them one at a time. */
table *table_new(const char *headings);
void table_column(table *self, const char *heading, bool right);

/* Fills the next cell, row by row. Control characters are replaced. */
void table_cell(table *self, const char *format, ...) PRINTF_LIKE(2);

/* Prints the table, and frees it. */
void table_print(table *self, FILE *stream);

#endif
