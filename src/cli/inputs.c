#include "cli/inputs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "castor/stream.h"
#include "cli/output/report.h"

char *port_file_name(const castor_port *port) {
    char *name = must(strdup(port->name)), *to = name;
    for (const unsigned char *c = (const unsigned char *)port->name; *c; c++)
        if ((*c & 0xc0) != 0x80) /* once for each UTF-8 character */
            *to++ = (char)(isalnum(*c) || *c == '.' || *c == '-' ? *c : '_');
    *to = '\0';
    return name;
}

static const char *after_name(const char *operand, const char *name) {
    size_t length = strlen(name);
    return strncmp(operand, name, length) == 0 && operand[length] == '=' ? operand + length + 1
                                                                         : NULL;
}

/* The FILE of NAME=FILE, or NULL. A name may also be spelt as in a file's name. */
static const char *named_path(size_t *index, const castor_model *model, const char *operand) {
    const char *path = NULL;
    for (size_t i = 0; i < castor_model_input_count(model); i++) {
        const castor_port *port = castor_model_input(model, i);
        char *plain = port_file_name(port);
        const char *exact = after_name(operand, port->name);
        if (exact || (!path && after_name(operand, plain))) {
            path = exact ? exact : after_name(operand, plain);
            *index = i;
        }
        free(plain);
    }
    return path;
}

/* Adds the model's inputs to a complaint, which it frees. */
static int refuse_inputs(char *problem, const castor_joint_part *wanted) {
    const castor_model *model = wanted->own;
    char *text = format_text("%s; %s", problem,
                             wanted->inputs ? "the policy has you give" : "the model takes");
    size_t count = castor_model_input_count(model);
    for (size_t i = 0; i < count; i++) {
        const castor_port *port = castor_model_input(model, i);
        char *longer = format_text("%s%s '%s' (%s %s)", text, i ? "," : "", port->name,
                                   castor_dtype_name(port->dtype), dims_text(&port->shape).text);
        free(text);
        text = longer;
    }
    complain("%s%s", text, count ? "" : " no inputs");
    free(text);
    free(problem);
    return EXIT_BAD_CALL;
}

static int assign_paths(const char **paths, const castor_joint_part *wanted, char *const *operands,
                        int operand_count) {
    const castor_model *model = wanted->own;
    size_t count = castor_model_input_count(model), index = 0, next = 0;
    const char *last = NULL;
    for (int i = 0; i < operand_count; i++) {
        const char *path = named_path(&index, model, operands[i]);
        if (path && paths[index])
            return refuse("input '%s' was given twice", castor_model_input(model, index)->name);
        /* A joint job's user may have several ranges of one input's columns. */
        for (size_t j = 0; path && j < count; j++)
            if (!strcmp(castor_model_input(model, j)->name, castor_model_input(model, index)->name))
                paths[j] = path;
    }
    for (int i = 0; i < operand_count; i++) {
        const char *operand = operands[i], *equals = strchr(operand, '=');
        if (named_path(&index, model, operand))
            continue;
        if (equals && access(operand, F_OK) != 0)
            return refuse_inputs(
                format_text("there is no input '%.*s'", (int)(equals - operand), operand), wanted);
        while (next < count && paths[next])
            next++;
        if (next == count)
            return refuse_inputs(format_text("%s is one input too many", operand), wanted);
        paths[next] = last = operand;
    }
    for (; castor_path_is_table(last) && next < count; next++)
        paths[next] = paths[next] ? paths[next] : last;
    for (size_t i = 0; i < count; i++)
        if (!paths[i])
            return refuse_inputs(
                format_text("input '%s' is missing", castor_model_input(model, i)->name), wanted);
    return 0;
}

static int take_ids(inputs *self, const castor_batch *batch, const char *path) {
    for (size_t row = 0; self->ids && row < self->rows; row++)
        if (row == batch->rows || strcmp(self->ids[row], batch->ids[row]) != 0)
            return refuse("%s: sample %zu has another id than in the table before it", path,
                          row + 1);
    self->ids = batch->ids;
    self->rows = batch->rows;
    return 0;
}

static int read_file(inputs *self, const castor_model *model, const char *path,
                     const castor_table_options *options, const size_t *places) {
    progress("reading the inputs");
    castor_table *file = NULL;
    castor_batch *batch = NULL;
    castor_status status = castor_table_read(&file, path);
    if (status == CASTOR_OK)
        status = castor_table_match(&batch, file, model, options);
    castor_table_free(file);
    bool one = options->part_count == 1;
    if (status != CASTOR_OK && one) {
        complain("input '%s': %s", castor_model_input(model, options->parts->input)->name,
                 castor_error());
        return exit_status(status);
    }
    STEP(checked(status));
    self->batches[self->batch_count++] = batch;
    for (size_t i = 0; i < options->part_count; i++)
        self->arrays[places[i]] = batch->inputs[i];
    if (*batch->note && one)
        note("%s: read as %s; %s", path, dims_text(&batch->inputs->shape).text, batch->note);
    else if (*batch->note)
        note("%s: read %zu row%s; %s", path, batch->rows, batch->rows == 1 ? "" : "s", batch->note);
    return batch->ids ? take_ids(self, batch, path) : 0;
}

/* Inputs that share an operand have the same pointer in `paths`. */
static int read_files(inputs *self, const castor_joint_part *wanted, const char **paths,
                      const char *id) {
    castor_input_part *parts = must(calloc(self->count + 1, sizeof *parts));
    size_t *places = must(calloc(self->count + 1, sizeof *places));
    int status = 0;
    for (size_t first = 0; first < self->count && status == 0; first++) {
        const char *path = paths[first];
        castor_table_options options = {sizeof options, id, parts, 0};
        for (size_t i = first; path && i < self->count; i++)
            if (paths[i] == path) {
                places[options.part_count] = i;
                parts[options.part_count++] =
                    wanted->inputs ? wanted->inputs[i] : (castor_input_part){.input = i};
                paths[i] = NULL;
            }
        status = path ? read_file(self, wanted->whole, path, &options, places) : 0;
    }
    free(parts);
    free(places);
    bool only_receives = wanted->inputs && self->count == 0;
    if (status == 0 && id && !self->ids && !only_receives)
        return refuse("--id needs a table among the inputs");
    return status;
}

int inputs_read_part(inputs *out, const castor_joint_part *part, char *const *operands,
                     int operand_count, const char *id) {
    size_t count = castor_model_input_count(part->own);
    *out = (inputs){must(calloc(count + 1, sizeof *out->arrays)), count,
                    .batches = must(calloc(count + 1, sizeof(castor_batch *)))};
    const char **paths = must(calloc(count + 1, sizeof *paths));
    int status = assign_paths(paths, part, operands, operand_count);
    if (status == 0)
        status = read_files(out, part, paths, id);
    free(paths);
    return status;
}

int inputs_read_with_id(inputs *out, const castor_model *model, char *const *operands,
                        int operand_count, const char *id) {
    return inputs_read_part(out, &(castor_joint_part){.whole = model, .own = model}, operands,
                            operand_count, id);
}

int inputs_read(inputs *out, const castor_model *model, char *const *operands, int operand_count) {
    return inputs_read_with_id(out, model, operands, operand_count, NULL);
}

int inputs_read_prompt(inputs *out, const castor_model *model, const char *path) {
    const castor_port *port = NULL;
    *out = (inputs){must(calloc(1, sizeof *out->arrays)), .count = 1};
    STEP(checked(castor_model_prompt_input(&port, model)));
    path = after_name(path, port->name) ? after_name(path, port->name) : path;
    char skipped[CASTOR_NOTE_BYTES];
    castor_shape *shape = &out->prompt.shape, matrix = {2, {CASTOR_FREE, CASTOR_FREE}};
    STEP(checked(castor_input_read(&out->prompt, skipped, path, CASTOR_INT64, &matrix)));
    /* One id a line is how a list is saved, and how `generate` prints one prompt's tokens. */
    if (castor_path_is_table(path) && shape->dims[1] == 1)
        *shape = (castor_shape){2, {1, shape->dims[0]}};
    if (*skipped)
        note("%s: read as %s; %s", path, dims_text(shape).text, skipped);
    out->arrays[0] = out->prompt;
    return 0;
}

int inputs_read_samples(inputs *out, const castor_model *model, char *const *operands,
                        int operand_count, const char *id) {
    const castor_port *port = NULL;
    if (operand_count == 1 && castor_model_prompt_input(&port, model) == CASTOR_OK)
        return inputs_read_prompt(out, model, *operands);
    return inputs_read_with_id(out, model, operands, operand_count, id);
}

void inputs_free(inputs *self) {
    castor_array_free(&self->prompt);
    for (size_t i = 0; i < self->batch_count; i++)
        castor_batch_free(self->batches[i]);
    free(self->batches);
    free(self->arrays);
    *self = (inputs){0};
}
