/* A daemon's life. The listener gives each connection a thread; the thread in castor_daemon_serve
 * does the housekeeping, and is all that signal handlers wake. It stops when a drain finds no job
 * or change in hand, and closing the listener then waits for the other threads. */
#include "daemon/daemon.h"

#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/process/dumps.h"
#include "base/process/fork.h"
#include "base/saved_error.h"
#include "base/util.h"

enum { HOUSEKEEPING_SECONDS = 1, MAX_JOBS = 1024 };

void daemon_log(castor_daemon *self, const char *format, ...) {
    if (!self->log)
        return;
    char line[ERROR_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (char *each = line; *each; each++)
        if (*each < ' ' || *each > '~')
            *each = '?';
    self->log(self->log_context, line);
}

/* With the lock held. */
static const cluster_member *find_member(castor_daemon *self, const uint8_t key[KEY_BYTES]) {
    const cluster_member *found = cluster_find(self->cluster, key);
    if (!self->reloaded || (found && found->role != ROLE_USER))
        return found;
    found = cluster_find(self->reloaded, key);
    return found && found->role == ROLE_USER ? found : NULL;
}

bool daemon_identify(void *daemon, cluster_member *out, const uint8_t public_key[KEY_BYTES]) {
    castor_daemon *self = daemon;
    pthread_mutex_lock(&self->lock);
    const cluster_member *found = find_member(self, public_key);
    if (found)
        *out = *found;
    pthread_mutex_unlock(&self->lock);
    return found != NULL;
}

bool daemon_has_client(castor_daemon *self, const char *name) {
    bool found = false;
    pthread_mutex_lock(&self->lock);
    const cluster_file *now = self->reloaded ? self->reloaded : self->cluster;
    for (size_t i = 0; i < now->user_count && !found; i++)
        found = strcmp(now->users[i].name, name) == 0 && (now->users[i].rights & RIGHT_CLIENT);
    pthread_mutex_unlock(&self->lock);
    return found;
}

static void end_revoked_work(castor_daemon *self) {
    pthread_mutex_lock(&self->lock);
    for (request *each = LIST_FIRST(&self->at_work); each; each = LIST_NEXT(each, link)) {
        const cluster_member *now = find_member(self, each->user.public_key);
        if (!now || !cluster_allows(now, each->needs))
            (void)channel_group_fail(each->group, CASTOR_DENIED,
                                     "%s: access denied: the key of user %s has been revoked",
                                     role_name(self->role), each->user.name);
    }
    pthread_mutex_unlock(&self->lock);
}

static void forget_model(void *context, const uint8_t id[UPLOAD_ID_BYTES]) {
    capacity_forget(context, id);
}

static castor_status find_own_entry(castor_daemon *self, const castor_daemon_options *options) {
    TRY(cluster_select(self->cluster, options->replica));
    const cluster_member *own = cluster_find(self->cluster, self->key.public_key);
    bool dealer = options->kind == CASTOR_SERVE_DEALER;
    if (!own)
        return FAIL(CASTOR_INVALID, "the cluster file has no entry with this key");
    if (own->role == ROLE_USER || dealer != (own->role == ROLE_DEALER))
        return FAIL(CASTOR_INVALID, "this is the key of %s%s, not of %s",
                    own->role == ROLE_USER     ? "user "
                    : own->role == ROLE_DEALER ? "the "
                                               : "",
                    own->name, dealer ? "the dealer" : "a party");
    self->role = own->role;
    self->address = own->address;
    if (options->listen && address_parse(&self->address, options->listen) != CASTOR_OK)
        return FAIL(CASTOR_INVALID, "the address to listen on: %s", castor_error());
    if (options->metrics && address_parse(&self->metrics_address, options->metrics) != CASTOR_OK)
        return FAIL(CASTOR_INVALID, "the address for metrics: %s", castor_error());
    return CASTOR_OK;
}

static castor_status open_resources(castor_daemon *self, const castor_daemon_options *options) {
    if (options->jobs < 0 || options->queue < 0 || options->jobs > MAX_JOBS ||
        options->queue > MAX_JOBS)
        return FAIL(CASTOR_INVALID, "at most %d jobs may run, and as many wait", MAX_JOBS);
    TRY(channel_check_lanes(options->lanes));
    TRY(find_own_entry(self, options));
    int jobs = options->jobs ? options->jobs : CASTOR_DEFAULT_JOBS;
    int queue = options->queue ? options->queue : CASTOR_DEFAULT_QUEUE;
    /* The others refuse no job that party 0 has taken. */
    TRY(scheduler_create(&self->scheduler, self->role, jobs,
                         self->role == 0 ? jobs + queue : 4 * MAX_JOBS));
    self->ephemeral = !options->state_directory;
    self->identity =
        (role_identity){.cluster = self->cluster, .key = &self->key, .role = self->role};
    self->identity.lanes = (int)options->lanes;
    TRY(rendezvous_create(&self->identity.rendezvous));
    TRY(capacity_open(&self->capacity,
                      &(capacity_config){.device = options->device ? options->device : "auto",
                                         .budget = options->memory_bytes,
                                         .keep_models = self->ephemeral}));
    self->identity.limits = (role_limits){(uint64_t)jobs, capacity_now(self->capacity).budget};
    return store_open(&self->store, &(store_config){.directory = options->state_directory,
                                                    .role = self->role,
                                                    .parties = self->cluster->parties,
                                                    .reads_only = options->replica > 0,
                                                    .forget = forget_model,
                                                    .context = self->capacity});
}

castor_status daemon_create(castor_daemon **out, cluster_file *cluster, key_pair *key,
                            const castor_daemon_options *options) {
    castor_daemon *self = malloc(sizeof *self);
    *out = NULL;
    if (!self) {
        cluster_free(cluster);
        key_wipe(key);
        return FAIL_NO_MEMORY();
    }
    *self =
        (castor_daemon){.cluster = cluster,
                        .key = *key,
                        .log = options->log,
                        .log_context = options->context,
                        .resolving = PTHREAD_MUTEX_INITIALIZER,
                        .large_lowering = PTHREAD_MUTEX_INITIALIZER,
                        .idle = {PTHREAD_MUTEX_INITIALIZER, MAX_IDLE, IDLE_SECONDS, NULL},
                        .meetings = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, {NULL}},
                        .tally.lock = PTHREAD_MUTEX_INITIALIZER,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    key_wipe(key);
    sem_init(&self->wake, 0, 0);
    castor_status status = forbid_core_dumps();
    if (status == CASTOR_OK)
        status = open_resources(self, options);
    if (status == CASTOR_OK)
        *out = self;
    else
        castor_daemon_close(self);
    return status;
}

castor_status castor_daemon_open(castor_daemon **out, const castor_daemon_options *options) {
    castor_daemon_options known;
    REFUSE_NULL_OUT(out);
    TRY(fork_claim_network());
    TRY(options_read(&known, sizeof known, options));
    if (!known.cluster_file || !known.key_file || !known.state_directory)
        return FAIL(CASTOR_INVALID, "a daemon needs a cluster file, a key and a state directory");
    cluster_file *cluster = NULL;
    key_pair key;
    TRY(cluster_load(&cluster, known.cluster_file));
    castor_status status = key_load(&key, known.key_file);
    if (status != CASTOR_OK) {
        cluster_free(cluster);
        return status;
    }
    TRY(daemon_create(out, cluster, &key, &known));
    (*out)->cluster_path = strdup(known.cluster_file);
    if ((*out)->cluster_path)
        return CASTOR_OK;
    castor_daemon_close(*out);
    *out = NULL;
    return FAIL_NO_MEMORY();
}

void castor_daemon_close(castor_daemon *self) {
    if (!self || fork_inherited_network())
        return;
    saved_error why = error_save();
    pages_close(self->pages);
    idle_refuse(&self->idle);
    listener_close(self->listener);
    rendezvous_free(self->identity.rendezvous);
    store_close(self->store);
    capacity_close(self->capacity);
    scheduler_free(self->scheduler);
    cluster_free(self->cluster);
    cluster_free(self->reloaded);
    key_wipe(&self->key);
    sem_destroy(&self->wake);
    pthread_mutex_destroy(&self->resolving);
    pthread_mutex_destroy(&self->large_lowering);
    pthread_mutex_destroy(&self->idle.lock);
    pthread_mutex_destroy(&self->tally.lock);
    pthread_mutex_destroy(&self->lock);
    free(self->cluster_path);
    free(self);
    error_restore(&why);
}

void castor_daemon_reload(castor_daemon *self) {
    if (!self)
        return;
    self->reload_wanted = true;
    sem_post(&self->wake);
}

void castor_daemon_drain(castor_daemon *self) {
    if (!self)
        return;
    self->drain_wanted = true;
    sem_post(&self->wake);
}

static void reload_users(castor_daemon *self) {
    cluster_file *fresh = NULL;
    if (cluster_load(&fresh, self->cluster_path) != CASTOR_OK) {
        daemon_log(self, "reload failed, so the users stay as they were: %s", castor_error());
        return;
    }
    pthread_mutex_lock(&self->lock);
    cluster_file *old = self->reloaded;
    self->reloaded = fresh;
    pthread_mutex_unlock(&self->lock);
    cluster_free(old);
    end_revoked_work(self);
    /* Those who are still users will call again. */
    idle_dismiss(&self->idle, 0);
    bool same = memcmp(fresh->digest, self->cluster->digest, sizeof fresh->digest) == 0;
    daemon_log(self, "reloaded %zu user%s%s", fresh->user_count, fresh->user_count == 1 ? "" : "s",
               same ? "" : "; the change to the daemons needs a restart");
}

static void log_damage(void *context, const manifest *model, const char *problem) {
    if (problem)
        daemon_log(context, "the file of model %s is damaged: %s", model->name, problem);
}

static void survey_store(castor_daemon *self) {
    store_refresh(self->store);
    self->model_count = store_model_count(self->store);
    bool lost = store_check_directory(self->store) != CASTOR_OK;
    if (!atomic_exchange(&self->store_lost, lost) && lost)
        daemon_log(self, "%s", castor_error());
}

static castor_status serve_pages(castor_daemon *self) {
    char address[ADDRESS_TEXT_BYTES];
    if (!self->metrics_address.host[0] || self->pages)
        return CASTOR_OK;
    survey_store(self);
    TRY(pages_open(&self->pages, self, &self->metrics_address));
    daemon_log(self, "metrics are at http://%s/metrics",
               address_format(address, &self->metrics_address));
    return CASTOR_OK;
}

castor_status daemon_listen(castor_daemon *self) {
    listener_config config = {.address = self->address,
                              .key = &self->key,
                              .role = self->role,
                              .lanes = self->identity.lanes,
                              .identify = daemon_identify,
                              .serve = daemon_answer,
                              .context = self};
    TRY(listener_open(&self->listener, &config));
    char address[ADDRESS_TEXT_BYTES];
    self->address.port = listener_port(self->listener);
    daemon_log(self, "%s is listening on %s, with device %s", role_name(self->role),
               address_format(address, &self->address), capacity_device(self->capacity)->name);
    if (self->cluster->replicas > 1)
        daemon_log(self, "it is of replica %d, which %s the store", self->cluster->replica,
                   self->cluster->replica ? "only reads" : "makes all changes to");
    store_each(self->store, log_damage, self);
    return CASTOR_OK;
}

static bool may_stop(castor_daemon *self) {
    pthread_mutex_lock(&self->lock);
    bool done = self->jobs + self->transactions == 0 && clock_seconds() >= self->earliest_stop;
    pthread_mutex_unlock(&self->lock);
    return done;
}

static int work_in_hand(castor_daemon *self) {
    pthread_mutex_lock(&self->lock);
    int work = self->jobs + self->transactions;
    pthread_mutex_unlock(&self->lock);
    return work;
}

static void sleep_until(castor_daemon *self, double deadline) {
    struct timespec until = {.tv_sec = (time_t)deadline};
    until.tv_nsec = (long)((deadline - (double)until.tv_sec) * 1e9);
    (void)sem_clockwait(&self->wake, CLOCK_MONOTONIC, &until);
}

castor_status castor_daemon_serve(castor_daemon *self) {
    if (!self)
        return FAIL(CASTOR_INVALID, "the daemon is NULL");
    TRY(fork_claim_network());
    if (!self->listener)
        TRY(daemon_listen(self));
    TRY(serve_pages(self));
    bool draining = false;
    double next_housekeeping = 0;
    while (!draining || !may_stop(self)) {
        sleep_until(self, next_housekeeping);
        if (atomic_exchange(&self->reload_wanted, false))
            reload_users(self);
        if (self->drain_wanted && !draining) {
            draining = true;
            idle_refuse(&self->idle);
            daemon_log(self, "draining, with %d in hand", work_in_hand(self));
        }
        if (clock_seconds() < next_housekeeping)
            continue;
        (void)daemon_check_device(self);
        scheduler_tick(self->scheduler);
        rendezvous_sweep(self->identity.rendezvous);
        if (draining)
            scheduler_end_stalled(self->scheduler);
        survey_store(self);
        if (!draining)
            (void)daemon_resolve_uploads(self);
        next_housekeeping = clock_seconds() + HOUSEKEEPING_SECONDS;
    }
    listener_close(self->listener);
    self->listener = NULL;
    daemon_log(self, "stopped");
    return self->device_failure[0] ? FAIL(CASTOR_DEVICE, "%s", self->device_failure) : CASTOR_OK;
}
