/* The messages with which a client asks for a job, and follows it. */
#ifndef CASTOR_CLIENT_JOB_CALLS_H
#define CASTOR_CLIENT_JOB_CALLS_H

#include "client/client.h"
#include "client/known.h"

/* Asks which upload `name` stands for. *known, which may be NULL, is replaced unless it is that. */
castor_status call_open_model(known_model **known, client_call *self, const char *name,
                              const uint8_t id[JOB_NAME_BYTES]);

/* What the live tensors of a slice of this model may take, by the parties' answers. */
castor_status call_slice_bytes(uint64_t *out, const client_call *self, const castor_model *model);

/* Sends `run` to every party, with a fresh nonce and these shapes. */
castor_status call_request_run(client_call *self, Wire__Run run, const castor_shape *shapes,
                               size_t count);

/* Shows progress until every party is about to send that slice's outputs. */
castor_status call_follow_slice(client_call *self, int64_t slice, int64_t slices);

/* Refuses arrays that a caller has filled in wrongly. */
castor_status inputs_check_arrays(const castor_array *inputs, size_t count);

#endif
