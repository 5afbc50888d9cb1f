#include "cli/model_file.h"

#include <stdlib.h>
#include <string.h>

#include "cli/output/report.h"

enum { LEAST_FRAC_BITS = 12, MOST_FRAC_BITS = 22, MOST_OUTPUT_BITS = 40 };

static int name_columns(castor_model *model, const char *path) {
    castor_lines *names = NULL;
    STEP(checked(castor_lines_read(&names, path)));
    int status = 0;
    if (names->count == 0 ||
        castor_model_name_columns(model, names->lines, names->count) != CASTOR_OK)
        status = refuse("%s: %s", path, names->count ? castor_error() : "it has no names");
    castor_lines_free(names);
    return status;
}

/* Each pair owns the text that its `output` points to. */
static int read_kept(castor_kept *pairs, size_t *count, const call *self) {
    for (int i = 0; i < self->given_count; i++) {
        if (self->given[i].option != &option_keep)
            continue;
        const char *text = self->given[i].value, *equals = strchr(text, '=');
        if (!equals)
            return refuse("--keep takes OUTPUT=INPUT, not '%s'", text);
        pairs[(*count)++] = (castor_kept){must(strndup(text, (size_t)(equals - text))), equals + 1};
    }
    return 0;
}

static int load(castor_model **out, const call *self, const char *path,
                castor_model_options *options) {
    castor_kept *pairs = must(calloc((size_t)self->given_count + 1, sizeof *pairs));
    options->kept = pairs;
    int status = read_kept(pairs, &options->kept_count, self);
    if (status == 0)
        status = checked(castor_model_load_with(out, path, options));
    for (size_t i = 0; i < options->kept_count; i++)
        free((char *)pairs[i].output);
    free(pairs);
    return status;
}

int model_file_load(castor_model **out, const call *self, const char *path, unsigned flags) {
    *out = NULL;
    castor_model_options options = {
        .size = sizeof options, .flags = flags, .strict = call_has(self, &option_strict)};
    STEP(call_number(&options.frac_bits, self, &option_frac_bits, LEAST_FRAC_BITS, MOST_FRAC_BITS));
    STEP(call_number(&options.output_bits, self, &option_output_bits, 0, MOST_OUTPUT_BITS));
    if (call_has(self, &option_output_bits) && options.output_bits == 0)
        options.output_bits = CASTOR_WHOLE_OUTPUTS;
    if (call_has(self, &option_public_weights))
        options.flags |= CASTOR_PUBLIC_WEIGHTS;
    if (call_has(self, &option_calibrate))
        options.flags |= CASTOR_WILL_CALIBRATE;
    const char **names = must(calloc((size_t)self->given_count + 1, sizeof *names));
    for (int i = 0; i < self->given_count; i++)
        if (self->given[i].option == &option_public)
            names[options.public_name_count++] = self->given[i].value;
    options.public_names = names;
    progress("reading the model");
    int status = load(out, self, path, &options);
    free(names);
    if (status == 0 && call_has(self, &option_columns))
        status = name_columns(*out, call_text(self, &option_columns));
    if (status != 0) {
        castor_model_free(*out);
        *out = NULL;
    }
    return status;
}

int model_file_calibrate(castor_model *model, const call *self, const inputs *samples) {
    if (!call_has(self, &option_calibrate))
        return 0;
    progress("calibrating");
    return checked(castor_model_calibrate(model, samples->arrays, samples->count));
}
