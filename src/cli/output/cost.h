/* What a run cost: the summary, --stats, --profile and --trace. */
#ifndef CASTOR_CLI_OUTPUT_COST_H
#define CASTOR_CLI_OUTPUT_COST_H

#include <jansson.h>

#include "castor/client.h"

void cost_summarise(const castor_result *result, double setup_seconds);
json_t *cost_stats(const castor_result *result, double setup_seconds);

/* `model` gives the nodes their names. */
void cost_print_profile(const castor_result *result, const castor_model *model);

/* In the Trace Event format, which Perfetto opens. */
json_t *cost_trace(const castor_result *result, const castor_model *model);

#endif
