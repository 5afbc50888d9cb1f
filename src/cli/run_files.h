/* The files that a run writes. */
#ifndef CASTOR_CLI_RUN_FILES_H
#define CASTOR_CLI_RUN_FILES_H

#include <jansson.h>

#include "castor/client.h"
#include "cli/command.h"

extern const option option_stats, option_profile, option_trace;

/* Each may be NULL. */
typedef struct {
    const char *folder, *stats, *trace;
    const char *const *ids; /* NULL, or what goes into the folder beside the outputs */
    size_t id_count;
    const castor_array *tokens; /* NULL, or what goes there in place of the outputs */
    json_t *more_stats;
} run_files;

run_files run_files_named(const call *given, const option *folder);

/* Refuses, before a long run, what would keep them from being written. Makes nothing. */
int run_files_check(const run_files *self, const castor_model *model);
int run_files_check_tokens(const run_files *self);

/* Writes them all, or none. */
int run_files_write(const run_files *self, const castor_result *result, const castor_model *model,
                    double setup_seconds);

#endif
