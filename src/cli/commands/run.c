#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/inputs.h"
#include "cli/model_file.h"
#include "cli/options.h"
#include "cli/output/cost.h"
#include "cli/output/report.h"
#include "cli/output/results.h"
#include "cli/remote.h"
#include "cli/run_files.h"

/* What a local cluster calls its one model. */
#define LOCAL_NAME "model"

static const option option_output = {
    .name = "output", .letter = 'o', .value = "DIR", .help = "write each output as DIR/NAME.npy"};
static const option option_format = {.name = "format",
                                     .value = "FORMAT",
                                     .help = "print a table (the default), csv or json",
                                     .choices = "table csv json"};
static const option option_top = {
    .name = "top", .value = "K", .help = "print the K best classes of each sample"};
static const option option_labels = {
    .name = "labels", .value = "FILE", .help = "names of the classes, one a line"};
static const option option_devices = {
    .name = "device",
    .value = "DEV[,DEV...]",
    .help = "cpu, cuda, cuda:N or auto; a list has one for each party",
    .choices = "auto cpu cuda"};
static const option option_no_check = {.name = "no-check",
                                       .help = "skip the check of ranges in the clear"};
static const option option_slice_rows = {
    .name = "slice-rows", .value = "N", .help = "run a large batch N rows at a time"};
static const option option_stats = {
    .name = "stats", .value = "FILE", .help = "write the time and traffic as JSON"};
static const option option_profile = {.name = "profile",
                                      .help = "show where each node's time went"};
static const option option_trace = {
    .name = "trace", .value = "FILE", .help = "write a timeline that Perfetto opens"};

typedef struct {
    const call *call;
    double began;
    presentation how;
    run_files files;
    castor_run_options options;
    castor_model *model; /* from the file, or what is public of a stored one */
    inputs inputs;
    castor_local *cluster; /* NULL for a stored model */
    castor_client *client;
    castor_result *result;
} run;

static int read_format(result_format *out, const char *text) {
    static const char *const names[] = {"table", "csv", "json"};
    for (result_format each = FORMAT_TABLE; each <= FORMAT_JSON; each++)
        if (!text || strcmp(text, names[each]) == 0) {
            *out = each;
            return 0;
        }
    return refuse("--format takes table, csv or json, not '%s'", text);
}

static int read_options(run *self) {
    const call *given = self->call;
    self->files = (run_files){call_text(given, &option_output), call_text(given, &option_stats),
                              call_text(given, &option_trace), .ids = NULL};
    self->how.id_name = call_text(given, &option_id);
    int slice_rows = 0;
    STEP(call_number(&slice_rows, given, &option_slice_rows, 1, INT_MAX));
    self->options =
        (castor_run_options){.size = sizeof self->options,
                             .profile = self->files.trace || call_has(given, &option_profile),
                             .slice_rows = slice_rows,
                             .strict = call_has(given, &option_strict)};
    self->how.brief = self->files.folder != NULL;
    self->how.labels_path = call_text(given, &option_labels);
    self->how.top = self->how.labels_path != NULL;
    STEP(call_number(&self->how.top, given, &option_top, 1, INT_MAX));
    STEP(read_format(&self->how.format, call_text(given, &option_format)));
    const char *labels = self->how.labels_path;
    return labels ? checked(castor_lines_read(&self->how.labels, labels)) : 0;
}

static bool names_a_file(const call *given) {
    const char *word = given->operands[0], *dot = strrchr(word, '.');
    return (dot && strcmp(dot, ".onnx") == 0) || strchr(word, '/') ||
           (!call_text(given, &option_cluster) && access(word, F_OK) == 0);
}

static int refuse_any(const call *given, const option *const *options, const char *reason) {
    for (; *options; options++)
        if (call_has(given, *options))
            return refuse("--%s %s", (*options)->name, reason);
    return 0;
}

/* All that can be refused once the model's inputs and outputs are known. */
static int take_inputs(run *self) {
    STEP(run_files_check(&self->files, self->model));
    STEP(ranking_check(&self->how, self->model, NULL));
    STEP(inputs_read_with_id(&self->inputs, self->model, self->call->operands + 1,
                             self->call->operand_count - 1, self->how.id_name));
    self->how.ids = self->files.ids = self->inputs.ids;
    self->how.id_count = self->files.id_count = self->inputs.rows;
    return self->inputs.ids ? run_files_check(&self->files, self->model) : 0;
}

static int check_ranges(const run *self) {
    if (call_has(self->call, &option_no_check))
        return 0;
    progress("checking the ranges");
    return checked(castor_model_check(NULL, self->model, self->inputs.arrays, self->inputs.count));
}

/* The check may take long, and a daemon that died meanwhile would go unnoticed, so it is first. */
static int check_and_start(run *self) {
    const char *devices[CASTOR_MAX_PARTIES + 1];
    char *storage = NULL;
    int count = 0;
    int status =
        call_list(devices, &count, &storage, CASTOR_MAX_PARTIES + 1, self->call, &option_devices);
    int parties = count > CASTOR_MIN_PARTIES ? count : CASTOR_MIN_PARTIES;
    if (status == 0)
        status = call_number(&parties, self->call, &option_parties, CASTOR_MIN_PARTIES,
                             CASTOR_MAX_PARTIES);
    int lanes = 0;
    if (status == 0)
        status = call_number(&lanes, self->call, &option_lanes, 1, CASTOR_MAX_LANES);
    if (status == 0)
        status = check_ranges(self);
    if (status == 0) {
        progress("starting the parties and the dealer");
        castor_local_options options = {sizeof options, lanes};
        status = checked(castor_local_start_with(&self->cluster, "/proc/self/exe", parties, devices,
                                                 (size_t)count, &options));
    }
    free(storage);
    return status;
}

static int prepare_local(run *self) {
    static const option *const for_stored[] = {&option_cluster, &option_key, &option_replica, NULL};
    STEP(refuse_any(self->call, for_stored,
                    "is for a stored model: upload the file with 'castor model put', then run it "
                    "by name"));
    STEP(model_file_load(&self->model, self->call, self->call->operands[0], 0));
    STEP(take_inputs(self));
    STEP(model_file_calibrate(self->model, self->call, &self->inputs));
    STEP(check_and_start(self));
    STEP(remote_open_local(&self->client, self->cluster));
    return checked(castor_client_put(self->client, LOCAL_NAME, self->model));
}

static int prepare_stored(run *self) {
    static const option *const for_files[] = {&option_parties, &option_devices, &option_lanes,
                                              MODEL_FILE_OPTIONS, NULL};
    const char *name = self->call->operands[0];
    if (!call_text(self->call, &option_cluster))
        return refuse("'%s' is no .onnx file, and a stored model needs --cluster FILE", name);
    STEP(refuse_any(self->call, for_files,
                    "is for a .onnx file: the cluster and 'castor model put' decide it for a "
                    "stored model"));
    STEP(remote_open(&self->client, self->call));
    STEP(checked(castor_client_describe(&self->model, self->client, name)));
    return take_inputs(self);
}

static int deliver(const run *self, double setup_seconds) {
    const castor_result *result = self->result;
    /* A file has the names of its nodes. A stored model may have been replaced meanwhile. */
    const castor_model *model = self->cluster ? self->model : result->model;
    STEP(run_files_check(&self->files, result->model));
    STEP(ranking_check(&self->how, result->model, result->outputs));
    STEP(ids_check(&self->how, result));
    if (remote_interrupted())
        return give_up("cancelled");
    STEP(run_files_write(&self->files, result, model, setup_seconds));
    if (self->how.top)
        ranking_print(&self->how, result);
    else
        values_print(&self->how, result);
    if (call_has(self->call, &option_profile))
        cost_print_profile(result, model);
    cost_summarise(result, setup_seconds);
    if (result->doubtful)
        warning("the answer may be wrong, since a value in the model came near the end of "
                "its range or was too small to be exact; %s, or refuse such answers with --strict",
                self->cluster ? "add --calibrate" : "have its owner upload it with --calibrate");
    return 0;
}

static int perform(run *self) {
    STEP(read_options(self));
    STEP(names_a_file(self->call) ? prepare_local(self) : prepare_stored(self));
    double prepared = seconds_now();
    STEP(checked(castor_client_run(&self->result, self->client,
                                   self->cluster ? LOCAL_NAME : self->call->operands[0],
                                   self->inputs.arrays, self->inputs.count, &self->options)));
    return deliver(self, prepared - self->began + self->result->setup_seconds);
}

static int run_model(const call *given) {
    run self = {.call = given, .began = seconds_now()};
    int status = perform(&self);
    castor_result_free(self.result);
    remote_close(self.client);
    castor_local_stop(self.cluster);
    inputs_free(&self.inputs);
    castor_model_free(self.model);
    castor_lines_free(self.how.labels);
    return status;
}

const command run_command = {
    .name = "run",
    .operands = "MODEL INPUT...",
    .least = 1,
    .most = ANY_NUMBER,
    .summary = "Run a model privately, on this host or on a cluster",
    .details = "MODEL is a .onnx file, for which castor starts the parties and the dealer on this\n"
               "host, or the name of a model that is stored on a cluster. Each INPUT is a .npy,\n"
               ".csv, .tsv or .pb file, in the model's order or as NAME=FILE. One table can give\n"
               "several inputs, whose columns are found by name.",
    .example = "castor run model.onnx input.npy -o out\n"
               "castor run model.onnx photos.npy --top 3 --labels classes.txt\n"
               "castor run risk patients.csv --cluster cluster.ini --key my.key --format csv",
    .options = {&option_output, &option_format, &option_top, &option_labels, &option_id,
                &option_parties, &option_devices, MODEL_FILE_OPTIONS, &option_strict,
                &option_no_check, &option_cluster, &option_key, &option_replica, &option_slice_rows,
                &option_stats, &option_profile, &option_trace, &option_lanes},
    .run = run_model,
};
