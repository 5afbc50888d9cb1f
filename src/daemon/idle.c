/* The lock guards the list and its limit. An entry lives on its thread's stack, which looks up from
 * its wait every so often to see whether it has been dismissed. */
#include "daemon/idle.h"

#include <stdatomic.h>

#include "base/util.h"

static const double POLL_SECONDS = 0.1;

typedef struct idle_connection {
    struct idle_connection *older;
    atomic_bool dismissed;
} idle_connection;

static void dismiss(idle_list *self, size_t count) {
    size_t seen = 0;
    for (idle_connection *each = self->newest; each; each = each->older)
        if (++seen > count)
            each->dismissed = true;
}

void idle_dismiss(idle_list *self, size_t count) {
    pthread_mutex_lock(&self->lock);
    dismiss(self, count);
    pthread_mutex_unlock(&self->lock);
}

void idle_refuse(idle_list *self) {
    pthread_mutex_lock(&self->lock);
    self->limit = 0;
    dismiss(self, 0);
    pthread_mutex_unlock(&self->lock);
}

size_t idle_count(idle_list *self) {
    size_t count = 0;
    pthread_mutex_lock(&self->lock);
    for (const idle_connection *each = self->newest; each; each = each->older)
        count++;
    pthread_mutex_unlock(&self->lock);
    return count;
}

static bool await_request(const idle_connection *self, channel *caller, const peer_set *peers,
                          double deadline) {
    while (!self->dismissed && !peers_ended(peers) && clock_seconds() < deadline) {
        size_t ready = 0;
        if (channel_select(&ready, &caller, 1, POLL_SECONDS) != CASTOR_OK)
            return false;
        if (ready == 0)
            return !channel_ended(caller);
    }
    return false;
}

bool idle_wait(idle_list *self, channel *caller, const peer_set *peers) {
    pthread_mutex_lock(&self->lock);
    idle_connection own = {.older = self->newest};
    self->newest = &own;
    dismiss(self, self->limit);
    double deadline = clock_seconds() + self->seconds;
    pthread_mutex_unlock(&self->lock);

    bool asked = await_request(&own, caller, peers, deadline);

    pthread_mutex_lock(&self->lock);
    idle_connection **place = &self->newest;
    while (*place != &own)
        place = &(*place)->older;
    *place = own.older;
    pthread_mutex_unlock(&self->lock);
    return asked;
}
