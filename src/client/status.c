/* Status asks each daemon for its health and then, if all are well, whether it can call the others.
 * Each is asked on a thread of its own, which writes only its own probe and is joined before that
 * is read. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "client/client.h"
#include "net/channel.h"

enum { STATUS_SECONDS = 5 };

typedef struct probe probe;
typedef castor_status question(probe *self, channel *link);

struct probe {
    castor_daemon_health shown;
    const castor_client *client;
    question *ask;
    bool other_addresses; /* than those of our own cluster file, which a gateway may excuse */
    region memory;
    char address[ADDRESS_TEXT_BYTES], problem[ERROR_BYTES];
};

typedef struct {
    castor_health shown;
    const castor_daemon_health *daemons[MAX_PARTIES + 1];
    probe probes[MAX_PARTIES + 1];
} survey;

static castor_status ask_health(probe *self, channel *link) {
    const cluster_file *cluster = self->client->cluster;
    castor_daemon_health *shown = &self->shown;
    Wire__Message *reply = NULL;
    channel_set_timeout(link, STATUS_SECONDS);
    double asked = clock_seconds();
    TRY(message_send_first(link, MESSAGE(SIGNAL, .signal = WIRE__SIGNAL__STATUS), cluster));
    TRY(message_expect(&reply, &self->memory, link, WIRE__MESSAGE__BODY_HEALTH,
                       SMALL_MESSAGE_BYTES));
    const Wire__Health *health = reply->health;
    shown->round_trip_seconds = clock_seconds() - asked;
    shown->answered = true;
    shown->version = health->version;
    shown->device = health->device;
    shown->running_jobs = health->running_jobs;
    shown->queued_jobs = health->queued_jobs;
    shown->finished_jobs = health->finished_jobs;
    shown->models = health->models;
    shown->memory_bytes = health->memory_bytes;
    shown->memory_budget = health->memory_budget;
    self->other_addresses =
        health->addresses.len != CLUSTER_DIGEST_BYTES ||
        memcmp(health->addresses.data, cluster->address_digest, CLUSTER_DIGEST_BYTES) != 0;
    if (strcmp(health->version, castor_version()) != 0)
        return FAIL(CASTOR_NETWORK, "%s runs another version of castor: %s, and this is %s",
                    shown->name, health->version, castor_version());
    if (health->draining)
        return FAIL(CASTOR_BUSY, "%s is shutting down", shown->name);
    return CASTOR_OK;
}

static castor_status ask_reach(probe *self, channel *link) {
    channel_set_timeout(link, HANDSHAKE_SECONDS + STATUS_SECONDS);
    TRY(message_send_first(link, MESSAGE(SIGNAL, .signal = WIRE__SIGNAL__REACH),
                           self->client->cluster));
    castor_status status = signal_expect(link, WIRE__SIGNAL__DONE);
    if (status != CASTOR_OK && self->other_addresses)
        error_set("%s; it has a different cluster file, with other addresses", castor_error());
    return status;
}

static void *run_probe(void *context) {
    probe *self = context;
    const cluster_member *daemon = cluster_daemon(self->client->cluster, self->shown.role);
    channel *link = NULL;
    channel_group *group = NULL;
    castor_status status = channel_group_create(&group, ROLE_USER);
    if (status == CASTOR_OK)
        status = channel_dial(&link, NULL, group, &self->client->key, daemon, 1);
    if (status == CASTOR_OK)
        status = self->ask(self, link);
    if (status != CASTOR_OK) {
        (void)snprintf(self->problem, sizeof self->problem, "%s", castor_error());
        self->shown.problem = self->problem;
    }
    channel_group_close(group, status);
    return NULL;
}

static void prepare_probes(survey *self, const castor_client *client) {
    for (size_t place = 0; place < self->shown.count; place++) {
        const cluster_member *daemon = &client->cluster->daemons[place];
        probe *each = &self->probes[place];
        each->client = client;
        each->shown =
            (castor_daemon_health){.role = daemon->role,
                                   .name = role_name(daemon->role),
                                   .address = address_format(each->address, &daemon->address),
                                   .version = "",
                                   .device = ""};
        self->daemons[place] = &each->shown;
    }
}

static castor_status ask_all(survey *self, question *ask) {
    pthread_t threads[MAX_PARTIES + 1];
    size_t started = 0;
    for (; started < self->shown.count; started++) {
        self->probes[started].ask = ask;
        if (pthread_create(&threads[started], NULL, run_probe, &self->probes[started]) != 0)
            break;
    }
    for (size_t i = 0; i < started; i++) {
        pthread_join(threads[i], NULL);
        self->shown.well &= !self->daemons[i]->problem;
    }
    return started == self->shown.count ? CASTOR_OK
                                        : FAIL(CASTOR_NO_MEMORY, "cannot start a thread");
}

castor_status castor_client_status(castor_health **out, castor_client *self) {
    REFUSE_NULL_OUT(out);
    TRY(client_begin_call(self));
    survey *made = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    made->shown = (castor_health){
        .well = true, .count = (size_t)self->cluster->parties + 1, .daemons = made->daemons};
    prepare_probes(made, self);
    castor_status status = ask_all(made, ask_health);
    if (status == CASTOR_OK && made->shown.well)
        status = ask_all(made, ask_reach);
    if (status == CASTOR_OK)
        status = client_check_cancelled(self);
    if (status == CASTOR_OK)
        *out = &made->shown;
    else
        castor_health_free(&made->shown);
    return status;
}

void castor_health_free(castor_health *self) {
    for (size_t i = 0; self && i < self->count; i++)
        region_free(&((survey *)self)->probes[i].memory);
    free(self);
}
