/* The files that a run writes. */
#ifndef CASTOR_CLI_RUN_FILES_H
#define CASTOR_CLI_RUN_FILES_H

#include "castor/client.h"

/* Each may be NULL. */
typedef struct {
    const char *folder, *stats, *trace;
    const char *const *ids; /* NULL, or what goes into the folder beside the outputs */
    size_t id_count;
} run_files;

/* Refuses, before a long run, what would keep them from being written. Makes nothing. */
int run_files_check(const run_files *self, const castor_model *model);

/* Writes them all, or none. */
int run_files_write(const run_files *self, const castor_result *result, const castor_model *model,
                    double setup_seconds);

#endif
