#include "io/table/sheet.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "castor/io.h"
#include "io/elements.h"
#include "io/table/cell.h"
#include "plan/form.h"

typedef struct {
    size_t row, column; /* from 1; the row is 0 for nowhere */
} position;

typedef struct {
    sheet *table;
    locale_t plain;     /* the program's own locale may have a decimal comma */
    size_t run;         /* the first that the row in hand has not passed */
    size_t blanks_held; /* blank rows count only once data follows them */
    bool row_is_filled;
    position gap; /* the row's first empty cell, a fault unless the whole row is blank */
    position marks[MARK_KINDS];
    cell cell;
} reader;

static castor_status refuse_at(const reader *self, position at, const char *reason) {
    const sheet *table = self->table;
    const char *name =
        table->names && at.column <= table->place.end_column ? table->names[at.column - 1] : NULL;
    if (name)
        return FAIL(CASTOR_INVALID, "row %zu, column %zu: %s (under '%.60s')", at.row, at.column,
                    reason, name);
    return FAIL(CASTOR_INVALID, "row %zu, column %zu: %s", at.row, at.column, reason);
}

/* Where a cell's value goes. */
typedef struct {
    double *value; /* NULL if nowhere */
    castor_dtype dtype;
    bool takes_missing;
} slot;

static slot slot_of(reader *self, size_t column) {
    const sheet *table = self->table;
    const column_run *run = NULL;
    for (; !run && self->run < table->run_count; self->run += !run)
        if (column < table->runs[self->run].first + table->runs[self->run].count)
            run = &table->runs[self->run];
    if (!run || column < run->first)
        return (slot){0};
    column -= run->first;
    return (slot){run->values + table->rows * run->stride + column, run->dtype,
                  run->takes_missing && run->takes_missing[column]};
}

static castor_status store_number(const reader *self, position at, slot to, double value) {
    if (isinf(value) || (!isnan(value) && !element_fit(&value, to.dtype))) {
        error_set("expected %s, found a number that does not fit it", castor_dtype_name(to.dtype));
        return refuse_at(self, at, castor_error());
    }
    *to.value = value;
    return CASTOR_OK;
}

/* The cell has been classified. */
static castor_status take_number(reader *self, position at, slot to, const char *text) {
    if (self->cell.kind != CELL_NUMBER && to.takes_missing && cell_is_absent(text, false))
        return store_number(self, at, to, NAN);
    if (self->cell.kind != CELL_NUMBER) {
        error_set("expected a number, found '%.40s'", text);
        return refuse_at(self, at, castor_error());
    }
    if (!self->marks[self->cell.mark].row)
        self->marks[self->cell.mark] = at;
    double value = strtod_l(self->cell.number, NULL, self->plain);
    return store_number(self, at, to, value);
}

static castor_status take_id(const reader *self, size_t column, const char *text) {
    sheet *table = self->table;
    if (!table->ids || column != table->id_column)
        return CASTOR_OK;
    table->ids[table->rows] = region_text(table->memory, text);
    return table->ids[table->rows] ? CASTOR_OK : CASTOR_NO_MEMORY;
}

static castor_status read_cell(void *context, size_t row, size_t column, const char *text) {
    reader *self = context;
    const layout *place = &self->table->place;
    if (row < place->first_row)
        return CASTOR_OK;
    position at = {row, column + 1};
    slot to = slot_of(self, column);
    cell_classify(&self->cell, text);
    bool empty = self->cell.kind == CELL_EMPTY;
    self->row_is_filled |= !empty;
    if (!empty && self->gap.row)
        return refuse_at(self, self->gap, "the cell is empty");
    TRY(take_id(self, column, text));
    if (to.dtype == CASTOR_TEXT)
        *to.value = text_digest(text, strlen(text), cell_is_absent(text, true));
    else if (to.value && (!empty || to.takes_missing))
        return take_number(self, at, to, text);
    else if (to.value && !self->gap.row)
        self->gap = at;
    if (empty ||
        (column < place->end_column && (place->header_row || column >= place->first_column)))
        return CASTOR_OK;
    error_set("the row is longer than %s, which has %zu columns",
              place->header_row ? "the header" : "the table", place->end_column);
    return refuse_at(self, at, castor_error());
}

static castor_status count_row(reader *self) {
    self->run = 0;
    if (self->table->rows++ < self->table->most_rows)
        return CASTOR_OK;
    return FAIL(CASTOR_INVALID, "it is over the limit of %" PRId64 " cells",
                CASTOR_MAX_INPUT_ELEMENTS);
}

static castor_status read_row(void *context, size_t row, size_t cells) {
    reader *self = context;
    sheet *table = self->table;
    const layout *place = &table->place;
    bool sample = self->row_is_filled || (table->keeps_empty_rows && row >= place->first_row &&
                                          cells > 0 && cells >= place->end_column);
    /* A lone "" is how a table of one column writes an empty cell. */
    if (self->gap.row && (sample || (cells == 1 && place->end_column == 1)))
        return refuse_at(self, self->gap, "the cell is empty");
    if (sample && cells < place->end_column) {
        error_set("the row is short, with %zu of %zu columns", cells, place->end_column);
        return refuse_at(self, (position){row, cells + 1}, castor_error());
    }
    if (sample) {
        TRY(count_row(self));
        table->blank_rows += self->blanks_held;
    }
    self->blanks_held = sample || !table->rows ? 0 : self->blanks_held + 1;
    self->row_is_filled = false;
    self->gap = (position){0};
    self->run = 0;
    return CASTOR_OK;
}

/* ---- A table in memory ---- */

static castor_status take_given(reader *self, const given_column *given, size_t row,
                                size_t column) {
    position at = {row + 1, column + 1};
    slot to = slot_of(self, column);
    double number = given->numbers ? given->numbers[row] : 0;
    const char *text = given->numbers ? self->cell.number : given->texts[row];
    bool missing = !text || isnan(number);
    if (given->numbers &&
        (to.dtype == CASTOR_TEXT || (self->table->ids && column == self->table->id_column))) {
        locale_t own = uselocale(self->plain);
        snprintf(self->cell.number, sizeof self->cell.number,
                 number == trunc(number) ? "%.0f" : "%.15g", number);
        uselocale(own);
    }
    text = missing ? "" : text;
    TRY(take_id(self, column, text));
    if (to.dtype == CASTOR_TEXT)
        *to.value = text_digest(text, strlen(text), missing);
    if (!to.value || to.dtype == CASTOR_TEXT)
        return CASTOR_OK;
    if (missing && !to.takes_missing)
        return refuse_at(self, at, "the value is missing");
    if (given->numbers)
        return store_number(self, at, to, number);
    cell_classify(&self->cell, text);
    return take_number(self, at, to, text);
}

static castor_status take_all(reader *self, const given_column *columns, size_t rows) {
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < self->table->place.end_column; column++)
            TRY(take_given(self, &columns[column], row, column));
        TRY(count_row(self));
    }
    return CASTOR_OK;
}

/* ---- The whole table ---- */

/* One decimal mark holds for the whole file. Where no number shows it, semicolons between the
 * cells imply a comma, and other delimiters a point. */
static castor_status check_marks(const reader *self, char delimiter) {
    const position *marks = self->marks;
    position point = marks[MARK_POINT], comma = marks[MARK_COMMA];
    if (point.row && comma.row) {
        bool comma_first =
            comma.row != point.row ? comma.row < point.row : comma.column < point.column;
        position first = comma_first ? comma : point;
        error_set("this number has a decimal %s, but row %zu, column %zu has a decimal %s",
                  comma_first ? "point" : "comma", first.row, first.column,
                  comma_first ? "comma" : "point");
        return refuse_at(self, comma_first ? point : comma, castor_error());
    }
    bool commas = comma.row || (!point.row && delimiter == ';');
    position doubt = marks[commas ? MARK_DOUBTFUL_POINT : MARK_DOUBTFUL_COMMA];
    if (!doubt.row)
        return CASTOR_OK;
    error_set("the %s may mark decimals or thousands; export the numbers without grouping, and "
              "with decimal %s",
              commas ? "point" : "comma", commas ? "commas" : "points");
    return refuse_at(self, doubt, castor_error());
}

/* From the text, unless it is NULL. */
static castor_status read_values(sheet *table, const delimited *text, const given_column *columns,
                                 size_t rows) {
    reader self = {.table = table, .plain = newlocale(LC_ALL_MASK, "C", NULL)};
    if (!self.plain)
        return FAIL_NO_MEMORY();
    castor_status status = text ? delimited_visit(text, &(row_visitor){read_cell, read_row, &self})
                                : take_all(&self, columns, rows);
    if (status == CASTOR_OK)
        status = check_marks(&self, text ? text->delimiter : ',');
    freelocale(self.plain);
    sodium_memzero(&self.cell, sizeof self.cell);
    return status;
}

castor_status sheet_decode(sheet *self, const delimited *text) {
    return read_values(self, text, NULL, 0);
}

castor_status sheet_take(sheet *self, const given_column *columns, size_t rows) {
    return read_values(self, NULL, columns, rows);
}
