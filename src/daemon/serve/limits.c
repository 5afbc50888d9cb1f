#include "daemon/serve/limits.h"

#include <stdlib.h>
#include <string.h>

static bool owns(const cluster_member *user, const manifest *model) {
    return memcmp(user->public_key, model->owner, KEY_BYTES) == 0;
}

bool user_manages(const cluster_member *user, const manifest *model) {
    return owns(user, model) || cluster_allows(user, RIGHT_OPERATOR);
}

castor_status limits_check_run(model_access *out, castor_daemon *daemon, const store_lease *lease,
                               const char *user) {
    TRY(store_read_access(out, daemon->store, lease));
    if (model_access_allows(out, user))
        return CASTOR_OK;
    return FAIL(CASTOR_DENIED, "user %s may not run model %s; its owner can allow it", user,
                lease->manifest.name);
}

castor_status limits_check_see(model_access *out, const request *asked, const store_lease *lease) {
    if (user_manages(&asked->user, &lease->manifest))
        return store_read_access(out, asked->daemon->store, lease);
    return limits_check_run(out, asked->daemon, lease, asked->user.name);
}

static castor_status check_users(castor_daemon *daemon, const char *list) {
    for (const char *name = list;; name++) {
        size_t length = strcspn(name, ",");
        char user[MEMBER_NAME_BYTES + 1];
        (void)snprintf(user, sizeof user, "%.*s", (int)length, name);
        if (!daemon_has_client(daemon, user))
            return FAIL(CASTOR_INVALID, "its cluster file has no client named '%s'", user);
        name += length;
        if (!*name)
            return CASTOR_OK;
    }
}

static castor_status apply(model_access *self, castor_daemon *daemon, const Wire__Access *change) {
    if (change->quota)
        self->quota = change->quota < 0 ? 0 : (uint64_t)change->quota;
    if (!change->allow[0])
        return CASTOR_OK;
    free(self->allow);
    self->allow = NULL;
    if (strcmp(change->allow, CASTOR_EVERY_CLIENT) == 0)
        return CASTOR_OK;
    TRY(check_users(daemon, change->allow));
    self->allow = strdup(change->allow);
    return self->allow ? CASTOR_OK : FAIL_NO_MEMORY();
}

/* A model whose own file is damaged has no known owner or id, and so passes no limits on. */
castor_status limits_after(model_access *out, request *asked, const char *name,
                           const Wire__Access *change) {
    castor_daemon *daemon = asked->daemon;
    store_lease lease = {0};
    castor_status status = CASTOR_OK;
    *out = (model_access){0};
    /* A party that has missed a commit would start from the limits before it. */
    TRY(daemon_resolve_uploads(daemon));
    bool sets_all = change && change->allow[0] && change->quota;
    if (!sets_all && store_has_model(daemon->store, name))
        status = store_borrow(&lease, daemon->store, name, NULL);
    if (lease.entry && owns(&asked->user, &lease.manifest))
        status = store_read_access(out, daemon->store, &lease);
    store_return(daemon->store, &lease);
    return status == CASTOR_OK && change ? apply(out, daemon, change) : status;
}

castor_status limits_find_remover(uint8_t key[KEY_BYTES], request *asked, const char *name) {
    castor_daemon *daemon = asked->daemon;
    store_lease lease;
    memcpy(key, asked->user.public_key, KEY_BYTES);
    if (!cluster_allows(&asked->user, RIGHT_OPERATOR) ||
        store_borrow(&lease, daemon->store, name, NULL) != CASTOR_OK)
        return CASTOR_OK;
    manifest model = lease.manifest;
    store_return(daemon->store, &lease);
    cluster_member owner;
    if (!owns(&asked->user, &model) && daemon_identify(daemon, &owner, model.owner) &&
        cluster_allows(&owner, RIGHT_OWNER))
        return FAIL(CASTOR_DENIED,
                    "model %s belongs to another owner, %s, who is still in its cluster file", name,
                    owner.name);
    memcpy(key, model.owner, KEY_BYTES);
    return CASTOR_OK;
}

/* Nothing changes until every party has accepted. */
static castor_status set_limits(request *self, store_lease *lease, model_access *fresh) {
    castor_daemon *daemon = self->daemon;
    const Wire__Limit *asked = self->first->limit;
    TRY(limits_after(fresh, self, asked->name, asked->access));
    TRY(store_borrow(lease, daemon->store, asked->name, NULL));
    if (!owns(&self->user, &lease->manifest))
        return FAIL(CASTOR_DENIED, "model %s belongs to another owner", asked->name);
    TRY(signal_send(self->caller, WIRE__SIGNAL__ACCEPTED));
    TRY(signal_expect(self->caller, WIRE__SIGNAL__COMMIT));
    TRY(store_write_access(daemon->store, lease->entry, fresh));
    return signal_send(self->caller, WIRE__SIGNAL__DONE);
}

castor_status serve_limit(request *self) {
    store_lease lease = {0};
    model_access fresh = {0};
    castor_status status = set_limits(self, &lease, &fresh);
    request_log(self, "set", self->first->limit->name, status);
    model_access_free(&fresh);
    store_return(self->daemon->store, &lease);
    return status;
}
