/* Listing and cancelling the jobs in hand. A user has its own, and an operator everyone's. */
#include <string.h>

#include "base/util.h"
#include "daemon/daemon.h"

static bool is_visible(const request *asked, const job_summary *job) {
    return cluster_allows(&asked->user, RIGHT_OPERATOR) ||
           memcmp(job->user_key, asked->user.public_key, KEY_BYTES) == 0;
}

typedef struct {
    request *request;
    Wire__Jobs list;
    bool incomplete;
} jobs_draft;

static void list_job(void *context, const job_summary *job, channel_group *group) {
    (void)group;
    jobs_draft *draft = context;
    region *memory = &draft->request->memory;
    if (!is_visible(draft->request, job))
        return;
    job_summary *kept = region_copy(memory, job, 1, sizeof *job);
    Wire__Job *shown = region_alloc(memory, 1, sizeof *shown);
    Wire__Job **all =
        region_grow(memory, (void *)draft->list.jobs, draft->list.n_jobs, sizeof shown);
    if (!kept || !shown || !all) {
        draft->incomplete = true;
        return;
    }
    wire__job__init(shown);
    shown->id = message_bytes(kept->id, sizeof kept->id);
    shown->user = kept->user;
    shown->model = kept->model;
    shown->started = job->started;
    shown->seconds = clock_seconds() - job->arrived;
    shown->waits_for = kept->waits_for;
    all[draft->list.n_jobs++] = shown;
    draft->list.jobs = all;
}

castor_status serve_jobs(request *self) {
    jobs_draft draft = {.request = self, .list = WIRE__JOBS__INIT};
    scheduler_each(self->daemon->scheduler, list_job, &draft);
    if (draft.incomplete)
        return FAIL_NO_MEMORY();
    return message_send(self->caller, MESSAGE(JOBS, .jobs = &draft.list));
}

typedef struct {
    const request *request;
    bool ended, forbidden;
} cancellation;

static void cancel_job(void *context, const job_summary *job, channel_group *group) {
    cancellation *self = context;
    const request *asked = self->request;
    if (memcmp(job->id, asked->first->cancel.data, JOB_NAME_BYTES) != 0)
        return;
    if (!is_visible(asked, job)) {
        self->forbidden = true;
        return;
    }
    (void)channel_group_fail(group, CASTOR_CANCELLED, "the job was cancelled by user %s",
                             asked->user.name);
    self->ended = true;
}

/* Party 0's abort reaches the job's client and its other daemons. */
castor_status serve_cancel(request *self) {
    char id[2 * JOB_NAME_BYTES + 1];
    cancellation found = {.request = self};
    if (self->first->cancel.len != JOB_NAME_BYTES)
        return message_reject(self->caller);
    sodium_bin2hex(id, sizeof id, self->first->cancel.data, JOB_NAME_BYTES);
    scheduler_each(self->daemon->scheduler, cancel_job, &found);
    if (found.ended || found.forbidden)
        daemon_log(self->daemon, "cancel job=%s user=%s %s", id, self->user.name,
                   found.ended ? "ok" : "refused: it is another user's");
    if (!found.ended && found.forbidden)
        return FAIL(CASTOR_DENIED, "user %s may not cancel another user's job", self->user.name);
    return signal_send(self->caller, found.ended ? WIRE__SIGNAL__DONE : WIRE__SIGNAL__NO_SUCH_JOB);
}
