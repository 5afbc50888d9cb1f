/* The model that a command runs: a file, for which it starts a cluster on this host, or the name of
 * a stored one. It is the command's first operand. */
#ifndef CASTOR_CLI_TARGET_H
#define CASTOR_CLI_TARGET_H

#include "castor/client.h"
#include "cli/model_file.h"

extern const option option_devices, option_no_check;

#define TARGET_OPTIONS                                                                      \
    &option_parties, &option_devices, MODEL_FILE_OPTIONS, &option_strict, &option_no_check, \
        &option_cluster, &option_key, &option_replica, &option_lanes

typedef struct {
    const call *call;
    bool local;
    const char *name;    /* on its cluster */
    castor_model *model; /* from the file, or what is public of a stored one */
    castor_local *cluster;
    castor_client *client;
} target;

/* Gives `model`. Call target_close in any case. */
int target_open(target *out, const call *given);

/* Calibrates a file on these inputs, if the options say so. */
int target_calibrate(target *self, const inputs *given);

/* Gives `client`. */
int target_start(target *self);

/* Only for a file are both weights and inputs at hand, so these check nothing else. The first
 * simulates a job. The second takes a job's outcome and result, reports any failure, and may close
 * `client`. */
int target_check_inputs(const target *self, const inputs *given);
int target_check_job(target *self, const inputs *given, castor_status outcome,
                     const castor_result *result);

/* The warning for a result that is doubtful. */
void target_warn_of_doubt(const target *self);

void target_close(target *self);

#endif
