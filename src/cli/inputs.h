/* INPUT operands: FILE, taken in the model's order, or NAME=FILE. */
#ifndef CASTOR_CLI_INPUTS_H
#define CASTOR_CLI_INPUTS_H

#include "castor/model.h"

typedef struct {
    castor_array *arrays; /* in the model's order */
    size_t count;
} inputs;

/* Call inputs_free in any case. */
int inputs_read(inputs *out, const castor_model *model, char *const *operands, int operand_count);
void inputs_free(inputs *self);

/* A port's name with each character outside A-Za-z0-9._- as '_'. The caller frees it. */
char *port_file_name(const castor_port *port);

#endif
