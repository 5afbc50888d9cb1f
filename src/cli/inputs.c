#include "cli/inputs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "castor/io.h"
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
static int refuse_inputs(char *problem, const castor_model *model) {
    char *text = format_text("%s; the model takes", problem);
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

static int assign_paths(const char **paths, const castor_model *model, char *const *operands,
                        int operand_count) {
    size_t count = castor_model_input_count(model), index = 0, next = 0;
    for (int i = 0; i < operand_count; i++) {
        const char *path = named_path(&index, model, operands[i]);
        if (path && paths[index])
            return refuse("input '%s' was given twice", castor_model_input(model, index)->name);
        if (path)
            paths[index] = path;
    }
    for (int i = 0; i < operand_count; i++) {
        const char *operand = operands[i], *equals = strchr(operand, '=');
        if (named_path(&index, model, operand))
            continue;
        if (equals && access(operand, F_OK) != 0)
            return refuse_inputs(
                format_text("there is no input '%.*s'", (int)(equals - operand), operand), model);
        while (next < count && paths[next])
            next++;
        if (next == count)
            return refuse_inputs(format_text("%s is one input too many", operand), model);
        paths[next] = operand;
    }
    for (size_t i = 0; i < count; i++)
        if (!paths[i])
            return refuse_inputs(
                format_text("input '%s' is missing", castor_model_input(model, i)->name), model);
    return 0;
}

static int read_one(castor_array *out, const castor_port *port, const char *path) {
    char skipped[CASTOR_NOTE_BYTES];
    progress("reading the inputs");
    castor_status status = castor_input_read(out, skipped, path, port->dtype, &port->shape);
    if (status != CASTOR_OK) {
        complain("input '%s': %s", port->name, castor_error());
        return exit_status(status);
    }
    if (*skipped)
        note("%s: read as %s; %s", path, dims_text(&out->shape).text, skipped);
    return 0;
}

int inputs_read(inputs *out, const castor_model *model, char *const *operands, int operand_count) {
    size_t count = castor_model_input_count(model);
    *out = (inputs){must(calloc(count + 1, sizeof *out->arrays)), count};
    const char **paths = must(calloc(count + 1, sizeof *paths));
    int status = assign_paths(paths, model, operands, operand_count);
    for (size_t i = 0; i < count && status == 0; i++)
        status = read_one(&out->arrays[i], castor_model_input(model, i), paths[i]);
    free(paths);
    return status;
}

void inputs_free(inputs *self) {
    for (size_t i = 0; i < self->count; i++)
        castor_array_free(&self->arrays[i]);
    free(self->arrays);
    *self = (inputs){0};
}
