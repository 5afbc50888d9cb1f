/* Status asks each daemon for its health, then in each replica that is well whether it can call the
 * others, and then for the inventory of its store. Each is asked on a thread of its own, which
 * writes only its own probe and is joined before that is read. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "client/client.h"
#include "client/status/stores.h"
#include "net/channel.h"

enum {
    STATUS_SECONDS = 5,
    INVENTORY_SECONDS = 600, /* a daemon that has just started reads all of its store */
    MOST_COMPARISONS = 8
};

typedef struct probe probe;
typedef castor_status question(probe *self, channel *link);

struct probe {
    castor_daemon_health shown;
    const castor_client *client;
    int place;
    question *ask; /* NULL leaves it out of this round */
    pthread_t thread;
    Wire__Inventory *inventory;
    bool other_addresses; /* than those of our own cluster file, which a gateway may excuse */
    region memory;
    char address[ADDRESS_TEXT_BYTES], problem[ERROR_BYTES];
};

typedef struct {
    castor_health shown;
    const castor_daemon_health **daemons;
    probe *probes;
    store_verdict *stores;
} findings;

static castor_status send_question(const probe *self, channel *link, Wire__Signal signal) {
    return message_send_first_to(link, MESSAGE(SIGNAL, .signal = signal), self->client->cluster,
                                 self->shown.replica);
}

static void set_problem(probe *self, const char *text) {
    char replica[32] = "";
    if (self->client->cluster->replicas > 1)
        (void)snprintf(replica, sizeof replica, "replica %d: ", self->shown.replica);
    (void)snprintf(self->problem, sizeof self->problem, "%s%.*s", replica,
                   (int)(sizeof self->problem - sizeof replica), text);
    self->shown.problem = self->problem;
}

static castor_status ask_health(probe *self, channel *link) {
    const cluster_file *cluster = self->client->cluster;
    castor_daemon_health *shown = &self->shown;
    Wire__Message *reply = NULL;
    channel_set_timeout(link, STATUS_SECONDS);
    double asked = clock_seconds();
    TRY(send_question(self, link, WIRE__SIGNAL__STATUS));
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
    TRY(send_question(self, link, WIRE__SIGNAL__REACH));
    castor_status status = signal_expect(link, WIRE__SIGNAL__DONE);
    if (status != CASTOR_OK && self->other_addresses)
        error_set("%s; it has a different cluster file, with other addresses", castor_error());
    return status;
}

static castor_status ask_inventory(probe *self, channel *link) {
    Wire__Message *reply = NULL;
    channel_set_timeout(link, INVENTORY_SECONDS);
    TRY(send_question(self, link, WIRE__SIGNAL__INVENTORY));
    TRY(message_expect(&reply, &self->memory, link, WIRE__MESSAGE__BODY_INVENTORY,
                       LARGE_MESSAGE_BYTES));
    self->inventory = reply->inventory;
    return CASTOR_OK;
}

static void *run_probe(void *context) {
    probe *self = context;
    cluster_member daemon =
        cluster_daemon_in(self->client->cluster, self->place, self->shown.replica);
    channel *link = NULL;
    channel_group *group = NULL;
    castor_status status = channel_group_create(&group, ROLE_USER);
    if (status == CASTOR_OK)
        status = channel_dial(&link, NULL, group, &self->client->key, &daemon, 1);
    if (status == CASTOR_OK)
        status = self->ask(self, link);
    if (status != CASTOR_OK)
        set_problem(self, castor_error());
    channel_group_close(group, status);
    return NULL;
}

static castor_status prepare_probes(findings *self, const castor_client *client) {
    size_t roles = (size_t)client->cluster->parties + 1;
    size_t count = roles * (client->pinned ? 1 : (size_t)client->cluster->replicas);
    self->daemons = (const castor_daemon_health **)calloc(count, sizeof *self->daemons);
    self->probes = calloc(count, sizeof *self->probes);
    self->stores = calloc(count, sizeof *self->stores);
    if (!self->daemons || !self->probes || !self->stores)
        return FAIL_NO_MEMORY();
    self->shown = (castor_health){.count = count, .daemons = self->daemons};
    for (size_t i = 0; i < count; i++) {
        probe *each = &self->probes[i];
        int replica = client->replica + (int)(i / roles);
        each->client = client;
        each->place = (int)(i % roles);
        cluster_member daemon = cluster_daemon_in(client->cluster, each->place, replica);
        each->shown =
            (castor_daemon_health){.role = daemon.role,
                                   .name = role_name(daemon.role),
                                   .address = address_format(each->address, &daemon.address),
                                   .version = "",
                                   .device = "",
                                   .replica = replica};
        self->daemons[i] = &each->shown;
        self->stores[i].role = daemon.role;
    }
    return CASTOR_OK;
}

static bool is_replica_well(const findings *self, int replica) {
    for (size_t i = 0; i < self->shown.count; i++)
        if (self->daemons[i]->replica == replica && self->daemons[i]->problem)
            return false;
    return true;
}

/* Asks those that have shown no problem. One that is down would make the others fail to reach it.
 */
static castor_status ask_all(findings *self, question *ask) {
    probe *end = self->probes + self->shown.count, *started = self->probes;
    for (probe *each = self->probes; each < end; each++) {
        bool asked =
            ask == ask_reach ? is_replica_well(self, each->shown.replica) : !each->shown.problem;
        each->ask = asked ? ask : NULL;
        each->inventory = NULL;
    }
    while (started < end &&
           (!started->ask || pthread_create(&started->thread, NULL, run_probe, started) == 0))
        started++;
    for (probe *each = self->probes; each < started; each++)
        if (each->ask)
            pthread_join(each->thread, NULL);
    return started == end ? CASTOR_OK : FAIL(CASTOR_NO_MEMORY, "cannot start a thread");
}

/* A difference that comes of a change under way is gone, or is another, at the next look. */
static castor_status compare_stores(findings *self) {
    for (int round = 0; round < MOST_COMPARISONS; round++) {
        TRY(ask_all(self, ask_inventory));
        bool differs = false, again = false;
        for (size_t i = 0; i < self->shown.count; i++)
            self->stores[i].inventory = self->probes[i].inventory;
        stores_compare(self->stores, self->shown.count);
        for (size_t i = 0; i < self->shown.count; i++) {
            const store_verdict *now = &self->stores[i];
            differs |= now->problem[0] != '\0';
            again |= now->repeated;
        }
        for (size_t i = 0; again && i < self->shown.count; i++)
            if (self->stores[i].problem[0])
                set_problem(&self->probes[i], self->stores[i].problem);
        if (again || !differs)
            break;
    }
    return CASTOR_OK;
}

static castor_status examine(findings *self, castor_client *client) {
    TRY(prepare_probes(self, client));
    TRY(ask_all(self, ask_health));
    TRY(ask_all(self, ask_reach));
    TRY(compare_stores(self));
    self->shown.well = true;
    for (size_t i = 0; i < self->shown.count; i++)
        self->shown.well &= !self->daemons[i]->problem;
    return client_check_cancelled(client);
}

castor_status castor_client_status(castor_health **out, castor_client *self) {
    REFUSE_NULL_OUT(out);
    TRY(client_begin_call(self));
    findings *made = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    castor_status status = examine(made, self);
    if (status == CASTOR_OK)
        *out = &made->shown;
    else
        castor_health_free(&made->shown);
    return status;
}

void castor_health_free(castor_health *self) {
    findings *whole = (findings *)self;
    if (!whole)
        return;
    for (size_t i = 0; i < self->count; i++)
        region_free(&whole->probes[i].memory);
    free((void *)whole->daemons);
    free(whole->probes);
    free(whole->stores);
    free(whole);
}
