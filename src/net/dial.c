/* Calling daemons, one thread for each. An attempt's thread owns all of it until `done`, except
 * that the caller's thread may close its socket to hurry it. */
#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "net/group.h"

typedef struct {
    channel_group *group;
    const net_peer *daemon;
    stream *socket;
    pthread_t thread;
    bool started;
    atomic_bool done;
    dial_result result;
    link_route route;
    connection_terms terms;
} attempt;

typedef struct {
    attempt attempts[MAX_PARTIES + 1];
    size_t count;
} dialling;

static castor_status blame(const attempt *self, castor_status status) {
    char address[ADDRESS_TEXT_BYTES];
    const net_peer *daemon = self->daemon;
    return channel_group_fail(self->group, status, "%s at %s %s", role_name(daemon->role),
                              address_format(address, &daemon->address), castor_error());
}

static castor_status connect_to_any(attempt *self) {
    char urls[MAX_URLS][URL_BYTES];
    size_t count = 0;
    TRY(address_resolve(urls, &count, &self->daemon->address));
    castor_status status = CASTOR_NETWORK;
    for (size_t i = 0; i < count && status != CASTOR_OK; i++) {
        memcpy(self->route.url, urls[i], URL_BYTES);
        status = stream_connect(self->socket, urls[i], HANDSHAKE_SECONDS / ((double)count + 0.25));
    }
    return status;
}

static castor_status call(attempt *self) {
    if (connect_to_any(self) != CASTOR_OK)
        return FAIL(CASTOR_NETWORK, "is unreachable: %s", castor_error());
    return handshake_call(&self->terms, &self->result, self->socket, &self->route.own,
                          self->daemon->public_key, group_offer(self->group), NULL);
}

static void *run_attempt(void *context) {
    attempt *self = context;
    castor_status status = call(self);
    if (status != CASTOR_OK)
        blame(self, status == CASTOR_BUSY ? status : CASTOR_NETWORK);
    self->done = true;
    channel_group_wake(self->group);
    return NULL;
}

static castor_status start(attempt *self) {
    TRY(stream_create(&self->socket, NULL));
    self->started = pthread_create(&self->thread, NULL, run_attempt, self) == 0;
    return self->started ? CASTOR_OK : FAIL(CASTOR_NO_MEMORY, "cannot start a thread");
}

static attempt *find_unfinished(dialling *self) {
    for (size_t i = 0; i < self->count; i++)
        if (!self->attempts[i].done)
            return &self->attempts[i];
    return NULL;
}

static bool all_done(void *context) {
    return !find_unfinished(context);
}

static castor_status call_all(dialling *self, channel_group *group) {
    for (size_t i = 0; i < self->count; i++)
        TRY(start(&self->attempts[i]));
    TRY(channel_group_await(group, all_done, self, HANDSHAKE_SECONDS));
    const attempt *late = find_unfinished(self);
    if (!late)
        return CASTOR_OK;
    error_set("is unreachable: no answer within %d s", HANDSHAKE_SECONDS);
    return blame(late, CASTOR_NETWORK);
}

/* Those that did answer get a channel even if others did not, to be told whose fault it is. */
static castor_status conclude(channel **out, attempt *self) {
    *out = NULL;
    bool answered = self->done;
    if (self->started && !answered)
        stream_close(self->socket);
    if (self->started)
        pthread_join(self->thread, NULL);
    castor_status status = CASTOR_OK;
    if (answered && self->result == DIAL_CONNECTED)
        status = group_add_channel(out, self->group, self->socket, &self->terms, self->daemon,
                                   &self->route);
    else
        stream_free(self->socket);
    sodium_memzero(&self->terms, sizeof self->terms);
    key_wipe(&self->route.own);
    return status;
}

castor_status channel_dial(channel **out, dial_result *results, channel_group *group,
                           const key_pair *own, const net_peer *daemons, size_t count) {
    dialling self = {.count = count};
    if (count > COUNT_OF(self.attempts))
        return FAIL(CASTOR_INVALID, "a cluster has no %zu daemons to call", count);
    for (size_t i = 0; i < count; i++)
        self.attempts[i] =
            (attempt){group, &daemons[i], .result = DIAL_UNREACHABLE, .route = {.own = *own}};
    castor_status status = call_all(&self, group);
    if (status != CASTOR_OK)
        group_fail_self(group, status);
    for (size_t i = 0; i < count; i++) {
        status = conclude(&out[i], &self.attempts[i]);
        if (status != CASTOR_OK)
            group_fail_self(group, status);
        if (results)
            results[i] = self.attempts[i].result;
    }
    return channel_group_check(group);
}
