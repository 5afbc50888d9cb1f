/* What `castor run --job` does in its own way, and the policy of `castor model put`. */
#ifndef CASTOR_CLI_JOINT_H
#define CASTOR_CLI_JOINT_H

#include "castor/joint.h"
#include "cli/command.h"
#include "cli/inputs.h"

extern const option option_from, option_to, option_job, option_upload, option_wait;

#define JOINT_RUN_OPTIONS &option_job, &option_upload, &option_wait

/* Does nothing unless --from or --to was given. */
int joint_set_policy(castor_model *model, const castor_client *owner, const call *given);

/* Start it zeroed, and call joint_free in any case. */
typedef struct {
    castor_joint_options options; /* the label is NULL unless the job is a joint one */
    castor_joint_part *part;
    const char **ids; /* of the result's rows, or NULL */
    size_t id_count;
} joint_side;

int joint_read_options(joint_side *self, const call *given);

/* Once `part` is known and its inputs are read. Fills in the ids. */
int joint_take_part(castor_result **out, joint_side *self, castor_client *client, const char *name,
                    const inputs *own, const castor_run_options *options);

void joint_free(joint_side *self);

#endif
