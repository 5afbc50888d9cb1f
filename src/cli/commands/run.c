#include "cli/inputs.h"
#include "cli/joint.h"
#include "cli/options.h"
#include "cli/output/cost.h"
#include "cli/output/report.h"
#include "cli/output/results.h"
#include "cli/remote.h"
#include "cli/run_files.h"
#include "cli/target.h"

static const option option_output = {
    .name = "output", .letter = 'o', .value = "DIR", .help = "write each output as DIR/NAME.npy"};
static const option option_top = {
    .name = "top", .value = "K", .help = "print the K best classes of each sample"};
static const option option_labels = {
    .name = "labels", .value = "FILE", .help = "names of the classes, one a line"};
static const option option_slice_rows = {
    .name = "slice-rows", .value = "N", .help = "run a large batch N rows at a time"};

typedef struct {
    const call *call;
    double began, checking; /* a time, and seconds */
    presentation how;
    run_files files;
    castor_run_options options;
    target target;
    inputs inputs;
    joint_side joint;
    castor_result *result;
} run;

static int read_options(run *self) {
    const call *given = self->call;
    self->files = run_files_named(given, &option_output);
    self->how.id_name = call_text(given, &option_id);
    STEP(joint_read_options(&self->joint, given));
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
    STEP(result_format_read(&self->how.format, given));
    const char *labels = self->how.labels_path;
    return labels ? checked(castor_lines_read(&self->how.labels, labels)) : 0;
}

/* All that can be refused once the model's inputs and outputs are known. */
static int take_inputs(run *self) {
    STEP(checked(castor_model_runs_alone(self->target.model)));
    STEP(run_files_check(&self->files, self->target.model));
    STEP(ranking_check(&self->how, self->target.model, NULL));
    STEP(inputs_read_with_id(&self->inputs, self->target.model, self->call->operands + 1,
                             self->call->operand_count - 1, self->how.id_name));
    self->how.ids = self->files.ids = self->inputs.ids;
    self->how.id_count = self->files.id_count = self->inputs.rows;
    return self->inputs.ids ? run_files_check(&self->files, self->target.model) : 0;
}

/* The same for this user's part of a joint job. */
static int take_own_inputs(run *self) {
    if (self->target.local)
        return refuse("--job is for a stored model: upload the file with 'castor model put --from "
                      "... --to ...', then run it by name");
    STEP(checked(castor_client_describe_part(&self->joint.part, self->target.client,
                                             self->target.name, self->joint.options.upload)));
    const castor_joint_part *part = self->joint.part;
    STEP(ranking_check(&self->how, part->own, NULL));
    STEP(inputs_read_part(&self->inputs, part, self->call->operands + 1,
                          self->call->operand_count - 1, self->how.id_name));
    self->files.ids = self->inputs.ids;
    return run_files_check(&self->files, part->own);
}

static int run_alone(run *self) {
    castor_status outcome =
        castor_client_run(&self->result, self->target.client, self->target.name,
                          self->inputs.arrays, self->inputs.count, &self->options);
    double ran = seconds_now();
    STEP(target_check_job(&self->target, &self->inputs, outcome, self->result));
    self->checking = seconds_now() - ran;
    return 0;
}

static int run_jointly(run *self) {
    STEP(joint_take_part(&self->result, &self->joint, self->target.client, self->target.name,
                         &self->inputs, &self->options));
    self->how.joint = true;
    self->how.ids = self->files.ids = self->joint.ids;
    self->how.id_count = self->files.id_count = self->joint.id_count;
    return 0;
}

static int deliver(const run *self, double setup_seconds) {
    const castor_result *result = self->result;
    /* A file has the names of its nodes. A stored model may have been replaced meanwhile. */
    const castor_model *model = self->target.local ? self->target.model : result->model;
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
        target_warn_of_doubt(&self->target);
    return 0;
}

static int perform(run *self) {
    STEP(read_options(self));
    STEP(target_open(&self->target, self->call));
    bool joint = self->joint.options.label != NULL;
    STEP(joint ? take_own_inputs(self) : take_inputs(self));
    STEP(target_calibrate(&self->target, &self->inputs));
    STEP(target_start(&self->target));
    double prepared = seconds_now();
    STEP(joint ? run_jointly(self) : run_alone(self));
    return deliver(self, prepared - self->began + self->checking + self->result->setup_seconds);
}

static int run_model(const call *given) {
    run self = {.call = given, .began = seconds_now()};
    int status = perform(&self);
    castor_result_free(self.result);
    target_close(&self.target);
    joint_free(&self.joint);
    inputs_free(&self.inputs);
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
               "several inputs, whose columns are found by name. With --job, each user of a\n"
               "joint job gives only its own inputs, and --id matches their rows.",
    .example = "castor run model.onnx input.npy -o out\n"
               "castor run model.onnx photos.npy --top 3 --labels classes.txt\n"
               "castor run risk patients.csv --cluster cluster.ini --key my.key --format csv",
    .options = {&option_output, &option_format, &option_top, &option_labels, &option_id,
                TARGET_OPTIONS, &option_slice_rows, &option_stats, &option_profile, &option_trace,
                JOINT_RUN_OPTIONS},
    .run = run_model,
};
