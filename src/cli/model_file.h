/* An ONNX file named on the command line. */
#ifndef CASTOR_CLI_MODEL_FILE_H
#define CASTOR_CLI_MODEL_FILE_H

#include "castor/model.h"
#include "cli/command.h"

/* Loads it as --frac-bits and --public-weights say, with these further flags. */
int model_file_load(castor_model **out, const call *self, const char *path, unsigned flags);

#endif
