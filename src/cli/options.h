/* Options that several commands take. A command's own options are in its file. */
#ifndef CASTOR_CLI_OPTIONS_H
#define CASTOR_CLI_OPTIONS_H

#include "cli/command.h"

extern const option option_help, option_quiet, option_json;
extern const option option_cluster, option_key, option_replica;
extern const option option_keep, option_lanes;
extern const option option_parties, option_frac_bits, option_public_weights;
extern const option option_output_bits, option_public, option_strict, option_calibrate;
extern const option option_columns, option_id;

#endif
