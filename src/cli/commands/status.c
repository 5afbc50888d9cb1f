#include <inttypes.h>
#include <string.h>

#include "cli/options.h"
#include "cli/output/report.h"
#include "cli/output/table.h"
#include "cli/remote.h"

enum { MEASURED_COLUMNS = 7 };

static json_t *daemon_json(const castor_daemon_health *each) {
    json_t *out = json_pack("{s:o, s:i, s:o, s:b, s:o}", "name", text_json(each->name), "replica",
                            each->replica, "address", text_json(each->address), "ok",
                            !each->problem, "problem", text_json(each->problem));
    if (each->answered)
        json_object_update_new(
            out,
            json_pack("{s:o, s:o, s:f, s:I, s:I, s:I, s:I, s:I, s:I}", "version",
                      text_json(each->version), "device", text_json(each->device),
                      "round_trip_seconds", each->round_trip_seconds, "running_jobs",
                      (json_int_t)each->running_jobs, "queued_jobs", (json_int_t)each->queued_jobs,
                      "finished_jobs", (json_int_t)each->finished_jobs, "models",
                      (json_int_t)each->models, "memory_bytes", (json_int_t)each->memory_bytes,
                      "memory_budget", (json_int_t)each->memory_budget));
    return out;
}

static json_t *health_json(const castor_health *health) {
    json_t *daemons = json_array();
    for (size_t i = 0; i < health->count; i++)
        json_array_append_new(daemons, daemon_json(health->daemons[i]));
    return json_pack("{s:b, s:o}", "ok", health->well, "daemons", daemons);
}

static void add_measures(table *rows, const castor_daemon_health *each) {
    table_cell(rows, "%s", each->version);
    table_cell(rows, "%s", each->device);
    table_cell(rows, "%s", seconds_text(each->round_trip_seconds).text);
    table_cell(rows, "%" PRIu64, each->running_jobs);
    table_cell(rows, "%" PRIu64, each->queued_jobs);
    table_cell(rows, "%" PRIu64, each->models);
    table_cell(rows, "%s of %s", bytes_text(each->memory_bytes).text,
               bytes_text(each->memory_budget).text);
}

static void print_health(const castor_health *health) {
    static const char heading[] =
        "replica|daemon|address|state|version|device|>round trip|>running|>queued|>models|>memory";
    bool replicas = health->daemons[health->count - 1]->replica > 0;
    table *rows = table_new(replicas ? heading : strchr(heading, '|') + 1);
    for (size_t i = 0; i < health->count; i++) {
        const castor_daemon_health *each = health->daemons[i];
        if (replicas)
            table_cell(rows, "%d", each->replica);
        table_cell(rows, "%s", each->name);
        table_cell(rows, "%s", each->address);
        table_cell(rows, "%s", each->problem ? "FAULT" : "ok");
        if (each->answered)
            add_measures(rows, each);
        for (int column = 0; !each->answered && column < MEASURED_COLUMNS; column++)
            table_cell(rows, "-");
    }
    table_print(rows, stdout);
}

static int show_status(castor_client *client, const call *self) {
    castor_health *health = NULL;
    STEP(checked(castor_client_status(&health, client)));
    if (call_has(self, &option_json))
        print_json(health_json(health));
    else
        print_health(health);
    for (size_t i = 0; i < health->count; i++)
        if (health->daemons[i]->problem)
            complain("%s", health->daemons[i]->problem);
    int status = !health->well;
    castor_health_free(health);
    return status;
}

static int run_status(const call *self) {
    return remote_do(self, show_status);
}

const command status_command = {
    .name = "status",
    .summary = "Show whether every daemon of a cluster is well",
    .details = "Exits with status 0 only if all are. Otherwise it says what is wrong with each.\n"
               "A store that is lost, damaged or older than the others' is a fault too.",
    .example = "castor status --cluster cluster.ini --key admin.key",
    .options = {&option_cluster, &option_key, &option_replica, &option_json},
    .run = run_status,
};
