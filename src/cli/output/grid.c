#include "cli/output/grid.h"

#include <csv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/output/wipe.h"

#define DIGITS "0123456789"

bool is_float(castor_dtype dtype) {
    return dtype == CASTOR_FLOAT16 || dtype == CASTOR_FLOAT32 || dtype == CASTOR_FLOAT64;
}

grid grid_start(bool csv) {
    progress_clear();
    return (grid){.table = csv ? NULL : table_new(NULL)};
}

static void separate(grid *self) {
    if (self->column++)
        putchar(',');
}

/* Such as MARCH1, Sept-2 or 3 Jan. */
static bool is_day_of_a_month(const char *text) {
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    static const char figures[] = DIGITS " ,./-";
    const char *word = text + strspn(text, figures);
    size_t length = strcspn(word, figures);
    if (length < 3 || word[length + strspn(word + length, figures)] || !strpbrk(text, DIGITS))
        return false;
    for (size_t i = 0; i < sizeof months / sizeof *months; i++)
        if (strncasecmp(word, months[i], length) == 0)
            return true;
    return false;
}

/* Whether a spreadsheet would run the text as a formula, or turn it into a date, a truth value or
 * a number that it writes another way, as it does with 007. */
static bool spreadsheet_alters(const char *text) {
    const char *first = text + strspn(text, " \t\r\n");
    size_t length = strlen(text), digits = strspn(text, DIGITS);
    if (digits == length)
        return length > 11 || (length > 1 && *text == '0');
    return (*first && strchr("=+-@", *first)) ||
           (digits && strspn(text, DIGITS ".,:/+-eE% ") == length) || is_day_of_a_month(text) ||
           strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0;
}

void grid_text(grid *self, const char *text) {
    if (self->table) {
        table_cell(self->table, "%s", text);
        return;
    }
    separate(self);
    char *cell = make_printable(format_text("%s%s", spreadsheet_alters(text) ? "'" : "", text));
    if (*cell && !strpbrk(cell, "\",; "))
        fputs(cell, stdout);
    else
        csv_fwrite(stdout, cell, strlen(cell));
    wipe_and_free(cell);
}

void grid_heading(grid *self, const char *text, bool numeric) {
    if (self->table)
        table_column(self->table, text, numeric);
    else
        grid_text(self, text);
}

void grid_number(grid *self, double value, castor_dtype dtype) {
    if (self->table) {
        table_cell(self->table, "%.*f", is_float(dtype) ? 4 : 0, value);
        return;
    }
    separate(self);
    printf(is_float(dtype) ? "%.9g" : "%.0f", value);
}

void grid_end_row(grid *self) {
    if (!self->table)
        putchar('\n');
    self->column = 0;
}

void grid_finish(grid *self) {
    if (self->table)
        table_print(self->table, stdout);
}

void grid_mention_rest(int64_t shown, int64_t samples) {
    if (shown < samples)
        printf("... and %" PRId64 " more in the output files\n", samples - shown);
}
