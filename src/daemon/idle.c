/* The lock guards the list and its limits. An entry lives on its thread's stack, and its group is
 * woken only while it is listed. */
#include "daemon/idle.h"

#include <stdatomic.h>

#include "net/channel_poll.h"

typedef struct idle_connection {
    struct idle_connection *older;
    channel *caller;
    const peer_set *peers;
    atomic_bool dismissed;
} idle_connection;

static void dismiss(idle_list *self, size_t count) {
    size_t seen = 0;
    for (idle_connection *each = self->newest; each; each = each->older)
        if (++seen > count && !atomic_exchange(&each->dismissed, true))
            channel_group_wake(each->peers->group);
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

static bool has_news(void *context) {
    idle_connection *self = context;
    if (channel_readable(self->caller) || self->dismissed || peers_ended(self->peers))
        return true;
    channel_resume_reader(self->caller);
    return false;
}

bool idle_wait(idle_list *self, channel *caller, const peer_set *peers) {
    pthread_mutex_lock(&self->lock);
    idle_connection own = {.older = self->newest, .caller = caller, .peers = peers};
    self->newest = &own;
    dismiss(self, self->limit);
    double seconds = self->seconds;
    pthread_mutex_unlock(&self->lock);

    castor_status status = channel_group_await(peers->group, has_news, &own, seconds);

    pthread_mutex_lock(&self->lock);
    idle_connection **place = &self->newest;
    while (*place != &own)
        place = &(*place)->older;
    *place = own.older;
    pthread_mutex_unlock(&self->lock);
    return status == CASTOR_OK && channel_readable(caller) && !channel_ended(caller) &&
           !peers_ended(peers);
}
