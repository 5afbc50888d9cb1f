#include "cli/target.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/output/report.h"
#include "cli/remote.h"

/* What a local cluster calls its one model. */
#define LOCAL_NAME "model"

const option option_devices = {.name = "device",
                               .value = "DEV[,DEV...]",
                               .help = "cpu, cuda, cuda:N or auto; a list has one for each party",
                               .choices = "auto cpu cuda"};
const option option_no_check = {.name = "no-check", .help = "skip the check in the clear"};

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

static bool is_checked(const target *self) {
    return self->local && !call_has(self->call, &option_no_check);
}

int target_check_inputs(const target *self, const inputs *given) {
    if (!is_checked(self))
        return 0;
    progress("checking the ranges");
    return checked(castor_model_check(NULL, self->model, given->arrays, given->count));
}

static void stop_cluster(target *self) {
    remote_close(self->client);
    castor_local_stop(self->cluster);
    self->client = NULL;
    self->cluster = NULL;
}

/* A job cannot say at which node it failed, so a check that can speaks in its place. */
static int explain_failure(target *self, const inputs *given) {
    char *reason = strdup(castor_error());
    stop_cluster(self);
    int status = target_check_inputs(self, given);
    if (status == 0)
        status = refuse("%s", reason ? reason : "out of memory");
    free(reason);
    return status;
}

int target_check_job(target *self, const inputs *given, castor_status outcome,
                     const castor_result *result) {
    if (!is_checked(self) || (outcome != CASTOR_OK && outcome != CASTOR_INVALID) ||
        remote_interrupted())
        return checked(outcome);
    remote_catch_signals(false);
    if (outcome != CASTOR_OK)
        return explain_failure(self, given);
    stop_cluster(self);
    progress("checking the answer");
    outcome = castor_model_check_outputs(self->model, given->arrays, given->count, result->outputs);
    remote_catch_signals(true);
    return checked(outcome);
}

static int start_cluster(target *self) {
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
    if (status == 0) {
        progress("starting the parties and the dealer");
        castor_local_options options = {sizeof options, lanes};
        status = checked(castor_local_start_with(&self->cluster, "/proc/self/exe", parties, devices,
                                                 (size_t)count, &options));
    }
    free(storage);
    return status;
}

static int open_file(target *self) {
    static const option *const for_stored[] = {&option_cluster, &option_key, &option_replica, NULL};
    STEP(refuse_any(self->call, for_stored,
                    "is for a stored model: upload the file with 'castor model put', then run it "
                    "by name"));
    return model_file_load(&self->model, self->call, self->call->operands[0], 0);
}

static int open_stored(target *self) {
    static const option *const for_files[] = {&option_parties, &option_devices, &option_lanes,
                                              MODEL_FILE_OPTIONS, NULL};
    const char *name = self->call->operands[0];
    if (!call_text(self->call, &option_cluster))
        return refuse("'%s' is no .onnx file, and a stored model needs --cluster FILE", name);
    STEP(refuse_any(self->call, for_files,
                    "is for a .onnx file: the cluster and 'castor model put' decide it for a "
                    "stored model"));
    STEP(remote_open(&self->client, self->call));
    return checked(castor_client_describe(&self->model, self->client, name));
}

int target_open(target *out, const call *given) {
    bool local = names_a_file(given);
    *out = (target){given, local, .name = local ? LOCAL_NAME : given->operands[0]};
    return local ? open_file(out) : open_stored(out);
}

int target_calibrate(target *self, const inputs *given) {
    return self->local ? model_file_calibrate(self->model, self->call, given) : 0;
}

int target_start(target *self) {
    if (!self->local)
        return 0;
    STEP(start_cluster(self));
    STEP(remote_open_local(&self->client, self->cluster));
    return checked(castor_client_put(self->client, LOCAL_NAME, self->model));
}

void target_warn_of_doubt(const target *self) {
    warning("the answer may be wrong, since a value in the model came near the end of "
            "its range or was too small to be exact; %s, or refuse such answers with --strict",
            self->local ? "add --calibrate" : "have its owner upload it with --calibrate");
}

void target_close(target *self) {
    stop_cluster(self);
    castor_model_free(self->model);
}
