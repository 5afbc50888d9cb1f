/* --top and --labels. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cli/output/grid.h"
#include "cli/output/results.h"
#include "cli/output/wipe.h"

/* The size of the last axis that is not 1 and not the batch's. It is negative if it is free. */
static int64_t class_count(const castor_shape *shape) {
    if (shape->rank <= 0)
        return shape->rank < 0 ? CASTOR_FREE : 1;
    int axis = shape->rank - 1;
    while (axis > 1 && shape->dims[axis] == 1)
        axis--;
    return shape->dims[axis];
}

/* The scores are the first output of floats with several classes. False if there is none. */
static bool find_scores(size_t *index, int64_t *classes, const castor_model *model,
                        const castor_array *outputs) {
    for (*index = 0; *index < castor_model_output_count(model); ++*index) {
        const castor_port *port = castor_model_output(model, *index);
        *classes = class_count(outputs ? &outputs[*index].shape : &port->shape);
        if (is_float(port->dtype) && (*classes < 0 || *classes > 1))
            return true;
    }
    return false;
}

int ranking_check(const presentation *how, const castor_model *model, const castor_array *outputs) {
    size_t index = 0;
    int64_t classes = 0;
    if (!how->top)
        return 0;
    if (!find_scores(&index, &classes, model, outputs))
        return refuse("--top and --labels need a model that gives a score for each class");
    if (how->labels_path && classes > 0 && (size_t)classes != how->labels->count)
        return refuse("%s has %zu labels, but output '%s' has %" PRId64 " classes",
                      how->labels_path, how->labels->count, castor_model_output(model, index)->name,
                      classes);
    return 0;
}

/* One row of scores for each sample, or for each position of a sample. */
typedef struct {
    const double *scores;
    int64_t samples, positions, classes, top;
    int64_t *order; /* of the row that was last sorted */
} ranking;

static int compare_classes(const void *left, const void *right, void *row) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    const double *scores = row;
    if (scores[a] != scores[b])
        return scores[a] > scores[b] ? -1 : 1;
    return (a > b) - (a < b);
}

static const double *sort_row(const ranking *self, int64_t row) {
    const double *scores = self->scores + row * self->classes;
    for (int64_t i = 0; i < self->classes; i++)
        self->order[i] = i;
    qsort_r(self->order, (size_t)self->classes, sizeof *self->order, compare_classes,
            (void *)scores);
    return scores;
}

static void print_as_json(const presentation *how, const ranking *self) {
    json_t *rows = json_array();
    for (int64_t row = 0; row < self->samples * self->positions; row++) {
        const double *scores = sort_row(self, row);
        json_t *best = json_array();
        for (const int64_t *each = self->order; each < self->order + self->top; each++)
            json_array_append_new(
                best, json_pack("{s:I, s:o*, s:f}", "class", (json_int_t)*each, "label",
                                how->labels ? text_json(how->labels->lines[*each]) : NULL, "score",
                                scores[*each]));
        json_array_append_new(rows, best);
    }
    print_json(json_pack("{s:o*, s:o}", "id", ids_json(how), "top", rows));
}

static void print_as_grid(const presentation *how, const ranking *self) {
    grid cells = grid_start(how->format == FORMAT_CSV);
    grid_heading(&cells, how->ids ? how->id_name : "sample", !how->ids);
    if (self->positions > 1)
        grid_heading(&cells, "position", true);
    grid_heading(&cells, "rank", true);
    grid_heading(&cells, "class", true);
    if (how->labels)
        grid_heading(&cells, "label", false);
    grid_heading(&cells, "score", true);
    grid_end_row(&cells);
    for (int64_t row = 0; row < self->samples * self->positions; row++) {
        const double *scores = sort_row(self, row);
        int64_t sample = row / self->positions, position = row % self->positions;
        for (int64_t rank = 0; rank < self->top; rank++) {
            if (how->ids)
                grid_text(&cells, how->ids[sample]);
            else
                grid_number(&cells, (double)sample, CASTOR_INT64);
            if (self->positions > 1)
                grid_number(&cells, (double)position, CASTOR_INT64);
            grid_number(&cells, (double)rank + 1, CASTOR_INT64);
            grid_number(&cells, (double)self->order[rank], CASTOR_INT64);
            if (how->labels)
                grid_text(&cells, how->labels->lines[self->order[rank]]);
            grid_number(&cells, scores[self->order[rank]], CASTOR_FLOAT64);
            grid_end_row(&cells);
        }
    }
    grid_finish(&cells);
}

void ranking_print(const presentation *how, const castor_result *result) {
    size_t index = 0;
    ranking self = {0};
    if (!find_scores(&index, &self.classes, result->model, result->outputs))
        return;
    const castor_array *scores = &result->outputs[index];
    self.scores = scores->values;
    self.samples = scores->shape.rank > 1 ? scores->shape.dims[0] : 1;
    self.positions = castor_shape_count(&scores->shape) / self.classes / MAX(self.samples, 1);
    self.top = MIN(how->top, self.classes);
    self.order = must(calloc((size_t)self.classes, sizeof *self.order));
    if (how->format == FORMAT_JSON)
        print_as_json(how, &self);
    else
        print_as_grid(how, &self);
    wipe_and_free(self.order);
}
