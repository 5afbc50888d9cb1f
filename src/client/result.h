/* What a client makes of a job: its outputs, and the daemons' reports. */
#ifndef CASTOR_CLIENT_RESULT_H
#define CASTOR_CLIENT_RESULT_H

#include "castor/client.h"
#include "client/slicing.h"
#include "cluster/message.h"

/* castor_result_free frees all of it. */
typedef struct {
    castor_result shown;
    castor_model *model;
    castor_array *outputs;
    const castor_span **spans;
    region memory; /* also holds the reports */
} job_result;

/* Makes the outputs of the whole batch, as zeros. */
castor_status result_allocate_outputs(job_result *self, const slicing *cut);

/* Reads the report of `role`, which comes from `link`. */
castor_status result_take_report(job_result *self, channel *link, int role, const plan *ran);

#endif
