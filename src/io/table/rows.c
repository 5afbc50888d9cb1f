#include "io/table/rows.h"

#include <csv.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/status.h"
#include "base/util.h"
#include "io/table/cell.h"
#include "io/text.h"

enum { CHUNK_BYTES = 1 << 16, CELL_LIMIT = 1 << 20, LINES_SAMPLED = 100 };

static bool is_line_end(unsigned char c) {
    return c == '\n' || c == '\r';
}

/* Returns where the line that starts at `first` ends. */
static size_t line_end(const delimited *self, size_t first) {
    while (first < self->size && !is_line_end(self->bytes[first]))
        first++;
    return first;
}

/* The place in `candidates` of the first one that the line has outside quotes, or their count. */
static size_t first_present(const char *candidates, const unsigned char *line, size_t length) {
    size_t best = strlen(candidates);
    bool quoted = false;
    for (size_t i = 0; i < length; i++) {
        quoted ^= line[i] == '"';
        const char *found = quoted ? NULL : strchr(candidates, line[i]);
        if (found)
            best = MIN(best, (size_t)(found - candidates));
    }
    return best;
}

/* Whether a line has several numbers with spaces between, as NumPy's savetxt writes. Where one
 * column may be meant, "1 200" is one number. */
static bool has_spaced_numbers(const unsigned char *line, size_t length, size_t columns) {
    char start[CELL_NUMBER_BYTES];
    const char *text = (const char *)line;
    length = text_trim(&text, length);
    snprintf(start, sizeof start, "%.*s", (int)MIN(length, sizeof start), text);
    cell whole, first;
    cell_classify(&whole, start);
    char *space = strchr(start, ' ');
    if (space)
        *space = '\0';
    cell_classify(&first, start);
    bool spaced = space && first.kind <= CELL_MISSING && columns != 1 &&
                  (columns || whole.kind != CELL_NUMBER);
    sodium_memzero(start, sizeof start);
    sodium_memzero(&whole, sizeof whole);
    sodium_memzero(&first, sizeof first);
    return spaced;
}

/* Titles and headers may hold any punctuation, so the delimiter is the one that most lines have.
 * A comma comes last, since beside another delimiter it is a decimal mark. */
static char find_delimiter(const delimited *self, size_t columns) {
    static const char candidates[] = "\t;|,";
    const size_t none = strlen(candidates);
    size_t votes[sizeof candidates] = {0}, best = none, bare_lines = 0, spaced = 0, comments = 0;
    for (size_t first = 0, lines = 0; first < self->size && lines < LINES_SAMPLED; first++) {
        size_t end = line_end(self, first);
        size_t choice = first_present(candidates, self->bytes + first, end - first);
        spaced += choice == none && has_spaced_numbers(self->bytes + first, end - first, columns);
        if (choice != none && self->bytes[first] != '#' && ++votes[choice] >= votes[best])
            best = choice;
        bare_lines += end > first && choice == none;
        comments += end > first && choice == none && self->bytes[first] == '#';
        lines += end > first;
        first = end;
    }
    if (spaced > votes[best] && 2 * spaced >= bare_lines - comments)
        return ' ';
    if (best == none)
        return ',';
    /* One column needs no delimiter. Where its header or a whole number has no comma, those on
     * other lines are decimal marks. */
    return candidates[best] == ',' && columns == 1 && bare_lines ? ';' : candidates[best];
}

static void skip(delimited *self, size_t count) {
    self->bytes += count;
    self->size -= count;
}

void delimited_open(delimited *out, const unsigned char *bytes, size_t size, size_t columns) {
    *out = (delimited){.bytes = bytes, .size = size};
    skip(out, text_mark_length(bytes, size));
    /* Excel takes the delimiter from a first line such as "sep=;". */
    if (line_end(out, 0) == 5 && strncasecmp((const char *)out->bytes, "sep=", 4) == 0) {
        out->delimiter = (char)out->bytes[4];
        skip(out, 5);
    } else {
        out->delimiter = find_delimiter(out, columns);
    }
}

size_t delimited_most_rows(const delimited *self, size_t columns) {
    size_t lines = 1;
    for (size_t i = 1; i < self->size; i++)
        lines += is_line_end(self->bytes[i]) && !is_line_end(self->bytes[i - 1]);
    return MIN(lines, self->size / MAX(columns, 1) + 1);
}

typedef struct {
    const row_visitor *visitor;
    castor_status status;
    size_t row, column;
    bool after_return;
    bool spaced, after_hash; /* the delimiter is a space; the row so far is a lone '#' */
} progress;

static void on_cell(void *text, size_t length, void *context) {
    progress *self = context;
    if (self->status != CASTOR_OK || (self->spaced && !length))
        return;
    const char *shown = length ? text : "";
    char comment[CELL_NUMBER_BYTES];
    if (self->after_hash) {
        snprintf(comment, sizeof comment, "# %s", shown);
        shown = comment;
    }
    self->after_hash = self->spaced && self->column == 0 && strcmp(shown, "#") == 0;
    if (!self->after_hash)
        self->status =
            self->visitor->cell(self->visitor->context, self->row, self->column++, shown);
}

static void on_row(int terminator, void *context) {
    progress *self = context;
    bool rest_of_crlf = self->after_return && terminator == '\n' && self->column == 0;
    self->after_return = terminator == '\r';
    self->after_hash = false;
    if (self->status != CASTOR_OK || rest_of_crlf)
        return;
    self->status = self->visitor->row(self->visitor->context, self->row++, self->column);
    self->column = 0;
}

static castor_status refuse_here(const progress *at, const char *reason) {
    return FAIL(CASTOR_INVALID, "row %zu, column %zu: %s", at->row, at->column + 1, reason);
}

static castor_status parse(struct csv_parser *parser, const delimited *text, progress *at) {
    for (size_t done = 0; done < text->size; done += CHUNK_BYTES) {
        size_t part = MIN(text->size - done, CHUNK_BYTES);
        if (csv_parse(parser, text->bytes + done, part, on_cell, on_row, at) != part)
            return FAIL_NO_MEMORY();
        TRY(at->status);
        if (csv_get_buffer_size(parser) > CELL_LIMIT)
            return refuse_here(at, "a quote is not closed, or a cell is over the limit of 1 MiB");
    }
    /* Only now strict: a stray quote in a title is harmless, but an open one swallows rows. */
    csv_set_opts(parser, (unsigned char)(csv_get_opts(parser) | CSV_STRICT | CSV_STRICT_FINI));
    if (csv_fini(parser, on_cell, on_row, at) != 0)
        return refuse_here(at, "a quote is not closed");
    return at->status;
}

static int is_never_space(unsigned char c) {
    (void)c;
    return 0;
}

castor_status delimited_visit(const delimited *self, const row_visitor *visitor) {
    struct csv_parser parser;
    csv_init(&parser, CSV_REPALL_NL | CSV_APPEND_NULL);
    csv_set_delim(&parser, (unsigned char)self->delimiter);
    csv_set_blk_size(&parser, CHUNK_BYTES);
    if (self->keeps_spaces)
        csv_set_space_func(&parser, is_never_space);
    progress at = {.visitor = visitor, .row = 1, .spaced = self->delimiter == ' '};
    castor_status status = parse(&parser, self, &at);
    if (parser.entry_buf)
        sodium_memzero(parser.entry_buf, parser.entry_size);
    csv_free(&parser);
    return at.status == VISIT_ENDS ? CASTOR_OK : status;
}
