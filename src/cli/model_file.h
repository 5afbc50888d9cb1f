/* An ONNX file named on the command line. */
#ifndef CASTOR_CLI_MODEL_FILE_H
#define CASTOR_CLI_MODEL_FILE_H

#include "castor/model.h"
#include "cli/inputs.h"
#include "cli/options.h"

/* What the owner decides about a model, for a command's list of options. */
#define MODEL_FILE_OPTIONS                                                                    \
    &option_calibrate, &option_columns, &option_frac_bits, &option_keep, &option_output_bits, \
        &option_public, &option_public_weights

/* Loads it as those options and --strict say, with these further flags. */
int model_file_load(castor_model **out, const call *self, const char *path, unsigned flags);

/* Calibrates it on the samples, if --calibrate was given. */
int model_file_calibrate(castor_model *model, const call *self, const inputs *samples);

#endif
