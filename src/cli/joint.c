#include "cli/joint.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cli/output/report.h"

const option option_from = {.name = "from",
                            .value = "INPUTS=USER",
                            .help = "who gives these inputs, or the columns X[0:15]",
                            .repeats = true};
const option option_to = {.name = "to",
                          .value = "OUTPUTS=USERS",
                          .help = "who gets these outputs of a joint job",
                          .repeats = true};
const option option_job = {
    .name = "job", .value = "LABEL", .help = "meet the model's other users under this label"};
const option option_upload = {
    .name = "upload", .value = "ID", .help = "with --job, refuse any other upload of the model"};
const option option_wait = {.name = "wait",
                            .value = "SECONDS",
                            .help = "with --job, wait so long for the others (default 600)"};

/* The caller frees the list. */
static const char **values_of(size_t *count, const call *given, const option *which) {
    const char **values = must(calloc((size_t)given->given_count + 1, sizeof *values));
    *count = 0;
    for (int i = 0; i < given->given_count; i++)
        if (given->given[i].option == which)
            values[(*count)++] = given->given[i].value;
    return values;
}

int joint_set_policy(castor_model *model, const castor_client *owner, const call *given) {
    size_t from_count = 0, to_count = 0;
    const char **from = values_of(&from_count, given, &option_from);
    const char **to = values_of(&to_count, given, &option_to);
    int status = 0;
    if (from_count || to_count)
        status = checked(castor_model_set_policy(model, owner, from, from_count, to, to_count));
    free((void *)from);
    free((void *)to);
    return status;
}

int joint_read_options(joint_side *self, const call *given) {
    int wait = 0;
    STEP(call_number(&wait, given, &option_wait, 1, CASTOR_MAX_WAIT_SECONDS));
    self->options = (castor_joint_options){.size = sizeof self->options,
                                           .label = call_text(given, &option_job),
                                           .upload = call_text(given, &option_upload),
                                           .wait_seconds = wait};
    if (!self->options.label && (wait || self->options.upload))
        return refuse("--%s is for a joint job, and needs --job LABEL", wait ? "wait" : "upload");
    return 0;
}

static void warn_of_spaces(const inputs *own) {
    for (size_t row = 0; own->ids && row < own->rows; row++) {
        const unsigned char *id = (const unsigned char *)own->ids[row];
        if (*id && (isspace(*id) || isspace(id[strlen(own->ids[row]) - 1]))) {
            warning("the id of row %zu begins or ends with a space, and so matches only one that "
                    "does too",
                    row + 1);
            return;
        }
    }
}

int joint_take_part(castor_result **out, joint_side *self, castor_client *client, const char *name,
                    const inputs *own, const castor_run_options *options) {
    warn_of_spaces(own);
    /* The columns have been found by that upload's names. */
    self->options.upload = self->part->upload;
    self->options.ids = own->ids;
    self->options.id_count = own->rows;
    STEP(checked(castor_client_run_joint(out, client, name, own->arrays, own->count, &self->options,
                                         options)));
    const int64_t *rows = castor_result_rows(*out, &self->id_count);
    self->ids = rows ? must(calloc(self->id_count + 1, sizeof *self->ids)) : NULL;
    for (size_t i = 0; rows && i < self->id_count; i++)
        self->ids[i] = own->ids[rows[i]];
    if ((*out)->output_count == 0)
        note("job %s is done, and its policy gives you no output", self->options.label);
    else if (rows)
        note("%zu of your %zu rows were matched", self->id_count, own->rows);
    return 0;
}

void joint_free(joint_side *self) {
    castor_joint_part_free(self->part);
    free((void *)self->ids);
}
