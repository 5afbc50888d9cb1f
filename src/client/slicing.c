#include "client/slicing.h"

#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"
#include "cluster/message.h"
#include "plan/cost.h"

static castor_status lower_rows(slicing *self, const castor_model *model, size_t count,
                                int64_t rows) {
    for (size_t i = 0; i < count; i++)
        self->shapes[i].dims[0] = rows;
    plan_free(self->plan);
    self->plan = NULL;
    self->rows = rows;
    TRY(model_accepts(model, self->shapes, count));
    return model_lower(&self->plan, model, self->shapes, LOWERING_BYTES);
}

typedef struct {
    slicing *cut;
    const castor_model *model;
    size_t count;
    int parties;
} trial;

static castor_status measure_model(uint64_t *bytes, void *context, int64_t rows) {
    const trial *self = context;
    plan_cost cost;
    TRY(lower_rows(self->cut, self->model, self->count, rows));
    TRY(plan_predict(&cost, NULL, 0, self->cut->plan, self->parties));
    *bytes = MAX(cost.live_bytes, 1);
    return CASTOR_OK;
}

/* Memory grows about in proportion to the rows, from a base. Small plans are quick to make, and the
 * whole batch's might be past every limit. */
static castor_status rows_that_fit(int64_t *rows, int64_t all_rows, const slice_limits *limits,
                                   slice_measure *measure, void *context) {
    uint64_t one = 0, two = 0;
    TRY(measure(&one, context, 1));
    *rows = (int64_t)MAX(limits->bytes / one, 1);
    if (*rows >= all_rows || one >= limits->bytes)
        return CASTOR_OK;
    TRY(measure(&two, context, 2));
    /* At so few rows the peak may lie where the batch hardly counts, so try the estimate out. */
    int64_t guess = 1 + (int64_t)((limits->bytes - one) / (two > one ? two - one : 1));
    guess = MIN(MIN(guess, all_rows), 16 * *rows);
    uint64_t found = 0;
    TRY(measure(&found, context, guess));
    double fitting = (double)guess * MIN((double)limits->bytes / (double)found, 1);
    *rows = MAX(*rows, (int64_t)fitting);
    return CASTOR_OK;
}

castor_status slicing_rows(int64_t *rows, int64_t all_rows, const slice_limits *limits,
                           slice_measure *measure, void *context) {
    int64_t most = limits->rows;
    if (most == 0)
        TRY(rows_that_fit(&most, all_rows, limits, measure, context));
    *rows = (int64_t)ceil_div((size_t)all_rows, ceil_div((size_t)all_rows, (size_t)most));
    return CASTOR_OK;
}

static bool joins_by_rows(const plan_port *ports, size_t count, int64_t rows) {
    for (size_t i = 0; i < count; i++)
        if (ports[i].shape.rank == 0 || ports[i].shape.dims[0] % rows != 0)
            return false;
    return true;
}

static castor_status cut(slicing *self, const castor_model *model, size_t count,
                         const slice_limits *limits) {
    int64_t rows = 0;
    self->all_rows = self->shapes[0].dims[0];
    TRY(slicing_rows(&rows, self->all_rows, limits, measure_model,
                     &(trial){self, model, count, limits->parties}));
    self->slices = (int64_t)ceil_div((size_t)self->all_rows, (size_t)rows);
    if (!self->plan || self->rows != rows)
        TRY(lower_rows(self, model, count, rows));
    if (!joins_by_rows(self->plan->inputs, self->plan->input_count, rows) ||
        !joins_by_rows(self->plan->outputs, plan_value_count(self->plan), rows))
        return FAIL(CASTOR_INVALID, "the slices' outputs could not be joined");
    return CASTOR_OK;
}

static void take_whole(slicing *self, const castor_array *inputs, size_t count) {
    for (size_t i = 0; i < count; i++)
        self->shapes[i] = inputs[i].shape;
    plan_free(self->plan);
    *self = (slicing){.shapes = self->shapes, .slices = 1, .rows = 1, .all_rows = 1};
}

static bool has_one_batch(const castor_shape *shapes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (shapes[i].rank == 0 || shapes[i].dims[0] != shapes[0].dims[0])
            return false;
    return count > 0 && shapes[0].dims[0] > 1;
}

castor_status slicing_choose(slicing *out, const castor_model *model, const castor_array *inputs,
                             size_t count, const slice_limits *limits) {
    *out = (slicing){.shapes = calloc(count + 1, sizeof *out->shapes)};
    if (!out->shapes)
        return FAIL_NO_MEMORY();
    take_whole(out, inputs, count);
    TRY(model_accepts(model, out->shapes, count));
    if (has_one_batch(out->shapes, count) && model_rows_independent(model, out->shapes)) {
        castor_status status = cut(out, model, count, limits);
        /* A model may take this batch and no smaller one. */
        if (status != CASTOR_INVALID)
            return status;
        take_whole(out, inputs, count);
    }
    return model_lower(&out->plan, model, out->shapes, LOWERING_BYTES);
}

void slicing_free(slicing *self) {
    plan_free(self->plan);
    free(self->shapes);
    *self = (slicing){0};
}

static plan_port with_rows(const slicing *self, const plan_port *port, int64_t rows) {
    plan_port resized = *port;
    if (rows != self->rows)
        resized.shape.dims[0] = port->shape.dims[0] / self->rows * rows;
    return resized;
}

plan_port slicing_whole_port(const slicing *self, const plan_port *port) {
    return with_rows(self, port, self->all_rows);
}

plan_port slicing_part(size_t *first, const slicing *self, const plan_port *port, int64_t index) {
    *first = (size_t)(index * castor_shape_count(&port->shape));
    return with_rows(self, port, MIN(self->rows, self->all_rows - index * self->rows));
}
