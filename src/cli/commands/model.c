/* `castor model put`, `set`, `list` and `rm`. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/joint.h"
#include "cli/model_file.h"
#include "cli/options.h"
#include "cli/output/report.h"
#include "cli/output/table.h"
#include "cli/remote.h"

static const option option_allow = {
    .name = "allow", .value = "USER,...", .help = "let only these clients run it, or '*' for all"};
static const option option_quota = {
    .name = "quota", .value = "ROWS", .help = "rows for each client in a UTC day, or 'none'"};

static int read_access(castor_access *out, const call *self) {
    const char *quota = call_text(self, &option_quota);
    *out = (castor_access){.size = sizeof *out, .allow = call_text(self, &option_allow)};
    if (!quota || strcmp(quota, "none") == 0) {
        out->quota = quota ? CASTOR_NO_QUOTA : 0;
        return 0;
    }
    char *end = NULL;
    errno = 0;
    out->quota = strtoll(quota, &end, 10);
    if (errno || *end || out->quota < 1)
        return refuse("--quota takes a whole number of 1 or more, or 'none', not '%s'", quota);
    return 0;
}

/* A replacement keeps limits that this command has not named, so they are worth saying. */
static void note_limits(castor_client *client, const char *name) {
    castor_listing *listing = NULL;
    if (report_is_quiet() || castor_client_list(&listing, client) != CASTOR_OK)
        return;
    for (size_t i = 0; i < listing->count; i++) {
        const castor_stored_model *each = listing->models[i];
        if (strcmp(each->name, name) != 0)
            continue;
        if (each->allow && strcmp(each->allow, CASTOR_EVERY_CLIENT) != 0)
            note("only these clients may run it: %s", each->allow);
        if (each->quota)
            note("each client may run %" PRIu64 " rows a day", each->quota);
    }
    castor_listing_free(listing);
}

/* A model that gets its own samples wrong is not worth storing. */
static int calibrate(castor_model *model, const call *self) {
    inputs samples = {0};
    int status = inputs_read_samples(&samples, model, self->operands + 2, self->operand_count - 2,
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
    castor_access access;
    STEP(read_access(&access, self));
    STEP(model_file_load(&model, self, self->operands[1], 0));
    int status = joint_set_policy(model, client, self);
    if (status == 0 && call_has(self, &option_calibrate))
        status = calibrate(model, self);
    if (status == 0)
        status = checked(castor_client_put_with(client, name, model, &access));
    castor_model_free(model);
    if (status == 0)
        note("stored %s, with %s weights", name,
             call_has(self, &option_public_weights) ? "public" : "secret");
    if (status == 0)
        note_limits(client, name);
    return status;
}

static int set_limits(castor_client *client, const call *self) {
    castor_access access;
    STEP(read_access(&access, self));
    STEP(checked(castor_client_set_access(client, self->operands[0], &access)));
    note("changed the limits of %s", self->operands[0]);
    note_limits(client, self->operands[0]);
    return 0;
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

/* null for every client, and for a list that this user may not see. */
static json_t *allow_json(const char *allow) {
    if (!allow || strcmp(allow, CASTOR_EVERY_CLIENT) == 0)
        return json_null();
    json_t *names = json_array();
    char *copy = format_text("%s", allow);
    for (char *rest = copy; rest;)
        json_array_append_new(names, text_json(strsep(&rest, ",")));
    free(copy);
    return names;
}

static json_t *listing_json(const castor_listing *listing) {
    json_t *models = json_array();
    for (size_t i = 0; i < listing->count; i++) {
        const castor_stored_model *each = listing->models[i];
        json_array_append_new(
            models, json_pack("{s:o, s:o, s:I, s:b, s:s, s:o, s:o, s:o, s:o}", "name",
                              text_json(each->name), "owner", text_json(each->owner), "parameters",
                              (json_int_t)each->parameters, "public_weights", each->public_weights,
                              "stored_at", time_text(each->stored_at).text, "upload",
                              text_json(each->upload), "problem", text_json(each->problem), "allow",
                              allow_json(each->allow), "quota",
                              each->quota ? json_integer((json_int_t)each->quota) : json_null()));
    }
    return json_pack("{s:o}", "models", models);
}

static void print_listing(const castor_listing *listing) {
    table *rows = table_new("name|owner|>parameters|weights|stored|allow|>quota|state");
    for (size_t i = 0; i < listing->count; i++) {
        const castor_stored_model *each = listing->models[i];
        table_cell(rows, "%s", each->name);
        table_cell(rows, "%s", each->owner);
        table_cell(rows, "%" PRIu64, each->parameters);
        table_cell(rows, "%s", each->public_weights ? "public" : "secret");
        table_cell(rows, "%s", time_text(each->stored_at).text);
        table_cell(rows, "%s", each->allow ? each->allow : "-");
        if (each->quota)
            table_cell(rows, "%" PRIu64, each->quota);
        else
            table_cell(rows, "none");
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
        note("no models are stored that this key may see");
    castor_listing_free(listing);
    return 0;
}

static int run_put(const call *self) {
    if (self->operand_count > 2 && !call_has(self, &option_calibrate))
        return refuse("unexpected argument '%s'; samples need --calibrate", self->operands[2]);
    return remote_do(self, put_model);
}

static int run_set(const call *self) {
    if (!call_has(self, &option_allow) && !call_has(self, &option_quota))
        return refuse("'castor model set' needs --allow, --quota or both");
    return remote_do(self, set_limits);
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
               "--calibrate takes the scales from the SAMPLEs, which are given as for 'run'.\n"
               "--from and --to may be repeated, and make the model one for joint jobs.",
    .example = "castor model put digits model.onnx --cluster cluster.ini --key admin.key\n"
               "castor model put risk risk.onnx --calibrate patients.csv",
    .options = {&option_cluster, &option_key, MODEL_FILE_OPTIONS, &option_id, &option_allow,
                &option_quota, &option_strict, &option_from, &option_to},
    .run = run_put,
};

const command model_set_command = {
    .name = "model set",
    .operands = "NAME",
    .least = 1,
    .most = 1,
    .summary = "Change who may run one of your models, and how much",
    .details = "A limit that is not named stays as it is, here and when 'model put' replaces the\n"
               "model. Each party enforces the limits itself.",
    .example = "castor model set risk --allow ann,bob --quota 10000\n"
               "castor model set risk --allow '*' --quota none",
    .options = {&option_cluster, &option_key, &option_allow, &option_quota},
    .run = run_set,
};

const command model_list_command = {
    .name = "model list",
    .summary = "List the models on a cluster that you own or may run",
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
    .details = "An operator may also remove the model of a key that is no longer an owner.",
    .example = "castor model rm digits --cluster cluster.ini --key admin.key",
    .options = {&option_cluster, &option_key},
    .run = run_remove,
};
