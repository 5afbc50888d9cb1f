#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "castor/joint.h"
#include "cli/output/grid.h"
#include "cli/output/results.h"
#include "cli/output/wipe.h"

const option option_format = {.name = "format",
                              .value = "FORMAT",
                              .help = "print a table (the default), csv or json",
                              .choices = "table csv json"};

int result_format_read(result_format *out, const call *given) {
    const char *text = call_text(given, &option_format);
    static const char *const names[] = {"table", "csv", "json"};
    for (result_format each = FORMAT_TABLE; each <= FORMAT_JSON; each++)
        if (!text || strcmp(text, names[each]) == 0) {
            *out = each;
            return 0;
        }
    return refuse("--format takes table, csv or json, not '%s'", text);
}

/* A table shows this many columns of a wider output, and says that there are more. */
enum { WIDEST_SHOWN = 12, SHOWN_OF_WIDER = 8 };

/* An output as a matrix. */
typedef struct {
    const char *name;
    const castor_array *array;
    castor_shape shape; /* less the axis of a text's characters */
    int64_t rows, columns;
    int row_axes;
} output;

static output output_at(const castor_result *result, size_t index, bool one_row) {
    const castor_array *array = &result->outputs[index];
    output out = {castor_model_output(result->model, index)->name, array, array->shape, 1, 1, 0};
    out.shape.rank -= array->dtype == CASTOR_TEXT;
    out.row_axes = !one_row && out.shape.rank > 0;
    for (int axis = 0; axis < out.shape.rank; axis++)
        *(axis < out.row_axes ? &out.rows : &out.columns) *= out.shape.dims[axis];
    return out;
}

/* Whether a joint job's output is a total, and another has rows. */
static bool is_total_beside_rows(const presentation *how, const castor_result *result,
                                 size_t index) {
    bool rows = false;
    for (size_t i = 0; how->joint && i < result->output_count; i++)
        rows |= castor_result_has_rows(result, i);
    return rows && !castor_result_has_rows(result, index);
}

/* One string of a text output, in UTF-8. The caller frees it. */
static char *string_at(const output *self, int64_t index) {
    int64_t room = self->array->shape.dims[self->shape.rank];
    const double *points = self->array->values + index * room;
    char *text = must(calloc(4 * (size_t)room + 1, 1)), *to = text;
    for (int64_t i = 0; i < room && points[i] > 0; i++) {
        unsigned point = (unsigned)MIN(points[i], 0x10ffff);
        int more = (point > 0x7f) + (point > 0x7ff) + (point > 0xffff);
        *to++ = (char)((more ? 0xff80u >> more : 0) | point >> 6 * more);
        while (more--)
            *to++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    }
    return text;
}

static void add_value(grid *cells, const output *self, int64_t index) {
    if (self->array->dtype != CASTOR_TEXT) {
        grid_number(cells, self->array->values[index], self->array->dtype);
        return;
    }
    char *text = string_at(self, index);
    grid_text(cells, text);
    wipe_and_free(text);
}

/* As in "logits[3]". In a table, only an output's first column repeats its name. */
static void add_heading(grid *cells, const output *self, int64_t column) {
    short_text index = {""};
    int64_t stride = self->columns;
    for (int axis = self->row_axes, used = 0; self->columns > 1 && axis < self->shape.rank;
         axis++) {
        stride /= self->shape.dims[axis];
        used += snprintf(index.text + used, sizeof index.text - (size_t)used, "[%" PRId64 "]",
                         column / stride % self->shape.dims[axis]);
    }
    char *heading = format_text("%s%s", cells->table && column ? "" : self->name, index.text);
    grid_heading(cells, heading, self->array->dtype != CASTOR_TEXT);
    free(heading);
}

/* Row -1 is the headings. Returns whether columns were left out. */
static bool add_row(grid *cells, const output *self, int64_t row) {
    bool cut = cells->table && self->columns > WIDEST_SHOWN;
    for (int64_t column = 0; column < (cut ? SHOWN_OF_WIDER : self->columns); column++)
        if (row < 0)
            add_heading(cells, self, column);
        else
            add_value(cells, self, row * self->columns + column);
    if (cut && row < 0)
        grid_heading(cells, "...", false);
    else if (cut)
        grid_text(cells, "...");
    return cut;
}

/* Outputs `first` to `end` side by side. They have as many rows as each other, but for totals,
 * which are repeated in each row. */
static void print_grid(const presentation *how, const castor_result *result, size_t first,
                       size_t end, bool one_row) {
    grid cells = grid_start(how->format == FORMAT_CSV);
    size_t leading = first;
    while (leading + 1 < end && is_total_beside_rows(how, result, leading))
        leading++;
    bool with_ids = how->ids && !is_total_beside_rows(how, result, leading);
    int64_t rows = output_at(result, leading, one_row).rows;
    int64_t shown = cells.table && how->brief ? MIN(rows, BRIEF_SAMPLES) : rows;
    bool cut = false;
    for (int64_t row = -1; row < shown; row++) {
        if (with_ids && row < 0)
            grid_heading(&cells, how->id_name, false);
        else if (with_ids)
            grid_text(&cells, how->ids[row]);
        else if (cells.table && row < 0)
            grid_heading(&cells, "sample", true);
        else if (cells.table)
            grid_number(&cells, (double)row, CASTOR_INT64);
        for (size_t i = first; i < end; i++) {
            bool repeated = i != leading && is_total_beside_rows(how, result, i);
            output each = output_at(result, i, one_row || repeated);
            cut |= add_row(&cells, &each, repeated ? MIN(row, 0) : row);
        }
        grid_end_row(&cells);
    }
    grid_finish(&cells);
    grid_mention_rest(shown, rows);
    if (cut && !how->brief)
        puts("... -o DIR or --format csv gives every column, and --top K the best classes");
}

static json_t *element_json(const output *self, int64_t index) {
    castor_dtype dtype = self->array->dtype;
    if (dtype == CASTOR_TEXT) {
        char *text = string_at(self, index);
        json_t *string = text_json(text);
        wipe_and_free(text);
        return string;
    }
    double value = self->array->values[index];
    if (dtype == CASTOR_BOOL)
        return json_boolean(value != 0);
    return is_float(dtype) ? json_real(value) : json_integer((json_int_t)value);
}

/* Nested lists, for the part of the output whose row-major index at `axis` is `index`. */
static json_t *nested_json(const output *self, int axis, int64_t index) {
    if (axis == self->shape.rank)
        return element_json(self, index);
    json_t *list = json_array();
    for (int64_t i = 0; i < self->shape.dims[axis]; i++)
        json_array_append_new(
            list, must(nested_json(self, axis + 1, index * self->shape.dims[axis] + i)));
    return list;
}

json_t *ids_json(const presentation *how) {
    json_t *list = how->ids ? must(json_array()) : NULL;
    for (size_t i = 0; list && i < how->id_count; i++)
        json_array_append_new(list, text_json(how->ids[i]));
    return list;
}

int ids_check(const presentation *how, const castor_result *result) {
    for (size_t i = 0; how->ids && i < result->output_count; i++) {
        output each = output_at(result, i, false);
        if ((size_t)each.rows != how->id_count && !is_total_beside_rows(how, result, i))
            return refuse("--id needs a row of each output for each of the %zu samples, but '%s' "
                          "has %" PRId64,
                          how->id_count, each.name, each.rows);
    }
    return 0;
}

static void print_as_json(const presentation *how, const castor_result *result) {
    json_t *outputs = json_object();
    for (size_t i = 0; i < result->output_count; i++) {
        output each = output_at(result, i, false);
        json_t *name = text_json(each.name);
        json_object_set_new(outputs, json_string_value(name), nested_json(&each, 0, 0));
        json_decref(name);
    }
    print_json(json_pack("{s:o*, s:o}", "id", ids_json(how), "outputs", outputs));
}

void values_print(const presentation *how, const castor_result *result) {
    size_t count = result->output_count;
    bool aligned = true, totals = false;
    int64_t rows = -1;
    for (size_t i = 0; i < count; i++) {
        bool total = is_total_beside_rows(how, result, i);
        int64_t own = total ? rows : output_at(result, i, false).rows;
        aligned &= rows < 0 || own == rows;
        totals |= total;
        rows = own;
    }
    if (how->format == FORMAT_JSON) {
        print_as_json(how, result);
    } else if (count && ((aligned && !totals) || how->format == FORMAT_CSV)) {
        print_grid(how, result, 0, count, !aligned);
    } else {
        for (size_t i = 0; i < count; i++) {
            fputs(i ? "\n" : "", stdout);
            print_grid(how, result, i, i + 1, false);
        }
    }
}
