/* A signal handler may not touch a channel, so castor_client_cancel only wakes a thread that does.
 * The lock guards `active`, whose group outlives its time there. The thread ends with the client.
 */
#include "client/client.h"

#include <stdlib.h>

#include "base/process/fork.h"
#include "base/saved_error.h"

/* With the lock held, or on the calling thread. */
static castor_status give_up(const castor_client *self, channel_group *group) {
    if (*self->name)
        return channel_group_fail(group, CASTOR_CANCELLED, "cancelled by user %s", self->name);
    return channel_group_fail(group, CASTOR_CANCELLED, CLIENT_CANCELLED);
}

void client_set_name(castor_client *self, const char *name) {
    pthread_mutex_lock(&self->lock);
    (void)snprintf(self->name, sizeof self->name, "%s", name ? name : "");
    pthread_mutex_unlock(&self->lock);
}

bool client_is_cancelled(const castor_client *self) {
    return self->cancelled || self->interrupted;
}

void client_fail_call(castor_client *self, castor_status status, const char *why) {
    pthread_mutex_lock(&self->lock);
    if (self->active)
        channel_group_fail(self->active, status, "%s", why);
    pthread_mutex_unlock(&self->lock);
}

static void *cancel_calls(void *context) {
    castor_client *self = context;
    while (!self->closing) {
        (void)sem_wait(&self->wake);
        pthread_mutex_lock(&self->lock);
        if (client_is_cancelled(self) && self->active)
            give_up(self, self->active);
        pthread_mutex_unlock(&self->lock);
    }
    return NULL;
}

static void client_free(castor_client *self) {
    cache_trim(&self->known, 0, 0);
    cluster_free(self->cluster);
    key_wipe(&self->key);
    sem_destroy(&self->wake);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

castor_status client_create(castor_client **out, cluster_file *cluster, const key_pair *key) {
    castor_status status = fork_claim_network();
    castor_client *self = status == CASTOR_OK ? malloc(sizeof *self) : NULL;
    *out = NULL;
    if (!self) {
        cluster_free(cluster);
        return status == CASTOR_OK ? FAIL_NO_MEMORY() : status;
    }
    *self = (castor_client){.cluster = cluster,
                            .key = *key,
                            .keeps_connections = true,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    sem_init(&self->wake, 0, 0);
    if (pthread_create(&self->canceller, NULL, cancel_calls, self) != 0) {
        client_free(self);
        return FAIL(CASTOR_NO_MEMORY, "cannot start a thread");
    }
    *out = self;
    return CASTOR_OK;
}

castor_status castor_client_open(castor_client **out, const char *cluster_path,
                                 const char *key_path) {
    cluster_file *cluster = NULL;
    key_pair key;
    REFUSE_NULL_OUT(out);
    REFUSE_NULL(cluster_path);
    REFUSE_NULL(key_path);
    TRY(key_load(&key, key_path));
    castor_status status = cluster_load(&cluster, cluster_path);
    if (status == CASTOR_OK)
        status = client_create(out, cluster, &key);
    key_wipe(&key);
    return status;
}

void castor_client_close(castor_client *self) {
    if (!self || fork_inherited_network())
        return;
    castor_client_keep_connections(self, false);
    self->closing = true;
    sem_post(&self->wake);
    pthread_join(self->canceller, NULL);
    client_free(self);
}

void castor_client_keep_connections(castor_client *self, bool keep) {
    if (!self || fork_inherited_network())
        return;
    self->keeps_connections = keep;
    for (int i = 0; !keep && i < self->cluster->replicas; i++) {
        channel_group_close(self->replicas[i].kept.group, CASTOR_OK);
        self->replicas[i].kept = (client_call){0};
    }
}

void castor_client_cancel(castor_client *self) {
    if (!self)
        return;
    self->cancelled = true;
    sem_post(&self->wake);
}

void castor_client_interrupt(castor_client *self) {
    if (!self)
        return;
    self->interrupted = true;
    sem_post(&self->wake);
}

castor_status client_begin_call(castor_client *self) {
    if (!self)
        return FAIL(CASTOR_INVALID, "the client is NULL");
    TRY(fork_claim_network());
    /* Before the first call, a cancellation cannot be late. */
    if (self->has_called)
        self->cancelled = false;
    self->has_called = true;
    return CASTOR_OK;
}

castor_status client_check_cancelled(castor_client *self) {
    bool interrupted = atomic_exchange(&self->interrupted, false);
    return interrupted || self->cancelled ? FAIL(CASTOR_CANCELLED, "cancelled") : CASTOR_OK;
}

void castor_client_on_progress(castor_client *self, castor_progress *report, void *context) {
    if (!self)
        return;
    self->progress = report;
    self->progress_context = context;
}

void client_progress(const castor_client *self, castor_stage stage, double done) {
    if (self->progress)
        self->progress(self->progress_context, stage, done);
}

static void set_active(castor_client *self, channel_group *group) {
    pthread_mutex_lock(&self->lock);
    self->active = group;
    pthread_mutex_unlock(&self->lock);
}

castor_status call_dial(client_call *out, castor_client *client, int count) {
    return call_dial_replica(out, client, client->replica, count);
}

castor_status call_dial_replica(client_call *out, castor_client *client, int replica, int count) {
    cluster_member daemons[MAX_PARTIES + 1];
    for (int place = 0; place < count; place++)
        daemons[place] = cluster_daemon_in(client->cluster, place, replica);
    *out = (client_call){.client = client, .count = count, .replica = replica};
    TRY(channel_group_create(&out->group, ROLE_USER));
    set_active(client, out->group);
    TRY(client_check_cancelled(client));
    return channel_dial(out->links, NULL, out->group, &client->key, daemons, (size_t)count);
}

static bool looks_alive(const client_call *self) {
    for (int place = 0; place < self->count; place++)
        if (channel_ended(self->links[place]))
            return false;
    return channel_group_check(self->group) == CASTOR_OK;
}

bool call_resume(client_call *out, castor_client *client) {
    client_call *kept = &client->replicas[client->replica].kept;
    if (!kept->group)
        return false;
    *out = *kept;
    *kept = (client_call){0};
    if (!looks_alive(out)) {
        call_hang_up(out, CASTOR_NETWORK);
        return false;
    }
    set_active(client, out->group);
    return true;
}

castor_status call_continue(client_call *self) {
    set_active(self->client, self->group);
    TRY(client_check_cancelled(self->client));
    return channel_group_check(self->group);
}

void call_pause(castor_client *client) {
    set_active(client, NULL);
}

void call_keep(client_call *self) {
    if (!self->client->keeps_connections) {
        call_hang_up(self, CASTOR_OK);
        return;
    }
    set_active(self->client, NULL);
    region_free(&self->memory);
    self->client->replicas[self->replica].kept = *self;
}

castor_status call_hang_up(client_call *self, castor_status outcome) {
    saved_error why = error_save();
    /* Our own message may tell of an input or a weight, so the daemons never get it. */
    if (outcome != CASTOR_OK && self->group)
        give_up(self->client, self->group);
    set_active(self->client, NULL);
    if (outcome == CASTOR_CANCELLED)
        self->client->interrupted = false;
    channel_group_close(self->group, outcome);
    region_free(&self->memory);
    error_restore(&why);
    return outcome;
}

void call_name_job(const client_call *self, castor_status failure,
                   const uint8_t id[JOB_NAME_BYTES]) {
    char text[2 * JOB_NAME_BYTES + 1], replica[32] = "";
    sodium_bin2hex(text, sizeof text, id, JOB_NAME_BYTES);
    if (self->count > 0 && self->client->cluster->replicas > 1)
        (void)snprintf(replica, sizeof replica, " on replica %d", self->replica);
    /* A local cluster keeps no log. */
    if (failure != CASTOR_CANCELLED && !self->client->local)
        error_set("%s (job %s%s)", castor_error(), text, replica);
}

castor_status call_ask(client_call *self, int place, const Wire__Message *message) {
    return message_send_first_to(self->links[place], message, self->client->cluster, self->replica);
}

castor_status call_reply(Wire__Message **out, client_call *self, int place,
                         Wire__Message__BodyCase kind) {
    return message_expect(out, &self->memory, self->links[place], kind, LARGE_MESSAGE_BYTES);
}

castor_status call_await(client_call *self, int first, int end, Wire__Signal signal) {
    for (int place = first; place < end; place++)
        TRY(signal_expect(self->links[place], signal));
    return CASTOR_OK;
}
