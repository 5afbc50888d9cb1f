/* What a client makes of a job: its outputs, and the daemons' reports. */
#ifndef CASTOR_CLIENT_RESULT_H
#define CASTOR_CLIENT_RESULT_H

#include "castor/client.h"
#include "client/known.h"

/* castor_result_free frees all of it. */
typedef struct {
    castor_result shown;
    known_model *known; /* a reference, for shown.model */
    castor_array *outputs;
    const castor_span **spans;
    const char **fallbacks;
    region memory; /* also holds the reports */
} job_result;

/* Takes a reference of its own to `known`. */
castor_status result_create(job_result **out, known_model *known);

/* Makes the outputs of the whole batch, as zeros. */
castor_status result_allocate_outputs(job_result *self, const slicing *cut);

/* Reads the report of `role`, which comes from `link`. */
castor_status result_take_report(job_result *self, channel *link, int role, const plan *ran);

#endif
