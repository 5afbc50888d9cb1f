/* `castor model show`. */
#include <stdlib.h>

#include "castor/joint.h"
#include "cli/options.h"
#include "cli/output/report.h"
#include "cli/output/table.h"
#include "cli/remote.h"

/* Texts [first, end) of a list, with commas. The caller frees the result. */
static char *list_text(const json_t *list, size_t first, size_t end) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = must(open_memstream(&text, &size));
    for (size_t i = first; i < end && i < json_array_size(list); i++)
        fprintf(stream, "%s%s", i > first ? ", " : "", json_string_value(json_array_get(list, i)));
    fclose(stream);
    return must(text);
}

static void add_list(table *rows, const json_t *list, size_t first, size_t end, const char *empty) {
    char *text = list_text(list, first, end);
    table_cell(rows, "%s", *text ? text : empty);
    free(text);
}

static void add_type(table *rows, const json_t *port) {
    const json_t *dims = json_object_get(port, "shape");
    castor_shape shape = {json_is_array(dims) ? (int)json_array_size(dims) : CASTOR_FREE, {0}};
    for (int axis = 0; axis < shape.rank; axis++) {
        const json_t *size = json_array_get(dims, (size_t)axis);
        shape.dims[axis] = json_is_integer(size) ? json_integer_value(size) : CASTOR_FREE;
    }
    table_cell(rows, "%s %s", text_at(port, "type"), dims_text(&shape).text);
}

/* `source` is NULL without a policy. */
static void add_input(table *rows, const json_t *port, const json_t *source) {
    const json_t *range = json_object_get(source, "range");
    size_t first = (size_t)json_integer_value(json_array_get(range, 0));
    size_t end = (size_t)json_integer_value(json_array_get(range, 1));
    if (end)
        table_cell(rows, "%s[%zu:%zu]", text_at(port, "name"), first, end);
    else
        table_cell(rows, "%s", text_at(port, "name"));
    add_type(rows, port);
    table_cell(rows, "%s", source ? text_at(source, "user") : "the client");
    add_list(rows, json_object_get(port, "columns"), first, end ? end : SIZE_MAX, "");
}

static void print_inputs(const json_t *inputs) {
    table *rows = table_new("input|type|from|columns");
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const json_t *port = json_array_get(inputs, i), *from = json_object_get(port, "from");
        for (size_t j = 0; j == 0 || j < json_array_size(from); j++)
            add_input(rows, port, json_array_get(from, j));
    }
    table_print(rows, stdout);
}

static void print_outputs(const json_t *outputs) {
    table *rows = table_new("output|type|to|holds");
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const json_t *port = json_array_get(outputs, i), *to = json_object_get(port, "to");
        const json_t *has_rows = json_object_get(port, "has_rows");
        table_cell(rows, "%s", text_at(port, "name"));
        add_type(rows, port);
        add_list(rows, to, 0, SIZE_MAX, to ? "nobody" : "the client");
        table_cell(rows, "%s", !has_rows ? "" : json_is_true(has_rows) ? "each row" : "a total");
    }
    table_print(rows, stdout);
}

static void print_joint(const json_t *joint) {
    const json_t *matching = json_object_get(joint, "matching"), *key = NULL;
    const char *user = NULL;
    table *rows = table_new("user|public key");
    json_object_foreach(json_object_get(joint, "users"), user, key) {
        table_cell(rows, "%s", user);
        table_cell(rows, "%s", json_string_value(key));
    }
    putchar('\n');
    table_print(rows, stdout);
    char *line = json_is_true(json_object_get(matching, "by_id"))
                     ? format_text("With --id, %s learns how many ids are common.",
                                   text_at(matching, "learns_count"))
                     : format_text("Rows go by position: %s.", text_at(matching, "reason"));
    printf("\n%s\n", make_printable(line));
    free(line);
}

static void print_model(const json_t *model) {
    printf("%s: upload %s, with %s weights\n\n", text_at(model, "name"), text_at(model, "upload"),
           json_is_true(json_object_get(model, "public_weights")) ? "public" : "secret");
    print_inputs(json_object_get(model, "inputs"));
    putchar('\n');
    print_outputs(json_object_get(model, "outputs"));
    if (json_is_object(json_object_get(model, "joint")))
        print_joint(json_object_get(model, "joint"));
}

static int show_model(castor_client *client, const call *self) {
    char *text = NULL;
    STEP(checked(castor_client_show(&text, client, self->operands[0])));
    json_t *model = must(json_loads(text, 0, NULL));
    if (call_has(self, &option_json))
        print_json(json_incref(model));
    else
        print_model(model);
    json_decref(model);
    free(text);
    return 0;
}

static int run_show(const call *self) {
    return remote_do(self, show_model);
}

const command model_show_command = {
    .name = "model show",
    .operands = "NAME",
    .least = 1,
    .most = 1,
    .summary = "Show who gives a stored model's inputs, and who gets its outputs",
    .details = "Read this before you take part in a joint job, and give the upload's id to\n"
               "'castor run --upload', so that your rows meet no other model or policy.",
    .example = "castor model show risk --cluster cluster.ini --key my.key",
    .options = {&option_cluster, &option_key, &option_json},
    .run = run_show,
};
