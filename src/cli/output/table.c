#include "cli/output/table.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli/output/wipe.h"

typedef struct {
    int width;
    bool right;
} column;

struct table {
    column *columns;
    char **cells; /* the headings first */
    size_t column_count, cell_count;
};

/* UTF-8 characters, each taken to be one cell wide. */
static int text_width(const char *text) {
    int width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

static void add_cell(table *self, char *text) {
    size_t count = self->cell_count++;
    if ((count & (count - 1)) == 0)
        self->cells = must(reallocarray(self->cells, MAX(1, 2 * count), sizeof *self->cells));
    self->cells[count] = make_printable(text);
    column *place = &self->columns[count % self->column_count];
    place->width = MAX(place->width, text_width(text));
}

void table_column(table *self, const char *heading, bool right) {
    self->columns = must(reallocarray(self->columns, self->column_count + 1, sizeof(column)));
    self->columns[self->column_count++] = (column){.right = right};
    add_cell(self, must(strdup(heading)));
}

table *table_new(const char *headings) {
    table *self = must(calloc(1, sizeof *self));
    char *copy = headings ? must(strdup(headings)) : NULL;
    for (char *rest = copy; rest;) {
        const char *heading = strsep(&rest, "|");
        table_column(self, heading + (*heading == '>'), *heading == '>');
    }
    free(copy);
    return self;
}

void table_cell(table *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_cell(self, format_list(format, arguments));
    va_end(arguments);
}

static void print_row(const table *self, char *const *cells, size_t count, FILE *stream) {
    /* Blanks are held back until text follows them, so that no line ends in one. */
    int blanks = 0;
    for (size_t i = 0; i < count; i++) {
        int spare = self->columns[i].width - text_width(cells[i]);
        blanks += self->columns[i].right ? spare : 0;
        if (*cells[i]) {
            fprintf(stream, "%*s%s", blanks, "", cells[i]);
            blanks = 0;
        }
        blanks += 2 + (self->columns[i].right ? 0 : spare);
    }
}

static bool takes_bold(FILE *stream) {
    const char *terminal = getenv("TERM"), *plain = getenv("NO_COLOR");
    return isatty(fileno(stream)) && terminal && strcmp(terminal, "dumb") != 0 &&
           !(plain && *plain);
}

void table_print(table *self, FILE *stream) {
    progress_clear();
    fflush(stdout);
    for (size_t first = 0; first < self->cell_count; first += self->column_count) {
        bool bold = first == 0 && takes_bold(stream);
        fputs(bold ? "\033[1m" : "", stream);
        print_row(self, self->cells + first, MIN(self->column_count, self->cell_count - first),
                  stream);
        fputs(bold ? "\033[0m\n" : "\n", stream);
    }
    for (size_t i = 0; i < self->cell_count; i++)
        wipe_and_free(self->cells[i]);
    free(self->cells);
    free(self->columns);
    free(self);
}
