/* Running a batch of several slices on several replicas. The job that has found the batch to be so
 * large keeps the first rows, and each other part is the job of a client and a thread of its own.
 */
#ifndef CASTOR_CLIENT_REPLICAS_SPREAD_H
#define CASTOR_CLIENT_REPLICAS_SPREAD_H

#include "client/client.h"
#include "client/result.h"

typedef struct spread spread;

typedef struct {
    castor_client *client;
    int replica; /* that the first part is on */
    const char *name;
    const known_model *known;
    const slicing *cut; /* of the whole batch */
    size_t input_count;
} spread_request;

bool spread_is_possible(const spread_request *asked);

/* Starts the other parts, and narrows *inputs and *options to the first. The old inputs must
 * outlive *out. End it even if this fails. */
castor_status spread_begin(spread **out, const castor_array **inputs, castor_run_options *options,
                           const spread_request *asked);

/* Takes how the first part went, waits for the others and adds them to `first`. A model that was
 * replaced meanwhile sets *mixed, and then `first` is of no use. Frees `self`. */
castor_status spread_end(bool *mixed, job_result *first, spread *self, castor_status outcome);

#endif
