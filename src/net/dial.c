/* Calling daemons, one thread for each. An attempt's thread owns all of it until `done`, except
 * that the caller's thread may close its socket to hurry it. */
#include <sodium.h>

#include "base/util.h"
#include "net/channel_state.h"
#include "net/connection/handshake.h"

typedef struct {
    channel_group *group;
    const key_pair *own;
    const net_peer *daemon;
    stream *socket;
    pthread_t thread;
    bool started;
    atomic_bool done;
    dial_result result;
    noise_session session;
} attempt;

typedef struct {
    attempt attempts[MAX_PARTIES + 1];
    size_t count;
} dialling;

static castor_status blame(const attempt *self) {
    char address[ADDRESS_TEXT_BYTES];
    const net_peer *daemon = self->daemon;
    return channel_group_fail(self->group, CASTOR_NETWORK, "%s at %s %s", role_name(daemon->role),
                              address_format(address, &daemon->address), castor_error());
}

static castor_status connect_to_any(stream *socket, const net_address *address) {
    char urls[MAX_URLS][URL_BYTES];
    size_t count = 0;
    TRY(address_resolve(urls, &count, address));
    castor_status status = CASTOR_NETWORK;
    for (size_t i = 0; i < count && status != CASTOR_OK; i++)
        status = stream_connect(socket, urls[i], HANDSHAKE_SECONDS / ((double)count + 0.25));
    return status;
}

static castor_status call(attempt *self) {
    if (connect_to_any(self->socket, &self->daemon->address) != CASTOR_OK)
        return FAIL(CASTOR_NETWORK, "is unreachable: %s", castor_error());
    return handshake_call(&self->session, &self->result, self->socket, self->own,
                          self->daemon->public_key);
}

static void *run_attempt(void *context) {
    attempt *self = context;
    if (call(self) != CASTOR_OK)
        blame(self);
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
    return blame(late);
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
        status = channel_open(out, self->group, self->socket, &self->session, self->daemon);
    else
        stream_free(self->socket);
    sodium_memzero(&self->session, sizeof self->session);
    return status;
}

castor_status channel_dial(channel **out, dial_result *results, channel_group *group,
                           const key_pair *own, const net_peer *daemons, size_t count) {
    dialling self = {.count = count};
    if (count > COUNT_OF(self.attempts))
        return FAIL(CASTOR_INVALID, "a cluster has no %zu daemons to call", count);
    for (size_t i = 0; i < count; i++)
        self.attempts[i] = (attempt){group, own, &daemons[i], .result = DIAL_UNREACHABLE};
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
