#include <stddef.h>

#include "cli/command.h"

extern const command completion_command;

/* In the order of the help. */
const command *const commands[] = {
    &completion_command,
    NULL,
};
