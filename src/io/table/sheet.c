#include "io/table/sheet.h"

#include <locale.h>
#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/shape.h"
#include "base/status.h"
#include "base/util.h"
#include "io/elements.h"
#include "io/table/cell.h"

typedef struct {
    size_t row, column; /* from 1; the row is 0 for nowhere */
} position;

typedef struct {
    sheet *table;
    locale_t plain; /* the program's own locale may have a decimal comma */
    size_t values, rows;
    size_t blanks_held; /* blank rows count only once data follows them */
    bool row_is_filled;
    position gap; /* the row's first empty cell, a fault unless the whole row is blank */
    position marks[MARK_KINDS];
    cell cell;
} reader;

static castor_status refuse_at(position at, const char *reason) {
    return FAIL(CASTOR_INVALID, "row %zu, column %zu: %s", at.row, at.column, reason);
}

static castor_status take_number(reader *self, position at, const char *text) {
    castor_array *matrix = &self->table->matrix;
    if (self->cell.kind != CELL_NUMBER) {
        error_set("expected a number, found '%.40s'", text);
        return refuse_at(at, castor_error());
    }
    double value = strtod_l(self->cell.number, NULL, self->plain);
    if (!isfinite(value) || !element_fit(&value, matrix->dtype)) {
        error_set("expected %s, found a number that does not fit it",
                  castor_dtype_name(matrix->dtype));
        return refuse_at(at, castor_error());
    }
    if (!self->marks[self->cell.mark].row)
        self->marks[self->cell.mark] = at;
    if (self->values == self->table->place.filled_cells)
        return refuse_at(at, "the file changed while it was read");
    matrix->values[self->values++] = value;
    return CASTOR_OK;
}

static castor_status read_cell(void *context, size_t row, size_t column, const char *text) {
    reader *self = context;
    const layout *place = &self->table->place;
    if (row < place->first_row)
        return CASTOR_OK;
    position at = {row, column + 1};
    cell_classify(&self->cell, text);
    bool inside = column >= place->first_column && column < place->end_column;
    if (self->cell.kind == CELL_EMPTY) {
        if (inside && !self->gap.row)
            self->gap = at;
        return CASTOR_OK;
    }
    self->row_is_filled = true;
    if (self->gap.row)
        return refuse_at(self->gap, "the cell is empty");
    if (inside)
        return take_number(self, at, text);
    if (place->header_row && column < place->first_column)
        return CASTOR_OK;
    error_set("the row is longer than %s, which has %zu columns",
              place->header_row ? "the header" : "the table", place->end_column);
    return refuse_at(at, castor_error());
}

static castor_status read_row(void *context, size_t row, size_t cells) {
    reader *self = context;
    const layout *place = &self->table->place;
    /* A lone "" is how a table of one column writes an empty cell. */
    if (self->gap.row && (self->row_is_filled || (cells == 1 && place->end_column == 1)))
        return refuse_at(self->gap, "the cell is empty");
    if (self->row_is_filled && cells < place->end_column) {
        error_set("the row is short, with %zu of %zu columns", cells, place->end_column);
        return refuse_at((position){row, cells + 1}, castor_error());
    }
    if (self->row_is_filled) {
        self->rows++;
        self->table->blank_rows += self->blanks_held;
    }
    self->blanks_held = self->row_is_filled || !self->rows ? 0 : self->blanks_held + 1;
    self->row_is_filled = false;
    self->gap = (position){0};
    return CASTOR_OK;
}

/* One decimal mark holds for the whole file. Where no number shows it, semicolons between the
 * cells imply a comma, and other delimiters a point. */
static castor_status check_marks(const position marks[MARK_KINDS], char delimiter) {
    position point = marks[MARK_POINT], comma = marks[MARK_COMMA];
    if (point.row && comma.row) {
        bool comma_first =
            comma.row != point.row ? comma.row < point.row : comma.column < point.column;
        position first = comma_first ? comma : point;
        error_set("this number has a decimal %s, but row %zu, column %zu has a decimal %s",
                  comma_first ? "point" : "comma", first.row, first.column,
                  comma_first ? "comma" : "point");
        return refuse_at(comma_first ? point : comma, castor_error());
    }
    bool commas = comma.row || (!point.row && delimiter == ';');
    position doubt = marks[commas ? MARK_DOUBTFUL_POINT : MARK_DOUBTFUL_COMMA];
    if (!doubt.row)
        return CASTOR_OK;
    error_set("the %s may mark decimals or thousands; export the numbers without grouping, and "
              "with decimal %s",
              commas ? "point" : "comma", commas ? "commas" : "points");
    return refuse_at(doubt, castor_error());
}

static castor_status read_values(reader *self, const delimited *text) {
    TRY(delimited_visit(text, &(row_visitor){read_cell, read_row, self}));
    TRY(check_marks(self->marks, text->delimiter));
    const layout *place = &self->table->place;
    self->table->matrix.shape =
        *SHAPE((int64_t)self->rows, (int64_t)(place->end_column - place->first_column));
    return CASTOR_OK;
}

castor_status sheet_decode(sheet *out, const delimited *text, castor_dtype dtype, size_t expected) {
    *out = (sheet){0};
    TRY(layout_find(&out->place, text, expected));
    TRY(castor_array_zeros(&out->matrix, dtype, SHAPE((int64_t)out->place.filled_cells)));
    reader self = {.table = out, .plain = newlocale(LC_ALL_MASK, "C", NULL)};
    castor_status status = self.plain ? read_values(&self, text) : FAIL_NO_MEMORY();
    if (self.plain)
        freelocale(self.plain);
    sodium_memzero(&self.cell, sizeof self.cell);
    if (status != CASTOR_OK)
        castor_array_free(&out->matrix);
    return status;
}

static void mention(char note[CASTOR_NOTE_BYTES], size_t count, const char *what) {
    size_t used = strlen(note);
    if (count)
        snprintf(note + used, CASTOR_NOTE_BYTES - used, "%s %zu %s%s", used ? "," : "skipped",
                 count, what, count > 1 ? "s" : "");
}

void sheet_describe(char note[CASTOR_NOTE_BYTES], const sheet *self) {
    *note = '\0';
    mention(note, self->place.title_rows, "title row");
    mention(note, self->place.header_row > 0, "header row");
    mention(note, self->blank_rows, "blank row");
    mention(note, self->place.first_column, "unnamed column");
}
