#include "graph/check/slices.h"

#include "base/status.h"
#include "base/util.h"
#include "graph/texts.h"

enum { SLICE_ELEMENTS = 1 << 24 };

/* Takes the whole batch if `rows` is 0. */
static castor_status take(slice *self, const castor_model *model, const castor_array *inputs,
                          int64_t first, int64_t rows) {
    self->rebuilt = !self->lowered.builder || self->shapes[0].dims[0] != rows;
    for (size_t i = 0; i < model->graph->input_count; i++) {
        castor_array *part = &self->arrays[i];
        *part = inputs[i];
        if (rows) {
            part->shape.dims[0] = rows;
            part->values += first * shape_span(&part->shape, 1, part->shape.rank);
        }
        self->shapes[i] = part->shape;
    }
    if (!self->rebuilt)
        return CASTOR_OK;
    builder_free(self->lowered.builder);
    return lowering_run(&self->lowered, model, self->shapes, 0);
}

/* From a slice of one row. The plan's largest tensor stands for what an operator needs inside, such
 * as a tree's paths. */
static castor_status rows_at_once(int64_t *rows, const slice *one, const graph *g) {
    int64_t elements = 1;
    for (const graph_edge *edge = g->edges; edge; edge = edge->next) {
        value *x = edge->kind == EDGE_RESULT ? one->lowered.values[edge->id] : NULL;
        elements += x && !x->known ? castor_shape_count(&x->shape) : 0;
    }
    plan *p = NULL;
    TRY(builder_finish(&p, one->lowered.builder));
    for (size_t i = 0; i < p->tensor_count; i++)
        if (p->tensors[i].source == FROM_STEP)
            elements = MAX(elements, 8 * p->tensors[i].count);
    plan_free(p);
    *rows = MAX(SLICE_ELEMENTS / elements, 1);
    return CASTOR_OK;
}

/* Sets *rows to 0 if the batch cannot be cut. */
static castor_status choose_rows(int64_t *rows, slice *self, const castor_model *model,
                                 const castor_array *inputs) {
    *rows = 0;
    if (!model->graph->input_count || !self->shapes[0].rank || self->shapes[0].dims[0] <= 1 ||
        !model_rows_independent(model, self->shapes))
        return CASTOR_OK;
    TRY(take(self, model, inputs, 0, 1));
    TRY(rows_at_once(rows, self, model->graph));
    builder_free(self->lowered.builder);
    self->lowered.builder = NULL;
    return CASTOR_OK;
}

castor_status slices_visit(const castor_model *model, const castor_array *inputs, size_t count,
                           castor_status (*visit)(void *context, const slice *part),
                           void *context) {
    region memory = {0};
    slice part = {region_alloc(&memory, count, sizeof *part.arrays),
                  .shapes = region_alloc(&memory, count, sizeof *part.shapes)};
    castor_status status = part.arrays && part.shapes ? CASTOR_OK : CASTOR_NO_MEMORY;
    for (size_t i = 0; status == CASTOR_OK && i < count; i++)
        part.shapes[i] = inputs[i].shape;
    if (status == CASTOR_OK)
        status = texts_check(model, inputs, count);
    if (status == CASTOR_OK)
        status = model_accepts(model, part.shapes, count);
    int64_t rows = 0;
    if (status == CASTOR_OK)
        status = choose_rows(&rows, &part, model, inputs);
    int64_t all_rows = rows ? inputs[0].shape.dims[0] : 1;
    for (int64_t first = 0; status == CASTOR_OK && first < all_rows; first += MAX(rows, 1)) {
        status = take(&part, model, inputs, first, MIN(rows, all_rows - first));
        if (status == CASTOR_OK)
            status = visit(context, &part);
    }
    builder_free(part.lowered.builder);
    region_free(&memory);
    return status;
}
