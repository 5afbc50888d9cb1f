/* Listing and cancelling jobs, at party 0 of every replica, or of the pinned one. */
#include <stdlib.h>
#include <string.h>

#include "base/saved_error.h"
#include "base/util.h"
#include "client/client.h"

static int end_of_replicas(const castor_client *self) {
    return self->pinned ? self->replica + 1 : self->cluster->replicas;
}

static castor_status ask(Wire__Message **reply, region *memory, client_call *call,
                         castor_client *client, int replica, const Wire__Message *question) {
    TRY(call_dial_replica(call, client, replica, 1));
    TRY(call_ask(call, 0, question));
    return message_receive(reply, memory, call->links[0], LARGE_MESSAGE_BYTES);
}

static castor_status ask_replica(Wire__Message **reply, region *memory, castor_client *client,
                                 int replica, const Wire__Message *question,
                                 Wire__Message__BodyCase kind) {
    client_call call;
    castor_status status = ask(reply, memory, &call, client, replica, question);
    if (status == CASTOR_OK && (*reply)->body_case != kind)
        status = message_reject(call.links[0]);
    if (call_hang_up(&call, status) != CASTOR_OK && client->cluster->replicas > 1)
        error_set("replica %d: %s", replica, castor_error());
    return status;
}

typedef struct {
    castor_job_list shown;
    region memory;
} job_list;

static castor_status add_job(job_list *self, const Wire__Job *given, int replica) {
    size_t text_bytes = 2 * given->id.len + 1;
    char *id = region_alloc(&self->memory, text_bytes, 1);
    castor_job_info *job = region_alloc(&self->memory, 1, sizeof *job);
    const castor_job_info **all =
        region_grow(&self->memory, (void *)self->shown.jobs, self->shown.count, sizeof job);
    if (!id || !job || !all)
        return CASTOR_NO_MEMORY;
    if (given->id.len > 0)
        sodium_bin2hex(id, text_bytes, given->id.data, given->id.len);
    *job = (castor_job_info){.id = id,
                             .user = given->user,
                             .model = given->model,
                             .state = given->started ? "running" : "waiting",
                             .waits_for = given->waits_for[0] ? given->waits_for : NULL,
                             .seconds = given->seconds,
                             .replica = replica};
    all[self->shown.count++] = job;
    self->shown.jobs = all;
    return CASTOR_OK;
}

static castor_status list_jobs(job_list *self, castor_client *client) {
    bool answered = false;
    for (int replica = client->replica; replica < end_of_replicas(client); replica++) {
        Wire__Message *reply = NULL;
        castor_status status =
            ask_replica(&reply, &self->memory, client, replica,
                        MESSAGE(SIGNAL, .signal = WIRE__SIGNAL__JOBS), WIRE__MESSAGE__BODY_JOBS);
        if (status == CASTOR_NETWORK) {
            self->shown.problem = region_text(&self->memory, castor_error());
            TRY(self->shown.problem ? CASTOR_OK : CASTOR_NO_MEMORY);
            continue;
        }
        TRY(status);
        answered = true;
        for (size_t i = 0; i < reply->jobs->n_jobs; i++)
            TRY(add_job(self, reply->jobs->jobs[i], replica));
    }
    return answered ? CASTOR_OK : CASTOR_NETWORK;
}

castor_status castor_client_jobs(castor_job_list **out, castor_client *self) {
    REFUSE_NULL_OUT(out);
    TRY(client_begin_call(self));
    job_list *made = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    castor_status status = list_jobs(made, self);
    if (status == CASTOR_OK)
        *out = &made->shown;
    else
        castor_job_list_free(&made->shown);
    return status;
}

void castor_job_list_free(castor_job_list *self) {
    if (self)
        region_free(&((job_list *)self)->memory);
    free(self);
}

static castor_status cancel_at(bool *ended, castor_client *client, int replica,
                               const uint8_t id[JOB_NAME_BYTES]) {
    region memory = {0};
    Wire__Message *reply = NULL;
    castor_status status = ask_replica(&reply, &memory, client, replica,
                                       MESSAGE(CANCEL, .cancel = message_bytes(id, JOB_NAME_BYTES)),
                                       WIRE__MESSAGE__BODY_SIGNAL);
    *ended = status == CASTOR_OK && reply->signal == WIRE__SIGNAL__DONE;
    region_free(&memory);
    return status;
}

castor_status castor_client_cancel_job(castor_client *self, const char *job) {
    uint8_t id[JOB_NAME_BYTES];
    TRY(client_begin_call(self));
    REFUSE_NULL(job);
    if (strlen(job) != 2 * sizeof id ||
        sodium_hex2bin(id, sizeof id, job, strlen(job), NULL, NULL, NULL) != 0)
        return FAIL(CASTOR_INVALID, "a job's id is %zu hexadecimal digits, as 'castor jobs' shows",
                    2 * sizeof id);
    castor_status outcome = FAIL(CASTOR_INVALID, "there is no job %s; it may have ended", job);
    saved_error why = error_save();
    for (int replica = self->replica; replica < end_of_replicas(self); replica++) {
        bool ended = false;
        castor_status status = cancel_at(&ended, self, replica, id);
        if (ended || (status != CASTOR_OK && status != CASTOR_NETWORK))
            return status;
        if (status != CASTOR_OK) {
            outcome = status;
            why = error_save();
        }
    }
    error_restore(&why);
    return outcome;
}
