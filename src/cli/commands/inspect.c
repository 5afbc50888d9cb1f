/* `castor inspect`. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "castor/cluster.h"
#include "cli/inputs.h"
#include "cli/model_file.h"
#include "cli/options.h"
#include "cli/output/report.h"
#include "cli/output/table.h"
#include "cli/remote.h"

enum { SHOWN_VALUES = 12 };

static const option option_all = {.name = "all",
                                  .help = "list every weight, and public values in full"};

static uint64_t count_at(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

/* Such as "[batch, 3, ?]", cut short after `most` items. */
static void write_list(FILE *out, const json_t *list, size_t most) {
    fputc('[', out);
    for (size_t i = 0; i < MIN(json_array_size(list), most); i++) {
        const json_t *item = json_array_get(list, i);
        fputs(i ? ", " : "", out);
        if (json_is_integer(item))
            fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(item));
        else if (json_is_real(item))
            fprintf(out, "%.7g", json_real_value(item));
        else
            fputs(json_is_string(item) ? json_string_value(item) : "?", out);
    }
    fputs(json_array_size(list) > most ? ", ...]" : "]", out);
}

/* Takes a list, an object of lists, or null for a shape of any rank. */
static void list_cell(table *rows, json_t *lists, size_t most) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = must(open_memstream(&text, &size));
    if (json_is_array(lists))
        write_list(out, lists, most);
    else if (json_is_null(lists))
        fputs("any", out);
    for (void *at = json_object_iter(lists); at; at = json_object_iter_next(lists, at)) {
        fprintf(out, "%s%s=", ftell(out) ? " " : "", json_object_iter_key(at));
        write_list(out, json_object_iter_value(at), most);
    }
    fclose(out);
    table_cell(rows, "%s", (char *)must(text));
    free(text);
}

static void print_tensors(const char *heading, const json_t *tensors, size_t most_values) {
    if (json_array_size(tensors) == 0)
        return;
    table *rows = table_new(NULL);
    table_column(rows, heading, false);
    table_column(rows, "type", false);
    table_column(rows, "shape", false);
    if (most_values)
        table_column(rows, "values", false);
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *tensor = json_array_get(tensors, i);
        table_cell(rows, "%s", text_at(tensor, "name"));
        table_cell(rows, "%s", text_at(tensor, "dtype"));
        list_cell(rows, json_object_get(tensor, "shape"), SIZE_MAX);
        if (most_values)
            list_cell(rows, json_object_get(tensor, "values"), most_values);
    }
    table_print(rows, stdout);
    putchar('\n');
}

static void print_scalars(json_t *names) {
    if (json_object_size(names) == 0)
        return;
    table *rows = table_new("secret scalar, cheaper with --public");
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at))
        table_cell(rows, "%s", json_object_iter_key(at));
    table_print(rows, stdout);
    putchar('\n');
}

static void print_secrecy(const json_t *report, bool all) {
    const json_t *weights = json_object_get(report, "weights");
    json_t *scalars = json_object(); /* by name, since one may be stored in parts */
    unsigned long long numbers = 0;
    for (size_t i = 0; i < json_array_size(weights); i++) {
        const json_t *shape = json_object_get(json_array_get(weights, i), "shape");
        unsigned long long count = 1;
        for (size_t axis = 0; axis < json_array_size(shape); axis++)
            count *= (unsigned long long)json_integer_value(json_array_get(shape, axis));
        numbers += count;
        if (json_array_size(shape) == 0)
            json_object_set_new(scalars, text_at(json_array_get(weights, i), "name"), json_null());
    }
    bool open = json_is_true(json_object_get(report, "public_weights"));
    printf("%s: %llu numbers in %zu weights.\n", open ? "Seen by the parties" : "Secret", numbers,
           json_array_size(weights));
    puts("Public: the inputs' and outputs' names, every type and shape, the operators with\n"
         "their attributes, and the constants listed here. Other names stay on this host.\n");
    print_tensors("public constant", json_object_get(report, "public_constants"),
                  all ? SIZE_MAX : SHOWN_VALUES);
    if (all)
        print_tensors("weight", weights, 0);
    else
        print_scalars(scalars);
    json_decref(scalars);
}

static void print_forests(const json_t *nodes) {
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *forest = json_object_get(json_array_get(nodes, i), "forest");
        const json_t *stages = json_object_get(forest, "stage_nodes");
        if (!forest)
            continue;
        printf("A forest shows its size, but no feature, threshold or score.\n"
               "  trees: %llu\n  leaves in a tree: up to %llu\n  comparisons in %s: up to %llu\n",
               (unsigned long long)count_at(forest, "trees"),
               (unsigned long long)count_at(forest, "leaves"),
               json_array_size(stages) ? "its top levels" : "a tree",
               (unsigned long long)count_at(forest, "top_tests"));
        fputs(json_array_size(stages) ? "  nodes at every second level below those: up to"
                                      : "  depth: secret",
              stdout);
        for (size_t k = 0; k < json_array_size(stages); k++)
            printf(" %lld", json_integer_value(json_array_get(stages, k)));
        puts("\n");
    }
}

static void print_scales(const json_t *scales) {
    if (json_array_size(scales) == 0)
        return;
    puts("Also public: these powers of two, which bound what the samples and the weights held.\n");
    table *rows = table_new("scale of|what|>bound");
    for (size_t i = 0; i < json_array_size(scales); i++) {
        const json_t *scale = json_array_get(scales, i);
        table_cell(rows, "%s", text_at(scale, "name"));
        table_cell(rows, "%s", text_at(scale, "of"));
        table_cell(rows, "2^%d", (int)json_integer_value(json_object_get(scale, "exponent")));
    }
    table_print(rows, stdout);
    putchar('\n');
}

static void cost_cells(table *rows, const json_t *cost, const char *memory_key) {
    const json_t *sent = json_object_get(cost, "party_bytes");
    json_int_t most = 0;
    for (size_t i = 0; i < json_array_size(sent); i++)
        most = MAX(most, json_integer_value(json_array_get(sent, i)));
    table_cell(rows, "%llu", (unsigned long long)count_at(cost, "rounds"));
    table_cell(rows, "%s", bytes_text((uint64_t)most).text);
    table_cell(rows, "%s", bytes_text(count_at(cost, "dealer_bytes")).text);
    table_cell(rows, "%s", bytes_text(count_at(cost, memory_key)).text);
}

#define COST_HEADINGS ">rounds|>from a party|>from the dealer|>memory"

static void print_nodes(const json_t *nodes, bool costs, size_t most_values) {
    table *rows = table_new(costs ? "node|operator|" COST_HEADINGS "|attributes"
                                  : "node|operator|attributes");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        table_cell(rows, "%s", text_at(node, "name"));
        table_cell(rows, "%s", text_at(node, "operator"));
        if (costs)
            cost_cells(rows, node, "live_bytes");
        list_cell(rows, json_object_get(node, "attributes"), most_values);
    }
    table_print(rows, stdout);
    putchar('\n');
}

static void print_total(const json_t *report) {
    const json_t *cost = json_object_get(report, "cost");
    table *rows = table_new("first input|>parties|" COST_HEADINGS " with weights");
    list_cell(rows, json_array_get(json_object_get(report, "input_shapes"), 0), SIZE_MAX);
    table_cell(rows, "%d", (int)count_at(cost, "parties"));
    cost_cells(rows, cost, "peak_device_bytes");
    table_print(rows, stdout);
}

static void print_report(const json_t *report, bool all) {
    print_tensors("input", json_object_get(report, "inputs"), 0);
    print_tensors("output", json_object_get(report, "outputs"), 0);
    bool supported = json_array_size(json_object_get(report, "unsupported")) == 0;
    bool costs = json_is_object(json_object_get(report, "cost"));
    if (supported) {
        print_secrecy(report, all);
        print_forests(json_object_get(report, "nodes"));
        print_scales(json_object_get(report, "scales"));
        print_nodes(json_object_get(report, "nodes"), costs, all ? SIZE_MAX : SHOWN_VALUES);
    }
    if (costs) {
        print_total(report);
        return;
    }
    char *problem = format_text("%s", text_at(report, "problem"));
    printf("%s: %s\n", supported ? "No cost is known for these input shapes" : "It cannot run",
           make_printable(problem));
    free(problem);
}

static int inspect(const call *self, const castor_model *model, const castor_shape *shapes,
                   int parties) {
    STEP(call_number(&parties, self, &option_parties, CASTOR_MIN_PARTIES, CASTOR_MAX_PARTIES));
    char *text = NULL;
    STEP(checked(castor_model_inspect(&text, model, shapes, parties)));
    progress_clear();
    if (call_has(self, &option_json)) {
        puts(text);
    } else {
        json_t *report = must(json_loads(text, 0, NULL));
        print_report(report, call_has(self, &option_all));
        json_decref(report);
    }
    free(text);
    return 0;
}

static int inspect_for_inputs(const call *self, castor_model *model, int parties) {
    inputs given = {0};
    int status = inputs_read(&given, model, self->operands + 1, self->operand_count - 1);
    if (status == 0)
        status = model_file_calibrate(model, self, &given);
    castor_shape *shapes = must(calloc(given.count + 1, sizeof *shapes));
    for (size_t i = 0; status == 0 && i < given.count; i++)
        shapes[i] = given.arrays[i].shape;
    if (status == 0)
        status = inspect(self, model, shapes, parties);
    free(shapes);
    inputs_free(&given);
    return status;
}

static bool names_a_stored_model(const call *self) {
    const char *word = self->operands[0], *dot = strrchr(word, '.');
    if ((dot && strcmp(dot, ".onnx") == 0) || strchr(word, '/'))
        return false;
    return call_has(self, &option_cluster) ||
           (call_text(self, &option_cluster) && access(word, F_OK) != 0);
}

static int describe_stored(castor_model **out, int *parties, const call *self) {
    static const option *const for_files[] = {MODEL_FILE_OPTIONS, NULL};
    for (const option *const *each = for_files; *each; each++)
        if (call_has(self, *each))
            return refuse("--%s is for a .onnx file: 'castor model put' decides it for a stored "
                          "model",
                          (*each)->name);
    castor_client *client = NULL;
    STEP(remote_open(&client, self));
    *parties = (int)castor_client_party_count(client);
    int status = checked(castor_client_describe(out, client, self->operands[0]));
    remote_close(client);
    return status;
}

static int run_inspect(const call *self) {
    castor_model *model = NULL;
    int parties = CASTOR_MIN_PARTIES;
    STEP(names_a_stored_model(self)
             ? describe_stored(&model, &parties, self)
             : model_file_load(&model, self, self->operands[0], CASTOR_ALLOW_UNSUPPORTED));
    int status = self->operand_count > 1 || call_has(self, &option_calibrate)
                     ? inspect_for_inputs(self, model, parties)
                     : inspect(self, model, NULL, parties);
    castor_model_free(model);
    return status;
}

const command inspect_command = {
    .name = "inspect",
    .operands = "MODEL [INPUT...]",
    .least = 1,
    .most = ANY_NUMBER,
    .summary = "Show what a model would reveal and cost",
    .details = "Lists the inputs, the outputs, any unsupported operators, all that the daemons\n"
               "will learn, and each node's rounds, bytes and memory. It also names the secret\n"
               "scalars, and with --all every weight, as --public takes them.\n"
               "Costs are for the shapes of INPUT, or with each free size as 1, in one slice.\n"
               "MODEL is a .onnx file, or the name of a model that is stored on a cluster.",
    .example = "castor inspect model.onnx --parties 3\n"
               "castor inspect risk --cluster cluster.ini --key my.key",
    .options = {&option_parties, MODEL_FILE_OPTIONS, &option_all, &option_json, &option_cluster,
                &option_key},
    .run = run_inspect,
};
