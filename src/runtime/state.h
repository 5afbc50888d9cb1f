/* One role's state in a stream, and the stream's plans, all laid out ahead over the job's arena. A
 * step is state_begin_step, the shown inputs, job_run, state_end_step and the shown outputs. None
 * of these allocates, and the state never moves. */
#ifndef CASTOR_RUNTIME_STATE_H
#define CASTOR_RUNTIME_STATE_H

#include "plan/sequence.h"
#include "runtime/job.h"

typedef struct stream_state stream_state;

/* The device memory that state_create takes for `role`, without the stored weights. */
castor_status state_device_bytes(uint64_t *out, const plan_sequence *plans, const backend *device,
                                 int parties, int role);

/* In place of job_load. The arguments must outlive *out, which is to be freed in any case. */
castor_status state_create(stream_state **out, job *running, const plan_sequence *plans,
                           const weight_set *weights);

/* Wipes the state. The job cannot run afterwards. Accepts NULL. */
void state_free(stream_state *self);

/* Makes the next step's plan the job's, and gives it the state. Fails past the last step. */
castor_status state_begin_step(const plan **shown, stream_state *self);

void state_end_step(stream_state *self);

/* For a party: reads and drops what the dealer has sent for a next step that will not be run. */
castor_status state_drop_dealt(stream_state *self);

#endif
