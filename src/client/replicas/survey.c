/* Each replica is asked on a thread of its own. The lock guards every inquiry's `report` and
 * `done`. The caller ends those that are late by failing their groups, and joins all. */
#include "client/replicas/survey.h"

#include "base/saved_error.h"
#include "base/util.h"
#include "base/wait.h"

static const double LONGEST_SECONDS = 3, POLL_SECONDS = 0.02;

/* A replica that is further away may take this many times as long as the first to answer. */
enum { SLOWER = 4 };

typedef struct {
    const castor_client *client;
    pthread_mutex_t lock;
    pthread_cond_t answered;
} survey;

typedef struct {
    survey *survey;
    channel_group *group;
    pthread_t thread;
    int replica;
    bool started, done;
    replica_report report;
} inquiry;

static castor_status ask(uint64_t *jobs, inquiry *self, region *memory) {
    const castor_client *client = self->survey->client;
    cluster_member leader = cluster_daemon_in(client->cluster, 0, self->replica);
    channel *link = NULL;
    Wire__Message *reply = NULL;
    TRY(channel_dial(&link, NULL, self->group, &client->key, &leader, 1));
    TRY(message_send_first_to(link, MESSAGE(SIGNAL, .signal = WIRE__SIGNAL__LOAD), client->cluster,
                              self->replica));
    TRY(message_expect(&reply, memory, link, WIRE__MESSAGE__BODY_LOAD, SMALL_MESSAGE_BYTES));
    *jobs = reply->load;
    return CASTOR_OK;
}

static void *run_inquiry(void *context) {
    inquiry *self = context;
    region memory = {0};
    replica_report report = {0};
    report.well = ask(&report.jobs, self, &memory) == CASTOR_OK;
    region_free(&memory);
    pthread_mutex_lock(&self->survey->lock);
    self->report = report;
    self->done = true;
    pthread_cond_signal(&self->survey->answered);
    pthread_mutex_unlock(&self->survey->lock);
    return NULL;
}

static void await_answers(survey *self, const inquiry *all, double grace, const atomic_bool *stop) {
    double began = clock_seconds(), deadline = began + LONGEST_SECONDS;
    for (;;) {
        double now = clock_seconds();
        bool waiting = false;
        for (int i = 0; i < self->client->cluster->replicas; i++) {
            waiting |= all[i].started && !all[i].done;
            if (all[i].report.well)
                deadline = MIN(deadline, began + SLOWER * (now - began) + grace);
        }
        if (!waiting || now >= deadline || client_is_cancelled(self->client) || (stop && *stop))
            return;
        (void)wait_until(&self->answered, &self->lock, now + POLL_SECONDS);
    }
}

void survey_replicas(replica_report *out, const castor_client *client, replica_set asked,
                     double grace, const atomic_bool *stop) {
    saved_error why = error_save();
    int count = client->cluster->replicas;
    survey self = {client, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    inquiry all[MAX_REPLICAS] = {0};
    pthread_mutex_lock(&self.lock);
    for (int i = 0; i < count; i++) {
        all[i] = (inquiry){.survey = &self, .replica = i};
        all[i].started = (asked & replica_bit(i)) &&
                         channel_group_create(&all[i].group, ROLE_USER) == CASTOR_OK &&
                         pthread_create(&all[i].thread, NULL, run_inquiry, &all[i]) == 0;
    }
    await_answers(&self, all, grace, stop);
    for (int i = 0; i < count; i++)
        if (asked & replica_bit(i))
            out[i] = all[i].report;
    pthread_mutex_unlock(&self.lock);
    /* An abort, since a goodbye would wait for a replica that has just frozen. */
    for (int i = 0; i < count; i++)
        if (all[i].group)
            channel_group_fail(all[i].group, CASTOR_CANCELLED, CLIENT_CANCELLED);
    for (int i = 0; i < count; i++) {
        if (all[i].started)
            pthread_join(all[i].thread, NULL);
        channel_group_close(all[i].group, CASTOR_CANCELLED);
    }
    pthread_cond_destroy(&self.answered);
    pthread_mutex_destroy(&self.lock);
    error_restore(&why);
}
