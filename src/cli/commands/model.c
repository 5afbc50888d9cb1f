/* `castor model put`, `list` and `rm`. */
#include <inttypes.h>
#include <time.h>

#include "cli/model_file.h"
#include "cli/options.h"
#include "cli/output/report.h"
#include "cli/output/table.h"
#include "cli/remote.h"

/* A model that gets its own samples wrong is not worth storing. */
static int calibrate(castor_model *model, const call *self) {
    inputs samples = {0};
    int status = inputs_read_with_id(&samples, model, self->operands + 2, self->operand_count - 2,
                                     call_text(self, &option_id));
    if (status == 0)
        status = model_file_calibrate(model, self, &samples);
    if (status == 0) {
        progress("checking the samples");
        status = checked(castor_model_check(NULL, model, samples.arrays, samples.count));
    }
    inputs_free(&samples);
    return status == 0 && remote_interrupted() ? give_up("cancelled") : status;
}

static int put_model(castor_client *client, const call *self) {
    const char *name = self->operands[0];
    castor_model *model = NULL;
    STEP(model_file_load(&model, self, self->operands[1], 0));
    int status = call_has(self, &option_calibrate) ? calibrate(model, self) : 0;
    if (status == 0)
        status = checked(castor_client_put(client, name, model));
    castor_model_free(model);
    if (status == 0)
        note("stored %s, with %s weights", name,
             call_has(self, &option_public_weights) ? "public" : "secret");
    return status;
}

static int remove_model(castor_client *client, const call *self) {
    STEP(checked(castor_client_remove(client, self->operands[0])));
    note("removed %s", self->operands[0]);
    return 0;
}

static short_text time_text(int64_t seconds) {
    short_text out = {""};
    struct tm parts;
    if (gmtime_r(&(time_t){seconds}, &parts))
        strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return out;
}

static json_t *listing_json(const castor_listing *listing) {
    json_t *models = json_array();
    for (size_t i = 0; i < listing->count; i++) {
        const castor_stored_model *each = listing->models[i];
        json_array_append_new(
            models, json_pack("{s:o, s:o, s:I, s:b, s:s, s:o, s:o}", "name", text_json(each->name),
                              "owner", text_json(each->owner), "parameters",
                              (json_int_t)each->parameters, "public_weights", each->public_weights,
                              "stored_at", time_text(each->stored_at).text, "upload",
                              text_json(each->upload), "problem", text_json(each->problem)));
    }
    return json_pack("{s:o}", "models", models);
}

static void print_listing(const castor_listing *listing) {
    table *rows = table_new("name|owner|>parameters|weights|stored|state");
    for (size_t i = 0; i < listing->count; i++) {
        const castor_stored_model *each = listing->models[i];
        table_cell(rows, "%s", each->name);
        table_cell(rows, "%s", each->owner);
        table_cell(rows, "%" PRIu64, each->parameters);
        table_cell(rows, "%s", each->public_weights ? "public" : "secret");
        table_cell(rows, "%s", time_text(each->stored_at).text);
        table_cell(rows, "%s", each->problem ? each->problem : "ok");
    }
    table_print(rows, stdout);
}

static int list_models(castor_client *client, const call *self) {
    castor_listing *listing = NULL;
    STEP(checked(castor_client_list(&listing, client)));
    if (call_has(self, &option_json))
        print_json(listing_json(listing));
    else if (listing->count)
        print_listing(listing);
    else
        note("no models are stored");
    castor_listing_free(listing);
    return 0;
}

static int run_put(const call *self) {
    if (self->operand_count > 2 && !call_has(self, &option_calibrate))
        return refuse("unexpected argument '%s'; samples need --calibrate", self->operands[2]);
    return remote_do(self, put_model);
}

static int run_list(const call *self) {
    return remote_do(self, list_models);
}

static int run_remove(const call *self) {
    return remote_do(self, remove_model);
}

const command model_put_command = {
    .name = "model put",
    .operands = "NAME MODEL.onnx [SAMPLE...]",
    .least = 2,
    .most = ANY_NUMBER,
    .summary = "Store a model on a cluster, or replace one of yours",
    .details = "The weights leave this host only as shares. Every daemon stores the model, or\n"
               "none does. NAME is made of A-Za-z0-9._- and does not end in .onnx.\n"
               "--calibrate takes the scales from the SAMPLEs, which are given as for 'run'.",
    .example = "castor model put digits model.onnx --cluster cluster.ini --key admin.key\n"
               "castor model put risk risk.onnx --calibrate patients.csv",
    .options = {&option_cluster, &option_key, MODEL_FILE_OPTIONS, &option_id, &option_strict},
    .run = run_put,
};

const command model_list_command = {
    .name = "model list",
    .summary = "List the models on a cluster",
    .example = "castor model list --cluster cluster.ini --key admin.key",
    .options = {&option_cluster, &option_key, &option_json},
    .run = run_list,
};

const command model_rm_command = {
    .name = "model rm",
    .operands = "NAME",
    .least = 1,
    .most = 1,
    .summary = "Remove one of your models from a cluster",
    .example = "castor model rm digits --cluster cluster.ini --key admin.key",
    .options = {&option_cluster, &option_key},
    .run = run_remove,
};
