/* `castor check`. */
#include <stdlib.h>

#include "cli/inputs.h"
#include "cli/model_file.h"
#include "cli/options.h"
#include "cli/output/report.h"
#include "cli/output/table.h"
#include "cli/output/wipe.h"

static void number_cell(table *rows, const json_t *object, const char *key, int digits) {
    const json_t *number = json_object_get(object, key);
    if (json_is_number(number))
        table_cell(rows, "%.*g", digits, json_number_value(number));
    else
        table_cell(rows, "-");
}

static void print_nodes(const json_t *nodes) {
    table *rows = table_new("node|operator|>largest|>error|>headroom (bits)");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        if (json_is_null(json_object_get(node, "largest")))
            continue;
        table_cell(rows, "%s", text_at(node, "name"));
        table_cell(rows, "%s", text_at(node, "operator"));
        number_cell(rows, node, "largest", 4);
        number_cell(rows, node, "error", 2);
        number_cell(rows, node, "headroom_bits", 3);
    }
    table_print(rows, stdout);
}

static void print_outputs(const json_t *outputs) {
    table *rows = table_new("output|>largest|>error|>allowed");
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const json_t *output = json_array_get(outputs, i);
        table_cell(rows, "%s", text_at(output, "name"));
        number_cell(rows, output, "largest", 4);
        number_cell(rows, output, "error", 2);
        number_cell(rows, output, "allowed_error", 2);
    }
    table_print(rows, stdout);
}

/* Returns whether a job would be doubtful. */
static bool print_report(const call *self, const char *text) {
    progress_clear();
    json_t *report = must(json_loads(text, 0, NULL));
    if (call_has(self, &option_json)) {
        puts(text);
    } else {
        print_nodes(json_object_get(report, "nodes"));
        putchar('\n');
        print_outputs(json_object_get(report, "outputs"));
    }
    fflush(stdout);
    bool doubtful = json_is_true(json_object_get(report, "doubtful"));
    json_decref(report);
    return doubtful;
}

static int check_inputs(const call *self, castor_model *model, inputs *given) {
    STEP(inputs_read_samples(given, model, self->operands + 1, self->operand_count - 1,
                             call_text(self, &option_id)));
    STEP(model_file_calibrate(model, self, given));
    progress("running the plan in the clear");
    char *text = NULL;
    castor_status outcome = castor_model_check(&text, model, given->arrays, given->count);
    bool doubtful = text && print_report(self, text);
    wipe_and_free(text);
    STEP(checked(outcome));
    note("no node overflows, and every output is within the margin");
    if (doubtful)
        warning("a job would still be doubtful, since a value comes near the end of its "
                "range or is too small to be exact; add --calibrate");
    return 0;
}

static int run_check(const call *self) {
    castor_model *model = NULL;
    STEP(model_file_load(&model, self, self->operands[0], 0));
    inputs given = {0};
    int status = check_inputs(self, model, &given);
    inputs_free(&given);
    castor_model_free(model);
    return status;
}

const command check_command = {
    .name = "check",
    .operands = "MODEL.onnx INPUT...",
    .least = 1,
    .most = ANY_NUMBER,
    .summary = "Try a model's fixed-point arithmetic on sample inputs",
    .details = "Runs the plan in the clear beside float64, on this host alone, and prints each\n"
               "node's largest value, its error, and the bits by which it could still grow.\n"
               "Exits 2, naming the node, on overflow or too much error. A job on a cluster\n"
               "cannot name it, so check a model on typical inputs before you store it.",
    .example = "castor check model.onnx input.npy",
    .options = {MODEL_FILE_OPTIONS, &option_id, &option_strict, &option_json},
    .run = run_check,
};
