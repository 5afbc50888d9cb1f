/* One user of a joint job at one party, from its call until all the job's users have met.
 *
 * They meet by their label at party 0, which sends them the roster. Each shows that to the other
 * parties, where those meet who have shown the same one. So no party takes party 0's word for who
 * has come. */
#include <math.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "daemon/joint/joint_job.h"

/* How soon a waiting user hears that the model has gone or the daemon stops. */
static const double LOOK_SECONDS = 0.25;

typedef struct {
    served_job served;
    seat seat;
    const Wire__Meet *meet;
    Wire__Roster *roster; /* at party 0, only what all the users have in common */
    policy_user users[CASTOR_MAX_JOINT_USERS];
    double wait_seconds;
} visit;

static bool leads(const visit *self) {
    return self->served.daemon->role == 0;
}

static castor_status check_not_draining(const visit *self) {
    return self->served.daemon->drain_wanted ? FAIL(CASTOR_BUSY, "it is shutting down") : CASTOR_OK;
}

/* Keeps little of the graph, since it may be large and the user may wait long. */
static castor_status find_place(uint8_t graph_hash[ROSTER_HASH_BYTES], visit *self) {
    const cluster_member *caller = &self->served.request->user;
    castor_model *model = NULL;
    TRY(joint_read_model(&model, graph_hash, &self->served));
    const joint_policy *policy = model->graph->policy;
    castor_status status =
        policy_find_user(&self->seat.user, policy, caller->name, caller->public_key);
    if (status == CASTOR_OK) {
        self->seat.all = policy->all_providers | policy->all_recipients;
        memcpy(self->users, policy->users, sizeof self->users);
    }
    castor_model_free(model);
    return status;
}

static castor_status arrive_at_leader(visit *self, Wire__Opened opened) {
    served_job *own = &self->served;
    request *asked = own->request;
    uint8_t *graph_hash = region_alloc(&asked->memory, ROSTER_HASH_BYTES, 1);
    self->roster = region_alloc(&asked->memory, 1, sizeof *self->roster);
    if (!graph_hash || !self->roster)
        return CASTOR_NO_MEMORY;
    TRY(served_job_borrow(own, NULL));
    TRY(find_place(graph_hash, self));
    wire__roster__init(self->roster);
    self->roster->label = self->meet->label;
    self->roster->upload = opened.upload = message_bytes(own->lease.manifest.id, UPLOAD_ID_BYTES);
    self->roster->graph_hash = message_bytes(graph_hash, ROSTER_HASH_BYTES);
    TRY(send_with_graph(asked->caller, opened, &own->lease));

    Wire__Message *message = NULL;
    TRY(message_expect(&message, &asked->memory, asked->caller, WIRE__MESSAGE__BODY_ARRIVAL,
                       SMALL_MESSAGE_BYTES));
    self->seat.arrival = message->arrival;
    self->wait_seconds = message->arrival->wait_seconds;
    bool sound = self->wait_seconds > 0 && self->wait_seconds <= CASTOR_MAX_WAIT_SECONDS;
    return sound ? CASTOR_OK : message_reject(asked->caller);
}

static castor_status await_roster(visit *self) {
    request *asked = self->served.request;
    double deadline = clock_seconds() + CASTOR_MAX_WAIT_SECONDS;
    scheduler_waits_for(self->served.ticket, "the job's other users");
    for (size_t ready = 1; ready != 0 && clock_seconds() < deadline;) {
        TRY(check_not_draining(self));
        TRY(channel_select(&ready, &asked->caller, 1, LOOK_SECONDS));
    }
    Wire__Message *message = NULL;
    TRY(message_expect(&message, &asked->memory, asked->caller, WIRE__MESSAGE__BODY_ROSTER,
                       SMALL_MESSAGE_BYTES));
    self->roster = message->roster;
    bool sound = self->roster->upload.len == UPLOAD_ID_BYTES &&
                 self->roster->graph_hash.len == ROSTER_HASH_BYTES;
    return sound ? CASTOR_OK : message_reject(asked->caller);
}

static castor_status arrive_at_follower(visit *self, Wire__Opened opened) {
    uint8_t graph_hash[ROSTER_HASH_BYTES];
    TRY(message_send(self->served.request->caller, MESSAGE(OPENED, .opened = &opened)));
    TRY(await_roster(self));
    TRY(served_job_borrow(&self->served, self->roster->upload.data));
    TRY(find_place(graph_hash, self));
    self->wait_seconds = CLIENT_SECONDS;
    if (memcmp(graph_hash, self->roster->graph_hash.data, sizeof graph_hash) != 0)
        return FAIL(CASTOR_NETWORK, "its graph or policy of the model is not party 0's");
    return CASTOR_OK;
}

static castor_status check_waiting(visit *self, const char *missing, double deadline) {
    TRY(check_not_draining(self));
    if (leads(self))
        TRY(joint_check_current(&self->served));
    if (clock_seconds() < deadline)
        return CASTOR_OK;
    return FAIL(CASTOR_BUSY, "timed out after waiting %g s for %s to run job %s",
                self->wait_seconds, missing, self->meet->label);
}

static castor_status meet(visit *self) {
    double deadline = clock_seconds() + self->wait_seconds;
    TRY(roster_hash(self->seat.key, self->roster));
    TRY(meeting_join(&self->seat));
    for (bool first = true; !self->seat.host; first = false) {
        user_set missing = 0;
        TRY(meeting_wait(&missing, &self->seat, first ? 0 : MIN(LOOK_SECONDS, self->wait_seconds)));
        if (!missing)
            continue;
        users_text names = policy_names(self->users, missing);
        scheduler_waits_for(self->served.ticket, names.text);
        castor_status status = check_waiting(self, names.text, deadline);
        if (status != CASTOR_OK)
            TRY(meeting_leave(&self->seat, status));
    }
    scheduler_waits_for(self->served.ticket, NULL);
    return CASTOR_OK;
}

static castor_status take_part(visit *self) {
    served_job *own = &self->served;
    Wire__Opened opened = WIRE__OPENED__INIT;
    opened.slice_bytes = served_job_slice_bytes(own);
    opened.room_bytes = served_job_room_bytes(own);
    channel_set_timeout(own->request->caller, CLIENT_SECONDS);
    channel_name_user(own->request->caller);
    TRY(served_job_name(own, self->meet->name, self->meet->job));
    TRY(job_label_check(self->meet->label));
    TRY(leads(self) ? arrive_at_leader(self, opened) : arrive_at_follower(self, opened));
    TRY(meet(self));
    if (self->seat.host != &self->seat)
        return meeting_attend(&self->seat);
    return meeting_end(&self->seat, joint_job_perform(&self->seat, self->roster));
}

/* The connections are not kept, since they are several users'. */
castor_status serve_joint_job(request *self) {
    visit own = {.seat.job = &own.served, .meet = self->first->meet};
    served_job_begin(&own.served, self);
    memcpy(own.served.user, self->user.name, sizeof own.served.user);
    TRY(served_job_end(&own.served, take_part(&own)));
    request_close(self, CASTOR_OK);
    return CASTOR_OK;
}
