/* What a client makes of a job: its outputs, and the daemons' reports. */
#ifndef CASTOR_CLIENT_RESULT_H
#define CASTOR_CLIENT_RESULT_H

#include "castor/client.h"
#include "client/known.h"
#include "plan/sequence.h"
#include "protocol/alarm_state.h"

/* castor_result_free frees all of it. */
typedef struct job_result {
    castor_result shown;
    struct job_result *next;     /* the later parts of a spread batch, for their texts */
    known_model *known;          /* a reference, for shown.model */
    const plan_sequence *phases; /* a stream's, while its reports are read */
    castor_array *outputs;
    /* A joint job's: the user's part, which is shown.model, and see castor_result_rows. */
    castor_model *own;
    bool *has_rows;
    const int64_t *rows;
    size_t row_count;
    const castor_span **spans;
    const char **fallbacks;
    castor_part part;
    const castor_part *parts[CASTOR_MAX_REPLICAS];
    char job[2 * JOB_NAME_BYTES + 1];
    region memory; /* also holds the reports */
} job_result;

/* Takes a reference of its own to `known`. */
castor_status result_create(job_result **out, known_model *known);

/* Makes the outputs of the whole batch, as zeros. */
castor_status result_allocate_outputs(job_result *self, const slicing *cut);

void result_name_job(job_result *self, int replica, const uint8_t id[JOB_NAME_BYTES]);

/* Reads the report of `role`, which comes from `link`. `ran` is NULL for a stream. */
castor_status result_take_report(job_result *self, channel *link, int role, const plan *ran);

/* Refuses outputs that the alarm, or their own types, show to be wrong. */
castor_status result_judge(job_result *self, const alarm_state *alarm, bool strict);

/* Adds the rows and the costs of the later parts to the first, which takes them over even if this
 * fails. */
castor_status result_join(job_result *const *parts, size_t count);

#endif
