#include "io/table/layout.h"

#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "io/table/cell.h"

typedef struct {
    size_t number;
    size_t cells;
    size_t first, end; /* of its filled cells, less the names that pandas gives to an index */
    size_t kinds[CELL_WORD + 1];
    bool starts_with_word, is_comment;
    bool out_of_count; /* its cells are not 0, 1, 2 and so on */
} row_summary;

/* The first rows that are not blank. */
typedef struct {
    row_summary rows[ROWS_SURVEYED + 1];
    size_t count;
    bool has_fractions;
} survey;

static size_t filled(const row_summary *row) {
    return row->kinds[CELL_NUMBER] + row->kinds[CELL_MISSING] + row->kinds[CELL_MALFORMED] +
           row->kinds[CELL_WORD];
}

static void summarise_cell(survey *self, size_t column, const char *text) {
    row_summary *row = &self->rows[self->count];
    cell found;
    cell_classify(&found, text);
    size_t before = filled(row);
    if (found.kind == CELL_EMPTY || (!before && strncmp(text, "Unnamed: ", 9) == 0))
        return;
    if (!before) {
        row->first = column;
        row->starts_with_word = found.kind == CELL_WORD;
        row->is_comment = *text == '#' && found.kind == CELL_WORD;
    }
    char *end = NULL;
    row->out_of_count |= strtoull(text, &end, 10) != column - row->first || *end;
    row->kinds[found.kind]++;
    row->end = column + 1;
    self->has_fractions |= found.mark != MARK_NONE;
}

static castor_status survey_cell(void *context, size_t row, size_t column, const char *text) {
    (void)row;
    summarise_cell(context, column, text);
    return CASTOR_OK;
}

static castor_status survey_row(void *context, size_t number, size_t cells) {
    survey *self = context;
    row_summary *row = &self->rows[self->count];
    row->number = number;
    row->cells = cells;
    self->count += filled(row) > 0;
    return self->count < ROWS_SURVEYED ? CASTOR_OK : VISIT_ENDS;
}

/* A row with numbers whose width is the most common. Among equals, the widest. */
static const row_summary *typical_row(const survey *self) {
    const row_summary *best = NULL;
    size_t most = 0;
    for (const row_summary *row = self->rows; row < self->rows + self->count; row++) {
        size_t alike = 0;
        for (size_t i = 0; i < self->count; i++)
            alike += self->rows[i].kinds[CELL_NUMBER] && self->rows[i].end == row->end;
        if (row->kinds[CELL_NUMBER] &&
            (!best || alike > most || (alike == most && row->end > best->end))) {
            best = row;
            most = alike;
        }
    }
    return best;
}

/* Names such as "1x1" and "2019_sales" look like spoilt numbers, but a whole row of those does not
 * come by accident. */
static bool is_text(const row_summary *row) {
    return !row->kinds[CELL_NUMBER] &&
           (row->kinds[CELL_WORD] > row->kinds[CELL_MISSING] || row->kinds[CELL_MALFORMED] > 2);
}

/* Such as "Year,2024", above a header. */
static bool is_caption(const row_summary *row, const row_summary *typical) {
    return row->is_comment ||
           (2 * filled(row) <= filled(typical) && (filled(row) == 1 || row->starts_with_word));
}

/* pandas numbers the columns that have no names, and leaves its index without one. */
static bool is_header(const row_summary *row, const row_summary *typical) {
    bool numbered = !row->out_of_count && row->first > row[1].first;
    return row->end == typical->end && (is_text(row) || numbered);
}

/* How many of the surveyed rows lie above the data. Whatever is in doubt counts as data, so that it
 * is refused rather than dropped. */
static size_t count_leading_rows(const survey *self, const row_summary *typical) {
    size_t leading = 0;
    for (size_t i = 0; i + 1 < self->count; i++) {
        const row_summary *row = &self->rows[i], *next = row + 1;
        bool set_apart = next->number > row->number + 1 || row->is_comment;
        if (is_header(row, typical) && !(set_apart && is_text(next)))
            return i + 1;
        if (is_text(row) || row->is_comment)
            leading = i + 1;
        else if (!is_caption(row, typical))
            break;
    }
    return leading;
}

/* A first row of 0, 1, 2 may be a sample, or the header that pandas gives to a bare matrix. */
static bool may_be_numbered_header(const survey *self, const row_summary *row) {
    return !row->out_of_count && filled(row) > 2 && row + 1 < self->rows + self->count &&
           row[1].out_of_count && (self->has_fractions || filled(row) > 16);
}

castor_status layout_find(layout *out, const delimited *text, size_t expected) {
    survey seen = {0};
    TRY(delimited_visit(text, &(row_visitor){survey_cell, survey_row, &seen}));
    const row_summary *typical = typical_row(&seen);
    if (!typical && seen.count < 2)
        return FAIL(CASTOR_INVALID, "it has no rows of numbers");
    if (!typical) /* reading the cells will name the first that is not a number */
        typical = &seen.rows[seen.count - 1];

    size_t leading = count_leading_rows(&seen, typical);
    const row_summary *top = &seen.rows[leading], *above = leading ? top - 1 : NULL;
    *out = (layout){.title_rows = leading,
                    .first_row = above ? above->number + 1 : 1,
                    .end_column = typical->end};
    if (above && (is_header(above, typical) || (filled(above) > 1 && !above->is_comment))) {
        out->title_rows--;
        out->header_row = above->number;
        out->first_column = above->first;
        out->end_column = above->end;
        return CASTOR_OK;
    }
    if (may_be_numbered_header(&seen, top))
        return FAIL(CASTOR_INVALID,
                    "row %zu, column 1: 0, 1, 2 and so on may be a header or a sample; name the "
                    "columns, or write a sample's first number as 0.0",
                    top->number);
    if (typical->cells == expected)
        out->end_column = expected;
    else if (typical->end - typical->first == expected && top->first == typical->first)
        out->first_column = typical->first;
    return CASTOR_OK;
}
