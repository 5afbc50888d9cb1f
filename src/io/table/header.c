#include "io/table/header.h"

#include <string.h>

#include "base/status.h"
#include "io/text.h"

static bool is_name(const char *text) {
    return text[strspn(text, " \t")] && strncmp(text, "Unnamed: ", 9) != 0;
}

typedef struct {
    const name_index *wanted;
    size_t hits, first, end; /* of the row in hand */
    size_t rows_above, most_hits;
    layout best;
} search;

static castor_status search_cell(void *context, size_t row, size_t column, const char *text) {
    (void)row;
    search *self = context;
    if (!is_name(text))
        return CASTOR_OK;
    self->first = self->end ? self->first : column;
    self->end = column + 1;
    self->hits += name_index_find(&(size_t){0}, self->wanted, text) != NO_COLUMN;
    return CASTOR_OK;
}

static castor_status search_row(void *context, size_t row, size_t cells) {
    (void)cells;
    search *self = context;
    if (self->hits > self->most_hits) {
        self->most_hits = self->hits;
        self->best = (layout){self->rows_above, row, row + 1, self->first, self->end};
    }
    self->rows_above += self->end > 0;
    self->hits = self->end = 0;
    bool done = self->most_hits >= self->wanted->count || self->rows_above == ROWS_SURVEYED;
    return done ? VISIT_ENDS : CASTOR_OK;
}

castor_status header_find(layout *out, delimited *text, const name_index *wanted) {
    const char delimiters[] = {text->delimiter, ',', ';', '\t', '|'};
    delimited tried = *text;
    size_t most = 0;
    *out = (layout){0};
    for (size_t i = 0; i < sizeof delimiters && most < wanted->count; i++) {
        search found = {.wanted = wanted};
        tried.delimiter = delimiters[i];
        castor_status status =
            delimited_visit(&tried, &(row_visitor){search_cell, search_row, &found});
        if (i == 0)
            TRY(status);
        if (found.most_hits > most) {
            most = found.most_hits;
            *out = found.best;
            *text = tried;
        }
    }
    return CASTOR_OK;
}

typedef struct {
    region *memory;
    size_t row; /* 0 stands for the first that has cells */
    const char **names;
    size_t count, rows_below;
    bool padded, recurs;
} heading;

static castor_status keep_name(heading *self, const char *text) {
    self->names = region_grow(self->memory, self->names, self->count, sizeof *self->names);
    size_t given = strlen(text), length = is_name(text) ? text_trim(&text, given) : 0;
    char *name = length ? region_alloc(self->memory, length + 1, 1) : NULL;
    if (!self->names || (length && !name))
        return CASTOR_NO_MEMORY;
    self->padded |= length && length < given;
    self->names[self->count++] = name ? memcpy(name, text, length) : NULL;
    return CASTOR_OK;
}

static castor_status heading_cell(void *context, size_t row, size_t column, const char *text) {
    heading *self = context;
    self->row = self->row ? self->row : row;
    if (row == self->row)
        return keep_name(self, text);
    self->recurs |=
        column < self->count && self->names[column] && !strcmp(self->names[column], text);
    return CASTOR_OK;
}

static castor_status until_header(void *context, size_t row, size_t cells) {
    (void)cells;
    return row == ((heading *)context)->row ? VISIT_ENDS : CASTOR_OK;
}

static castor_status until_recurrence(void *context, size_t row, size_t cells) {
    heading *self = context;
    self->rows_below += cells && row > self->row;
    return self->recurs ? VISIT_ENDS : CASTOR_OK;
}

castor_status header_guess(layout *out, const delimited *text) {
    region memory = {0};
    heading top = {.memory = &memory};
    castor_status status =
        delimited_visit(text, &(row_visitor){heading_cell, until_recurrence, &top});
    *out = (layout){.first_row = 1, .end_column = top.count};
    if (status == CASTOR_OK && top.rows_below && !top.recurs) {
        out->header_row = top.row;
        out->first_row = top.row + 1;
        while (out->first_column < top.count && !top.names[out->first_column])
            out->first_column++;
    }
    region_free(&memory);
    return status;
}

castor_status header_read(const char *const **out, bool *padded, region *memory,
                          const delimited *text, const layout *place) {
    heading found = {.memory = memory, .row = place->header_row};
    TRY(delimited_visit(text, &(row_visitor){heading_cell, until_header, &found}));
    *padded = found.padded;
    while (found.count < place->end_column)
        TRY(keep_name(&found, ""));
    *out = found.names;
    return CASTOR_OK;
}
