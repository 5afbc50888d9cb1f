/* `castor jobs` and `castor cancel`. */
#include <string.h>

#include "cli/options.h"
#include "cli/output/report.h"
#include "cli/output/table.h"
#include "cli/remote.h"

static json_t *jobs_json(const castor_job_list *list) {
    json_t *jobs = json_array();
    for (size_t i = 0; i < list->count; i++) {
        const castor_job_info *each = list->jobs[i];
        json_array_append_new(
            jobs, json_pack("{s:s, s:o, s:o, s:s, s:f, s:o, s:i}", "id", each->id, "user",
                            text_json(each->user), "model", text_json(each->model), "state",
                            each->state, "seconds", each->seconds, "waits_for",
                            text_json(each->waits_for), "replica", each->replica));
    }
    return json_pack("{s:o}", "jobs", jobs);
}

static void print_jobs(const castor_job_list *list, bool replicas) {
    static const char heading[] = "replica|job|user|model|state|>age|waits for";
    table *rows = table_new(replicas ? heading : strchr(heading, '|') + 1);
    for (size_t i = 0; i < list->count; i++) {
        const castor_job_info *each = list->jobs[i];
        if (replicas)
            table_cell(rows, "%d", each->replica);
        table_cell(rows, "%s", each->id);
        table_cell(rows, "%s", each->user);
        table_cell(rows, "%s", each->model);
        table_cell(rows, "%s", each->state);
        table_cell(rows, "%s", seconds_text(each->seconds).text);
        table_cell(rows, "%s", each->waits_for ? each->waits_for : "-");
    }
    table_print(rows, stdout);
}

static int list_jobs(castor_client *client, const call *self) {
    castor_job_list *list = NULL;
    STEP(checked(castor_client_jobs(&list, client)));
    if (call_has(self, &option_json))
        print_json(jobs_json(list));
    else if (list->count)
        print_jobs(list, castor_client_replica_count(client) > 1);
    else
        note("no jobs are running or waiting");
    if (list->problem)
        warning("some jobs may be missing: %s", list->problem);
    castor_job_list_free(list);
    return 0;
}

static int cancel_job(castor_client *client, const call *self) {
    STEP(checked(castor_client_cancel_job(client, self->operands[0])));
    note("cancelled %s", self->operands[0]);
    return 0;
}

static int run_jobs(const call *self) {
    return remote_do(self, list_jobs);
}

static int run_cancel(const call *self) {
    return remote_do(self, cancel_job);
}

const command jobs_command = {
    .name = "jobs",
    .summary = "List the jobs that are running or waiting on a cluster",
    .details = "A user sees its own jobs, and an operator everyone's.",
    .example = "castor jobs --cluster cluster.ini --key admin.key",
    .options = {&option_cluster, &option_key, &option_replica, &option_json},
    .run = run_jobs,
};

const command cancel_command = {
    .name = "cancel",
    .operands = "JOB",
    .least = 1,
    .most = 1,
    .summary = "End a job that is running or waiting",
    .details = "JOB is an id from 'castor jobs'. A user may cancel its own jobs, and an operator\n"
               "anyone's.",
    .example = "castor cancel 5f3a9c0e71b2 --cluster cluster.ini --key admin.key",
    .options = {&option_cluster, &option_key, &option_replica},
    .run = run_cancel,
};
