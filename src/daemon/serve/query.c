/* The requests that only read: a daemon's health, and what is public of its models. */
#include "base/status.h"
#include "base/util.h"
#include "daemon/serve/limits.h"

static void count_model(void *count, const manifest *model, const char *problem) {
    (void)model;
    (void)problem;
    ++*(uint64_t *)count;
}

castor_status serve_status(request *self) {
    castor_daemon *daemon = self->daemon;
    TRY(daemon_check_device(daemon));
    capacity_load load = capacity_now(daemon->capacity);
    Wire__Health health = WIRE__HEALTH__INIT;
    health.version = (char *)castor_version();
    health.device = (char *)capacity_device(daemon->capacity)->name;
    health.draining = daemon->drain_wanted;
    scheduler_load jobs = scheduler_now(daemon->scheduler);
    health.running_jobs = (uint64_t)jobs.running;
    health.queued_jobs = (uint64_t)jobs.queued;
    health.memory_bytes = load.used;
    health.memory_budget = load.budget;
    health.addresses = message_bytes(daemon->cluster->address_digest, CLUSTER_DIGEST_BYTES);
    store_each(daemon->store, count_model, &health.models);
    health.finished_jobs = daemon->finished_jobs;
    return message_send(self->caller, MESSAGE(HEALTH, .health = &health));
}

castor_status serve_greeting(request *self) {
    if (self->daemon->drain_wanted)
        return FAIL(CASTOR_BUSY, "it is shutting down");
    return signal_send(self->caller, WIRE__SIGNAL__DONE);
}

/* A handshake alone would not tell a daemon from its other replicas, which have the same key. */
static castor_status greet_others(castor_daemon *daemon, channel_group *group) {
    cluster_member others[MAX_PARTIES] = {0};
    channel *links[MAX_PARTIES];
    size_t count = 0;
    for (int place = 0; place <= daemon->cluster->parties; place++)
        if (daemon->cluster->daemons[place].role != daemon->role)
            others[count++] = daemon->cluster->daemons[place];
    TRY(channel_dial(links, NULL, group, &daemon->key, others, count));
    for (size_t i = 0; i < count; i++) {
        channel_set_timeout(links[i], REQUEST_SECONDS);
        TRY(message_send_first(links[i], MESSAGE(SIGNAL, .signal = WIRE__SIGNAL__GREETING),
                               daemon->cluster));
    }
    for (size_t i = 0; i < count; i++)
        TRY(signal_expect(links[i], WIRE__SIGNAL__DONE));
    return CASTOR_OK;
}

/* In a group of its own, so that the failure is told as ours. */
castor_status serve_reach(request *self) {
    channel_group *group = NULL;
    TRY(channel_group_create(&group, self->daemon->role));
    castor_status status = greet_others(self->daemon, group);
    channel_group_close(group, status);
    if (status != CASTOR_OK)
        return FAIL(status, "as it sees the cluster, %s", castor_error());
    return signal_send(self->caller, WIRE__SIGNAL__DONE);
}

castor_status serve_load(request *self) {
    castor_daemon *daemon = self->daemon;
    if (daemon->drain_wanted)
        return FAIL(CASTOR_BUSY, "it is shutting down");
    TRY(greet_others(daemon, self->group));
    pthread_mutex_lock(&daemon->lock);
    uint64_t jobs = (uint64_t)daemon->jobs;
    pthread_mutex_unlock(&daemon->lock);
    return message_send(self->caller, MESSAGE(LOAD, .load = jobs));
}

typedef struct {
    request *request;
    Wire__Inventory inventory;
} inventory_draft;

static castor_status note_upload(void *context, const store_finding *found) {
    inventory_draft *draft = context;
    request *asked = draft->request;
    region *memory = &asked->memory;
    TRY(channel_group_check(asked->group));
    Wire__Held *held = region_alloc(memory, 1, sizeof *held);
    Wire__Held **all = region_grow(memory, (void *)draft->inventory.uploads,
                                   draft->inventory.n_uploads, sizeof held);
    uint8_t *id = region_copy(memory, found->manifest.id, 1, UPLOAD_ID_BYTES);
    bool named = user_manages(&asked->user, &found->manifest) ||
                 (found->problem[0] && cluster_allows(&asked->user, RIGHT_OWNER));
    char *name = region_text(memory, named ? found->manifest.name : "");
    char *problem = region_text(memory, found->problem);
    if (!held || !all || !id || !name || !problem)
        return CASTOR_NO_MEMORY;
    wire__held__init(held);
    held->upload = message_bytes(id, sodium_is_zero(id, UPLOAD_ID_BYTES) ? 0 : UPLOAD_ID_BYTES);
    held->name = name;
    held->settled = found->settled;
    held->problem = problem;
    all[draft->inventory.n_uploads++] = held;
    draft->inventory.uploads = all;
    return CASTOR_OK;
}

castor_status serve_inventory(request *self) {
    inventory_draft draft = {self, WIRE__INVENTORY__INIT};
    TRY(store_inspect(self->daemon->store, note_upload, &draft));
    return message_send(self->caller, MESSAGE(INVENTORY, .inventory = &draft.inventory));
}

typedef struct {
    request *request;
    Wire__Listing listing;
    bool incomplete;
} listing_draft;

static char *owner_text(request *self, const uint8_t owner[KEY_BYTES]) {
    cluster_member user;
    char key[CASTOR_PUBLIC_KEY_TEXT];
    if (daemon_identify(self->daemon, &user, owner))
        return region_text(&self->memory, user.name);
    key_to_text(key, owner);
    return region_text(&self->memory, key);
}

static void list_model(void *context, const manifest *model, const char *problem) {
    listing_draft *draft = context;
    region *memory = &draft->request->memory;
    Wire__Listed listed = WIRE__LISTED__INIT;
    listed.name = region_text(memory, model->name);
    if (problem) {
        listed.problem = region_text(memory, problem);
    } else {
        listed.owner = owner_text(draft->request, model->owner);
        listed.upload =
            message_bytes(region_copy(memory, model->id, 1, UPLOAD_ID_BYTES), UPLOAD_ID_BYTES);
        listed.parameters = model->parameters;
        listed.stored_at = model->stored_at;
        listed.public_weights = model->public_weights;
    }
    Wire__Listed *kept = region_copy(memory, &listed, 1, sizeof listed);
    Wire__Listed **models =
        region_grow(memory, (void *)draft->listing.models, draft->listing.n_models, sizeof kept);
    if (!kept || !models || !listed.name || !listed.owner || (!problem && !listed.upload.data)) {
        draft->incomplete = true;
        return;
    }
    models[draft->listing.n_models++] = kept;
    draft->listing.models = models;
}

static castor_status show_limits(Wire__Listed *listed, request *self, const model_access *limits,
                                 const manifest *model) {
    Wire__Access shown = WIRE__ACCESS__INIT;
    shown.quota = (int64_t)limits->quota;
    if (user_manages(&self->user, model))
        shown.allow =
            region_text(&self->memory, limits->allow ? limits->allow : CASTOR_EVERY_CLIENT);
    listed->access = region_copy(&self->memory, &shown, 1, sizeof shown);
    return shown.allow && listed->access ? CASTOR_OK : CASTOR_NO_MEMORY;
}

/* A model whose limits cannot be read is shown only to those who might mend it. */
static bool is_shown(Wire__Listed *listed, request *self) {
    store_lease lease;
    model_access limits = {0};
    castor_status status = store_borrow(&lease, self->daemon->store, listed->name, NULL);
    if (status == CASTOR_INVALID)
        return false;
    bool may_mend = status == CASTOR_OK ? user_manages(&self->user, &lease.manifest)
                                        : cluster_allows(&self->user, RIGHT_OWNER | RIGHT_OPERATOR);
    if (status == CASTOR_OK)
        status = limits_check_see(&limits, self, &lease);
    if (status == CASTOR_OK)
        status = show_limits(listed, self, &limits, &lease.manifest);
    if (status != CASTOR_OK && !listed->problem[0])
        listed->problem = region_text(&self->memory, castor_error());
    model_access_free(&limits);
    store_return(self->daemon->store, &lease);
    return listed->problem && (status == CASTOR_OK || may_mend);
}

castor_status serve_list(request *self) {
    listing_draft draft = {.request = self, .listing = WIRE__LISTING__INIT};
    store_each(self->daemon->store, list_model, &draft);
    if (draft.incomplete)
        return FAIL_NO_MEMORY();
    size_t shown = 0;
    for (size_t i = 0; i < draft.listing.n_models; i++)
        if (is_shown(draft.listing.models[i], self))
            draft.listing.models[shown++] = draft.listing.models[i];
    draft.listing.n_models = shown;
    return message_send(self->caller, MESSAGE(LISTING, .listing = &draft.listing));
}

castor_status send_with_graph(channel *to, Wire__Opened opened, const store_lease *lease) {
    upload_header stored;
    TRY(store_read_header(&stored, lease));
    opened.graph = message_bytes(stored.graph, stored.manifest.graph_bytes);
    castor_status status = message_send(to, MESSAGE(OPENED, .opened = &opened));
    upload_header_free(&stored);
    return status;
}

static castor_status send_description(channel *to, const store_lease *lease) {
    Wire__Opened opened = WIRE__OPENED__INIT;
    opened.upload = message_bytes(lease->manifest.id, UPLOAD_ID_BYTES);
    return send_with_graph(to, opened, lease);
}

castor_status serve_describe(request *self) {
    store_lease lease;
    model_access limits = {0};
    castor_status status = store_borrow(&lease, self->daemon->store, self->first->describe, NULL);
    if (status == CASTOR_OK)
        status = limits_check_see(&limits, self, &lease);
    if (status == CASTOR_OK)
        status = send_description(self->caller, &lease);
    if (status != CASTOR_OK)
        request_log(self, "describe", self->first->describe, status);
    model_access_free(&limits);
    store_return(self->daemon->store, &lease);
    return status;
}
