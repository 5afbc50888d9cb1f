/* Dealing a table's columns out to arrays: by name where there is one, and else by position. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/shape.h"
#include "base/status.h"
#include "base/util.h"
#include "io/fit.h"
#include "io/npy.h"
#include "io/table/header.h"
#include "io/table/table.h"
#include "io/tensor_proto.h"

enum { NAMES_SHOWN = 8 };

typedef struct {
    const castor_table *table;
    table_target *targets;
    size_t count;
    const char *id;
    table_batch *out;

    region scratch;
    delimited text;
    sheet cells;
    name_index header;
    const char **taken_by; /* for each column, the name or label that has taken it */
    size_t **sources;      /* for each column of a target with names, the table's */
    column_run *runs;
} filler;

castor_status batch_mention(table_batch *self, const char *clause) {
    const char *note = self->shown.note;
    size_t size = strlen(note) + strlen(clause) + sizeof "; ";
    char *longer = region_alloc(&self->memory, size, 1);
    if (!longer)
        return CASTOR_NO_MEMORY;
    snprintf(longer, size, "%s%s%s", note, *note && *clause ? "; " : "", clause);
    self->shown.note = longer;
    return CASTOR_OK;
}

/* ---- The header ---- */

static castor_status find_named_header(filler *self) {
    size_t count = 0, total = 1;
    for (size_t i = 0; i < self->count; i++)
        total += self->targets[i].names ? self->targets[i].columns : 0;
    const char **names = region_alloc(&self->scratch, total, sizeof *names);
    if (!names)
        return CASTOR_NO_MEMORY;
    names[count++] = self->id;
    for (const table_target *each = self->targets; each < self->targets + self->count; each++)
        for (size_t i = 0; each->names && i < each->columns; i++)
            names[count++] = each->names[i];
    if (count == 1 && !self->id)
        return CASTOR_OK;
    name_index wanted;
    castor_status status = name_index_begin(&wanted, &self->scratch, names, count);
    if (status == CASTOR_OK)
        status = header_find(&self->cells.place, &self->text, &wanted);
    name_index_end(&wanted);
    return status;
}

/* pandas keeps the space after a comma, so a model that was fitted to such a file has it in its
 * categories, and in its names, where skl2onnx writes '_' for it. */
static bool fitted_to_padding(const filler *self) {
    size_t padded = 0;
    for (const table_target *each = self->targets; each < self->targets + self->count; each++)
        for (size_t i = 0; each->dtype == CASTOR_TEXT && each->names && i < each->columns; i++) {
            const char *name = each->names[i];
            padded += *name == ' ' || (*name == '_' && (name[1] < '0' || name[1] > '9'));
        }
    return padded > 0;
}

static castor_status survey_file(filler *self) {
    size_t expected = self->id != NULL, texts = 0;
    bool open = false;
    for (const table_target *each = self->targets; each < self->targets + self->count; each++) {
        expected += each->columns;
        open |= !each->columns;
        texts += each->dtype == CASTOR_TEXT;
    }
    expected = open ? 0 : expected;
    layout *place = &self->cells.place;
    delimited_open(&self->text, self->table->file.data, self->table->file.size, expected);
    TRY(find_named_header(self));
    if (!place->header_row)
        TRY(texts && texts == self->count ? header_guess(place, &self->text)
                                          : layout_find(place, &self->text, expected));
    self->text.keeps_spaces = texts || self->id;
    if (!place->header_row)
        return CASTOR_OK;
    bool padded = false;
    TRY(header_read(&self->cells.names, &padded, &self->scratch, &self->text, place));
    if (!padded || !self->text.keeps_spaces || fitted_to_padding(self))
        return CASTOR_OK;
    /* Below a padded header the cells are padded too, perhaps outside their quotes. */
    self->text.keeps_spaces = false;
    return header_read(&self->cells.names, &padded, &self->scratch, &self->text, place);
}

static void survey_memory(filler *self) {
    const castor_table *table = self->table;
    self->cells.place.end_column = table->column_count;
    for (size_t i = 0; i < table->column_count; i++)
        self->cells.names = table->names[i] ? table->names : self->cells.names;
}

/* Such as "'id', 'age' and 3 more": the named columns, or those of them that nothing has taken. */
static size_t list_names(char out[ERROR_BYTES], const filler *self, bool all) {
    size_t count = 0, used = 0;
    *out = '\0';
    for (size_t i = 0; self->cells.names && i < self->cells.place.end_column; i++)
        if (self->cells.names[i] && (all || !self->taken_by[i]) && count++ < NAMES_SHOWN)
            used += (size_t)snprintf(out + used, ERROR_BYTES - used, "%s'%.60s'", used ? ", " : "",
                                     self->cells.names[i]);
    if (count > NAMES_SHOWN)
        snprintf(out + used, ERROR_BYTES - used, " and %zu more", count - NAMES_SHOWN);
    return count;
}

/* ---- Which column goes where ---- */

static castor_status find_column(size_t *out, const filler *self, const char *name, bool required) {
    size_t rival = NO_COLUMN;
    *out = self->cells.names ? name_index_find(&rival, &self->header, name) : NO_COLUMN;
    if (rival != NO_COLUMN)
        return FAIL(CASTOR_INVALID,
                    "'%.60s' may be column %zu, '%.60s', or column %zu, '%.60s'; rename one", name,
                    *out + 1, self->cells.names[*out], rival + 1, self->cells.names[rival]);
    if (*out != NO_COLUMN || !required)
        return CASTOR_OK;
    char names[ERROR_BYTES];
    return FAIL(CASTOR_INVALID, "there is no column '%.60s'; the table has %s", name,
                list_names(names, self, true) ? names : "no header");
}

static castor_status match_names(filler *self, size_t index) {
    table_target *target = &self->targets[index];
    size_t *sources = region_alloc(&self->scratch, target->columns, sizeof *sources);
    if (!sources)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < target->columns; i++) {
        const char *name = target->names[i];
        TRY(find_column(&sources[i], self, name, !target->name_is_hint && !target->optional));
        if (sources[i] == NO_COLUMN && target->name_is_hint)
            return CASTOR_OK;
        if (sources[i] != NO_COLUMN && self->taken_by[sources[i]])
            return FAIL(CASTOR_INVALID, "column '%.60s' may be the model's '%.60s' or its '%.60s'",
                        self->cells.names[sources[i]], self->taken_by[sources[i]], name);
        if (sources[i] != NO_COLUMN)
            self->taken_by[sources[i]] = name;
    }
    self->sources[index] = sources;
    return CASTOR_OK;
}

static size_t columns_left(const filler *self) {
    size_t left = 0;
    for (size_t i = self->cells.place.first_column; i < self->cells.place.end_column; i++)
        left += !self->taken_by[i];
    return left;
}

/* Settles the width of each target that goes by position. A lone one takes all that is left, since
 * its shape may have another use for them. */
static castor_status count_positions(filler *self) {
    size_t left = columns_left(self), wanted = 0, targets = 0;
    table_target *open = NULL;
    for (size_t i = 0; i < self->count; i++) {
        table_target *target = &self->targets[i];
        if (self->sources[i])
            continue;
        targets++;
        bool takes_rest = !open && (!target->columns || (self->count == 1 && target->declared));
        open = takes_rest ? target : open;
        wanted += takes_rest ? 0 : MAX(target->columns, 1);
    }
    if (targets && (open ? left <= wanted : left != wanted))
        return FAIL(
            CASTOR_INVALID, "expected %s%zu columns%s, found %zu", open ? "over " : "", wanted,
            left < self->cells.place.end_column ? " besides those that have names" : "", left);
    self->out->by_position = targets && self->cells.names;
    for (table_target *each = self->targets; each < self->targets + self->count; each++) {
        size_t columns = each == open ? left - wanted : MAX(each->columns, 1);
        if (columns == each->columns)
            continue;
        bool all = each->takes_missing && !memchr(each->takes_missing, 0, MAX(each->columns, 1));
        bool *flags = all ? region_alloc(&self->scratch, columns, sizeof *flags) : NULL;
        each->takes_missing = flags ? memset(flags, 1, columns) : NULL;
        each->columns = columns;
    }
    return CASTOR_OK;
}

static castor_status match_columns(filler *self) {
    size_t width = self->cells.place.end_column;
    self->taken_by = region_alloc(&self->scratch, width, sizeof *self->taken_by);
    self->sources = region_alloc(&self->scratch, self->count, sizeof *self->sources);
    if (!self->taken_by || !self->sources)
        return CASTOR_NO_MEMORY;
    bool named = self->id;
    for (size_t i = 0; i < self->count; i++)
        named |= self->targets[i].names != NULL;
    if (named && self->cells.names)
        TRY(name_index_begin(&self->header, &self->scratch, self->cells.names, width));
    for (size_t i = 0; self->cells.names && i < self->count; i++)
        if (self->targets[i].names)
            TRY(match_names(self, i));
    if (self->id) {
        TRY(find_column(&self->cells.id_column, self, self->id, true));
        self->taken_by[self->cells.id_column] = self->id;
    }
    return count_positions(self);
}

static castor_status add_to_runs(filler *self, size_t index, size_t column, size_t source) {
    const table_target *target = &self->targets[index];
    double *values = self->out->arrays[index].values + column;
    size_t count = self->cells.run_count;
    column_run *last = count && column ? &self->runs[count - 1] : NULL;
    self->taken_by[source] = target->label;
    if (last && last->first + last->count == source && last->values + last->count == values) {
        last->count++;
        return CASTOR_OK;
    }
    self->runs = region_grow(&self->scratch, self->runs, count, sizeof *self->runs);
    if (!self->runs)
        return CASTOR_NO_MEMORY;
    self->runs[self->cells.run_count++] = (column_run){
        source,          1,
        target->dtype,   values,
        target->columns, target->takes_missing ? target->takes_missing + column : NULL};
    return CASTOR_OK;
}

static int by_first_column(const void *left, const void *right) {
    size_t a = ((const column_run *)left)->first, b = ((const column_run *)right)->first;
    return (a > b) - (a < b);
}

static castor_status lay_out(filler *self) {
    sheet *cells = &self->cells;
    size_t next = cells->place.first_column, width = 0;
    for (size_t i = 0; i < self->count; i++)
        width += self->targets[i].columns;
    size_t rows = self->table->path ? delimited_most_rows(&self->text, cells->place.end_column)
                                    : self->table->rows;
    cells->most_rows = MIN(rows, (size_t)CASTOR_MAX_INPUT_ELEMENTS / MAX(width, 1));
    cells->keeps_empty_rows = !self->id;
    for (size_t i = 0; i < self->count; i++) {
        table_target *target = &self->targets[i];
        target->dtype = target->dtype ? target->dtype : CASTOR_FLOAT64;
        TRY(castor_array_zeros(&self->out->arrays[i],
                               target->dtype == CASTOR_TEXT ? CASTOR_DIGEST : target->dtype,
                               SHAPE((int64_t)cells->most_rows + 1, (int64_t)target->columns)));
        cells->keeps_empty_rows &=
            target->dtype == CASTOR_TEXT ||
            (target->takes_missing && !memchr(target->takes_missing, 0, target->columns));
        for (size_t column = 0; column < target->columns; column++) {
            while (!self->sources[i] && self->taken_by[next])
                next++;
            size_t source = self->sources[i] ? self->sources[i][column] : next;
            if (source != NO_COLUMN)
                TRY(add_to_runs(self, i, column, source));
        }
    }
    if (self->runs)
        qsort(self->runs, cells->run_count, sizeof *self->runs, by_first_column);
    cells->runs = self->runs;
    cells->memory = &self->out->memory;
    cells->ids =
        self->id ? region_alloc(cells->memory, cells->most_rows + 1, sizeof(char *)) : NULL;
    return self->id && !cells->ids ? CASTOR_NO_MEMORY : CASTOR_OK;
}

/* ---- The result ---- */

static castor_status shape_arrays(filler *self) {
    int64_t rows = (int64_t)self->cells.rows;
    if (rows == 0 && self->table->path)
        return FAIL(CASTOR_INVALID, "it has no rows below its header");
    for (size_t i = 0; i < self->count; i++) {
        castor_shape *shape = &self->out->arrays[i].shape;
        shape->dims[0] = rows;
        castor_status status = self->targets[i].declared
                                   ? fit_table_shape(shape, self->targets[i].declared)
                                   : CASTOR_OK;
        if (status == CASTOR_OK && self->id && shape->rank && shape->dims[0] != rows)
            status =
                FAIL(CASTOR_INVALID, "its rows make one sample, which cannot have an id for each");
        if (status != CASTOR_OK && self->count > 1)
            error_set("input '%s': %s", self->targets[i].label, castor_error());
        TRY(status);
    }
    self->out->shown.rows = self->cells.rows;
    self->out->shown.ids = self->cells.ids;
    return CASTOR_OK;
}

static void tell(char skipped[ERROR_BYTES], size_t count, const char *what, const char *names) {
    size_t used = strlen(skipped);
    if (count)
        snprintf(skipped + used, ERROR_BYTES - used, "%s %zu %s%s%s%s%s", used ? "," : "skipped",
                 count, what, count > 1 ? "s" : "", *names ? " (" : "", names, *names ? ")" : "");
}

static castor_status describe(const filler *self) {
    const layout *place = &self->cells.place;
    char skipped[ERROR_BYTES] = "", names[ERROR_BYTES];
    size_t unused = list_names(names, self, false), unnamed = 0;
    for (size_t i = 0; i < place->end_column; i++)
        unnamed += !self->taken_by[i];
    tell(skipped, place->title_rows, "title row", "");
    tell(skipped, place->header_row && self->out->by_position, "header row", "");
    tell(skipped, self->cells.blank_rows, "blank row", "");
    tell(skipped, unnamed - unused, "unnamed column", "");
    tell(skipped, unused, "unused column", names);
    TRY(batch_mention(self->out, skipped));
    bool named = self->count > 1;
    for (size_t i = 0; i < self->count; i++)
        named |= self->targets[i].names && !self->targets[i].name_is_hint;
    if (named && !self->cells.names)
        TRY(batch_mention(self->out, "it has no header, so columns are taken by position"));
    if (!self->table->encoding)
        return CASTOR_OK;
    snprintf(skipped, sizeof skipped, "its text is taken as %s", self->table->encoding);
    return batch_mention(self->out, skipped);
}

static castor_status fill_from_array(filler *self) {
    const file_bytes *file = &self->table->file;
    castor_array *array = self->out->arrays;
    if (self->count != 1)
        return FAIL(CASTOR_INVALID, "it holds one array, but %zu inputs are wanted", self->count);
    if (path_has_extension(self->table->path, "pb") && !npy_has_magic(file->data, file->size))
        TRY(tensor_proto_decode(array, file->data, file->size));
    else
        TRY(npy_decode(array, file->data, file->size));
    TRY(fit_array(array, self->targets->dtype, self->targets->declared));
    self->out->shown.rows = array->shape.rank ? (size_t)array->shape.dims[0] : 1;
    return CASTOR_OK;
}

static castor_status fill(filler *self, const table_target *targets) {
    table_batch *out = self->out;
    self->targets = region_copy(&self->scratch, targets, self->count, sizeof *targets);
    out->arrays = region_alloc(&out->memory, self->count, sizeof *out->arrays);
    if (!self->targets || !out->arrays)
        return CASTOR_NO_MEMORY;
    out->shown = (castor_batch){out->arrays, self->count, .note = ""};
    if (self->table->is_array)
        return fill_from_array(self);
    if (self->table->path)
        TRY(survey_file(self));
    else
        survey_memory(self);
    TRY(match_columns(self));
    TRY(lay_out(self));
    TRY(self->table->path ? sheet_decode(&self->cells, &self->text)
                          : sheet_take(&self->cells, self->table->columns, self->table->rows));
    TRY(shape_arrays(self));
    return describe(self);
}

castor_status table_fill(table_batch **out, const castor_table *self, const table_target *targets,
                         size_t count, const char *id) {
    filler work = {self, .count = count, .id = id, .out = calloc(1, sizeof *work.out)};
    castor_status status = work.out ? fill(&work, targets) : FAIL_NO_MEMORY();
    name_index_end(&work.header);
    region_free(&work.scratch);
    *out = status == CASTOR_OK ? work.out : NULL;
    if (status == CASTOR_OK)
        return CASTOR_OK;
    castor_batch_free((castor_batch *)work.out);
    return self->path ? FAIL(status, "%s: %s", self->path, castor_error()) : status;
}

void castor_batch_free(castor_batch *self) {
    table_batch *whole = (table_batch *)self;
    if (!whole)
        return;
    for (size_t i = 0; i < self->input_count; i++)
        castor_array_free(&whole->arrays[i]);
    region_free(&whole->memory);
    free(whole);
}
