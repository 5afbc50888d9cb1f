/* The calls that only read: listings, descriptions and status. Status calls each daemon on a thread
 * of its own, which writes only its own probe and is joined before that is read. */
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/model.h"
#include "node/client.h"
#include "node/record.h"

enum { STATUS_SECONDS = 5 };

static castor_status describe(castor_model **out, client_call *call, castor_client *client,
                              const char *name) {
    Wire__Message *reply = NULL;
    TRY(call_begin(call, client, 1));
    TRY(call_ask(call, 0, MESSAGE(DESCRIBE, .describe = (char *)name)));
    TRY(call_reply(&reply, call, 0, WIRE__MESSAGE__BODY_OPENED));
    return model_unpack(out, reply->opened->graph.data, reply->opened->graph.len);
}

castor_status castor_client_describe(castor_model **out, castor_client *self, const char *name) {
    client_call call;
    *out = NULL;
    TRY(model_name_check(name));
    return call_end(&call, describe(out, &call, self, name));
}

typedef struct {
    castor_listing shown;
    region memory;
} listing;

static int by_name(const void *a, const void *b) {
    return strcmp((*(Wire__Listed *const *)a)->name, (*(Wire__Listed *const *)b)->name);
}

static const castor_stored_model *show_model(region *memory, const Wire__Listed *listed) {
    size_t text_bytes = 2 * listed->upload.len + 1;
    castor_stored_model *model = region_alloc(memory, 1, sizeof *model);
    char *upload = region_alloc(memory, text_bytes, 1);
    if (!model || !upload)
        return NULL;
    if (listed->upload.len > 0)
        sodium_bin2hex(upload, text_bytes, listed->upload.data, listed->upload.len);
    *model = (castor_stored_model){.name = listed->name,
                                   .owner = listed->owner,
                                   .upload = upload,
                                   .problem = listed->problem[0] ? listed->problem : NULL,
                                   .parameters = listed->parameters,
                                   .stored_at = listed->stored_at,
                                   .public_weights = listed->public_weights};
    return model;
}

static castor_status list(listing *out, client_call *call, castor_client *client) {
    Wire__Message *reply = NULL;
    TRY(call_begin(call, client, 1));
    TRY(call_ask(call, 0, MESSAGE(SIGNAL, .signal = WIRE__SIGNAL__LIST)));
    TRY(message_expect(&reply, &out->memory, call->links[0], WIRE__MESSAGE__BODY_LISTING,
                       LARGE_MESSAGE_BYTES));
    size_t count = reply->listing->n_models;
    const castor_stored_model **models = region_alloc(&out->memory, count + 1, sizeof *models);
    if (!models)
        return CASTOR_NO_MEMORY;
    if (count > 0)
        qsort((void *)reply->listing->models, count, sizeof(Wire__Listed *), by_name);
    for (size_t i = 0; i < count; i++) {
        models[i] = show_model(&out->memory, reply->listing->models[i]);
        if (!models[i])
            return CASTOR_NO_MEMORY;
    }
    out->shown = (castor_listing){.count = count, .models = models};
    return CASTOR_OK;
}

castor_status castor_client_list(castor_listing **out, castor_client *self) {
    listing *made = calloc(1, sizeof *made);
    *out = NULL;
    if (!made)
        return FAIL_NO_MEMORY();
    client_call call;
    castor_status status = call_end(&call, list(made, &call, self));
    if (status == CASTOR_OK)
        *out = &made->shown;
    else
        castor_listing_free(&made->shown);
    return status;
}

void castor_listing_free(castor_listing *self) {
    if (self)
        region_free(&((listing *)self)->memory);
    free(self);
}

typedef struct {
    castor_daemon_health shown;
    const castor_client *client;
    region memory;
    char address[ADDRESS_TEXT_BYTES], problem[ERROR_BYTES];
} probe;

typedef struct {
    castor_health shown;
    const castor_daemon_health *daemons[MAX_PARTIES + 1];
    probe probes[MAX_PARTIES + 1];
} survey;

static castor_status ask_health(probe *self, channel_group *group) {
    const cluster_file *cluster = self->client->cluster;
    castor_daemon_health *shown = &self->shown;
    channel *link = NULL;
    Wire__Message *reply = NULL;
    TRY(channel_dial(&link, NULL, group, &self->client->key, cluster_daemon(cluster, shown->role),
                     1));
    channel_set_patience(link, STATUS_SECONDS);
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
    if (strcmp(health->version, castor_version()) != 0)
        return FAIL(CASTOR_NETWORK, "%s runs another version of castor: %s, and this is %s",
                    shown->name, health->version, castor_version());
    if (health->draining)
        return FAIL(CASTOR_BUSY, "%s is shutting down", shown->name);
    return CASTOR_OK;
}

static void *run_probe(void *context) {
    probe *self = context;
    channel_group *group = NULL;
    castor_status status = channel_group_create(&group, ROLE_USER);
    if (status == CASTOR_OK)
        status = ask_health(self, group);
    if (status != CASTOR_OK) {
        (void)snprintf(self->problem, sizeof self->problem, "%s", castor_error());
        self->shown.problem = self->problem;
    }
    channel_group_close(group, status);
    return NULL;
}

static castor_status run_probes(survey *self, const castor_client *client) {
    pthread_t threads[MAX_PARTIES + 1];
    size_t started = 0;
    for (; started < self->shown.count; started++) {
        const cluster_member *daemon = &client->cluster->daemons[started];
        probe *each = &self->probes[started];
        each->client = client;
        each->shown =
            (castor_daemon_health){.role = daemon->role,
                                   .name = role_name(daemon->role),
                                   .address = address_format(each->address, &daemon->address),
                                   .version = "",
                                   .device = ""};
        self->daemons[started] = &each->shown;
        if (pthread_create(&threads[started], NULL, run_probe, each) != 0)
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
    survey *made = calloc(1, sizeof *made);
    *out = NULL;
    if (!made)
        return FAIL_NO_MEMORY();
    made->shown = (castor_health){
        .well = true, .count = (size_t)self->cluster->parties + 1, .daemons = made->daemons};
    castor_status status = run_probes(made, self);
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
