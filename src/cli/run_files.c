#include "cli/run_files.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "castor/io.h"
#include "cli/inputs.h"
#include "cli/output/cost.h"
#include "cli/output/report.h"

#define ID_FILE "id.npy"
#define TOKENS_FILE "tokens.npy"

const option option_stats = {
    .name = "stats", .value = "FILE", .help = "write the time and traffic as JSON"};
const option option_profile = {.name = "profile", .help = "show where each node's time went"};
const option option_trace = {
    .name = "trace", .value = "FILE", .help = "write a timeline that Perfetto opens"};

run_files run_files_named(const call *given, const option *folder) {
    return (run_files){call_text(given, folder), call_text(given, &option_stats),
                       .trace = call_text(given, &option_trace)};
}

static char *output_path(const char *folder, const castor_model *model, size_t index) {
    char *name = port_file_name(castor_model_output(model, index));
    char *path = format_text("%s/%s.npy", folder, name);
    free(name);
    return path;
}

/* The errno that writing a file at `path` would meet, or 0. Missing folders will be made. */
static int obstacle(const char *path) {
    struct stat about;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return S_ISDIR(about.st_mode) ? EISDIR : 0;
    if (strlen(strrchr(path, '/') ? strrchr(path, '/') + 1 : path) > NAME_MAX)
        return ENAMETOOLONG;
    char *copy = must(strdup(path)), *folder = dirname(copy);
    while (stat(folder, &about) != 0 && errno == ENOENT && strcmp(folder, ".") != 0)
        folder = dirname(folder);
    int cause = access(folder, W_OK) != 0 ? errno : 0;
    if (!cause && !S_ISDIR(about.st_mode))
        cause = ENOTDIR;
    free(copy);
    return cause;
}

static int check_path(const char *path) {
    int cause = path ? obstacle(path) : 0;
    return cause ? refuse("cannot write %s: %s", path, strerror(cause)) : 0;
}

static int check_outputs(const run_files *self, const castor_model *model) {
    const char *folder = self->folder;
    json_t *owners = must(json_object()); /* from a path to the output that takes it */
    int status = 0;
    for (size_t i = 0; i < castor_model_output_count(model) && status == 0; i++) {
        char *path = output_path(folder, model, i);
        const json_t *owner = json_object_get(owners, path);
        if (self->ids && strcmp(basename(path), ID_FILE) == 0)
            status = refuse("the ids and output '%s' would both be written to %s",
                            castor_model_output(model, i)->name, path);
        else if (owner)
            status = refuse("outputs '%s' and '%s' would both be written to %s",
                            castor_model_output(model, (size_t)json_integer_value(owner))->name,
                            castor_model_output(model, i)->name, path);
        else
            status = check_path(path);
        json_object_set_new_nocheck(owners, path, json_integer((json_int_t)i));
        free(path);
    }
    json_decref(owners);
    return status;
}

static int check_reports(const run_files *self) {
    if (self->stats && self->trace && strcmp(self->stats, self->trace) == 0)
        return refuse("--stats and --trace both name %s", self->stats);
    STEP(check_path(self->stats));
    return check_path(self->trace);
}

int run_files_check_tokens(const run_files *self) {
    STEP(check_reports(self));
    char *path = self->folder ? format_text("%s/" TOKENS_FILE, self->folder) : NULL;
    int status = check_path(path);
    free(path);
    return status;
}

int run_files_check(const run_files *self, const castor_model *model) {
    STEP(check_reports(self));
    return self->folder ? check_outputs(self, model) : 0;
}

/* Frees the value. */
static int add_json(castor_files *files, const char *path, json_t *value) {
    char *line = must(json_dumps(must(value), JSON_REAL_PRECISION(9)));
    char *text = format_text("%s\n", line);
    int status = checked(castor_files_add_text(files, path, text));
    free(text);
    free(line);
    json_decref(value);
    return status;
}

static int add_outputs(castor_files *files, const char *folder, const castor_result *result) {
    int status = 0;
    for (size_t i = 0; i < result->output_count && status == 0; i++) {
        char *path = output_path(folder, result->model, i);
        status = checked(castor_files_add_array(files, path, &result->outputs[i]));
        free(path);
    }
    return status;
}

int run_files_write(const run_files *self, const castor_result *result, const castor_model *model,
                    double setup_seconds) {
    castor_files *files = NULL;
    STEP(checked(castor_files_create(&files)));
    int status = self->folder ? add_outputs(files, self->folder, result) : 0;
    if (status == 0 && self->folder && self->ids) {
        char *path = format_text("%s/" ID_FILE, self->folder);
        status = checked(castor_files_add_texts(files, path, self->ids, self->id_count));
        free(path);
    }
    if (status == 0 && self->folder && self->tokens) {
        char *path = format_text("%s/" TOKENS_FILE, self->folder);
        status = checked(castor_files_add_array(files, path, self->tokens));
        free(path);
    }
    if (status == 0 && self->stats) {
        json_t *stats = cost_stats(result, setup_seconds);
        json_object_update(stats, self->more_stats);
        status = add_json(files, self->stats, stats);
    }
    if (status == 0 && self->trace)
        status = add_json(files, self->trace, cost_trace(result, model));
    if (status == 0)
        status = checked(castor_files_commit(files));
    castor_files_free(files);
    return status;
}
