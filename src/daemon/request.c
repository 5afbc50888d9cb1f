/* Who may ask a daemon for what, and how much it takes on at once. */
#include <math.h>

#include "base/status.h"
#include "base/util.h"
#include "daemon/daemon.h"

enum { MAX_TRANSACTIONS = 32 };

/* Idle connections give way to jobs, well before one key has as many as the listener allows. */
enum { MAX_JOBS_AND_IDLE = 2 * MAX_IDLE };

enum { ANY_USER = RIGHT_OWNER | RIGHT_CLIENT | RIGHT_OPERATOR };

typedef enum { AT_ANY, AT_LEADER, AT_PARTY, AT_DEALER } served_at;
typedef enum { ON_NEW = 1, ON_KEPT = 2 } connection_kind;
typedef enum { WORK_BRIEF, WORK_JOB, WORK_TRANSACTION } work_kind;

typedef struct {
    Wire__Message__BodyCase body;
    Wire__Signal signal;
    const char *action;
    unsigned callers;
    served_at place;
    unsigned connections;
    work_kind work;
    castor_status (*serve)(request *self);
} service;

#define BODY(kind) WIRE__MESSAGE__BODY_##kind, WIRE__SIGNAL__NONE
#define SIGNAL(kind) WIRE__MESSAGE__BODY_SIGNAL, WIRE__SIGNAL__##kind

static const service services[] = {
    {SIGNAL(STATUS), "ask for status", ANY_USER, AT_ANY, ON_NEW, WORK_BRIEF, serve_status},
    {SIGNAL(REACH), "ask for status", ANY_USER, AT_ANY, ON_NEW, WORK_BRIEF, serve_reach},
    {SIGNAL(GREETING), "greet daemons", RIGHT_PARTY | RIGHT_DEALER, AT_ANY, ON_NEW, WORK_BRIEF,
     serve_greeting},
    {SIGNAL(LOAD), "ask for status", ANY_USER, AT_LEADER, ON_NEW, WORK_BRIEF, serve_load},
    {SIGNAL(INVENTORY), "ask for status", ANY_USER, AT_ANY, ON_NEW, WORK_BRIEF, serve_inventory},
    {SIGNAL(LIST), "list models", ANY_USER, AT_LEADER, ON_NEW, WORK_BRIEF, serve_list},
    {BODY(DESCRIBE), "see models", ANY_USER, AT_LEADER, ON_NEW, WORK_BRIEF, serve_describe},
    {BODY(PUT), "put models", RIGHT_OWNER, AT_ANY, ON_NEW, WORK_TRANSACTION, serve_put},
    {BODY(REMOVE), "remove models", RIGHT_OWNER | RIGHT_OPERATOR, AT_ANY, ON_NEW, WORK_TRANSACTION,
     serve_removal},
    {BODY(LIMIT), "change models", RIGHT_OWNER, AT_PARTY, ON_NEW, WORK_TRANSACTION, serve_limit},
    {SIGNAL(JOBS), "list jobs", ANY_USER, AT_LEADER, ON_NEW, WORK_BRIEF, serve_jobs},
    {BODY(CANCEL), "cancel jobs", ANY_USER, AT_LEADER, ON_NEW, WORK_BRIEF, serve_cancel},
    {BODY(OPEN), "run models", RIGHT_CLIENT, AT_PARTY, ON_NEW | ON_KEPT, WORK_JOB, serve_party_job},
    {BODY(RUN), "run models", RIGHT_CLIENT, AT_PARTY, ON_KEPT, WORK_JOB, serve_party_job},
    {BODY(MEET), "run models", RIGHT_CLIENT, AT_PARTY, ON_NEW, WORK_JOB, serve_joint_job},
    {BODY(JOIN), "join jobs", RIGHT_PARTY, AT_DEALER, ON_NEW, WORK_JOB, serve_dealer_join},
    {BODY(BOOKING), "join jobs", RIGHT_PARTY, AT_DEALER, ON_KEPT, WORK_JOB, serve_booking},
    {BODY(INQUIRY), "resolve uploads", RIGHT_PARTY | RIGHT_DEALER, AT_LEADER, ON_NEW, WORK_BRIEF,
     serve_inquiry},
};

static const service *find_service(const Wire__Message *first, int role, connection_kind on) {
    const bool here[] = {[AT_ANY] = true,
                         [AT_LEADER] = role == 0,
                         [AT_PARTY] = role != ROLE_DEALER,
                         [AT_DEALER] = role == ROLE_DEALER};
    Wire__Signal signal =
        first->body_case == WIRE__MESSAGE__BODY_SIGNAL ? first->signal : WIRE__SIGNAL__NONE;
    for (size_t i = 0; i < COUNT_OF(services); i++)
        if (services[i].body == first->body_case && services[i].signal == signal &&
            here[services[i].place] && (services[i].connections & on))
            return &services[i];
    return NULL;
}

/* A reload may have come since the handshake. */
static castor_status authorise(cluster_member *now, const request *self, const service *wanted) {
    const cluster_member *caller = channel_peer(self->caller);
    bool known = daemon_identify(self->daemon, now, caller->public_key);
    if (known && cluster_allows(now, wanted->callers))
        return CASTOR_OK;
    return FAIL(CASTOR_DENIED, "%s %s may not %s",
                caller->role == ROLE_USER ? "user" : "the key of", caller->name, wanted->action);
}

static castor_status begin_work(request *asked, work_kind work) {
    castor_daemon *self = asked->daemon;
    castor_status status = CASTOR_OK;
    pthread_mutex_lock(&self->lock);
    if (work != WORK_BRIEF && self->device_failure[0])
        status = FAIL(CASTOR_DEVICE, "%s", self->device_failure);
    else if (work != WORK_BRIEF && self->drain_wanted)
        status = FAIL(CASTOR_BUSY, "it is shutting down");
    else if (work == WORK_JOB)
        status = scheduler_enter(&asked->ticket, self->scheduler, asked->group, &asked->user);
    else if (work == WORK_TRANSACTION && self->transactions >= MAX_TRANSACTIONS)
        status =
            FAIL(CASTOR_BUSY, "it is busy with %d uploads; try again later", self->transactions);
    if (status == CASTOR_OK && work != WORK_BRIEF) {
        LIST_INSERT_HEAD(&self->at_work, asked, link);
        asked->listed = true;
        self->jobs += work == WORK_JOB;
        self->transactions += work == WORK_TRANSACTION;
    }
    int room = MAX_JOBS_AND_IDLE - self->jobs;
    pthread_mutex_unlock(&self->lock);
    if (room < MAX_IDLE)
        idle_dismiss(&self->idle, (size_t)MAX(room, 0));
    return status;
}

static void unlist(request *self) {
    scheduler_leave(&self->ticket);
    pthread_mutex_lock(&self->daemon->lock);
    if (self->listed)
        LIST_REMOVE(self, link);
    self->listed = false;
    pthread_mutex_unlock(&self->daemon->lock);
}

static void end_work(request *asked, work_kind work) {
    castor_daemon *self = asked->daemon;
    unlist(asked);
    pthread_mutex_lock(&self->lock);
    self->jobs -= work == WORK_JOB;
    self->transactions -= work == WORK_TRANSACTION;
    pthread_mutex_unlock(&self->lock);
    if (self->drain_wanted)
        sem_post(&self->wake);
}

void request_close(request *self, castor_status outcome) {
    unlist(self);
    channel_group_close(self->group, outcome);
    self->group = NULL;
    self->caller = NULL;
    self->peers = (peer_set){0};
}

void request_log(request *self, const char *verb, const char *model, castor_status outcome) {
    daemon_log(
        self->daemon, "%s model=%s user=%s %s%s", verb, model_name_is_valid(model) ? model : "-",
        self->user.name,
        outcome == CASTOR_OK ? "ok" : "failed: ", outcome == CASTOR_OK ? "" : castor_error());
}

/* Party 0's call starts the dealer's job. Every other call waits for its job in the rendezvous. */
static bool waits_for_job(const request *self) {
    int caller = channel_peer(self->caller)->role;
    return self->first->body_case == WIRE__MESSAGE__BODY_JOIN && caller >= 0 &&
           (caller > 0 || self->daemon->role != ROLE_DEALER);
}

static castor_status park(request *self) {
    const Wire__Join *join = self->first->join;
    if (join->session && self->daemon->role != ROLE_DEALER)
        return FAIL(CASTOR_BUSY, "it is a daemon, not a program that computes on shares");
    if (join->join_id.len != JOIN_ID_BYTES)
        return message_reject(self->caller);
    channel_set_timeout(self->caller, INFINITY);
    TRY(rendezvous_add(self->daemon->identity.rendezvous, self->caller, join->join_id.data));
    self->caller = NULL;
    return CASTOR_OK;
}

static castor_status receive(request *self) {
    Wire__Message *first = NULL;
    channel_set_timeout(self->caller, REQUEST_SECONDS);
    TRY(message_receive(&first, &self->memory, self->caller, SMALL_MESSAGE_BYTES));
    self->first = first;
    return CASTOR_OK;
}

static castor_status dispatch(request *self, connection_kind on) {
    castor_daemon *daemon = self->daemon;
    const service *wanted = find_service(self->first, daemon->role, on);
    if (!wanted)
        return message_reject(self->caller);
    self->needs = wanted->callers;
    castor_status status = authorise(&self->user, self, wanted);
    if (status == CASTOR_OK)
        status = begin_work(self, wanted->work);
    if (status != CASTOR_OK) {
        daemon_log(daemon, "refused %s: %s", channel_peer(self->caller)->name, castor_error());
        if (wanted->work == WORK_JOB)
            tally_add(&daemon->tally, &(ended_job){.outcome = status});
        return status;
    }
    /* A reload that came before the work was listed has not ended it. */
    status = authorise(&(cluster_member){0}, self, wanted);
    if (status == CASTOR_OK)
        status = wanted->serve(self);
    end_work(self, wanted->work);
    return status;
}

/* An idle connection ends with a goodbye, since an abort could overtake the last job's outputs. */
static castor_status converse(request *self) {
    castor_daemon *daemon = self->daemon;
    TRY(receive(self));
    TRY(message_check_cluster(self->first, daemon->cluster));
    if (waits_for_job(self))
        return park(self);
    TRY(channel_group_create(&self->group, daemon->role));
    channel_group_adopt(self->group, self->caller);
    self->peers = (peer_set){.self = &daemon->identity, .group = self->group};
    TRY(dispatch(self, ON_NEW));
    while (self->peers.connected) {
        region_free(&self->memory);
        if (!idle_wait(&daemon->idle, self->caller, &self->peers))
            break;
        TRY(receive(self));
        TRY(dispatch(self, ON_KEPT));
    }
    return CASTOR_OK;
}

void daemon_answer(void *daemon, channel *caller) {
    request self = {.daemon = daemon, .caller = caller, .address = channel_peer(caller)->address};
    castor_status status = converse(&self);
    if (self.group)
        channel_group_close(self.group, status);
    else
        channel_close(self.caller, status);
    region_free(&self.memory);
}
