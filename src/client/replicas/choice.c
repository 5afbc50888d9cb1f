/* While an attempt waits, a thread watches its replica. That thread reads only what never changes
 * in the client, reaches the attempt through client_fail_call, and is joined when the attempt ends.
 */
#include "client/replicas/choice.h"

#include <sodium.h>

#include "base/saved_error.h"
#include "base/util.h"
#include "base/wait.h"
#include "client/replicas/survey.h"

static const double FRESH_SECONDS = 1; /* how long a survey's findings are used */
static const double SKIP_SECONDS = 5;  /* how long a replica that has failed is not asked */
static const double CHOICE_GRACE = 0.5, WATCH_GRACE = 1;
static const double FIRST_WATCH_SECONDS = 1, LONGEST_WATCH_SECONDS = 8;

size_t castor_client_replica_count(const castor_client *self) {
    return self ? (size_t)self->cluster->replicas : 0;
}

castor_status castor_client_use_replica(castor_client *self, int replica) {
    if (!self)
        return FAIL(CASTOR_INVALID, "the client is NULL");
    if (replica != CASTOR_ANY_REPLICA)
        TRY(cluster_check_replica(self->cluster, replica));
    self->pinned = replica != CASTOR_ANY_REPLICA;
    self->replica = MAX(replica, 0);
    return CASTOR_OK;
}

static bool has_choice(const castor_client *self) {
    return self->cluster->replicas > 1 && !self->pinned;
}

int client_other_replicas(int out[MAX_REPLICAS], const castor_client *self, int except) {
    int count = 0;
    for (int i = 0; has_choice(self) && i < self->cluster->replicas; i++)
        if (i != except && self->replicas[i].report.well)
            out[count++] = i;
    return count;
}

void client_prefer_replica(castor_client *self, const castor_client *other, int replica) {
    for (int i = 0; i < self->cluster->replicas; i++) {
        replica_report found = other->replicas[i].report;
        self->replicas[i].report = (replica_report){found.well, i == replica ? 0 : found.jobs + 1};
    }
    self->surveyed_at = clock_seconds();
}

static void skip_for_now(client_replica *self) {
    self->report.well = false;
    self->skipped_until = clock_seconds() + SKIP_SECONDS;
    /* Or closing it would wait for a goodbye. */
    if (self->kept.group)
        channel_group_fail(self->kept.group, CASTOR_NETWORK, "the client has left this replica");
}

static void refresh(castor_client *self) {
    int count = self->cluster->replicas;
    replica_set asked = 0;
    if (clock_seconds() < self->surveyed_at + FRESH_SECONDS)
        return;
    for (int i = 0; i < count; i++)
        if (clock_seconds() >= self->replicas[i].skipped_until)
            asked |= replica_bit(i);
    asked = asked ? asked : replica_bit(count) - 1;
    replica_report found[MAX_REPLICAS] = {0};
    survey_replicas(found, self, asked, CHOICE_GRACE, NULL);
    if (client_is_cancelled(self))
        return;
    for (int i = 0; i < count; i++) {
        self->replicas[i].report = found[i];
        if ((asked & replica_bit(i)) && !found[i].well)
            skip_for_now(&self->replicas[i]);
    }
    self->surveyed_at = clock_seconds();
}

static bool is_better(const client_replica *self, const client_replica *other) {
    if (self->report.well != other->report.well)
        return self->report.well;
    if (self->report.jobs != other->report.jobs)
        return self->report.jobs < other->report.jobs;
    return self->kept.group && !other->kept.group;
}

/* Ties go by chance, so that clients which ask at the same moment spread out. */
static int choose(const castor_client *self, replica_set untried) {
    int best = __builtin_ctzll(untried);
    uint32_t ties = 0;
    for (int i = 0; i < self->cluster->replicas; i++) {
        if (!(untried & replica_bit(i)))
            continue;
        if (is_better(&self->replicas[i], &self->replicas[best]))
            ties = 0;
        else if (is_better(&self->replicas[best], &self->replicas[i]))
            continue;
        if (randombytes_uniform(++ties) == 0)
            best = i;
    }
    return best;
}

typedef struct {
    castor_client *client;
    int replica;
    replica_set others;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    atomic_bool stop;
} watch;

static bool sleep_unless_stopped(watch *self, double seconds) {
    double due = clock_seconds() + seconds;
    pthread_mutex_lock(&self->lock);
    while (!self->stop && wait_until(&self->ended, &self->lock, due))
        continue;
    pthread_mutex_unlock(&self->lock);
    return !self->stop;
}

static bool has_fallen_behind(watch *self) {
    replica_report found[MAX_REPLICAS] = {0};
    survey_replicas(found, self->client, self->others | replica_bit(self->replica), WATCH_GRACE,
                    &self->stop);
    bool any_well = false;
    for (int i = 0; i < MAX_REPLICAS; i++)
        any_well |= found[i].well;
    return any_well && !found[self->replica].well && !self->stop &&
           !client_is_cancelled(self->client);
}

static void *run_watch(void *context) {
    watch *self = context;
    double pause = FIRST_WATCH_SECONDS;
    while (sleep_unless_stopped(self, pause)) {
        if (has_fallen_behind(self))
            client_fail_call(self->client, CASTOR_NETWORK, "the client has left: it is not well");
        pause = MIN(2 * pause, LONGEST_WATCH_SECONDS);
    }
    return NULL;
}

static castor_status attempt_watched(client_call *call, replica_set others,
                                     replica_attempt *attempt, void *context) {
    castor_client *client = call->client;
    watch self = {
        client, client->replica, others, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
        false};
    pthread_t thread;
    if (!others || pthread_create(&thread, NULL, run_watch, &self) != 0)
        return attempt(context);
    castor_status status = attempt(context);
    pthread_mutex_lock(&self.lock);
    self.stop = true;
    pthread_cond_signal(&self.ended);
    pthread_mutex_unlock(&self.lock);
    pthread_join(thread, NULL);
    pthread_cond_destroy(&self.ended);
    pthread_mutex_destroy(&self.lock);
    return status == CASTOR_OK ? channel_group_check(call->group) : status;
}

static bool another_may_serve(castor_status status) {
    return status == CASTOR_NETWORK || status == CASTOR_BUSY || status == CASTOR_DEVICE ||
           status == CASTOR_IO || status == CASTOR_NO_MEMORY;
}

static void start_afresh(client_call *call, castor_status outcome) {
    castor_client *client = call->client;
    call_hang_up(call, outcome);
    *call = (client_call){.client = client};
}

static castor_status try_each(client_call *call, replica_attempt *attempt, void *context) {
    castor_client *client = call->client;
    castor_status outcome = CASTOR_OK;
    saved_error reasons = {""};
    for (replica_set untried = replica_bit(client->cluster->replicas) - 1; untried;) {
        refresh(client);
        client->replica = choose(client, untried);
        untried &= ~replica_bit(client->replica);
        castor_status status = attempt_watched(call, untried, attempt, context);
        /* Replica 0 deletes a replaced upload unaware of the jobs that wait for it elsewhere. */
        if (status == CASTOR_IO && client->replica > 0) {
            start_afresh(call, status);
            status = attempt_watched(call, untried, attempt, context);
        }
        if (!another_may_serve(status))
            return status;
        error_set("%s%sreplica %d: %s", reasons.text, outcome ? "; " : "", client->replica,
                  castor_error());
        reasons = error_save();
        outcome = outcome == CASTOR_BUSY ? outcome : status;
        start_afresh(call, status);
        skip_for_now(&client->replicas[client->replica]);
    }
    error_restore(&reasons);
    return outcome;
}

castor_status call_any_replica(client_call *call, castor_client *client, replica_attempt *attempt,
                               void *context) {
    *call = (client_call){.client = client};
    if (!has_choice(client))
        return attempt(context);
    castor_status status = try_each(call, attempt, context);
    client->replica = 0;
    return status;
}
