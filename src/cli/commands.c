#include <stddef.h>

#include "cli/command.h"

extern const command run_command, generate_command, init_command, keygen_command, pubkey_command;
extern const command party_command, dealer_command, status_command;
extern const command model_put_command, model_list_command, model_show_command, model_rm_command;
extern const command model_set_command, jobs_command, cancel_command;
extern const command inspect_command, check_command, completion_command;
extern const command devices_command, bench_command;

/* In the order of the help. */
/* clang-format off */
const command *const commands[] = {
    &run_command,
    &generate_command,
    &inspect_command,
    &check_command,
    &init_command,
    &keygen_command,
    &pubkey_command,
    &party_command,
    &dealer_command,
    &model_put_command,
    &model_set_command,
    &model_list_command,
    &model_show_command,
    &model_rm_command,
    &status_command,
    &jobs_command,
    &cancel_command,
    &devices_command,
    &bench_command,
    &completion_command,
    NULL,
};
/* clang-format on */
