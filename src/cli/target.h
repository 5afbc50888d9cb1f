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

/* Gives `client`. A file is first calibrated and checked on these inputs, as the options say. */
int target_start(target *self, const inputs *given);

/* The warning for a result that is doubtful. */
void target_warn_of_doubt(const target *self);

void target_close(target *self);

#endif
