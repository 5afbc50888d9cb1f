/* Help, drawn from the table of commands. */
#ifndef CASTOR_CLI_COMMANDS_HELP_H
#define CASTOR_CLI_COMMANDS_HELP_H

#include <stdio.h>

#include "cli/command.h"

/* Lists the commands whose names start with `prefix`. */
void help_overview(FILE *stream, const char *prefix);

void help_command(const command *which);

/* The command's options, then the two that all commands take, then NULL. */
const option *command_option(const command *which, int place);

#endif
