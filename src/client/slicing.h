/* How a client cuts a batch into equal slices, each of which runs the same plan. */
#ifndef CASTOR_CLIENT_SLICING_H
#define CASTOR_CLIENT_SLICING_H

#include "graph/model.h"

typedef struct {
    plan *plan;           /* for one slice */
    castor_shape *shapes; /* of one slice's inputs */
    int64_t slices;
    int64_t rows, all_rows; /* both 1 if the batch is not cut */
} slicing;

typedef struct {
    int parties;
    uint64_t bytes; /* what one slice's live tensors should stay within */
    int64_t rows;   /* unless 0, the most rows to a slice, in place of `bytes` */
} slice_limits;

/* Refuses inputs that the model does not take; their shapes must be possible ones. Free *out even
 * on failure. */
castor_status slicing_choose(slicing *out, const castor_model *model, const castor_array *inputs,
                             size_t count, const slice_limits *limits);

/* Gives the bytes of the live tensors in a slice of so many rows. */
typedef castor_status slice_measure(uint64_t *bytes, void *context, int64_t rows);

/* The rows to each of the fewest equal slices that keep within the limits. */
castor_status slicing_rows(int64_t *rows, int64_t all_rows, const slice_limits *limits,
                           slice_measure *measure, void *context);

void slicing_free(slicing *self);

/* A port as it is for the whole batch. */
plan_port slicing_whole_port(const slicing *self, const plan_port *port);

/* The part of a port that holds real rows in slice `index`: the last slice may be short. *first is
 * where that part starts in the whole batch's values. */
plan_port slicing_part(size_t *first, const slicing *self, const plan_port *port, int64_t index);

#endif
