/* The devices of this host. */
#ifndef CASTOR_CLI_COMMANDS_DEVICES_H
#define CASTOR_CLI_COMMANDS_DEVICES_H

#include "cli/output/report.h"

/* The CPU is number 0, and the GPUs that the driver shows follow it. */
short_text device_name_at(int number);

#endif
