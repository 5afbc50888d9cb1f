/* INPUT operands: FILE, taken in the model's order, or NAME=FILE. The last FILE, if it is a table,
 * gives all the inputs that are left. */
#ifndef CASTOR_CLI_INPUTS_H
#define CASTOR_CLI_INPUTS_H

#include "castor/joint.h"

typedef struct {
    castor_array *arrays; /* in the model's order */
    size_t count;
    const char *const *ids; /* NULL, or one for each row */
    size_t rows;
    castor_batch **batches; /* which own all this */
    size_t batch_count;
    castor_array prompt; /* or the one array is this */
} inputs;

/* Call inputs_free in any case. */
int inputs_read(inputs *out, const castor_model *model, char *const *operands, int operand_count);

/* The same, with the ids in that column of the tables, unless `id` is NULL. */
int inputs_read_with_id(inputs *out, const castor_model *model, char *const *operands,
                        int operand_count, const char *id);

/* A decoder's token ids, as the one array. */
int inputs_read_prompt(inputs *out, const castor_model *model, const char *path);

/* What a model is checked or calibrated on: its inputs, or for a decoder a prompt alone. */
int inputs_read_samples(inputs *out, const castor_model *model, char *const *operands,
                        int operand_count, const char *id);

/* As inputs_read_with_id, for one user's part of a joint job. */
int inputs_read_part(inputs *out, const castor_joint_part *part, char *const *operands,
                     int operand_count, const char *id);
void inputs_free(inputs *self);

/* A port's name with each character outside A-Za-z0-9._- as '_'. The caller frees it. */
char *port_file_name(const castor_port *port);

#endif
